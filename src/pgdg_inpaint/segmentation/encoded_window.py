"""A window of an image with its SAM features. Prompts are in image pixels, and masks in thumbnail pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import find_bounding_box
from pgdg_inpaint.core.types import IntegerRgb, Mask
from pgdg_inpaint.segmentation.bounds import UNIT_BOUNDS, Bounds
from pgdg_inpaint.segmentation.preprocessing import resize_to_area
from pgdg_inpaint.segmentation.sam import SamSegmenter

Point = tuple[float, float]
"""(x, y) in pixels."""

_LOGIT_THRESHOLD = -1.5  # Below 0, because a missed part is worse than an extra margin.
_BOX_TOLERANCE = 0.1


class Segment(NamedTuple):
    mask: Mask
    score: float
    stability: float
    """The IoU of the masks at logit thresholds of 1 and -1."""


class EncodedWindow:
    def __init__(self, segmenter: SamSegmenter, rgb: IntegerRgb, bounds: Bounds, input_size: int) -> None:
        self.bounds = bounds
        self.thumbnail = resize_to_area(rgb[bounds.to_box()], input_size**2)
        self.thumbnail_bounds = Bounds.from_shape(self.thumbnail.shape)
        self._segmenter = segmenter
        self._features = segmenter.encode_image(self.thumbnail, input_size)
        self._box_masks: dict[Bounds, Mask] = {}

    def segment_box(self, box: Bounds) -> Mask:
        """Return the cached mask of the object in `box`."""
        if box not in self._box_masks:
            mask = self.segment_points(box=box)[0].mask
            limit = box.pad(_BOX_TOLERANCE * box.long_side).transform(self.bounds, self.thumbnail_bounds)
            crop = limit.intersect(self.thumbnail_bounds).to_box()
            clipped = np.zeros_like(mask)
            clipped[crop] = mask[crop]
            self._box_masks[box] = clipped
        return self._box_masks[box]

    def segment_points(
        self,
        positive_points: Sequence[Point] = (),
        negative_points: Sequence[Point] = (),
        box: Bounds | None = None,
    ) -> list[Segment]:
        candidates = self._segmenter.predict_masks(
            self._features,
            list(map(self._normalize_point, positive_points)),
            list(map(self._normalize_point, negative_points)),
            box and box.transform(self.bounds, UNIT_BOUNDS),
        )
        size = self.thumbnail.shape[1::-1]
        return [
            Segment(
                cv2.resize(logits, size) > _LOGIT_THRESHOLD,
                score,
                int(np.count_nonzero(logits > 1)) / max(int(np.count_nonzero(logits > -1)), 1),
            )
            for logits, score in candidates
        ]

    def find_index(self, point: Point) -> tuple[int, int]:
        """Return the (row, column) of `point` in the thumbnail."""
        x, y = self._normalize_point(point)
        height, width = self.thumbnail.shape[:2]
        return min(int(y * height), height - 1), min(int(x * width), width - 1)

    def measure_bounds(self, mask: Mask) -> Bounds:
        """Return the bounds of a nonempty thumbnail `mask` in image pixels."""
        return Bounds.from_box(find_bounding_box(mask)).transform(self.thumbnail_bounds, self.bounds)

    def _normalize_point(self, point: Point) -> Point:
        bounds = self.bounds
        return (point[0] + 0.5 - bounds.left) / bounds.width, (point[1] + 0.5 - bounds.top) / bounds.height
