"""Pixel-space metrics of one 8-bit image, and their means with confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from pgdg_inpaint.core.types import Mask, Rgb

MAX_PSNR = 100.0
"""In dB. Without this cap, one exact reconstruction would make the mean infinite."""


def composite_output(target: Rgb, output: Rgb, mask: Mask) -> Rgb:
    """`output` where `mask` is true and `target` elsewhere."""
    return np.where(mask[..., None], output, target)


def compute_psnr(target: Rgb, output: Rgb) -> float:
    if np.array_equal(target, output):
        return MAX_PSNR
    return min(float(peak_signal_noise_ratio(target, output, data_range=255)), MAX_PSNR)


def compute_ssim(target: Rgb, output: Rgb) -> float:
    """With Wang et al.'s 11 px Gaussian window, averaged over the RGB channels."""
    return float(
        structural_similarity(
            target, output, channel_axis=2, data_range=255, gaussian_weights=True, use_sample_covariance=False
        )
    )


def compute_detail_ratio(target: Rgb, output: Rgb, mask: Mask) -> float:
    """The high-frequency energy of `output` relative to `target`: 1 is ideal, less is blur, more is noise.

    Computed on `mask` eroded by 2 px. NaN if the erosion leaves no pixel.
    """
    interior = cv2.erode(mask.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    if not interior.any():
        return math.nan
    return _compute_high_pass_energy(output, interior) / _compute_high_pass_energy(target, interior)


def _compute_high_pass_energy(image: Rgb, interior: Mask) -> float:
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    # The constant keeps the ratio finite in constant regions.
    return float(np.abs(gray - cv2.GaussianBlur(gray, (0, 0), 1.5))[interior].mean()) + 0.05


@dataclass(frozen=True)
class Estimate:
    mean: float
    interval: tuple[float, float] | None
    """The 95% confidence interval by Student's t. None for a single image."""


def estimate_mean(
    metric: str, values: Sequence[float], image_indices: Sequence[int] | None = None
) -> Estimate | None:
    """The mean of `values`, geometric for `detail`; None if all are NaN.

    `image_indices` gives each value's image. Values of one image are correlated, so they count as one sample.
    """
    samples = np.log(values) if metric == "detail" else np.asarray(values, np.float64)
    is_defined = ~np.isnan(samples)
    if not is_defined.any():
        return None
    labels = np.arange(len(samples)) if image_indices is None else np.asarray(image_indices)
    groups = np.unique(labels[is_defined], return_inverse=True)[1]
    image_means = np.bincount(groups, samples[is_defined]) / np.bincount(groups)
    inverse_transform = math.exp if metric == "detail" else float
    mean = image_means.mean()
    if len(image_means) == 1:
        return Estimate(inverse_transform(mean), None)
    margin = (
        _compute_t_critical_value(len(image_means) - 1)
        * image_means.std(ddof=1)
        / math.sqrt(len(image_means))
    )
    return Estimate(
        inverse_transform(mean), (inverse_transform(mean - margin), inverse_transform(mean + margin))
    )


@cache
def _compute_t_critical_value(degrees_of_freedom: int) -> float:
    """The two-sided 95% critical value of Student's t, by numerical integration."""
    # With t = sqrt(n) * tan(angle), the density is proportional to cos(angle) ** (n - 1) on [0, pi / 2].
    edges = np.linspace(0, np.pi / 2, 100_001)
    cumulative = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees_of_freedom - 1))
    return math.sqrt(degrees_of_freedom) * math.tan(np.interp(0.95 * cumulative[-1], cumulative, edges[1:]))
