"""Random access to the blocks of a sequential Huffman scan.

A block's bit offset depends on all the data before it, but a decoder that starts at an arbitrary bit soon
synchronizes with the true code boundaries. So chunks of the scan are parsed side by side with NumPy, each
from a little before its start. A chunk is accepted if it starts where its predecessor ends, and is otherwise
parsed again serially, so the result is exact.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.image_io.formats.jpeg_frame import Blocks, Indices
from pgdg_inpaint.image_io.formats.jpeg_huffman import ZERO_RUN_SYMBOL, UnsupportedStreamError, iter_codes

TablePair = tuple[bytes, bytes]
"""The DC and AC tables of a block."""
Lookup = NDArray[np.uint16]
"""An entry for each value of the next 16 bits."""

_LOOKUP_SIZE = 1 << 16
# The parser's state is 128 * slot + coefficient index. A step is 128 * bit count + coefficient count.
_STATES_PER_SLOT = 128
# One step may consume several symbols, if they cover at most this many coefficients.
_MAX_STEP_COEFFICIENTS = 16
# A node is a block's start: 16 * bit offset + slot.
_NODES_PER_BIT = 16
_SMALL_CHUNK_BITS, _LARGE_CHUNK_BITS = 4096, 16384
_WARMUP_BITS = 3072
_END_WARMUP_BITS = 32768
_CHUNK_BATCH_SIZE = 4096
_STEP_BATCH_SIZE = 32
_MCU_BATCH_SIZE = 2048  # its coefficients stay in the CPU cache
# With fewer chunks, NumPy's overhead per call exceeds the cost of a Python loop.
_MIN_PARALLEL_CHUNKS = 32
# 64 symbols of at most 32 bits.
_MAX_BLOCK_SIZE = 256
_PADDING_SIZE = _MAX_BLOCK_SIZE + 4 * _STEP_BATCH_SIZE + 8


@lru_cache(maxsize=16)
def _build_symbol_lookup(table: bytes) -> Lookup:
    """Return 256 * code length + symbol. As in libjpeg, an invalid code is the symbol 0 in 17 bits."""
    lookup = np.full(_LOOKUP_SIZE, 17 * 256, np.uint16)
    for symbol, code, length in iter_codes(table):
        lookup[code << (16 - length) : (code + 1) << (16 - length)] = 256 * length + symbol
    return lookup


@lru_cache(maxsize=8)
def _build_step_lookups(tables: TablePair) -> Lookup:
    """Return (3, 65536) steps: for a DC symbol, for several AC symbols, and for one AC symbol."""
    dc_lookup, ac_lookup = map(_build_symbol_lookup, tables)
    code_lengths, symbols = ac_lookup >> 8, ac_lookup & 255
    is_end = (symbols & 15 == 0) & (symbols != ZERO_RUN_SYMBOL)
    single = (code_lengths + (symbols & 15)) << 7 | np.where(is_end, 64, (symbols >> 4) + 1)
    multiple, windows = single.copy(), np.arange(_LOOKUP_SIZE, dtype=np.uint16)
    for _ in range(3):
        bit_counts, coefficient_counts = multiple >> 7, multiple & 127
        next_windows = windows << bit_counts
        steps = single.take(next_windows)
        fits = (coefficient_counts + (steps & 63) <= _MAX_STEP_COEFFICIENTS) & (
            bit_counts + code_lengths.take(next_windows) <= 16
        )
        multiple += steps * fits
    return np.stack([((dc_lookup >> 8) + (dc_lookup & 15)) << 7 | 1, multiple, single])


class ScanIndex:
    """The unstuffed data of some restart intervals, with the bit offsets of their blocks."""

    def __init__(
        self,
        intervals: Iterable[bytes],
        mcu_counts: Indices,
        slot_tables: Sequence[TablePair],
        min_mcu_count: int,
    ) -> None:
        """Index at least the first `min_mcu_count` MCUs of `intervals`, which have `mcu_counts` MCUs each."""
        unstuffed = [interval.replace(b"\xff\0", b"\xff") for interval in intervals]
        # A separator makes the end of an interval differ from the start of the next.
        bounds = 8 * np.cumsum([0] + [len(interval) + 1 for interval in unstuffed])
        if bounds[-1] >= 2**31:
            raise UnsupportedStreamError("its bit offsets exceed 31 bits")
        self.data = b"\xff".join([*unstuffed, bytes(_PADDING_SIZE)])
        del unstuffed
        self._slot_tables = slot_tables
        # 32 bits for each 16-bit position, so that one read yields any 16-bit window.
        self._words = np.ndarray(len(self.data) // 2 - 1, ">u4", self.data, strides=2).astype(np.uint32)
        self._build_state_machine()

        block_counts, min_block_count = mcu_counts * len(slot_tables), min_mcu_count * len(slot_tables)
        end = (
            self._find_end(int(bounds[1]) - 8)
            if len(mcu_counts) == 1 and min_mcu_count < mcu_counts[0]
            else None
        )
        if end is None:
            offsets = self._find_nodes(bounds) // _NODES_PER_BIT
        else:
            offsets = (
                self._find_nodes(bounds, min_block_count + 1, min_mcu_count / mcu_counts[0]) // _NODES_PER_BIT
            )
            block_counts = np.array([min_block_count])
        first_indices = np.searchsorted(offsets, bounds)
        if (np.diff(first_indices) <= block_counts).any():
            raise UnsupportedStreamError("a restart interval has too few blocks")
        self.interval_ends: list[int] = [end] if end else offsets[first_indices[:-1] + block_counts].tolist()
        """The bit offset at which each interval's last block ends."""
        self.block_offsets: Indices = np.concatenate(
            [
                offsets[first : first + count]
                for first, count in zip(first_indices, block_counts, strict=False)
            ]
        ).reshape(-1, len(slot_tables))
        """(MCUs, slots) bit offsets."""

    def _build_state_machine(self) -> None:
        tables = list(self._slot_tables)
        # Slots that the tables do not distinguish would never synchronize, so they share their states.
        period = next(size for size in range(1, len(tables) + 1) if tables == tables[size:] + tables[:size])
        distinct_tables = list(dict.fromkeys(tables))
        self._steps = np.concatenate([_build_step_lookups(pair) for pair in distinct_tables], axis=None)
        slots, coefficients = np.divmod(np.arange(period * _STATES_PER_SLOT), _STATES_PER_SLOT)
        kinds = np.digitize(coefficients, [1, 64 - _MAX_STEP_COEFFICIENTS])
        table_indices = np.array([distinct_tables.index(pair) for pair in tables])
        self._lookup_offsets = ((3 * table_indices[slots] + kinds) * _LOOKUP_SIZE).astype(np.uint32)
        next_block_states = (slots + 1) % period * _STATES_PER_SLOT
        self._next_states = np.where(coefficients < 64, np.arange(len(slots)), next_block_states).astype(
            np.uint16
        )

    def _find_end(self, bit_count: int) -> int | None:
        """Return where the last MCU ends in `bit_count` bits, if the final bits alone show it."""
        if bit_count < 8 * _END_WARMUP_BITS:
            return None
        nodes = self._parse_serially((bit_count - _END_WARMUP_BITS) * _NODES_PER_BIT, bit_count - 7, [])
        # The last byte may hold several short blocks, so the end is the first node with only ones after it.
        nodes += self._parse_serially(nodes[-1], bit_count, [])
        for end, slot in (divmod(node, _NODES_PER_BIT) for node in nodes):
            if 0 <= bit_count - end < 8 and (self.data[bit_count // 8 - 1] + 1) % 2 ** (bit_count - end) == 0:
                return None if slot else end
        return None

    def _find_nodes(
        self, bounds: Indices, max_count: float = np.inf, expected_fraction: float = 1
    ) -> Indices:
        """Return the nodes of every interval, its end included, or at least the first `max_count` nodes.

        `expected_fraction` estimates the fraction of the data that holds those.
        """
        chunk_bits = (
            _LARGE_CHUNK_BITS
            if expected_fraction * bounds[-1] > 512 * _LARGE_CHUNK_BITS
            else _SMALL_CHUNK_BITS
        )
        # Each chunk is (interval start, start, end) in bits.
        chunks = [
            (start, chunk_start, min(chunk_start + chunk_bits, end - 7))
            for start, end in pairwise(bounds.tolist())
            for chunk_start in range(start, end - 7, chunk_bits)
        ]
        batch_size = min(math.ceil(1.1 * expected_fraction * len(chunks)), _CHUNK_BATCH_SIZE)
        # The periodic code of a flat area may never synchronize, but its chunks repeat.
        parsed_chunks: dict[tuple[int, int, bytes], Indices] = {}
        parts, node, node_count = [], 0, 0
        while chunks and node_count < max_count:
            batch, chunks = chunks[:batch_size], chunks[batch_size:]
            batch_size = max(batch_size, min(len(chunks) // 2, _CHUNK_BATCH_SIZE))
            for (interval_start, start, end), nodes in zip(
                batch, self._parse_in_parallel(batch), strict=True
            ):
                origin = start * _NODES_PER_BIT
                node = origin if start == interval_start else node
                if not len(nodes) or nodes[0] != node or nodes[-1] < end * _NODES_PER_BIT:
                    key = (node - origin, end - start, self.data[start // 8 : end // 8 + _MAX_BLOCK_SIZE])
                    if key not in parsed_chunks:
                        parsed_chunks[key] = (
                            np.array(self._parse_serially(node, end, nodes.tolist())) - origin
                        )
                    nodes = parsed_chunks[key] + origin
                parts.append(nodes[:-1])
                node, node_count = int(nodes[-1]), node_count + len(nodes) - 1
                if node_count >= max_count:
                    break
        return np.concatenate(parts)

    def _parse_in_parallel(self, chunks: list[tuple[int, int, int]]) -> list[Indices]:
        """Guess the nodes of each chunk and the first node after it. The slowest chunks stay incomplete."""
        interval_starts, starts, ends = np.array(chunks).T
        lanes = np.arange(len(chunks))
        positions = np.maximum(starts - _WARMUP_BITS, interval_starts).astype(np.uint32)
        # Each state has its lookup offset in the high bits, which saves a gather in each step.
        next_states = self._lookup_offsets[self._next_states] | self._next_states
        states = np.zeros(len(chunks), np.uint32)
        found_keys = [np.zeros(0, np.intp)]
        while len(lanes) >= _MIN_PARALLEL_CHUNKS:
            position_log = np.empty((_STEP_BATCH_SIZE, len(lanes)), np.uint32)
            state_log = np.empty(position_log.shape, np.uint16)
            for index in range(_STEP_BATCH_SIZE):
                # "wrap" skips the bounds check.
                steps = self._steps.take(self._read_windows(positions) | states & 0xFFFF0000, mode="wrap")
                position_log[index], state_log[index] = positions, states
                positions += steps >> 7
                states = next_states.take(state_log[index] + (steps & 127), mode="wrap")
            indices = np.flatnonzero(state_log & 127 == 0)
            columns, offsets = indices % len(lanes), position_log.take(indices).astype(np.intp)
            found_lanes = lanes.take(columns)
            found_keys.append(found_lanes << 40 | offsets * _NODES_PER_BIT | state_log.take(indices) >> 7)
            is_active = np.ones(len(lanes), bool)
            is_active[columns[offsets >= ends.take(found_lanes)]] = False
            lanes, positions, states = lanes[is_active], positions[is_active], states[is_active]
        # A key is a node with its chunk's index in the high bits.
        keys = np.concatenate(found_keys)
        del found_keys
        keys.sort()
        lane_keys = np.arange(len(chunks)) << 40
        firsts, lasts = (np.searchsorted(keys, lane_keys + bits * _NODES_PER_BIT) for bits in (starts, ends))
        stops = np.minimum(lasts + 1, np.searchsorted(keys, lane_keys + (1 << 40)))
        keys &= (1 << 40) - 1
        return [keys[first:stop] for first, stop in zip(firsts.tolist(), stops.tolist(), strict=True)]

    def _parse_serially(self, node: int, end: int, guess: list[int]) -> list[int]:
        """Return the nodes from `node` to the first at or after bit `end`. Reuse `guess` if it agrees."""
        words, steps, lookup_offsets, next_states = (
            array.data for array in (self._words, self._steps, self._lookup_offsets, self._next_states)
        )
        nodes = [node]
        guessed_indices = {guessed_node: index for index, guessed_node in enumerate(guess[:-1])}
        while (node := nodes[-1]) < end * _NODES_PER_BIT:
            if node in guessed_indices:
                nodes += guess[guessed_indices[node] + 1 :]
                continue
            position, state = node // _NODES_PER_BIT, node % _NODES_PER_BIT * _STATES_PER_SLOT
            while True:
                step = steps[
                    lookup_offsets[state] + (words[position >> 4] >> (16 - (position & 15)) & 0xFFFF)
                ]
                position += step >> 7
                state = next_states[state + (step & 127)]
                if not state & 127:
                    break
            nodes.append(position * _NODES_PER_BIT + (state >> 7))
        return nodes

    def _read_windows(self, positions: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """Return the 16 bits at each of the bit offsets `positions`."""
        return self._words.take(positions >> 4, mode="wrap") << (positions & 15) >> 16

    def _read_symbols(
        self, lookup: Lookup, positions: NDArray[np.uint32]
    ) -> tuple[NDArray[np.uint16], Blocks, NDArray[np.uint32]]:
        """Return the symbol at each of `positions`, the value that follows it, and the next bit offset."""
        entries = lookup.take(self._read_windows(positions))
        positions, sizes = positions + (entries >> 8), entries & 15
        windows = self._read_windows(positions)
        values = (windows >> (16 - sizes)).astype(np.int16)
        # A value that starts with a zero bit is negative.
        values -= (windows < 0x8000) * ((1 << sizes) - 1).astype(np.int16)
        return entries & 255, values, positions + sizes

    def read_dc_differences(self) -> Blocks:
        """Return the (MCUs, slots) coded DC differences."""
        columns = [
            self._read_symbols(_build_symbol_lookup(dc_table), self.block_offsets[:, slot].astype(np.uint32))[
                1
            ]
            for slot, (dc_table, _) in enumerate(self._slot_tables)
        ]
        return np.stack(columns, axis=1)

    def read_ac_coefficients(self, mcu_indices: Indices) -> Blocks:
        """Return the (N, slots, 64) blocks of the MCUs at `mcu_indices`, with a DC of 0."""
        blocks = np.zeros((len(mcu_indices), len(self._slot_tables), 64), np.int16)
        for start, tables in product(range(0, len(blocks), _MCU_BATCH_SIZE), set(self._slot_tables)):
            rows = np.arange(start, min(start + _MCU_BATCH_SIZE, len(blocks)))
            slots = [slot for slot, pair in enumerate(self._slot_tables) if pair == tables]
            dc_lookup, ac_lookup = map(_build_symbol_lookup, tables)
            positions = self.block_offsets[np.ix_(mcu_indices[rows], slots)].ravel().astype(np.uint32)
            positions = self._read_symbols(dc_lookup, positions)[2]
            indices: NDArray[Any] = 64 * (rows[:, None] * blocks.shape[1] + slots).ravel()
            last_indices = indices + 63
            while len(indices):
                symbols, values, positions = self._read_symbols(ac_lookup, positions)
                # As in libjpeg, a run past the end of the block ends at its last coefficient.
                indices = np.minimum(indices + (symbols >> 4) + 1, last_indices)
                blocks.reshape(-1)[indices] = values
                is_active = (indices < last_indices) & ((values != 0) | (symbols == ZERO_RUN_SYMBOL))
                active = np.flatnonzero(is_active)
                indices, last_indices, positions = (
                    array.take(active) for array in (indices, last_indices, positions)
                )
        return blocks
