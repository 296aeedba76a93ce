"""Connected components of a score map, and their statistics."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.masks.defects.scoring import SCORES_PER_LOGIT, Scores

Statistic = NDArray[np.float64]
"""One value for each component."""


class Components:
    """The regions of `scores` above `min_logit`. Regions up to `max_gap` pixels apart are one component."""

    def __init__(self, scores: Scores, min_logit: float, max_gap: int = 0) -> None:
        self._candidates = scores > round(min_logit * SCORES_PER_LOGIT)
        linked = cv2.dilate(self._candidates.view(np.uint8), np.ones((max_gap + 1, max_gap + 1), np.uint8))
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(linked)
        self._indices = np.asarray(labels, np.int32)[self._candidates] - 1
        self._logits = scores[self._candidates] / np.float32(SCORES_PER_LOGIT)
        self.areas: Statistic = np.bincount(self._indices).astype(np.float64)
        self.lengths: Statistic = np.hypot(*(boxes[1:, 2:4].T - max_gap))
        """Diagonals of the bounding boxes."""

    def compute_mean_logits(self) -> Statistic:
        return np.bincount(self._indices, self._logits) / self.areas

    def compute_peak_logits(self) -> Statistic:
        peaks = np.full(len(self.areas), -np.inf, np.float32)
        np.maximum.at(peaks, self._indices, self._logits)
        return peaks.astype(np.float64)

    def count_pixels_above(self, logit: float) -> Statistic:
        return np.bincount(self._indices, self._logits > logit).astype(np.float64)

    def compute_overlaps(self, mask: Mask) -> Statistic:
        """Return the fraction of each component that lies in `mask`."""
        return np.bincount(self._indices, mask[self._candidates]) / self.areas

    def render_mask(self, is_selected: NDArray[np.bool_]) -> Mask:
        mask = np.zeros_like(self._candidates)
        mask[self._candidates] = is_selected[self._indices]
        return mask
