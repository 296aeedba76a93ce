"""Operations on a stack of small square tiles of an image, (N, C, size, size) float32 from 0 to 1."""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pgdg_inpaint.core.types import IntegerRgb, Mask
from pgdg_inpaint.image_io.decoded_image import get_max_value
from pgdg_inpaint.pipeline.patch_grid import Coordinates, FloatArray


def read_tiles(
    rgb: IntegerRgb, unknown_mask: Mask, corners: Coordinates, size: int
) -> tuple[FloatArray, FloatArray]:
    """Return the tiles at `corners`, and (N, 1, size, size) weights. Both are 0 at unknown pixels."""
    known = (~_gather_windows(unknown_mask, corners, size)[:, None]).astype(np.float32)
    tiles = np.moveaxis(_gather_windows(rgb, corners, size), 3, 1).astype(np.float32, order="C")
    tiles *= known * np.float32(1 / get_max_value(rgb))
    return tiles, known


def _gather_windows(array: NDArray[Any], corners: Coordinates, size: int) -> NDArray[Any]:
    view = sliding_window_view(array, (size, size, *array.shape[2:]))
    return view[corners[:, 0], corners[:, 1]].reshape(-1, size, size, *array.shape[2:])


def blur_tiles(tiles: FloatArray, sigma: float) -> FloatArray:
    """Apply a Gaussian blur to each tile, as two matrix products."""
    size = tiles.shape[-1]
    left, right = _create_blur_matrices(size, sigma)
    return left @ (tiles.reshape(len(tiles), -1, size) @ right).reshape(tiles.shape)


@cache
def _create_blur_matrices(size: int, sigma: float) -> tuple[FloatArray, FloatArray]:
    distances = np.arange(size)[:, None] - np.arange(size)
    # The floor prevents denormal products, which are slow.
    kernel = np.maximum(np.exp(-0.5 * (distances / sigma) ** 2), 1e-9)
    matrix = (kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32)
    return matrix, matrix.T.copy()


def compute_weighted_means(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the weighted mean of each single-channel tile."""
    sums = np.einsum("ncij,ncij->n", values, weights)
    return sums / np.maximum(np.einsum("ncij->n", weights), 1e-9)
