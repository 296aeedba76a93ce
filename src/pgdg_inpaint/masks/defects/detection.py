"""Finds defects on an image pyramid, because their size in pixels follows the scan's resolution."""

from collections.abc import Sequence

import cv2
import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import dilate_mask, find_bounding_box, max_pool_mask, merge_masks
from pgdg_inpaint.core.types import Box, IntegerRgb, Mask, Rgb
from pgdg_inpaint.masks.defects.rules import RULES, Rule
from pgdg_inpaint.masks.defects.scoring import augment_scores, compute_scores

DEFECT_KINDS = tuple(RULES)
DETECTION_VERSION = "2"
"""Changes whenever the weights or the rules do."""

_CONTEXT_MARGIN = 256
_SMOOTHNESS_WINDOW = (15, 15)
_MAX_SMOOTH_GRADIENT = 18


def find_defects(
    rgb: IntegerRgb, kinds: Sequence[str], *, within: Box | None = None, threads: int = 1
) -> Mask:
    """Return the mask of the defects of `kinds` in an (H, W, 3) uint8 or uint16 image. It may be empty."""
    for kind in kinds:
        if kind not in RULES:
            raise InpaintError(f"Expected a defect kind among {', '.join(DEFECT_KINDS)}, got {kind!r}.")
    mask = np.zeros(rgb.shape[:2], np.bool_)
    mask[within or ...] = True
    if mask.any():
        context = find_bounding_box(mask, _CONTEXT_MARGIN)
        image = _convert_to_uint8(rgb, context)
        mask[context] &= _search_pyramid(image, {RULES[kind] for kind in kinds}, max(mask.shape), threads)
    return mask


def _convert_to_uint8(rgb: IntegerRgb, box: Box) -> Rgb:
    """Return `rgb[box]` as uint8. Scanners also store 10 to 14 bits in uint16 without scaling them."""
    if rgb.dtype == np.uint8:
        return rgb[box]
    bit_depth = max(int(rgb.max()).bit_length(), 8)
    return np.asarray(cv2.convertScaleAbs(rgb[box], alpha=255 / (2**bit_depth - 1)), np.uint8)


def _search_pyramid(image: Rgb, rules: set[Rule], long_side: int, thread_count: int) -> Mask:
    """`long_side` is that of the whole image, of which `image` may be a crop."""
    height, width = image.shape[:2]
    mask = np.zeros((height, width), np.bool_)
    detected: dict[Rule, Mask | None] = dict.fromkeys(rules)
    factor = 1
    while detected:
        score_maps = compute_scores(image, [rule.channel for rule in detected], thread_count)
        for (rule, finer_mask), scores in zip(list(detected.items()), score_maps, strict=True):
            if factor == 1 and mask.size <= rule.max_augmented_area:
                scores = augment_scores(scores, image, rule.channel, thread_count)
            level_mask = rule.select(scores, finer_mask)
            if level_mask.any():
                mask |= _upsample_mask(_dilate_where_smooth(level_mask, image), factor)[:height, :width]
            if long_side // (2 * factor) < rule.min_level_size:
                del detected[rule]
            else:
                detected[rule] = max_pool_mask(merge_masks(level_mask, finer_mask), 2)
        image, factor = _halve_image(image), 2 * factor
    return mask


def _dilate_where_smooth(mask: Mask, image: Rgb) -> Mask:
    """Add a defect's faint rim where it would show. On texture, inpainting the rim does more harm."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    gradients = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_background = cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) == 0
    gradient_sums, pixel_counts = (
        cv2.boxFilter(plane, cv2.CV_16U, _SMOOTHNESS_WINDOW, normalize=False)
        for plane in (gradients * is_background, is_background.view(np.uint8))
    )
    return mask | (dilate_mask(mask, 1) & (gradient_sums < _MAX_SMOOTH_GRADIENT * pixel_counts))


def _halve_image(image: Rgb) -> Rgb:
    padded = cv2.copyMakeBorder(image, 0, len(image) % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
    return np.asarray(cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)


def _upsample_mask(mask: Mask, factor: int) -> Mask:
    return cv2.resize(mask.view(np.uint8) * 255, None, fx=factor, fy=factor) > 127
