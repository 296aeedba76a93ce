"""Turns an object's thumbnail mask into a full-resolution mask for removal: dilated, with its gaps filled."""

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import compute_distance_transform, find_bounding_box
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.segmentation.bounds import Bounds

_BASE_RADIUS = 4.0  # thumbnail pixels; SAM predicts one logit for every 4
_RADIUS_PER_OBJECT_SIZE = 0.02  # Hair, fur and defocus grow with the object.
_MIN_IMAGE_RADIUS = 3.0  # image pixels; covers anti-aliasing, sharpening halos and chroma subsampling
_RADIUS_PER_IMAGE_SIZE = 0.001  # An edge spans more pixels in a larger image.
_MAX_GAP_FRACTION = 0.5  # This and the next are fractions of the object's area.
_MAX_BORDER_GAP_FRACTION = 0.05
_LEVELS_PER_PIXEL = 16


def draw_removal_mask(output: Mask, mask: Mask, window: Bounds, excluded: Mask | None = None) -> None:
    """Add `mask`, a thumbnail of `window`, to `output`. Only the object's bounding box is processed.

    Gaps that overlap the thumbnail mask `excluded` stay open.
    """
    area = np.count_nonzero(mask)
    if not area:
        return
    thumbnail = Bounds.from_shape(mask.shape)
    radius = max(
        _BASE_RADIUS + _RADIUS_PER_OBJECT_SIZE * area**0.5,
        max(_MIN_IMAGE_RADIUS, _RADIUS_PER_IMAGE_SIZE * max(output.shape))
        * thumbnail.long_side
        / window.long_side,
    )
    box = find_bounding_box(mask, int(radius) + 2)
    distances = compute_distance_transform(~mask[box], exact=True)
    dilated = distances <= radius
    # Where the object reaches the image's border, the border encloses gaps too.
    open_sides = [
        (int(axis.start > 0), int(axis.stop < size)) for axis, size in zip(box, mask.shape, strict=True)
    ]
    gaps = _find_gaps(dilated, [(1, 1), (1, 1)], _MAX_GAP_FRACTION * area)
    gaps |= _find_gaps(dilated, open_sides, _MAX_BORDER_GAP_FRACTION * area)
    if excluded is None or not (gaps & excluded[box]).any():
        distances[gaps] = 0

    target = output[Bounds.from_box(box).transform(thumbnail, window).to_box()]
    if target.size:
        # Interpolating the distance instead of the mask gives a smooth outline at any magnification.
        levels = np.clip(128 + (radius - distances) * _LEVELS_PER_PIXEL, 0, 255).astype(np.uint8)
        target |= cv2.resize(levels, target.shape[::-1]) >= 128


def _find_gaps(mask: Mask, open_sides: list[tuple[int, int]], max_area: float) -> Mask:
    """Return the background components of up to `max_area` pixels that reach no open side of `mask`.

    `open_sides` is ((top, bottom), (left, right)), with 1 for open and 0 for closed.
    """
    background = np.pad(~mask, open_sides, constant_values=True).view(np.uint8)
    _, components, statistics, _ = cv2.connectedComponentsWithStats(background, connectivity=4)
    labels = np.asarray(components, np.int32)
    is_gap = statistics[:, cv2.CC_STAT_AREA] <= max_area
    is_gap[0] = False
    is_gap[labels[np.pad(np.zeros_like(mask), open_sides, constant_values=True)]] = False
    (top, _), (left, _) = open_sides
    return is_gap[labels[top : top + mask.shape[0], left : left + mask.shape[1]]]
