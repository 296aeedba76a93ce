"""Inpainting input and compositing for a Pillow image of any mode, for the Python API."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import merge_masks
from pgdg_inpaint.core.types import InpaintedRegion, Mask
from pgdg_inpaint.image_io.compositing import composite_regions, extract_source_rgb
from pgdg_inpaint.image_io.decoded_image import Samples, from_samples
from pgdg_inpaint.image_io.metadata.pillow_info import filter_info
from pgdg_inpaint.image_io.pillow import from_pillow, to_pillow

_UNBOUNDED_MODES = ("I", "F")


def extract_pillow_rgb(pillow_image: Image.Image, mask: Mask) -> Samples:
    """Return the inpainting input in stored orientation: (H, W, 3) uint8, uint16 or float in [0, 1]."""
    if pillow_image.mode not in _UNBOUNDED_MODES:
        return extract_source_rgb(from_pillow(pillow_image), mask)
    values = np.asarray(pillow_image)
    black, white = _find_black_and_white_levels(values[~mask])
    return from_samples((np.where(mask, np.float64(black), values) - black) / (white - black)).to_rgb()


def composite_pillow_image(
    pillow_image: Image.Image, regions: Iterable[InpaintedRegion], keep: Mask | None = None
) -> Image.Image:
    """Return a copy of `pillow_image` in the same mode, with `regions` composited. `keep` is no source."""
    is_unbounded = pillow_image.mode in _UNBOUNDED_MODES
    image = (
        from_samples(np.zeros(pillow_image.size[::-1], np.float32))
        if is_unbounded
        else from_pillow(pillow_image)
    )
    composite_regions(image, list(regions), keep=keep)
    assert image.inpainted_mask is not None
    result = pillow_image.copy()
    if image.pixels.dtype != np.uint8:
        values, new_values = np.array(pillow_image), image.pixels[image.inpainted_mask, 0]
        if is_unbounded:
            black, white = _find_black_and_white_levels(values[~merge_masks(image.inpainted_mask, keep)])
            new_values = black + new_values.clip(0, 1) * np.float64(white - black)
        values[image.inpainted_mask] = new_values if pillow_image.mode == "F" else np.rint(new_values)
        result.frombytes(values.tobytes())
    elif pillow_image.mode == "PA":
        palette = pillow_image.convert("P")
        indices = to_pillow(image).convert("RGB").quantize(palette=palette, dither=Image.Dither.NONE)
        new_pixels = np.dstack([np.asarray(indices), image.pixels[..., 3]])
        result.frombytes(
            np.where(image.inpainted_mask[..., None], new_pixels, np.asarray(pillow_image)).tobytes()
        )
    else:
        result.paste(to_pillow(image).convert(pillow_image.mode), mask=Image.fromarray(image.inpainted_mask))
    result.info = filter_info(pillow_image.info, image.inpainted_mask)
    return result


def _find_black_and_white_levels(known_values: Samples) -> tuple[float, float]:
    """Return the black and white levels of a mode I or F image, from its values outside the mask."""
    low, high = (float(known_values.min()), float(known_values.max())) if known_values.size else (0, 0)
    if not np.isfinite(high - low):
        raise InpaintError(f"Expected finite values outside the mask, got {low:g} to {high:g}.")
    if low < 0 or high > 65535:
        return (low, high) if low < high else (min(low, 0), max(high, 0))
    return 0, next(white for white in (1, 255, 65535) if high <= white)
