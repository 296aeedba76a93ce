"""Array type aliases, and the result that the pipeline passes to compositing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
"""(H, W), true where pixels are to be inpainted."""
FloatRgb = NDArray[np.float32]
"""(H, W, 3) RGB from 0 to 1."""
Rgb = NDArray[np.uint8]
"""(H, W, 3), or (N, H, W, 3) for a batch."""
IntegerRgb = NDArray[Any]
"""(H, W, 3) uint8 or uint16."""
Box = tuple[slice, slice]
"""Row and column slices of an image."""
Network = Callable[[FloatRgb, Mask], FloatRgb]
"""Inpaints one image."""


@dataclass(frozen=True)
class InpaintedRegion:
    """Predicted pixels for `box` of the image as displayed. Only those under `mask` are valid."""

    box: Box
    mask: Mask
    pixels: FloatRgb
