"""The DCT blocks of a JPEG that overlap the mask, recomputed from the inpainted pixels."""

from functools import reduce

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import max_pool_mask
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import Samples
from pgdg_inpaint.image_io.formats.jpeg_frame import Blocks, Component, Frame, Indices

Floats = NDArray[np.float32]

# Each row maps R, G, B and a constant to Y, Cb or Cr (ITU-T T.871).
_RGB_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114, 0], [-0.168736, -0.331264, 0.5, 128], [0.5, -0.418688, -0.081312, 128]], np.float32
)
_MAX_COEFFICIENT = 1023
_MCU_CHUNK_SIZE = 1024


def _build_dct_basis() -> Floats:
    """Return the (64, 64) orthonormal basis: a row of 8x8 samples per coefficient, in zigzag order."""
    cosines = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
    cosines[0] /= np.sqrt(2)
    rows, columns = np.divmod(np.arange(64), 8)
    zigzag = np.lexsort((np.where((rows + columns) % 2, rows, columns), rows + columns))
    return np.kron(cosines, cosines)[zigzag].astype(np.float32)


_DCT_BASIS = _build_dct_basis()


def compute_dct(samples: Floats) -> Floats:
    """Transform (..., 64) samples to coefficients."""
    return _multiply_blocks(samples, _DCT_BASIS.T)


def _multiply_blocks(blocks: Floats, matrix: Floats) -> Floats:
    # A stack of small products stays on the calling thread, where one large product starts BLAS's pool.
    product: Floats = blocks @ np.ascontiguousarray(matrix)
    return product


def find_masked_mcus(frame: Frame, mask: Mask) -> Indices:
    """Return the sorted indices of the MCUs that overlap `mask`."""
    cells = max_pool_mask(mask, 8)
    for axis, size in enumerate(frame.mcu_shape):
        cells = np.logical_or.reduceat(cells, np.arange(0, cells.shape[axis], size // 8), axis)
    return np.flatnonzero(cells)


def update_blocks(frame: Frame, blocks: Blocks, mcu_indices: Indices, pixels: Samples, mask: Mask) -> Blocks:
    """Return the (N, slots, 64) `blocks` of the MCUs at `mcu_indices`, with `pixels` written under `mask`."""
    updated = blocks.copy()
    for start in range(0, len(blocks), _MCU_CHUNK_SIZE):
        chunk = slice(start, start + _MCU_CHUNK_SIZE)
        corners = np.column_stack(np.divmod(mcu_indices[chunk], frame.grid_shape[1])) * frame.mcu_shape
        tile_mask = _gather_tiles(mask, corners, frame.mcu_shape)
        planes = _convert_to_components(frame, _gather_tiles(pixels, corners, frame.mcu_shape))
        last_pixels = np.minimum(mask.shape - corners, frame.mcu_shape) - 1
        for index, component in enumerate(frame.components):
            _update_component(
                frame, component, updated[chunk, component.slots], planes[..., index], tile_mask, last_pixels
            )
    return updated


def _gather_tiles(values: Samples, corners: Indices, shape: tuple[int, int]) -> Samples:
    """Return the tile of `shape` at each of `corners`, which are on its grid. Edges are replicated."""
    height, width = shape
    tiles = np.empty((len(corners), *shape, *values.shape[2:]), values.dtype)
    row_count, column_count = len(values) // height, values.shape[1] // width
    grid = values[: row_count * height, : column_count * width].reshape(
        row_count, height, column_count, *tiles.shape[2:]
    )
    rows, columns = (corners // shape).T
    is_whole = (rows < row_count) & (columns < column_count)
    tiles[is_whole] = grid[rows[is_whole], :, columns[is_whole]]
    top, left = corners[~is_whole].T[..., None, None]
    tiles[~is_whole] = values[
        np.minimum(top + np.arange(height)[:, None], len(values) - 1),
        np.minimum(left + np.arange(width), values.shape[1] - 1),
    ]
    return tiles


def _convert_to_components(frame: Frame, tiles: Samples) -> Floats:
    """Convert (N, H, W, C) pixels to the stored color space, centered on 0."""
    planes = tiles.astype(np.float32)
    if frame.color_space in ("CMYK", "YCCK"):
        # CMYK is stored inverted. YCCK inverts only K, and converts CMY as if it were RGB.
        channels = slice(0 if frame.color_space == "CMYK" else 3, 4)
        planes[..., channels] = 255 - planes[..., channels]
    if frame.color_space in ("YCbCr", "YCCK"):
        colors = planes[..., :3]
        colors[:] = cv2.transform(colors.reshape(1, -1, 3), _RGB_TO_YCBCR).reshape(colors.shape)
    return planes - 128


def _update_component(
    frame: Frame, component: Component, blocks: Blocks, tiles: Floats, tile_mask: Mask, last_pixels: Indices
) -> None:
    """Update (N, slots, 64) `blocks` in place. `last_pixels` is each MCU's last valid row and column."""
    subsampling = frame.get_subsampling(component)
    table = np.maximum(component.table, 1).astype(np.float32)
    block_shape = (len(blocks), component.vertical_factor, component.horizontal_factor, 8, 8)

    def sum_cells(values: Floats) -> Floats:
        height, width = subsampling
        cells = (values[:, row::height, column::width] for row, column in np.ndindex(subsampling))
        return reduce(np.add, cells)

    def split_blocks(values: Samples) -> Samples:
        shape = (len(blocks), component.vertical_factor, 8, component.horizontal_factor, 8)
        return values.reshape(shape).swapaxes(2, 3).reshape(blocks.shape)

    # Unmasked samples come from the coefficients: decoded pixels are clipped, and their interpolated chroma
    # contains the object's. A subsampled cell on the mask's boundary averages only its inpainted pixels.
    weights = sum_cells(tile_mask.astype(np.float32))
    samples = _multiply_blocks(blocks * table, _DCT_BASIS).reshape(block_shape).swapaxes(2, 3)
    samples = samples.reshape(weights.shape)
    np.divide(sum_cells(tiles * tile_mask), weights, out=samples, where=weights > 0)

    # The padding past the image's edges may be a copy of the object, so it is replicated again.
    last_samples = last_pixels // subsampling
    is_padding = np.zeros(samples.shape, bool)
    for index in np.flatnonzero((last_samples + 1 < samples.shape[1:]).any(axis=1)).tolist():
        last_row, last_column = last_samples[index].tolist()
        samples[index, last_row + 1 :] = samples[index, last_row]
        samples[index, :, last_column + 1 :] = samples[index, :, last_column, None]
        is_padding[index, last_row + 1 :] = is_padding[index, :, last_column + 1 :] = True

    coefficients = np.rint(compute_dct(split_blocks(samples)) / table).clip(
        -_MAX_COEFFICIENT, _MAX_COEFFICIENT
    )
    is_masked = split_blocks(weights).any(axis=2)
    blocks[is_masked] = coefficients[is_masked]
    # Encoders fill a block that is wholly outside the image with the DC of a neighbor.
    blocks[split_blocks(is_padding).all(axis=2)] = 0
