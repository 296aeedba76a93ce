"""SAM 2.1 at a variable input size: an image encoder, and a mask decoder for point and box prompts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import IntegerRgb
from pgdg_inpaint.segmentation.bounds import Bounds
from pgdg_inpaint.segmentation.networks import Networks
from pgdg_inpaint.segmentation.preprocessing import resize_image

_BOX_CORNER_LABELS = [2, 3]

SamFeatures = list[NDArray[np.float32]]


class MaskCandidate(NamedTuple):
    logits: NDArray[np.float32]
    """Square, at a quarter of the input size."""
    score: float
    """The predicted IoU."""


class SamSegmenter:
    def __init__(self, networks: Networks) -> None:
        self._networks = networks

    def encode_image(self, rgb: IntegerRgb, input_size: int) -> SamFeatures:
        """`input_size` must be a multiple of 224, which divides into attention windows without padding."""
        return self._networks.run_network("encode_sam_image", resize_image(rgb, input_size, input_size))

    def predict_masks(
        self,
        features: SamFeatures,
        positive_points: Sequence[tuple[float, float]] = (),
        negative_points: Sequence[tuple[float, float]] = (),
        box: Bounds | None = None,
    ) -> list[MaskCandidate]:
        """Return one candidate with a `box`, otherwise three. Coordinates are fractions of the image size."""
        points = [*([box[:2], box[2:]] if box else []), *positive_points, *negative_points]
        labels = (_BOX_CORNER_LABELS if box else []) + [1] * len(positive_points) + [0] * len(negative_points)
        logits, scores = self._networks.run_network(
            "decode_sam_box" if box else "decode_sam_points",
            *features,
            np.array(points, np.float32),
            np.array(labels, np.int64),
        )
        return list(map(MaskCandidate, logits, scores.tolist()))
