"""Runs the defect network over an image in tiles."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Rgb

if TYPE_CHECKING:
    import onnxruntime

Scores = NDArray[np.int8]
"""Logits in units of 1 / `SCORES_PER_LOGIT`."""

MODEL_PATH = Path(__file__).with_name("detector.onnx")
SCORES_PER_LOGIT = 8
SIZE_DIVISOR = 16
TILE_SIZE = 1024
TILE_MARGIN = 64


def compute_features(rgb: Rgb) -> NDArray[np.float32]:
    """Return the network's (4, H, W) input: luma, chroma, and the luma minus its local median."""
    luma, *chroma = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    residual = cv2.subtract(luma, cv2.medianBlur(luma, 5), dtype=cv2.CV_32F)
    features = np.stack([luma, *chroma, residual], dtype=np.float32)
    features[:3] -= 128
    features[0] /= 48
    features[1:3] /= 16
    features[3] /= (np.abs(residual) + 64) / 5
    return features


def compute_scores(rgb: Rgb, channels: Sequence[int], thread_count: int) -> Scores:
    """Return the (len(channels), H, W) scores of the network's output `channels`."""
    session = _load_session(thread_count)
    scores = np.empty((len(channels), *rgb.shape[:2]), np.int8)
    for (top, bottom), (left, right) in product(*map(_split_axis, rgb.shape[:2])):
        first_row, first_column = max(top - TILE_MARGIN, 0), max(left - TILE_MARGIN, 0)
        tile = rgb[first_row : bottom + TILE_MARGIN, first_column : right + TILE_MARGIN]
        row_padding, column_padding = (-length % SIZE_DIVISOR for length in tile.shape[:2])
        padded = np.pad(tile, ((0, row_padding), (0, column_padding), (0, 0)), "symmetric")
        logits = session.run(None, {"features": compute_features(padded)[None]})[0][0]
        logits = logits[:, top - first_row : bottom - first_row, left - first_column : right - first_column]
        for plane, channel in zip(scores, channels, strict=True):
            plane[top:bottom, left:right] = np.rint(logits[channel] * SCORES_PER_LOGIT).clip(-127, 127)
    return scores


def augment_scores(scores: Scores, rgb: Rgb, channel: int, thread_count: int) -> Scores:
    """Average (H, W) `scores` with those of a rotated, enlarged copy, in which thin lines are clearer."""
    enlarged = cv2.resize(rgb[::-1, ::-1], None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC)
    (plane,) = compute_scores(np.asarray(enlarged, np.uint8), [channel], thread_count)
    restored = cv2.resize(plane.astype(np.float32), scores.shape[::-1], interpolation=cv2.INTER_AREA)
    return np.rint((scores + restored[::-1, ::-1]) / 2).astype(np.int8)


def _split_axis(length: int) -> list[tuple[int, int]]:
    """Return intervals of about equal length that start at multiples of the network's stride."""
    tile_count = -(-length // TILE_SIZE)
    step = -(-length // (tile_count * SIZE_DIVISOR)) * SIZE_DIVISOR
    return list(pairwise([*range(0, length, step), length]))


@cache
def _load_session(thread_count: int) -> "onnxruntime.InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Threads that spin after a call would compete with the fill for the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(MODEL_PATH.read_bytes(), options, ["CPUExecutionProvider"])
