"""Contrast normalization for high-bit-depth images whose values span a small part of their dtype's range.

The network's errors and the thresholds of texture transfer and halo detection are fractions of the full
range, so 10-bit data in 16-bit samples needs its actual range. Pixels under the mask are never measured.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import find_bounding_box
from pgdg_inpaint.core.types import InpaintedRegion, Mask

_MAX_NARROW_SPAN = 0.55
_SAMPLE_COUNT = 128 * 128
_CONTEXT_MARGIN = 64
_OUTLIER_FRACTION = 0.002
_HEADROOM = 0.1
_MIN_SPAN = 1e-12


@dataclass(frozen=True)
class ValueRange:
    """Limits as fractions of white: 65535 for uint16, 1 for floats."""

    low: float
    high: float

    def stretch_image(self, rgb: NDArray[Any]) -> NDArray[Any]:
        """Return uint16 samples in which `low` is 0 and `high` is 65535."""
        gain = 65535 / (self.high - self.low)
        return cv2.addWeighted(rgb, gain / _get_white_level(rgb), rgb, 0, -gain * self.low, dtype=cv2.CV_16U)

    def restore_region(self, region: InpaintedRegion) -> InpaintedRegion:
        """Map a region of the stretched image back to the original range."""
        return replace(region, pixels=region.pixels * np.float32(self.high - self.low) + np.float32(self.low))


def find_narrow_range(rgb: NDArray[Any], mask: Mask) -> ValueRange | None:
    """Return the range of the known pixels, or None if it is wide enough or `rgb` is 8-bit."""
    if rgb.dtype == np.uint8 or not mask.any():
        return None
    # Values that are outliers in the whole image can be typical around the mask.
    context = find_bounding_box(mask, _CONTEXT_MARGIN)
    limits = (*_measure_limits(rgb, mask), *_measure_limits(rgb[context], mask[context]))
    low, high, white_level = min(limits), max(limits), _get_white_level(rgb)
    if high - low > _MAX_NARROW_SPAN * white_level:
        return None
    # Inpainted 10-bit data must not exceed 1023.
    ceiling = 1 if rgb.dtype.kind == "f" else 2 ** max(int(high).bit_length(), 1) - 1
    headroom = _HEADROOM * (high - low)
    low, high = max(low - headroom, 0), min(high + headroom, ceiling)
    return ValueRange(low / white_level, max(high / white_level, low / white_level + _MIN_SPAN))


def _measure_limits(rgb: NDArray[Any], mask: Mask) -> tuple[float, float]:
    """Return the minimum and maximum of a sample of the known pixels, without hot and dead pixels."""
    stride = math.isqrt(mask.size // _SAMPLE_COUNT) or 1
    known = rgb[::stride, ::stride][~mask[::stride, ::stride]]
    values = np.sort(known if len(known) > _SAMPLE_COUNT // 64 else rgb[~mask], axis=None)
    outlier_count = int(_OUTLIER_FRACTION * len(values))
    low, high = float(values[outlier_count]), float(values[-1 - outlier_count])
    inliers = values[(values >= np.float64(2 * low - high)) & (values <= np.float64(2 * high - low))]
    return float(inliers[0]), float(inliers[-1])


def _get_white_level(rgb: NDArray[Any]) -> int:
    return 1 if rgb.dtype.kind == "f" else 65535
