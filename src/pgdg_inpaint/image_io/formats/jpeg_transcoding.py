"""Rewriting of any JPEG: every coefficient is read, and all are entropy-coded again with optimal tables."""

import struct
from collections.abc import Sequence
from itertools import pairwise

import imagecodecs
import numpy as np

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import Samples
from pgdg_inpaint.image_io.formats import jpeg_huffman, jpeg_scans
from pgdg_inpaint.image_io.formats.jpeg_blocks import compute_dct, find_masked_mcus, update_blocks
from pgdg_inpaint.image_io.formats.jpeg_frame import Blocks, Component, Frame, Indices
from pgdg_inpaint.image_io.formats.jpeg_huffman import BitRange, UnsupportedStreamError
from pgdg_inpaint.image_io.formats.jpeg_scans import DQT, SOS, Layout, pack_segment

# At this step, rounding the samples to integers changes a coefficient by less than half a step.
_READ_STEP = 8
_MAX_ROUNDING_ERROR = 0.45
_MAX_INTERLEAVED_SLOTS = 10
_DAC = 0xCC


def transcode_scans(data: bytes, layout: Layout, frame: Frame, pixels: Samples, mask: Mask) -> bytes:
    """Return the tables, frame header and scans of `data`, with `pixels` written under `mask`."""
    blocks = read_blocks(data, layout, frame)
    masked_mcus = find_masked_mcus(frame, mask)
    blocks[masked_mcus] = update_blocks(frame, blocks[masked_mcus], masked_mcus, pixels, mask)
    return write_blocks(frame, blocks, is_progressive=layout.frame_marker in jpeg_scans.PROGRESSIVE_FRAMES)


def read_blocks(data: bytes, layout: Layout, frame: Frame) -> Blocks:
    """Return the (MCUs, slots, 64) coefficients of `data`. Blocks wholly outside the image are 0.

    libjpeg's Python bindings return only pixels. But the entropy coding does not depend on the precision or
    the quantization, so the scans are decoded as 12-bit with a flat table, whose DCT is exactly invertible.
    """
    blocks = np.zeros((frame.mcu_count, frame.slot_count, 64), np.int16)
    for subsampling in {frame.get_subsampling(component) for component in frame.components}:
        indices = [
            index
            for index, component in enumerate(frame.components)
            if frame.get_subsampling(component) == subsampling
        ]
        samples = _decode_12_bit(data, layout, frame, indices)[:: subsampling[0], :: subsampling[1]]
        for index in indices:
            grid = _get_block_grid(frame, blocks, frame.components[index])
            row_blocks = np.zeros((grid.shape[2] * grid.shape[3], 64), np.int16)
            for row in range(len(samples) // 8):
                tiles = samples[8 * row : 8 * row + 8, :, index].reshape(8, -1, 8).swapaxes(0, 1)
                coefficients = (
                    compute_dct(tiles.astype(np.float32, order="C").reshape(-1, 64) - 2048) / _READ_STEP
                )
                rounded = np.rint(coefficients)
                if np.abs(coefficients - rounded).max() > _MAX_ROUNDING_ERROR:
                    raise UnsupportedStreamError("its coefficients are out of range")
                row_blocks[: len(rounded)] = rounded
                grid[divmod(row, grid.shape[1])] = row_blocks.reshape(grid.shape[2:])
        del samples
    return blocks


def _get_block_grid(frame: Frame, blocks: Samples, component: Component) -> Samples:
    """Return a view of the blocks of `component`: (MCU rows, block rows, MCU columns, block columns, 64)."""
    shape = (*frame.grid_shape, component.vertical_factor, component.horizontal_factor, -1)
    return blocks[:, component.slots].reshape(shape, copy=False).swapaxes(1, 2)


def _decode_12_bit(data: bytes, layout: Layout, frame: Frame, indices: list[int]) -> Samples:
    """Decode the components at `indices`, which have equal subsampling, with the padding of their blocks."""
    component = frame.components[indices[0]]
    shape = 8 * np.multiply(frame.get_block_shape(component), frame.get_subsampling(component))
    if shape.max() > jpeg_scans.MAX_SIDE_LENGTH:
        raise UnsupportedStreamError(f"its blocks extend past {jpeg_scans.MAX_SIDE_LENGTH} px")
    identifiers = {frame.components[index].identifier for index in indices}
    parts = [jpeg_scans.SOI, *(pack_segment(DQT, bytes([index] + [_READ_STEP] * 64)) for index in range(4))]
    scan_ends = iter(layout.scan_ends)
    for marker, content, end in layout.segments:
        if marker == layout.frame_marker:
            parts.append(pack_segment(max(marker, 0xC1), struct.pack(">BHH", 12, *shape) + content[5:]))
        elif marker in (jpeg_scans.DHT, jpeg_scans.DRI, _DAC):
            parts.append(pack_segment(marker, content))
        elif marker == SOS:
            scan_end = next(scan_ends)
            if identifiers.intersection(content[1:-3:2]):
                parts += [pack_segment(marker, content), data[end:scan_end]]
    # A luma plane that is decoded alone skips the other components' inverse DCT.
    color_space = {1: "GRAY", 3: "YCbCr", 4: "CMYK"}[len(frame.components)]
    output_space = "GRAY" if indices == [0] and color_space == "YCbCr" else color_space
    stream = b"".join([*parts, jpeg_scans.EOI])
    return np.atleast_3d(
        imagecodecs.jpeg8_decode(
            stream, colorspace=color_space, outcolorspace=output_space, fancyupsampling=False
        )
    )


def write_blocks(frame: Frame, blocks: Blocks, *, is_progressive: bool) -> bytes:
    """Return the tables, frame header and scans for (MCUs, slots, 64) `blocks`."""
    components = frame.components
    groups = (
        [components] if frame.slot_count <= _MAX_INTERLEAVED_SLOTS else [(single,) for single in components]
    )
    scans = [(group, range(1 if is_progressive else 64)) for group in groups]
    if is_progressive:
        scans.append((components[:1], range(1, 6)))
        scans += [((component,), range(1, 64)) for component in components[1:]]
        scans.append((components[:1], range(6, 64)))
    encoded_scans = (_encode_scan(frame, blocks, group, band) for group, band in scans)
    return b"".join([frame.pack_header(is_progressive=is_progressive), *encoded_scans])


def _encode_scan(frame: Frame, blocks: Blocks, components: Sequence[Component], band: range) -> bytes:
    """Return the Huffman tables, header and data of a scan of the coefficients in `band` of `components`."""
    blocks = blocks.reshape(-1, 64)
    order, component_slots = _get_scan_order(frame, components)
    is_restart: Mask = np.zeros(order.shape, bool)
    is_restart[:: frame.restart_interval or len(order), 0] = True
    dc_values = blocks[order, 0]
    predictions = np.roll(dc_values, 1, axis=0) * ~is_restart[:, :1]
    dc_differences = jpeg_huffman.compute_dc_differences(dc_values, predictions, component_slots).ravel()
    # The first component of the scan has its own pair of tables, and the others share one.
    table_indices = np.full((*order.shape, 2), (1, jpeg_huffman.AC_TABLE_OFFSET + 1), np.uint16)
    table_indices[:, component_slots[0]] -= 1

    size = jpeg_huffman.BLOCK_CHUNK_SIZE
    chunks, tokens = [slice(start, start + size) for start in range(0, order.size, size)], []
    is_restart, table_indices = is_restart.ravel(), table_indices.reshape(-1, 2)
    for chunk in chunks:
        chunk_blocks = blocks.take(order.ravel()[chunk], axis=0)
        chunk_blocks[:, 0] = dc_differences[chunk]
        tokens.append(
            jpeg_huffman.tokenize_blocks(chunk_blocks, table_indices[chunk], band, is_restart[chunk])
        )
    tables = jpeg_huffman.build_optimal_tables(tokens)

    intervals: list[list[BitRange]] = []
    for chunk, (code, offsets) in zip(chunks, jpeg_huffman.encode_tokens(tokens, tables), strict=True):
        bounds = [*offsets[:-1][is_restart[chunk]].tolist(), int(offsets[-1])]
        if intervals:
            intervals[-1].append(BitRange(code, 0, bounds[0]))
        intervals += [[BitRange(code, start, end)] for start, end in pairwise(bounds)]
    selectors = b"".join(
        bytes([component.identifier, 0x11 if index else 0]) for index, component in enumerate(components)
    )
    header = pack_segment(SOS, bytes([len(components), *selectors, band.start, band.stop - 1, 0]))
    scan = jpeg_huffman.join_intervals([jpeg_huffman.pack_interval(ranges) for ranges in intervals])
    return jpeg_huffman.pack_tables(tables) + header + scan


def _get_scan_order(frame: Frame, components: Sequence[Component]) -> tuple[Indices, list[slice]]:
    """Return the (MCUs, slots) block indices of a scan of `components`, and the slots of each component."""
    order = np.arange(frame.mcu_count * frame.slot_count).reshape(frame.mcu_count, -1)
    if len(components) > 1:
        return order, [component.slots for component in components]
    # A scan of one component has one block per MCU, in raster order and without padding blocks.
    grid = _get_block_grid(frame, order[..., None], components[0])
    row_count, column_count = frame.get_block_shape(components[0])
    rows = grid.reshape(grid.shape[0] * grid.shape[1], -1)
    return rows[:row_count, :column_count].reshape(-1, 1), [slice(0, 1)]
