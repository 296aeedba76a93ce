"""The mask parsers, one per `MaskKind`. Each returns a boolean array of the mask's aspect ratio."""

from collections.abc import Callable

import numpy as np

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage, get_max_value
from pgdg_inpaint.image_io.limits import ImageRejectedError
from pgdg_inpaint.masks.copies import find_marks
from pgdg_inpaint.masks.kinds import AmbiguousMaskError, MaskKind, ParseOptions
from pgdg_inpaint.masks.label_maps import select_labels
from pgdg_inpaint.masks.pixels import (
    NOISE_LEVEL,
    compute_border_ratio,
    compute_ratio,
    downscale,
    resize_mask,
    subsample,
)
from pgdg_inpaint.masks.rings import fill_rings, is_ring
from pgdg_inpaint.masks.source import MaskSource
from pgdg_inpaint.masks.thresholds import threshold_strokes

_UNMARKED_MESSAGE = "is a copy of the image with no marks. Scribble over the region to mark."


def find_transparent_pixels(image: DecodedImage) -> Mask:
    opacity = image.get_alpha()
    return np.zeros(image.size[::-1], bool) if opacity is None else opacity < get_max_value(opacity)


def is_cutout(transparent: Mask) -> bool:
    return compute_border_ratio(transparent) > 0.5


def _apply_polarity(white: Mask, options: ParseOptions) -> Mask:
    """Return the mask, given its `white` pixels. Without a polarity, a white background is rejected."""
    if options.polarity is not None:
        return white if options.polarity == "white" else ~white
    max_ratio = 0.5 if compute_border_ratio(white) > 2 / 3 else options.max_ratio
    if (ratio := compute_ratio(subsample(white))) > max_ratio and not white.all():
        raise AmbiguousMaskError(f"looks inverted: {ratio:.0%} of it is white.")
    return white


def _reject_ring(strokes: Mask, options: ParseOptions, min_interior_ratio: float = 1) -> Mask:
    """Return `strokes`, unless they enclose `min_interior_ratio` times their own area, as no letter does."""
    if options.polarity is None and is_ring(strokes, min_interior_ratio):
        raise ImageRejectedError(
            "has a ring, which may mark the line or what it encloses. Paint over the whole object, "
            f"or fill only the line with {options.white_option}."
        )
    return strokes


def _select_white(white: Mask, source: MaskSource) -> Mask:
    """Apply the polarity. A thin ring is rejected only in a file that was drawn for an image."""
    mask = _apply_polarity(white, source.options)
    return mask if source.image is None else _reject_ring(mask, source.options, min_interior_ratio=3)


def _parse_binary(source: MaskSource) -> Mask:
    low, high = source.value_range
    is_uniform = low == high or (
        low > NOISE_LEVEL and high - low <= NOISE_LEVEL and source.values.itemsize == 1
    )
    return _select_white(source.values > (0 if is_uniform else low), source)


def _parse_soft(source: MaskSource) -> Mask:
    options, lossless = source.options, source.mask.lossless
    if options.polarity == "black":
        return threshold_strokes(~source.levels, options.soft_threshold, lossless=lossless)
    return _select_white(threshold_strokes(source.levels, options.soft_threshold, lossless=lossless), source)


def _parse_label_map(source: MaskSource) -> Mask:
    """Select `classes`, or else every label but the background, including Pascal VOC's outline of 255."""
    if source.options.classes:
        return select_labels(source.mask, source.options.classes)
    values, (low, high) = source.values, source.value_range
    ids, counts = np.unique(subsample(values), return_counts=True)
    majority_id = ids[counts.argmax()] if counts.max() > counts.sum() / 2 else None
    if majority_id == high and source.levels.max() > 200:
        return _apply_polarity(values == high, source.options)  # dark strokes on white
    if low > 0 and majority_id is None and source.options.polarity is None:
        raise AmbiguousMaskError("is a label map with no background (ID 0). Its lowest ID counts as black.")
    return _apply_polarity(
        values != (low if low == 0 or majority_id is None else majority_id), source.options
    )


def _parse_stroke_layer(source: MaskSource) -> Mask:
    assert source.alpha is not None
    strokes = threshold_strokes(source.alpha, source.options.soft_threshold, lossless=source.mask.lossless)
    return _reject_ring(strokes, source.options)


def _parse_erased_layer(source: MaskSource) -> Mask:
    assert source.alpha is not None
    erased = threshold_strokes(~source.alpha, source.options.soft_threshold, lossless=source.mask.lossless)
    return _reject_ring(erased, source.options)


def _parse_scribbled_copy(source: MaskSource) -> Mask:
    if not (marks := find_marks(source.mask_rgb, source.image_rgb)).any():
        raise ImageRejectedError(_UNMARKED_MESSAGE)
    return fill_rings(marks)


def _parse_erased_copy(source: MaskSource) -> Mask:
    assert source.alpha is not None and source.image is not None
    size, options = source.mask.size, source.options
    transparent = erased = source.alpha < source.alpha.max()
    if is_cutout(transparent):
        # The copy of a cutout is transparent wherever the image is, which is not an annotation.
        erased = transparent & ~resize_mask(find_transparent_pixels(source.image), size)
    if not is_cutout(erased):
        # The copy may have been scribbled on as well.
        restored = np.where(transparent[..., None], downscale(source.image_rgb, size), source.mask_rgb)
        marks = find_marks(restored, source.image_rgb)
        if (mask := _reject_ring(erased, options) | resize_mask(fill_rings(marks), size)).any():
            return mask
        if options.polarity is None:
            raise ImageRejectedError(_UNMARKED_MESSAGE)
        return transparent  # the image is its own mask
    if options.polarity is None:
        raise AmbiguousMaskError(
            "is a cutout of the image. Its opaque part counts as white, and the rest as black."
        )
    return _apply_polarity(~transparent, options)


MASK_PARSERS: dict[MaskKind, Callable[[MaskSource], Mask]] = {
    MaskKind.BINARY: _parse_binary,
    MaskKind.SOFT: _parse_soft,
    MaskKind.LABEL_MAP: _parse_label_map,
    MaskKind.STROKE_LAYER: _parse_stroke_layer,
    MaskKind.ERASED_LAYER: _parse_erased_layer,
    MaskKind.SCRIBBLED_COPY: _parse_scribbled_copy,
    MaskKind.ERASED_COPY: _parse_erased_copy,
}
