"""Resizing of network inputs."""

import cv2
import numpy as np

from pgdg_inpaint.core.types import IntegerRgb, Rgb


def resize_image(rgb: IntegerRgb, width: int, height: int) -> Rgb:
    """Return `rgb` at that size in 8 bits. 10-bit or 12-bit data in 16-bit samples keeps its brightness."""
    is_reduction = width * height < rgb.shape[0] * rgb.shape[1]
    resized = cv2.resize(
        rgb, (width, height), interpolation=cv2.INTER_AREA if is_reduction else cv2.INTER_CUBIC
    )
    if resized.dtype != np.uint8:
        white_level = 2 ** max(int(rgb[::8, ::8].max()).bit_length(), 8) - 1
        resized = cv2.convertScaleAbs(resized, alpha=255 / white_level)
    return np.asarray(resized, np.uint8)


def resize_to_area(rgb: IntegerRgb, pixel_count: int) -> Rgb:
    """Resize `rgb` to about `pixel_count` pixels, keeping its aspect ratio."""
    height, width = rgb.shape[:2]
    scale = (pixel_count / (height * width)) ** 0.5
    return resize_image(rgb, max(round(width * scale), 1), max(round(height * scale), 1))
