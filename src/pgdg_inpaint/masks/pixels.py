"""Array operations that the mask classifier and parsers share."""

from functools import reduce

import cv2
import numpy as np

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import Samples

SAMPLE_SIZE = 2**17
NOISE_LEVEL = 8
"""The largest compression error in a constant area, in 8-bit levels."""


def subsample(pixels: Samples) -> Samples:
    """Return a strided view of at most about `SAMPLE_SIZE` pixels."""
    stride = int(np.sqrt(pixels.shape[0] * pixels.shape[1] / SAMPLE_SIZE)) + 1
    return pixels[::stride, ::stride]


def reduce_channels(pixels: Samples, operation: np.ufunc = np.maximum) -> Samples:
    # Many times faster than a NumPy reduction along a short axis.
    return reduce(operation, np.moveaxis(pixels, 2, 0))


def compute_histogram(levels: Samples, mask: Mask | None = None) -> Samples:
    selection = None if mask is None else mask.view(np.uint8)
    return cv2.calcHist([levels], [0], selection, [256], [0, 256]).ravel()


def has_two_values(values: Samples, low: float, high: float) -> bool:
    """Whether `values` has nothing between its minimum `low` and its maximum `high`."""
    if high - low <= (1 if values.dtype.kind in "ui" else 0):
        return True
    if values.dtype != np.uint8:
        return not ((values > low) & (values < high)).any()
    # Chunks stay in the cache. The subtraction wraps `low` around to 255.
    return all((chunk - (low + 1)).min(initial=255) >= high - low - 1 for chunk in np.array_split(values, 64))


def apply_morphology(pixels: Samples, operation: int, kernel_size: int) -> Samples:
    """Apply a `cv2.MORPH_*` operation with a square kernel to integer or boolean pixels."""
    samples = pixels.view(np.uint8) if pixels.dtype == bool else pixels
    kernel = np.ones((kernel_size, kernel_size), np.uint8)
    return cv2.morphologyEx(samples, operation, kernel).view(pixels.dtype)


def compute_ratio(mask: Mask) -> float:
    return np.count_nonzero(mask) / max(mask.size, 1)


def compute_border_ratio(mask: Mask) -> float:
    return compute_ratio(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]))


def compute_bilevel_ratio(pixels: Samples) -> float:
    """Return the fraction of (H, W, C) uint8 pixels that are nearly black or nearly white."""
    sample = subsample(pixels)
    return compute_ratio((reduce_channels(sample) < 40) | (reduce_channels(~sample) < 40))


def have_same_aspect_ratio(size: tuple[int, int], other_size: tuple[int, int]) -> bool:
    (width, height), (small_width, small_height) = sorted([size, other_size], reverse=True)
    # Each side of the smaller one may have been rounded by up to a pixel.
    return abs(width * small_height - height * small_width) <= max(width, height)


def downscale(pixels: Samples, size: tuple[int, int]) -> Samples:
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def resize_mask(mask: Mask, size: tuple[int, int]) -> Mask:
    mask = np.ascontiguousarray(mask)
    if mask.shape[::-1] == size:
        return mask
    if mask.shape[1] > size[0]:
        # Any overlap counts, which preserves thin lines.
        return downscale(mask * np.uint8(255), size) > 0
    return cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_LINEAR) > 127
