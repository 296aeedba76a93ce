"""Names the colors of an object from its pixels. The detectors' scores barely depend on a color word."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import IntegerRgb, Rgb
from pgdg_inpaint.segmentation.bounds import Bounds
from pgdg_inpaint.segmentation.preprocessing import resize_image
from pgdg_inpaint.segmentation.vocabulary import COLORS

_HUE_LIMITS = {"red": 14, "orange": 42, "yellow": 72, "green": 170, "blue": 255, "purple": 300, "pink": 338}
"""The upper hue of each color in degrees. Red continues above the last."""
_NEUTRAL_COLORS = ("black", "white", "gray")
_SAMPLE_SIZE = 64
_SURROUND_MARGIN = 0.2
_SURROUND_WEIGHT = 0.5
_MIN_HUE_FRACTION = 0.15
_DOMINANT_HUE_FRACTION = 0.25
_MIN_FRACTION_OF_BEST = 0.7


def name_colors(rgb: IntegerRgb, bounds: Bounds) -> set[str]:
    """Return the entries of COLORS that describe the object in `bounds`."""
    outer = bounds.pad(_SURROUND_MARGIN * bounds.long_side + 1).intersect(Bounds.from_shape(rgb.shape))
    labels = _classify_pixels(resize_image(rgb[outer.to_box()], _SAMPLE_SIZE, _SAMPLE_SIZE))
    inner = bounds.transform(outer, Bounds.from_shape(labels.shape))
    y, x = np.indices(labels.shape) + 0.5
    x, y = 2 * (x - inner.left) / inner.width - 1, 2 * (y - inner.top) / inner.height - 1
    # The center of the box is mostly the object. Colors that also surround the box are likely background.
    center = _measure_fractions(labels[np.hypot(x, y) < 0.8])
    surround = _measure_fractions(labels[np.maximum(abs(x), abs(y)) > 1])
    fractions = dict(zip(COLORS, center - _SURROUND_WEIGHT * surround, strict=True))

    hues = {color: value for color, value in fractions.items() if color not in _NEUTRAL_COLORS}
    min_fraction = max(_MIN_HUE_FRACTION, _MIN_FRACTION_OF_BEST * max(hues.values()))
    colors = {color for color, value in hues.items() if value >= min_fraction}
    # Windows, tires and shade are neutral in an object of any color.
    if max(hues.values()) < _DOMINANT_HUE_FRACTION:
        min_fraction = _MIN_FRACTION_OF_BEST * max(fractions.values())
        colors |= {color for color in _NEUTRAL_COLORS if fractions[color] >= min_fraction}
    return colors


def _classify_pixels(rgb: Rgb) -> NDArray[np.intp]:
    """Return each pixel's index into COLORS."""
    hue, saturation, value = cv2.split(cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2HSV))
    hue_labels = np.array([COLORS.index(color) for color in (*_HUE_LIMITS, "red")])
    labels = hue_labels[np.digitize(hue, list(_HUE_LIMITS.values()))]
    labels[(labels == COLORS.index("red")) & (saturation < 0.45) & (value > 0.7)] = COLORS.index("pink")
    labels[(labels == COLORS.index("orange")) & ((saturation < 0.55) | (value < 0.55))] = COLORS.index(
        "brown"
    )
    neutral_labels = np.array([COLORS.index(color) for color in ("black", "gray", "white")])
    is_neutral = (saturation < 0.25) | (saturation * value < 0.1)
    return np.where(is_neutral, neutral_labels[np.digitize(value, [0.3, 0.65])], labels)


def _measure_fractions(labels: NDArray[np.intp]) -> NDArray[np.float64]:
    return np.bincount(labels, minlength=len(COLORS)) / max(len(labels), 1)
