"""Rewriting of a single-scan Huffman JPEG: masked MCUs are encoded again, and other bits are copied."""

import re
from collections.abc import Iterator

import numpy as np

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import Samples
from pgdg_inpaint.image_io.formats import jpeg_huffman
from pgdg_inpaint.image_io.formats.jpeg_blocks import find_masked_mcus, update_blocks
from pgdg_inpaint.image_io.formats.jpeg_frame import Blocks, Frame, Indices
from pgdg_inpaint.image_io.formats.jpeg_huffman import BitRange, Tables, UnsupportedStreamError
from pgdg_inpaint.image_io.formats.jpeg_scan_index import ScanIndex
from pgdg_inpaint.image_io.formats.jpeg_scans import DHT, SOS, Layout, pack_segment

_RESTART_PATTERN = re.compile(rb"\xff([^\0])")
_MAX_SPLIT_FRACTION = 0.01


def splice_scan(data: bytes, layout: Layout, frame: Frame, pixels: Samples, mask: Mask) -> bytes:
    """Return the tables, frame header and scan of `data`, with `pixels` written under `mask`."""
    header = layout.segments[-1]
    identifiers = bytes(component.identifier for component in frame.components)
    if (
        layout.frame_marker not in (0xC0, 0xC1)
        or len(layout.scan_ends) > 1
        or header.content[1:-3:2] != identifiers
    ):
        raise UnsupportedStreamError("not a single sequential Huffman scan")
    table_indices = [
        (selector // 16, jpeg_huffman.AC_TABLE_OFFSET + selector % 16)
        for component, selector in zip(frame.components, header.content[2:-3:2], strict=True)
        for _ in range(component.slots.start, component.slots.stop)
    ]
    tables = jpeg_huffman.parse_tables(layout.find_contents(DHT))
    used_indices = {index for pair in table_indices for index in pair}
    if not used_indices <= set(tables):
        raise UnsupportedStreamError("the Huffman tables are implicit, as in Motion JPEG")
    tables = {index: tables[index] for index in used_indices}

    interval_size = frame.restart_interval or frame.mcu_count
    intervals = _split_intervals(data[header.end : layout.scan_ends[0]], -(-frame.mcu_count // interval_size))
    masked_mcus = find_masked_mcus(frame, mask)
    # Only the intervals that overlap the mask are parsed, and the last, to drop any data after its last MCU.
    interval_indices = np.union1d(masked_mcus // interval_size, len(intervals) - 1)
    # From here, MCUs are numbered within those intervals.
    ranks = np.searchsorted(interval_indices, masked_mcus // interval_size)
    ranked_mcus = ranks * interval_size + masked_mcus % interval_size

    def take_interval(interval_index: int) -> bytes:
        interval, intervals[interval_index] = intervals[interval_index], b""  # The index makes its own copy.
        return interval

    index = ScanIndex(
        map(take_interval, interval_indices),
        np.minimum(interval_size, frame.mcu_count - interval_indices * interval_size),
        [(tables[dc_index], tables[ac_index]) for dc_index, ac_index in table_indices],
        min_mcu_count=int(ranked_mcus.max(initial=0)) + 3,
    )
    dc_values = _accumulate_dc(frame, index.read_dc_differences(), interval_size)
    is_masked = np.zeros(len(dc_values), bool)
    is_masked[ranked_mcus] = True
    # The MCU after a masked one keeps its coefficients, but its DC differences change.
    follows_masked = np.roll(is_masked, 1)
    follows_masked[::interval_size] = False
    mcus = np.flatnonzero(is_masked | follows_masked)

    blocks = index.read_ac_coefficients(mcus)
    blocks[..., 0] = dc_values[mcus]
    updated = update_blocks(frame, blocks[is_masked[mcus]], masked_mcus, pixels, mask)
    _split_uncodable_runs(updated, [tables[ac_index] for _, ac_index in table_indices])
    blocks[is_masked[mcus]] = updated
    dc_values[mcus] = blocks[..., 0]
    predictions = dc_values[mcus - 1] * (mcus % interval_size > 0)[:, None]
    component_slots = (component.slots for component in frame.components)
    blocks[..., 0] = jpeg_huffman.compute_dc_differences(dc_values[mcus], predictions, component_slots)
    runs = _encode_runs(blocks, mcus, interval_size, table_indices, tables)
    for interval_index, ranges in zip(
        interval_indices, _interleave_runs(index, runs, interval_size), strict=True
    ):
        intervals[interval_index] = jpeg_huffman.pack_interval(ranges)
    del index
    headers = frame.pack_header() + jpeg_huffman.pack_tables(tables) + pack_segment(SOS, header.content)
    return headers + jpeg_huffman.join_intervals(intervals)


def _split_intervals(scan: bytes, interval_count: int) -> list[bytes]:
    parts = _RESTART_PATTERN.split(scan.rstrip(b"\xff"))
    # Some encoders also write a restart marker after the last interval.
    if len(parts) == 2 * interval_count + 1 and not parts[-1]:
        del parts[-2:]
    if b"".join(parts[1::2]) != bytes(0xD0 + index % 8 for index in range(interval_count - 1)):
        raise UnsupportedStreamError("the restart markers are out of sequence")
    return parts[::2]


def _accumulate_dc(frame: Frame, differences: Blocks, interval_size: int) -> Blocks:
    """Convert (MCUs, slots) DC `differences` to values. The prediction is 0 at the start of an interval."""
    interval_size = min(interval_size, len(differences))
    values = np.pad(differences, ((0, -len(differences) % interval_size), (0, 0)))
    for component in frame.components:
        columns = values[:, component.slots]
        sums = columns.reshape(len(values) // interval_size, -1).cumsum(axis=1, dtype=np.int16)
        columns[:] = sums.reshape(columns.shape)
    return values[: len(differences)]


def _split_uncodable_runs(blocks: Blocks, ac_tables: list[bytes]) -> None:
    """Make (N, slots, 64) `blocks` codable in place, if few of them need a symbol that `ac_tables` lack.

    An optimized table has only the (zero run, size) symbols that the input uses, so the input's own blocks
    never change. Setting the last zero of a run to 1 turns a missing symbol into two common ones.
    """
    has_code = np.zeros((len(ac_tables), 256), bool)
    for slot, table in enumerate(ac_tables):
        has_code[slot, [symbol for symbol, _, _ in jpeg_huffman.iter_codes(table)]] = True
    if has_code.reshape(-1, 16, 16)[..., 1:11].all():
        return
    is_coded = blocks != 0
    is_coded[..., 0] = True
    positions = np.flatnonzero(is_coded)
    zero_runs = (np.diff(positions, prepend=-1) - 1) % 16 * (positions % 64 > 0)
    symbols = 16 * zero_runs + np.frexp(blocks.take(positions))[1]
    uncodable = positions[(zero_runs > 0) & ~has_code[positions // 64 % len(ac_tables), symbols]]
    if len(uncodable) <= _MAX_SPLIT_FRACTION * blocks.size / 64:
        blocks.put(uncodable - 1, 1)


def _encode_runs(
    blocks: Blocks, mcus: Indices, interval_size: int, table_indices: list[tuple[int, int]], tables: Tables
) -> Iterator[tuple[range, BitRange]]:
    """Yield each run of consecutive `mcus` within one interval, with the code of its `blocks`."""
    slot_count = blocks.shape[1]
    chunk_size = jpeg_huffman.BLOCK_CHUNK_SIZE // slot_count
    chunks = [slice(start, start + chunk_size) for start in range(0, len(mcus), chunk_size)]
    block_tables = np.tile(np.array(table_indices, np.uint16), (chunk_size, 1))
    tokens = (
        jpeg_huffman.tokenize_blocks(blocks[chunk].reshape(-1, 64), block_tables, range(64))
        for chunk in chunks
    )
    for chunk, (code, offsets) in zip(chunks, jpeg_huffman.encode_tokens(tokens, tables), strict=True):
        chunk_mcus, mcu_offsets = mcus[chunk], offsets[::slot_count].tolist()
        starts = np.flatnonzero(
            (np.diff(chunk_mcus, prepend=-2) > 1) | (chunk_mcus % interval_size == 0)
        ).tolist()
        for start, stop in zip(starts, [*starts[1:], len(chunk_mcus)], strict=True):
            run = range(chunk_mcus[start], chunk_mcus[stop - 1] + 1)
            yield run, BitRange(code, mcu_offsets[start], mcu_offsets[stop])


def _interleave_runs(
    index: ScanIndex, runs: Iterator[tuple[range, BitRange]], interval_size: int
) -> list[list[BitRange]]:
    """Return the bits of each interval of `index`, with the MCUs of `runs` replaced."""
    mcu_offsets, interval_ends = index.block_offsets[:, 0], index.interval_ends
    positions = mcu_offsets[::interval_size].tolist()
    intervals: list[list[BitRange]] = [[] for _ in positions]
    for run, code in runs:
        rank = run.start // interval_size
        intervals[rank] += [BitRange(index.data, positions[rank], int(mcu_offsets[run.start])), code]
        is_last = run.stop % interval_size == 0 or run.stop == len(mcu_offsets)
        positions[rank] = interval_ends[rank] if is_last else int(mcu_offsets[run.stop])
    for ranges, position, end in zip(intervals, positions, interval_ends, strict=True):
        ranges.append(BitRange(index.data, position, end))
    return intervals
