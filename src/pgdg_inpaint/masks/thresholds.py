"""Threshold light strokes on a dark background, including dim, soft and noisy ones."""

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import find_bounding_box
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import Samples
from pgdg_inpaint.masks.pixels import (
    NOISE_LEVEL,
    apply_morphology,
    compute_histogram,
    compute_ratio,
    has_two_values,
)

_RINGING_KERNEL_SIZE = 21  # JPEG ringing stays within one block of an edge


def threshold_strokes(levels: Samples, soft_threshold: float, *, lossless: bool) -> Mask:
    """Select the (H, W) uint8 `levels` above `soft_threshold` of the contrast and above the noise."""
    low, high = int(levels.min()), int(levels.max())
    if low == high or (high - low <= NOISE_LEVEL and _is_noise(levels, high)):
        return np.full(levels.shape, low > NOISE_LEVEL or low == high > 0)
    if has_two_values(levels, low, high):
        return levels > low
    counts = compute_histogram(levels)
    middle = (low + high) // 2
    background = int(counts[: middle + 1].argmax())
    background = background if counts[background] > 4 * counts[low] else low
    foreground = middle + 1 + int(counts[middle + 1 :].argmax())
    # A soft brush dot has no plateau, so its most frequent bright level is just above the middle.
    foreground = foreground if foreground > (middle + high) // 2 else high

    mask = np.zeros(levels.shape, bool)
    box = find_bounding_box(levels > background, _RINGING_KERNEL_SIZE)
    # A lookup table subtracts with saturation.
    intensity = cv2.LUT(levels[box], (np.arange(256) - background).clip(0).astype(np.uint8))
    mask[box] = _threshold_intensity(intensity, foreground - background, soft_threshold, lossless)
    return mask


def _is_noise(levels: Samples, high: int) -> bool:
    """Whether low `levels` are noise instead of small label IDs."""
    return high > NOISE_LEVEL or (high > 1 and compute_ratio(levels[:, 1:] != levels[:, :-1]) > 0.1)


def _threshold_intensity(intensity: Samples, contrast: int, soft_threshold: float, lossless: bool) -> Mask:
    """`intensity` is 0 on the background and about `contrast` on the brightest strokes."""
    core = intensity > contrast // 2
    edge_count = int(np.count_nonzero(apply_morphology(core, cv2.MORPH_GRADIENT, 3)))
    noise = _measure_ringing(intensity, core, contrast, edge_count)
    threshold = min(max(int(soft_threshold * contrast), 2 * noise), contrast // 2)
    midtone_count = compute_histogram(intensity)[contrast // 3 : 2 * contrast // 3].sum()
    if noise and midtone_count < 0.05 * edge_count:
        threshold = contrast // 2  # a hard edge, which only compression has blurred
    plateaus = _find_plateaus(intensity, min_area=max(4, 0.01 * np.count_nonzero(core)))
    plateaus = plateaus[plateaus > (0 if lossless and not noise else contrast // 24)]
    mask = intensity > min([threshold, *plateaus // 2])
    if noise or soft_threshold >= 0.5:
        return mask | _find_faint_lines(intensity, mask, max(contrast // 8, 2 * NOISE_LEVEL))
    # The last pixel of an anti-aliased edge is faint, yet a caption stays legible from it alone.
    return mask | (apply_morphology(core, cv2.MORPH_DILATE, 3) & (intensity > contrast // 64))


def _measure_ringing(intensity: Samples, core: Mask, contrast: int, edge_count: int) -> int:
    """Return the height of the ringing peaks that compression leaves near `core`. A soft edge has none."""
    is_peak = (
        (intensity == apply_morphology(intensity, cv2.MORPH_DILATE, 3))
        & (intensity < 0.4 * contrast)
        & (apply_morphology(intensity, cv2.MORPH_TOPHAT, 7) > 0)
        & (apply_morphology(intensity, cv2.MORPH_GRADIENT, 5) > 1)
        & apply_morphology(core, cv2.MORPH_DILATE, _RINGING_KERNEL_SIZE)
    )
    heights = np.sort(intensity[is_peak])
    return int(heights[int(0.95 * len(heights))]) if len(heights) > 0.02 * edge_count else 0


def _find_plateaus(intensity: Samples, min_area: float) -> Samples:
    """Return the levels of constant areas, such as a dimmer stroke, but not those of a soft edge."""
    flat_counts = compute_histogram(intensity, apply_morphology(intensity, cv2.MORPH_GRADIENT, 5) == 0)
    counts = compute_histogram(intensity)
    counts[0] = 0
    neighbor_counts = np.convolve(counts, [1, 1, 0, 0, 0, 0, 0, 1, 1], "same")
    return np.flatnonzero((flat_counts > 2 * neighbor_counts) & (flat_counts >= min_area))


def _find_faint_lines(intensity: Samples, mask: Mask, min_height: int) -> Mask:
    """Return thin strokes that feathering left below the threshold. Unlike ringing, they extend far."""
    ridges = (apply_morphology(intensity, cv2.MORPH_TOPHAT, _RINGING_KERNEL_SIZE) > min_height) & ~mask
    distant = ridges & ~apply_morphology(mask, cv2.MORPH_DILATE, _RINGING_KERNEL_SIZE)
    if not distant.any():
        return distant
    _, labels = cv2.connectedComponents(ridges.view(np.uint8))
    return np.isin(labels, labels[distant])
