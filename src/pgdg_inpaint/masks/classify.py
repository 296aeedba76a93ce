"""Mask classification: the only place where a `MaskKind` is chosen."""

from dataclasses import replace

import cv2
import numpy as np

from pgdg_inpaint.image_io.decoded_image import Samples, to_depth
from pgdg_inpaint.image_io.limits import ImageRejectedError
from pgdg_inpaint.masks import copies
from pgdg_inpaint.masks.kinds import AmbiguousMaskError, MaskKind
from pgdg_inpaint.masks.pixels import (
    NOISE_LEVEL,
    SAMPLE_SIZE,
    apply_morphology,
    compute_bilevel_ratio,
    compute_border_ratio,
    compute_histogram,
    compute_ratio,
    downscale,
    has_two_values,
    subsample,
)
from pgdg_inpaint.masks.source import MaskSource

_MAX_SMALL_ID = 63


def classify_mask(source: MaskSource) -> MaskKind:
    """Raise `ImageRejectedError` if `source` is not a mask, and `AmbiguousMaskError` if two kinds fit."""
    if source.options.classes:
        return MaskKind.LABEL_MAP
    if source.alpha is not None:
        if layer_kind := _classify_layer(source):
            return layer_kind
    elif _is_scribbled_copy(source):
        return MaskKind.SCRIBBLED_COPY
    if source.mask.bits == 1 or has_two_values(source.values, *source.value_range):
        return MaskKind.BINARY
    if _is_label_map(source):
        return MaskKind.LABEL_MAP
    if _is_natural_image(source.levels):
        raise ImageRejectedError(
            "looks like an unrelated image, not a mask. Pass the image first, then its mask: "
            "the hole in white on black, or scribbled on a copy of the image."
        )
    return MaskKind.SOFT


def _classify_layer(source: MaskSource) -> MaskKind | None:
    """Return the kind of a mask with alpha, or None if its colors mark the hole instead of its alpha."""
    assert source.alpha is not None
    opaque_colors, polarity = source.opaque_colors, source.options.polarity
    if not len(opaque_colors):
        return MaskKind.STROKE_LAYER
    ratio, is_border_opaque = compute_ratio(source.opaque), compute_border_ratio(source.opaque) > 0.5
    is_uniform = np.ptp(opaque_colors, axis=0).max() <= 2 * NOISE_LEVEL
    if not is_uniform:
        visible = source.alpha == source.alpha.max()
        if source.image is not None and copies.is_copy(source.mask_rgb, source.image_rgb, visible):
            return MaskKind.ERASED_COPY
        if ratio > 0.5 and _is_natural_image(source.levels):
            # Without an image to compare with, a natural image is assumed to be an erased copy.
            return None if source.image is not None else MaskKind.ERASED_LAYER
        if ratio > 0.5 and (opaque_colors.max(axis=1) < 40).any():
            return None
        if _is_white_on_black(source):
            if polarity is None:
                raise ImageRejectedError(
                    "has white on black on a transparent layer, so the black may be a stroke or the "
                    "background. Paint in one color, "
                    f"or fill only the white with {source.options.white_option}."
                )
            return None

    is_white = is_uniform and opaque_colors.min() > 215
    is_gray = is_uniform and np.ptp(opaque_colors, axis=1).max() <= 2 * NOISE_LEVEL
    is_partly_erased = source.alpha.min() > NOISE_LEVEL and ratio > 0.5
    # A saturated color is more often a stroke than a background, and white may be the hole itself.
    is_background = is_border_opaque and ratio > (0.5 if is_gray else 0.75) and not is_white
    if is_partly_erased or is_background:
        return MaskKind.ERASED_LAYER
    max_stroke_ratio = 0.35 if is_border_opaque else 0.65
    if ratio < max_stroke_ratio and not (is_white and polarity):
        return MaskKind.STROKE_LAYER
    if polarity is None:
        raise AmbiguousMaskError(
            f"is {ratio:.0%} opaque, so either part may be the hole. "
            "Its opaque part counts as white, and the rest as black."
        )
    return MaskKind.STROKE_LAYER if polarity == "white" else MaskKind.ERASED_LAYER


def _is_white_on_black(source: MaskSource) -> bool:
    """Whether the opaque part contains white, and is black along most of its outline."""
    opaque, colors = np.ascontiguousarray(subsample(source.opaque)), subsample(source.colors)
    outline = opaque & ~apply_morphology(opaque, cv2.MORPH_ERODE, 3)
    has_white = (source.opaque_colors.min(axis=1) > 215).any()
    return bool(has_white and compute_ratio(colors[outline].max(axis=1, initial=0) < 40) > 0.75)


def _is_scribbled_copy(source: MaskSource) -> bool:
    if source.image is None:
        return False
    if compute_bilevel_ratio(source.colors) <= 0.998:
        return copies.is_copy(source.mask_rgb, source.image_rgb)
    # A black-and-white mask can only be a copy of a black-and-white image, such as a scanned page.
    image_sample = to_depth(
        replace(source.image, pixels=subsample(source.image.pixels)[::4, ::4]).to_rgb(), 8
    )
    if compute_bilevel_ratio(image_sample) < 0.9:
        return False
    if not copies.has_same_edges(source.mask_rgb, source.image_rgb):
        return False
    if image_sample.mean() > 127:
        return True
    # White on black: an exact mask of the white content has the image's edges too.
    if source.options.polarity == "white":
        return False
    size = min(source.mask.size, source.image.size)
    mask, image = (downscale(rgb, size)[..., 1] > 127 for rgb in (source.mask_rgb, source.image_rgb))
    has_added_white = (mask & ~apply_morphology(image, cv2.MORPH_DILATE, 3)).any()
    has_added_black = (image & ~apply_morphology(mask, cv2.MORPH_DILATE, 3)).any()
    if has_added_black and not has_added_white and source.options.polarity is None:
        raise AmbiguousMaskError("may be a mask of the image's white parts, or a copy scribbled in black.")
    return bool(has_added_white or has_added_black)


def _is_label_map(source: MaskSource) -> bool:
    """Whether the values form constant regions, unlike soft edges, compression noise and natural images."""
    if not source.mask.lossless:
        return False
    values, width = source.values, source.values.shape[1]
    sample_values, counts = np.unique(subsample(values), return_counts=True)
    indices = np.flatnonzero(values != sample_values[counts.argmax()])
    indices = indices[:: len(indices) // SAMPLE_SIZE + 1]
    offsets = np.array([0, -1, 1, -width, width])
    neighborhoods = values.take(indices + offsets[:, None], mode="clip")
    local_range = np.ptp(neighborhoods, axis=0)
    ids, id_indices, id_counts = np.unique(neighborhoods[0], return_inverse=True, return_counts=True)
    is_region = np.bincount(id_indices, local_range == 0) >= 0.3 * id_counts
    if len(ids) > 32 and np.count_nonzero(local_range > 2) < 0.1 * np.count_nonzero(local_range):
        return False  # a gradient so wide that each of its steps is a region
    # Thin labels have no interior, but unlike noise they leave most of the background constant.
    has_small_ids = (
        values.dtype.kind != "f"
        and source.value_range[1] <= _MAX_SMALL_ID
        and sample_values[counts.argmax()] == 0
        and counts.max() > 0.9 * counts.sum()
        and compute_ratio((neighborhoods[1:] == neighborhoods[0]).any(axis=0)) > 0.7
    )
    return compute_ratio(is_region) >= 0.5 or bool(has_small_ids)


def _is_natural_image(levels: Samples) -> bool:
    """Whether the midtones of `levels` are image content, not the edges of strokes."""
    sample = np.ascontiguousarray(subsample(levels))
    low, high = int(sample.min()), int(sample.max())
    if high - low <= NOISE_LEVEL:
        return False
    counts = compute_histogram(sample)
    margin = max((high - low) // 10, 2)
    # A mask is mostly a few flat tones.
    is_flat = counts >= 0.05 * sample.size
    is_flat[low : low + margin] = is_flat[high - margin + 1 : high + 1] = True
    background_count = max(counts[low : low + margin].sum(), counts[high - margin + 1 : high + 1].sum())
    if counts[is_flat].sum() < 0.35 * sample.size or (
        background_count < 0.1 * sample.size and counts.max() < 0.5 * sample.size
    ):
        return True
    local_range = apply_morphology(sample, cv2.MORPH_GRADIENT, 5)
    is_noisy = cv2.absdiff(sample, cv2.medianBlur(sample, 3)) > np.maximum(local_range // 10, 1)
    # High-frequency pixels, excluding stroke edges, where compression causes ringing.
    textured_count = np.count_nonzero(~is_flat[sample] & is_noisy & (local_range < 0.6 * (high - low)))
    return bool(textured_count > max(0.1 * (sample.size - background_count), 0.002 * sample.size))
