"""The image pyramid of a window, from full resolution down to the network's scale."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import Plane, max_pool_mask
from pgdg_inpaint.core.types import IntegerRgb, Mask

_MIN_KNOWN_FRACTION = 0.75


class PyramidLevel(NamedTuple):
    """One scale of a window. `image` keeps the input's bit depth, which saves memory and time."""

    image: IntegerRgb
    mask: Mask
    """True where the values of `image` are unknown."""
    target_mask: Mask
    """True where the inpainted pixels are used in the output."""
    texture_energy: Plane | None = None
    """The energy of the detail in the finer levels."""


def quantize_image(values: NDArray[np.float32], reference: IntegerRgb) -> IntegerRgb:
    """Round and clip `values`, which are on the scale of `reference`, to its dtype."""
    return cv2.add(values, 0, dtype=cv2.CV_8U if reference.dtype == np.uint8 else cv2.CV_16U)


def copy_masked(image: IntegerRgb, source: IntegerRgb, mask: Mask) -> IntegerRgb:
    """Copy `source` into the contiguous `image` where `mask` is true, in place."""
    return cv2.copyTo(source, np.ascontiguousarray(mask).view(np.uint8), image)


def build_pyramid(finest: PyramidLevel, scale: int) -> list[PyramidLevel]:
    """Return the levels from `finest` to 1/`scale`, mirror-padded to a multiple of `scale`."""
    height, width = finest.mask.shape
    padding = ((0, -height % scale), (0, -width % scale), (0, 0))
    if height % scale or width % scale:
        finest = PyramidLevel(*(np.pad(array, padding[: array.ndim], "symmetric") for array in finest[:3]))
    levels = [finest]
    while 2 ** len(levels) <= scale:
        levels.append(_downsample_level(levels[-1]))
    return levels


def _downsample_level(level: PyramidLevel) -> PyramidLevel:
    def downsample(values: NDArray[Any]) -> NDArray[Any]:
        return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    mask, target_mask = max_pool_mask(level.mask, 2), max_pool_mask(level.target_mask, 2)
    known_before, known_after = (1 - np.count_nonzero(array) / array.size for array in (level.mask, mask))
    if known_after > _MIN_KNOWN_FRACTION * known_before:
        return PyramidLevel(downsample(level.image), mask, target_mask)
    # With a mesh or scan lines, max pooling masks nearly every cell. Average the known pixels instead.
    known = ~level.mask
    coverage = downsample(known.astype(np.float32))
    sums = downsample(np.multiply(level.image, known[..., None], dtype=np.float32))
    return PyramidLevel(
        quantize_image(sums / np.maximum(coverage, 0.25)[..., None], level.image), coverage == 0, target_mask
    )


def upsample_image(image: IntegerRgb) -> IntegerRgb:
    return cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)


def apply_gaussian_blur(values: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    kernel_size = 2 * round(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(values, (kernel_size, kernel_size), sigma), np.float32)


def compute_known_means(
    values: NDArray[np.float32], known: Mask, sigma: float, target_mask: Mask
) -> NDArray[np.float32]:
    """Normalized convolution of the `known` pixels at `target_mask`. Each kernel must cover one."""
    weights = known.astype(np.float32).reshape(known.shape + (1,) * (values.ndim - 2))
    weight_sums = apply_gaussian_blur(weights, sigma).reshape(weights.shape)
    return apply_gaussian_blur(np.where(weights, values, 0), sigma)[target_mask] / weight_sums[target_mask]
