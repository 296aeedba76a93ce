"""Apply the `grow` option to a mask."""

from typing import Literal

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import dilate_mask, merge_masks
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.masks.halo import grow_over_halo

type Grow = int | Literal["auto"]

_MIN_MARGIN = 2
_OBJECT_FRACTION = 0.15  # of the square root of an object's area
_MAX_IMAGE_FRACTION = 0.015  # of the image's long side


def grow_mask(
    image: DecodedImage,
    mask: Mask,
    grow: Grow,
    keep: Mask | None = None,
    *,
    exact_mask: Mask | None = None,
    is_annotation: bool = False,
) -> tuple[Mask, int]:
    """Return the grown union of `mask` and `exact_mask`, and the largest radius that `"auto"` chose.

    An integer `grow` dilates both masks, and `"auto"` grows only `mask`. The result may overlap `keep`.
    """
    if grow != "auto":
        return dilate_mask(merge_masks(mask, exact_mask), grow), 0
    radius = 0
    if mask.any():
        mask, radius = (
            _grow_annotated_objects(mask, keep)
            if is_annotation
            else grow_over_halo(image.to_rgb(), mask, keep)
        )
    return merge_masks(mask, exact_mask), radius


def _grow_annotated_objects(mask: Mask, keep: Mask | None) -> tuple[Mask, int]:
    """Return `mask` with a margin around every object, and the largest margin in pixels.

    A coarse polygon cuts off parts of an object, which halo detection misses.
    """
    objects = np.ascontiguousarray(mask if keep is None else mask & ~keep)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(objects.view(np.uint8))
    max_margin = _MAX_IMAGE_FRACTION * max(mask.shape)
    grown, largest_margin = mask.copy(), 0
    for label, (x, y, width, height, area) in enumerate(np.asarray(stats)[1:].tolist(), 1):
        margin = max(round(min(_OBJECT_FRACTION * area**0.5, max_margin)), _MIN_MARGIN)
        box = np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
        grown[box] |= dilate_mask(labels[box] == label, margin)
        largest_margin = max(largest_margin, margin)
    return (mask, 0) if merge_masks(grown, keep).all() else (grown, largest_margin)
