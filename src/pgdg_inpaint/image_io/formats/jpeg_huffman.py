"""Vectorized Huffman coding of DCT blocks (ITU-T T.81, annexes C, F and G)."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.formats.jpeg_frame import Blocks, Indices
from pgdg_inpaint.image_io.formats.jpeg_scans import DHT, pack_segment

Tables = dict[int, bytes]
"""DHT contents (16 counts, then the symbols) by table index: 0 to 3 for DC, and 4 to 7 for AC."""

AC_TABLE_OFFSET = 4
_KEY_COUNT = 8 * 256
_MAX_CODE_LENGTH = 16
ZERO_RUN_SYMBOL = 0xF0
# Under 32768, the longest end-of-band run.
BLOCK_CHUNK_SIZE = 8192
# Long bit ranges are shifted in pieces, which bounds the temporary arrays.
_PIECE_BITS = 1 << 19


class UnsupportedStreamError(Exception):
    """The entropy-coded data cannot be rewritten by this method. The caller uses a more general one."""


class Tokens(NamedTuple):
    keys: NDArray[np.uint16]
    """256 * table index + symbol."""
    extra_bits: NDArray[np.uint16]
    extra_lengths: NDArray[np.uint8]
    block_starts: Indices
    """The index of each block's first token, then the token count."""


class BitRange(NamedTuple):
    data: bytes
    start: int
    end: int


def parse_tables(contents: Iterable[bytes]) -> Tables:
    tables = {}
    for content in contents:
        position = 0
        while position + _MAX_CODE_LENGTH < len(content):
            is_ac, index = divmod(content[position], 16)
            end = position + 17 + sum(content[position + 1 : position + 17])
            tables[AC_TABLE_OFFSET * is_ac + index], position = content[position + 1 : end], end
    return tables


def pack_tables(tables: Tables) -> bytes:
    return b"".join(
        pack_segment(DHT, bytes([index // AC_TABLE_OFFSET * 16 + index % AC_TABLE_OFFSET]) + table)
        for index, table in sorted(tables.items())
    )


def iter_codes(table: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the symbol, code and code length of each entry of `table`."""
    code, symbols = 0, iter(table[_MAX_CODE_LENGTH:])
    for length, count in enumerate(table[:_MAX_CODE_LENGTH], 1):
        for _ in range(count):
            yield next(symbols), code, length
            code += 1
        code *= 2


def build_optimal_tables(chunks: Iterable[Tokens]) -> Tables:
    """Return a table for each table index that occurs in `chunks`."""
    key_counts = np.sum([np.bincount(tokens.keys, minlength=_KEY_COUNT) for tokens in chunks], axis=0)
    rows = enumerate(key_counts.reshape(-1, 256))
    return {index: _build_optimal_table(counts) for index, counts in rows if counts.any()}


def _build_optimal_table(counts: Indices) -> bytes:
    # The placeholder symbol 256 reserves the code of all ones, which is not allowed.
    heap = [(0, [256])] + [(count, [symbol]) for symbol, count in enumerate(counts.tolist()) if count]
    heapq.heapify(heap)
    lengths = np.zeros(257, np.intp)
    while len(heap) > 1:
        first, second = heapq.heappop(heap), heapq.heappop(heap)
        lengths[symbols := first[1] + second[1]] += 1
        heapq.heappush(heap, (first[0] + second[0], symbols))
    if lengths.max() > _MAX_CODE_LENGTH:
        return _build_optimal_table(-(-counts // 2))
    symbols = sorted(np.flatnonzero(counts).tolist(), key=lambda symbol: lengths[symbol])
    return bytes(np.bincount(lengths[symbols], minlength=_MAX_CODE_LENGTH + 1)[1:].tolist() + symbols)


def compute_dc_differences(values: Blocks, predictions: Blocks, component_slots: Iterable[slice]) -> Blocks:
    """Return the coded differences of (N, slots) DC `values`. `predictions` is the previous MCUs'."""
    return np.hstack(
        [np.diff(values[:, slots], prepend=predictions[:, slots][:, -1:]) for slots in component_slots]
    )


def tokenize_blocks(
    blocks: Blocks, table_indices: NDArray[np.uint16], band: range, is_restart: Mask | None = None
) -> Tokens:
    """Return the tokens of the coefficients in `band` of (N, 64) `blocks`, whose DC is a difference.

    `table_indices` is (N, 2): each block's DC and AC table. A band without DC has end-of-band runs, which end
    before each block where `is_restart` is true.
    """
    # The extra column stands for the end-of-block symbol.
    width = len(band) + 1
    values: Blocks = np.zeros((len(blocks), width), np.int16)
    values[:, :-1] = blocks[:, band.start : band.stop]
    is_coded = values != 0
    has_end = ~is_coded[:, -2] & (band.stop > 1)
    run_lengths = None
    if band.start == 0:
        is_coded[:, 0] = True
    else:
        assert is_restart is not None
        continues_run = ~is_coded.any(axis=1) & ~is_restart & np.append(False, has_end[:-1])
        run_lengths = np.bincount(np.cumsum(has_end & ~continues_run)[has_end] - 1)
        has_end &= ~continues_run
    is_coded[:, -1] = has_end

    positions = np.flatnonzero(is_coded).astype(np.int32)
    block_indices = positions // width
    columns = positions - block_indices * width
    values = values.ravel()[positions]
    is_end = columns == width - 1
    zero_runs = np.minimum(np.diff(positions, prepend=np.int32(-1)) - 1, columns) * ~is_end
    sizes = np.frexp(values)[1]
    symbols = (zero_runs & 15) << 4 | sizes
    extra_bits = (values - (values < 0)) & ((1 << sizes) - 1)
    if run_lengths is not None:
        sizes[is_end] = run_sizes = np.frexp(run_lengths)[1] - 1
        symbols[is_end], extra_bits[is_end] = run_sizes << 4, run_lengths - (1 << run_sizes)
    table_keys = 256 * table_indices.ravel()[2 * block_indices + (columns + band.start > 0)]
    block_starts = np.searchsorted(block_indices, np.arange(len(blocks) + 1, dtype=np.int32))

    # Each 16 zeros before a coefficient take one more symbol.
    long_runs = np.flatnonzero(zero_runs > 15)
    insertions = long_runs.repeat(zero_runs[long_runs] >> 4)
    return Tokens(
        np.insert(
            (table_keys + symbols).astype(np.uint16), insertions, table_keys[insertions] + ZERO_RUN_SYMBOL
        ),
        np.insert(extra_bits.astype(np.uint16), insertions, 0),
        np.insert(sizes.astype(np.uint8), insertions, 0),
        block_starts + np.searchsorted(insertions, block_starts),
    )


def encode_tokens(chunks: Iterable[Tokens], tables: Tables) -> Iterator[tuple[bytes, Indices]]:
    """For each chunk, yield its bits, and the bit offset of each block followed by the bit count."""
    codes, code_lengths = np.zeros(_KEY_COUNT, np.uint64), np.zeros(_KEY_COUNT, np.uint8)
    for index, table in tables.items():
        for symbol, code, length in iter_codes(table):
            codes[256 * index + symbol], code_lengths[256 * index + symbol] = code, length
    for tokens in chunks:
        lengths = code_lengths.take(tokens.keys)
        if not lengths.all():
            raise UnsupportedStreamError("a symbol has no Huffman code")
        offsets = np.zeros(len(lengths) + 1, np.intp)
        np.cumsum(lengths + tokens.extra_lengths, dtype=np.intp, out=offsets[1:])
        values = codes.take(tokens.keys) << tokens.extra_lengths | tokens.extra_bits
        # A token has at most 32 bits, so it lies within the 32-bit word of its first bit and the next one.
        word_offsets = offsets[:-1] & -32
        values <<= (word_offsets + 64 - offsets[1:]).view(np.uint64)
        word_pairs = np.add.reduceat(values, np.flatnonzero(np.diff(word_offsets, prepend=-1)))
        words = np.append(word_pairs >> 32, np.uint64(0))
        words[1:] |= word_pairs & 0xFFFFFFFF
        yield words.astype(">u4").tobytes(), offsets[tokens.block_starts]


def pack_interval(ranges: Iterable[BitRange]) -> bytes:
    """Concatenate `ranges` into a restart interval: padded to whole bytes with ones, and byte-stuffed."""
    parts, pending, pending_count = [], np.zeros(1, np.uint8), 0
    pieces = (
        (data, piece_start, min(piece_start + _PIECE_BITS, end))
        for data, start, end in ranges
        for piece_start in range(start, end, _PIECE_BITS)
    )
    for data, start, end in pieces:
        # `pending` is the last, partial byte. The range's bytes are shifted to continue it.
        source = np.frombuffer(b"\0" + data[start // 8 : end // 8 + 1] + b"\0\0", np.uint8)
        first, shift = divmod(8 + start % 8 - pending_count, 8)
        byte_count, remainder = divmod(pending_count + end - start, 8)
        source = source[first : first + byte_count + 2]
        shifted = source[:-1] * np.uint8(1 << shift) | source[1:] >> (8 - shift)
        shifted[0] = shifted[0] & (0xFF >> pending_count) | pending[0] & (0xFF00 >> pending_count & 0xFF)
        parts.append(_stuff_bytes(shifted[:-1]))
        pending, pending_count = shifted[-1:], remainder
    if pending_count:
        parts.append(_stuff_bytes(pending | 0xFF >> pending_count))
    return b"".join(parts)


def _stuff_bytes(values: NDArray[np.uint8]) -> bytes:
    return values.tobytes().replace(b"\xff", b"\xff\0")


def join_intervals(intervals: Sequence[bytes]) -> bytes:
    """Join `intervals` with restart markers."""
    parts = [
        part
        for index, interval in enumerate(intervals)
        for part in (interval, bytes([0xFF, 0xD0 + index % 8]))
    ]
    return b"".join(parts[:-1])
