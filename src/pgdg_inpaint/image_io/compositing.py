"""Compositing of inpainted regions into an image. Only the masked pixels are converted."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import find_nearest_indices, merge_masks
from pgdg_inpaint.core.types import Box, InpaintedRegion, Mask
from pgdg_inpaint.image_io import cutout_outline
from pgdg_inpaint.image_io.decoded_image import (
    DecodedImage,
    Samples,
    apply_exif_orientation,
    from_depth,
    from_samples,
    get_max_value,
    to_depth,
)

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_CONTEXT_MARGIN = 8
_PALETTE_CHUNK_SIZE = 16384


def composite_regions(
    image: DecodedImage, regions: Sequence[InpaintedRegion], *, keep: Mask | None = None, opaque: bool = False
) -> None:
    """Write `regions` into `image` in place, in its color space and bit depth.

    Alpha under the mask would reveal the removed object's outline, so it is copied from the known pixels
    around it, continuing the outline of a cutout, or set to its maximum if `opaque` is true. No pixel under
    `keep`, as displayed, counts as known.
    """
    if image.inpainted_mask is None:
        image.inpainted_mask = np.zeros(image.pixels.shape[:2], bool)
    inpainted_mask = apply_exif_orientation(image.inpainted_mask, image.orientation)
    for region in regions:
        inpainted_mask[region.box] |= region.mask
    unknown_mask = merge_masks(inpainted_mask, keep)
    for region in regions:
        if region.mask.any():
            samples = _convert_region_samples(image, region, unknown_mask, opaque)
            # NumPy assigns one plane through a mask several times as fast as whole pixels.
            for channel, values in enumerate(samples.T):
                image.displayed[region.box][..., channel][region.mask] = values


def composite_rgb(rgb: Samples, regions: Iterable[InpaintedRegion]) -> Samples:
    """Return a copy of `rgb`, (H, W, 3) uint8, uint16 or float in [0, 1], with `regions` composited."""
    image = from_samples(rgb.copy())
    composite_regions(image, list(regions))
    return image.pixels


def extract_source_rgb(image: DecodedImage, mask: Mask) -> Samples:
    """Return `image` as displayed RGB. Fully transparent pixels get the nearest known pixel's color."""
    rgb, opacity = image.to_rgb(), image.get_alpha()
    if opacity is None:
        return rgb
    transparent_mask = opacity == 0
    if not (transparent_mask & ~mask).any() or (transparent_mask | mask).all():
        return rgb
    rgb = rgb.copy()
    sources = _find_nearest_known(transparent_mask | mask, transparent_mask)
    rgb[transparent_mask] = rgb[np.unravel_index(sources, mask.shape)]
    return rgb


def _find_nearest_known(unknown_mask: Mask, target_mask: Mask) -> NDArray[np.intp]:
    """Return the flat index of the nearest known pixel for each pixel in `target_mask`."""
    known = ~unknown_mask
    return np.flatnonzero(known)[find_nearest_indices(known)[target_mask]]


def _convert_region_samples(
    image: DecodedImage, region: InpaintedRegion, unknown_mask: Mask, opaque: bool
) -> Samples:
    """Return the masked pixels of `region` as (N, C) samples in the color space and depth of `image`."""
    rgb = region.pixels.reshape(-1, 3).compress(region.mask.ravel(), axis=0).clip(0, 1)
    if image.color == "rgb" and image.pixels.shape[2] == 3:
        return _quantize_samples(rgb, image)

    has_alpha = not opaque and (image.alpha or image.palette is not None)
    margin = cutout_outline.CONTEXT_MARGIN if has_alpha else _CONTEXT_MARGIN
    context_box, target_mask = _expand_region(region, unknown_mask.shape, margin)
    samples, unknown_mask = image.displayed[context_box], unknown_mask[context_box]
    # Alpha and extra channels are copied from a known pixel.
    if unknown_mask.all():
        new_samples, opaque = np.zeros_like(samples[target_mask]), True
    else:
        sources = np.arange(unknown_mask.size).reshape(unknown_mask.shape)
        sources[unknown_mask] = _find_nearest_known(unknown_mask, unknown_mask)
        if has_alpha and (opacity := replace(image, pixels=samples, orientation=1).get_alpha()) is not None:
            cutout_outline.continue_outlines(opacity, target_mask, unknown_mask, sources)
        new_samples = samples[np.unravel_index(sources[target_mask], sources.shape)]
    if opaque and image.alpha:
        new_samples[:, image.color_channel_count] = get_max_value(new_samples)
    if image.palette is not None:
        alpha = np.full(len(new_samples), 255) if opaque else image.palette[new_samples[:, 0], 3]
        new_samples[:, 0] = _find_nearest_palette_indices(np.column_stack([rgb * 255, alpha]), image.palette)
        return new_samples
    if image.color == "cmyk":
        colors = _convert_rgb_to_cmyk(
            rgb, samples[~unknown_mask][:, :4] / np.float32(get_max_value(new_samples))
        )
    else:
        colors = rgb if image.color == "rgb" else rgb @ _LUMA_WEIGHTS[:, None]
    if image.premultiplied:
        colors = colors * (
            new_samples[:, image.color_channel_count, None] / np.float32(get_max_value(new_samples))
        )
    new_samples[:, : image.color_channel_count] = _quantize_samples(colors, image)
    return new_samples


def _expand_region(region: InpaintedRegion, shape: tuple[int, ...], margin: int) -> tuple[Box, Mask]:
    """Return `region.box` expanded by `margin`, and `region.mask` padded to that box."""
    spans = [span.indices(size)[:2] for span, size in zip(region.box, shape, strict=True)]
    pads = [
        (min(margin, start), min(margin, size - stop))
        for (start, stop), size in zip(spans, shape, strict=True)
    ]
    rows, columns = (slice(span[0] - pad[0], span[1] + pad[1]) for span, pad in zip(spans, pads, strict=True))
    return (rows, columns), np.pad(region.mask, pads)


def _quantize_samples(values: Samples, image: DecodedImage) -> Samples:
    if image.pixels.dtype.kind == "f":
        return values
    samples = np.rint(values * get_max_value(image.pixels)).astype(image.pixels.dtype)
    return from_depth(to_depth(samples, image.bits), image.bits)


def _convert_rgb_to_cmyk(rgb: Samples, known: Samples) -> Samples:
    """Convert (N, 3) RGB to (N, 4) CMYK, with the black generation curve of the `known` CMYK samples.

    CMYK values that map to the same RGB print differently, so the result must match its neighbors.
    """
    darkness = 1 - rgb.max(axis=1)
    black = darkness
    if len(known):
        known_darkness = 1 - (1 - known[:, :3].min(axis=1)) * (1 - known[:, 3])
        bin_indices = np.rint(known_darkness * 32).astype(np.intp)
        counts = np.bincount(bin_indices)
        darkness_levels, black_levels = (
            np.bincount(bin_indices, values)[counts > 0] / counts[counts > 0]
            for values in (known_darkness, known[:, 3])
        )
        black = np.minimum(np.interp(darkness, darkness_levels, black_levels), darkness)
    colors = 1 - rgb / np.maximum(1 - black, 1e-6)[:, None]
    return np.column_stack([np.clip(colors, 0, 1), black])


def _find_nearest_palette_indices(rgba: Samples, palette: NDArray[np.uint8]) -> Samples:
    # An alpha error is more visible than a color error.
    weights = np.array([1, 1, 1, 4], np.float32)
    entries = palette * weights
    squared_norms = np.square(entries).sum(axis=1)
    chunks = np.array_split(rgba.astype(np.float32) * weights, len(rgba) // _PALETTE_CHUNK_SIZE + 1)
    return np.concatenate([(squared_norms - 2 * chunk @ entries.T).argmin(axis=1) for chunk in chunks])
