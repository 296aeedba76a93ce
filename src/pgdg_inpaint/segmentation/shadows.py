"""Finds the shadow that an object casts on the ground at its base.

A shadow is a region that touches the base, is darker than the ground in the same rows, has the ground's
chromaticity or a bluer one, and ends near the object. Where the ground is not uniform, none is reported.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import dilate_mask, find_bounding_box
from pgdg_inpaint.core.types import IntegerRgb, Mask, Rgb
from pgdg_inpaint.segmentation.bounds import Bounds
from pgdg_inpaint.segmentation.preprocessing import resize_image

_OBJECT_SIDE = 192  # the object's long side at the resolution of the search
_MIN_CROP_SIDE = 12
_SAME_OBJECT_IOU = 0.4
_MAX_SHADOW_HEIGHT = 0.5  # above the base, relative to the object's height
_SEARCH_MARGIN = 1.5  # left and right of the object, relative to its long side
_BASE_FRACTION = 0.15  # of the object's height
_MAX_GROUND_DEVIATION = 0.25  # This and the next three are natural logarithms of ratios of pixel values.
_MIN_DARKENING = 0.2
_MIN_MEDIAN_DARKENING = 0.3
_MAX_COLOR_SHIFT = 0.15
_MIN_LIT_FRACTION = 0.7  # of the pixels around a shadow
_MAX_AREA_RATIO = 1.5
_BLACK_OFFSET = 8  # keeps noise in dark pixels out of the ratios


def find_attached_shadow(
    rgb: IntegerRgb, image: Bounds, mask: Mask, window: Bounds, other_objects: Sequence[Bounds] = ()
) -> tuple[Mask, Bounds] | None:
    """Return a thumbnail mask of the shadow and the bounds that it covers, or None if there is none.

    `rgb` covers `image` and the nonempty `mask` covers `window`, each at any resolution. A dark region that
    fills one of `other_objects` is not a shadow.
    """
    mask_bounds = Bounds.from_shape(mask.shape)
    bounds = Bounds.from_box(find_bounding_box(mask)).transform(mask_bounds, window)
    margin = _SEARCH_MARGIN * bounds.long_side
    top = bounds.bottom - _MAX_SHADOW_HEIGHT * bounds.height
    search = Bounds(bounds.left - margin, top, bounds.right + margin, bounds.bottom + margin / 2)
    box = search.intersect(image).transform(image, Bounds.from_shape(rgb.shape)).to_box()
    crop = rgb[box]
    if min(crop.shape[:2]) < _MIN_CROP_SIDE or bounds.bottom > image.bottom - 0.01 * bounds.height:
        return None
    search = Bounds.from_box(box).transform(Bounds.from_shape(rgb.shape), image)
    scale = min(_OBJECT_SIDE / bounds.long_side, 2 * crop.shape[1] / search.width)
    size = max(round(scale * search.width), 1), max(round(scale * search.height), 1)
    stride = max(crop.shape[1] // (2 * size[0]), 1)
    thumbnail = resize_image(crop[::stride, ::stride], *size)
    thumbnail_bounds = Bounds.from_shape(thumbnail.shape)

    target = window.transform(search, thumbnail_bounds)
    x_scale, y_scale = target.width / mask_bounds.width, target.height / mask_bounds.height
    matrix = np.array(
        [[x_scale, 0, target.left + (x_scale - 1) / 2], [0, y_scale, target.top + (y_scale - 1) / 2]]
    )
    object_mask = cv2.warpAffine(mask.view(np.uint8), matrix, size) > 0
    local = bounds.transform(search, thumbnail_bounds)
    base_rows = slice(
        max(round(local.bottom - _BASE_FRACTION * local.height) - 1, 0), round(local.bottom) + 3
    )

    max_area = _MAX_AREA_RATIO * np.count_nonzero(mask) * x_scale * y_scale
    shadow = np.zeros_like(object_mask)
    for region in _iter_shadow_regions(thumbnail, object_mask, base_rows, max_area):
        extent = Bounds.from_box(find_bounding_box(region)).transform(thumbnail_bounds, search)
        if all(extent.compute_iou(other) < _SAME_OBJECT_IOU for other in other_objects):
            shadow |= region
    return (shadow, search) if shadow.any() else None


def _iter_shadow_regions(rgb: Rgb, mask: Mask, base_rows: slice, max_area: float) -> Iterator[Mask]:
    is_background = ~dilate_mask(mask, 2)
    log_rgb = np.log(cv2.medianBlur(rgb, 3).astype(np.float32) + _BLACK_OFFSET)
    ground_rows = slice((base_rows.start + base_rows.stop) // 2, 2 * base_rows.stop - base_rows.start)
    ground = log_rgb[ground_rows][is_background[ground_rows]][::5]
    if not len(ground):
        return
    ground_color = np.median(ground, axis=0)
    if np.median(np.abs(ground - ground_color)) > _MAX_GROUND_DEVIATION:
        return

    red, green, blue = cv2.split(ground_color - log_rgb)
    darkening = (red + green + blue) / 3
    tolerance = _MAX_COLOR_SHIFT * (1 + np.maximum(darkening, 0))
    # Skylight is blue, so a shadow darkens red more than blue, with green in between.
    has_ground_color = (
        (np.abs(green - (red + blue) / 2) < tolerance)
        & (red - blue > -tolerance)
        & (red - blue < tolerance + darkening)
    )
    is_dark = (darkening > _MIN_DARKENING) & has_ground_color & is_background
    is_lit = (darkening <= _MIN_DARKENING) & (darkening > -2 * _MIN_DARKENING) & has_ground_color
    # The opening detaches thin lines, such as the joints of a pavement.
    opened = cv2.morphologyEx(is_dark.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 3), np.uint8))
    _, labels = cv2.connectedComponents(opened)
    contact_labels = labels[base_rows][dilate_mask(mask, 5)[base_rows]]
    for label in np.unique(contact_labels[contact_labels > 0]):
        region = labels == label
        # A region that reaches the top of the crop is upright: a wall, a trunk or another object.
        is_upright = region[0].any()
        is_stripe = region[:, 0].any() and region[:, -1].any()
        if is_upright or is_stripe or np.count_nonzero(region) > max_area:
            continue
        surround = dilate_mask(region, 6) & ~dilate_mask(region, 2) & is_background
        if np.median(darkening[region]) > _MIN_MEDIAN_DARKENING and np.count_nonzero(
            is_lit & surround
        ) > _MIN_LIT_FRACTION * np.count_nonzero(surround):
            yield region
