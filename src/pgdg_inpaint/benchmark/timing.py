"""Inputs and timers for speed measurements. It must not import torch, which would inflate peak memory."""

import sys
import time
from collections.abc import Callable

import numpy as np

from pgdg_inpaint.core.types import Mask, Rgb
from pgdg_inpaint.datasets.mask_generators import open_mask_sampler

TIMING_MASK_RATIO = (0.3, 0.4)


def crop_or_pad(image: Rgb, height: int, width: int) -> Rgb:
    """Crop or mirror-pad `image`. Upscaling would remove the high frequencies that texture transfer uses."""
    crop = image[:height, :width]
    return np.pad(crop, ((0, height - crop.shape[0]), (0, width - crop.shape[1]), (0, 0)), "symmetric")


def sample_timing_mask(size: int, index: int, seed: int = 0) -> Mask:
    return open_mask_sampler("irregular").sample(
        size, np.random.default_rng([seed, index]), TIMING_MASK_RATIO
    )


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def convert_rss_to_megabytes(max_rss: int) -> float:
    """`max_rss` is `ru_maxrss`, which is in bytes on macOS and in kibibytes on Linux."""
    return max_rss * (1 if sys.platform == "darwin" else 1024) / 1e6
