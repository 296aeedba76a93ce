"""Removes the step along a mask's boundary, where the synthesized pixels meet the known ones."""

import cv2
import numpy as np

from pgdg_inpaint.core.types import IntegerRgb, Mask
from pgdg_inpaint.pipeline.pyramid import apply_gaussian_blur, quantize_image

SEAM_MARGIN = 6
"""The pixels around a crop that its correction depends on."""
_SIGMA = 2.0
_MIN_WEIGHT = 0.25  # A lower one makes the boundary smoother than the texture around it.
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


def remove_seam(synthesized: IntegerRgb, image: IntegerRgb, mask: Mask) -> IntegerRgb:
    """Return `synthesized`, plus its error at the known pixels beside `mask`, which fades into the mask.

    This approximates Poisson blending within a few pixels. Applied at every level, it covers all scales.
    """
    ring = cv2.dilate(np.ascontiguousarray(mask).view(np.uint8), _NEIGHBORHOOD) - mask
    if not ring.any():
        return synthesized
    errors = np.zeros(image.shape, np.float32)
    cv2.subtract(image, synthesized, errors, ring, cv2.CV_32F)
    gains = 1 / np.maximum(apply_gaussian_blur(ring.astype(np.float32), _SIGMA), _MIN_WEIGHT)
    return quantize_image(synthesized + apply_gaussian_blur(errors, _SIGMA) * cv2.merge([gains] * 3), image)
