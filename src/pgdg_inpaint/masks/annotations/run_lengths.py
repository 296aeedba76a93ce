"""COCO's run-length encoding (RLE): alternating runs of 0 and 1, in column-major order."""

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.limits import MAX_PIXELS
from pgdg_inpaint.masks.rasterize import expand_runs

_MAX_CHARACTERS_PER_RUN = 7


def decode_rle(counts: str | list[int], width: int, height: int) -> tuple[Mask, int]:
    """Return the columns that the object spans, and the index of the first. Raise `ValueError` if invalid."""
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"an RLE has the size {width}x{height}")
    runs = _decompress_runs(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if ((runs < 0) | (runs > width * height)).any() or runs.sum() != width * height:
        raise ValueError(f"the counts of an RLE do not add up to its size, {width}x{height}")
    runs = np.pad(runs, (0, 1 - len(runs) % 2))
    if len(runs) == 1:
        return np.zeros((height, 0), bool), 0
    left, runs[0] = divmod(runs[0], height)
    runs[-1] %= height
    return expand_runs(runs).reshape(-1, height).T, int(left)


def _decompress_runs(text: str) -> NDArray[np.int64]:
    """Each character holds 5 bits of a signed integer, lowest first, and a sixth bit to continue it."""
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(codes < 32) + 1
    lengths = np.diff(ends, prepend=0)
    if not text or codes[-1] >= 32 or (codes >> 6).any() or lengths.max() > _MAX_CHARACTERS_PER_RUN:
        raise ValueError("the counts of an RLE are not in COCO's compressed format")
    shifts = 5 * (np.arange(len(codes)) - np.repeat(ends - lengths, lengths))
    runs = np.add.reduceat((codes & 31) << shifts, ends - lengths) - ((codes[ends - 1] >> 4) << 5 * lengths)
    # From the fourth on, each value is the difference from the run before the previous one.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
