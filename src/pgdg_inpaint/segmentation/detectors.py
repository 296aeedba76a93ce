"""The object detectors: DETR for the COCO classes, and OWL-ViT for any other text."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from pgdg_inpaint.core.types import IntegerRgb
from pgdg_inpaint.segmentation.bounds import UNIT_BOUNDS, Bounds
from pgdg_inpaint.segmentation.networks import Networks
from pgdg_inpaint.segmentation.preprocessing import resize_image, resize_to_area

_DETR_PIXEL_COUNT = 800 * 600
_OWL_INPUT_SIZE = 768
_MAX_TOKEN_COUNT = 14  # besides the start and end tokens
_START_TOKEN_ID, _END_TOKEN_ID = 49406, 49407


class Detection(NamedTuple):
    bounds: Bounds
    label: str
    score: float


class ClosedSetDetector:
    def __init__(self, networks: Networks) -> None:
        self._networks = networks
        self._labels = json.loads((networks.directory / "config.json").read_bytes())["id2label"]

    def detect_objects(self, rgb: IntegerRgb) -> list[Detection]:
        """Return the most probable class of each of DETR's 100 queries, however low its score."""
        resized = resize_to_area(rgb, _DETR_PIXEL_COUNT)
        scores, boxes = self._networks.run_network("detect_detr_objects", resized)
        labels = [self._labels[str(class_id)] for class_id in scores.argmax(axis=1)]
        return list(map(Detection, _convert_boxes(boxes, rgb.shape), labels, scores.max(axis=1).tolist()))


class RegionFeatures(NamedTuple):
    """OWL-ViT's boxes and their features, which do not depend on the text."""

    boxes: list[Bounds]
    features: NDArray[np.float32]


class OpenVocabularyDetector:
    def __init__(self, networks: Networks) -> None:
        self._networks = networks
        self._tokenizer = _load_tokenizer(networks.directory)

    def encode_regions(self, rgb: IntegerRgb) -> RegionFeatures:
        resized = resize_image(rgb, _OWL_INPUT_SIZE, _OWL_INPUT_SIZE)
        features, boxes = self._networks.run_network("encode_owl_regions", resized)
        return RegionFeatures(_convert_boxes(boxes, rgb.shape), features)

    def score_regions(self, regions: RegionFeatures, text: str) -> list[float]:
        """Return each box's score from 0 to 1."""
        token_ids = np.array(self.tokenize_text(f"a photo of a {text}"), np.int64)
        return list(self._networks.run_network("score_owl_regions", regions.features, token_ids)[0].tolist())

    def tokenize_text(self, text: str) -> list[int]:
        """`text` is lowercase words without punctuation."""
        return [_START_TOKEN_ID, *self._tokenizer.encode(text).ids[:_MAX_TOKEN_COUNT], _END_TOKEN_ID]


def _load_tokenizer(directory: Path) -> Tokenizer:
    """CLIP's byte-pair encoding."""
    paths = (str(directory / name) for name in ("vocab.json", "merges.txt"))
    tokenizer = Tokenizer(models.BPE.from_file(*paths, end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.WhitespaceSplit(),
            pre_tokenizers.Digits(individual_digits=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer


def _convert_boxes(boxes: NDArray[np.float32], shape: Sequence[int]) -> list[Bounds]:
    """Convert (N, 4) relative centers and sizes to pixel bounds in an image of `shape`."""
    centers, sizes = np.hsplit(boxes, 2)
    corners = np.hstack([centers - sizes / 2, centers + sizes / 2]).clip(0, 1)
    return [Bounds(*row).transform(UNIT_BOUNDS, Bounds.from_shape(shape)) for row in corners.tolist()]
