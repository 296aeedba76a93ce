"""Tiled matrix multiplication that stays on the calling thread.

NumPy's OpenBLAS parallelizes a large product, and its threads then busy-wait and halve the inference speed.
Its thread count is process-wide, so products are split into tiles below its threading threshold.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.pipeline.patch_grid import FloatArray

_MAX_TILE_MULTIPLICATIONS = 500_000  # OpenBLAS starts a second thread at 2**19
_KEY_TILE_SIZE = 32


def compute_dot_products(queries: FloatArray, keys: FloatArray) -> FloatArray:
    """Return the (N, M) dot products of (N, K) `queries` and (M, K) `keys`."""
    return _compute_tiled_matmul(queries, keys)[:, : len(keys)]


def find_min_cost_indices(queries: FloatArray, keys: FloatArray) -> NDArray[np.intp]:
    """For each query, return the index of the key with the smallest dot product."""
    return np.minimum(_compute_tiled_matmul(queries, keys).argmin(axis=1), len(keys) - 1)


def _compute_tiled_matmul(queries: FloatArray, keys: FloatArray) -> FloatArray:
    """Return `queries @ keys.T`, with the last key repeated to pad its tile."""
    query_tiles = _split_into_tiles(queries, _MAX_TILE_MULTIPLICATIONS // (_KEY_TILE_SIZE * keys.shape[1]))
    key_tiles = _split_into_tiles(keys, _KEY_TILE_SIZE)
    products = np.empty((*query_tiles.shape[:2], *key_tiles.shape[:2]), np.float32)
    # OpenBLAS has a faster kernel for small operands that are not transposed.
    np.matmul(query_tiles[:, None], key_tiles.transpose(0, 2, 1).copy(), out=products.transpose(0, 2, 1, 3))
    return products.reshape(-1, math.prod(key_tiles.shape[:2]))[: len(queries)]


def _split_into_tiles(rows: FloatArray, max_tile_size: int) -> FloatArray:
    tile_count = math.ceil(len(rows) / max_tile_size)
    tile_size = max_tile_size if tile_count > 2 else math.ceil(len(rows) / tile_count)
    return rows.take(np.arange(tile_count * tile_size).reshape(tile_count, tile_size), axis=0, mode="clip")
