"""Exclude the halo that a tight mask leaves from the context, so that it does not tint the prediction.

The halo is only hidden from the pipeline and stays in the output. `masks/halo.py` grows the mask itself.
"""

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import compute_normals, find_bounding_box, find_outlines
from pgdg_inpaint.core.types import IntegerRgb, Mask
from pgdg_inpaint.image_io.decoded_image import get_max_value

_MAX_HALO_WIDTH = 6
_RAY_LENGTH = _MAX_HALO_WIDTH + 4
_MAX_RAY_COUNT = 1500
_MIN_OUTLINE_LENGTH = 24
_CONTRAST_RATIO, _CONTRAST_FLOOR = 2.0, 4 / 255


def extend_mask_over_halo(image: IntegerRgb, mask: Mask) -> Mask:
    """Return `mask`, dilated along each outline that has a parallel edge a few pixels outside it.

    Without a halo, the color gradient is no stronger near the outline than farther from it.
    """
    box = find_bounding_box(mask, _RAY_LENGTH + 1)
    extended = mask
    for outline in find_outlines(mask[box]):
        if len(outline) >= _MIN_OUTLINE_LENGTH and (
            width := _measure_halo_width(image[box], mask[box], outline)
        ):
            ring = cv2.polylines(np.zeros(mask[box].shape, np.uint8), [outline], True, 1, 2 * width + 1)
            extended = mask.copy() if extended is mask else extended
            extended[box] |= ring.view(np.bool_)
    return mask if extended.all() else extended


def _measure_halo_width(image: IntegerRgb, mask: Mask, outline: np.ndarray) -> int:
    """Return the halo width in pixels, or 0, from rays cast along the normals of `outline`."""
    indices = np.arange(0, len(outline), len(outline) // _MAX_RAY_COUNT + 2)
    normals = compute_normals(outline, indices)
    rays = np.rint(outline[indices, None] + normals[:, None] * np.arange(1, _RAY_LENGTH + 1)[:, None]).astype(
        np.intp
    )
    rays = rays[((rays >= 0) & (rays < mask.shape[::-1])).all(axis=(1, 2))]
    rays = rays[~mask[rays[..., 1], rays[..., 0]].any(axis=1)]
    if len(rays) < _MIN_OUTLINE_LENGTH // 2:
        return 0
    colors = image[rays[..., 1], rays[..., 0]].astype(np.float32) / get_max_value(image)
    # A lag of two pixels, since the position of the halo edge varies by one.
    differences = np.abs(colors[:, 2:] - colors[:, :-2]).max(axis=2)
    median_differences = np.sort(differences, axis=0)[len(rays) // 2]  # np.median imports numpy.ma (slow)
    ratio = _CONTRAST_RATIO + 20 / len(rays)
    edge_indices = np.flatnonzero(
        median_differences[:_MAX_HALO_WIDTH]
        > ratio * median_differences[_MAX_HALO_WIDTH:].min() + _CONTRAST_FLOOR
    )
    return int(edge_indices[-1]) + 2 if len(edge_indices) else 0
