"""Smooth interpolation of masked pixels."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Mask


def interpolate_push_pull(values: NDArray[np.float32], mask: Mask) -> NDArray[np.float32]:
    """Return (H, W, C) `values` with the pixels under `mask` interpolated from a Gaussian pyramid."""
    weights = np.float32(1) * ~mask
    levels: list[NDArray[Any]] = [np.dstack([values * weights[..., None], weights])]
    while max(levels[-1].shape[:2]) > 2:
        levels.append(cv2.pyrDown(levels[-1]))
    result = levels.pop()
    for level in reversed(levels):
        result = level + 0.1 * cv2.pyrUp(result, dstsize=level.shape[1::-1])
    return np.where(mask[..., None], result[..., :-1] / np.maximum(result[..., -1:], 1e-20), values)
