"""Fakes of the three models. They recognize rectangles of known colors on a uniform background."""

from types import SimpleNamespace

import cv2
import numpy as np

from pgdg_inpaint.segmentation.bounds import Bounds
from pgdg_inpaint.segmentation.detectors import Detection, RegionFeatures
from pgdg_inpaint.segmentation.preprocessing import resize_image
from pgdg_inpaint.segmentation.sam import MaskCandidate
from pgdg_inpaint.segmentation.selector import Selector

BACKGROUND = (120, 120, 120)
PERSON, BACKPACK, HAT, KIOSK = (250, 200, 0), (0, 200, 0), (200, 0, 250), (0, 220, 220)
RED_CAR, BLUE_CAR = (220, 0, 0), (0, 0, 220)
CLOSED_SET_LABELS = {PERSON: "person", BACKPACK: "backpack", RED_CAR: "car", BLUE_CAR: "car"}
OPEN_VOCABULARY_LABELS = {HAT: "hat", KIOSK: "kiosk"}
MIN_CONFIDENT_FRACTION = 0.02


def render_scene(*objects, shape=(300, 400)):
    """Each object is a color and (left, top, right, bottom)."""
    rgb = np.full((*shape, 3), BACKGROUND, np.uint8)
    for color, bounds in objects:
        rgb[Bounds(*bounds).to_box()] = color
    return rgb


def match_color(rgb, color):
    return cv2.inRange(rgb, tuple(c - 12 for c in color), tuple(c + 12 for c in color))


def find_rectangles(rgb, labels):
    rgb = resize_image(rgb, *rgb.shape[1::-1])
    for color, label in labels.items():
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(match_color(rgb, color))[2][
            1:
        ].tolist():
            yield Bounds(x, y, x + width, y + height), label


class FakeClosedSetDetector:
    """Like the real detector, it is uncertain of an object that is small in its input."""

    def __init__(self):
        self.call_count = 0

    def detect_objects(self, rgb):
        self.call_count += 1
        min_side = MIN_CONFIDENT_FRACTION * max(rgb.shape)
        return [
            Detection(bounds, label, 0.99 if bounds.long_side >= min_side else 0.42)
            for bounds, label in find_rectangles(rgb, CLOSED_SET_LABELS)
        ]


class FakeOpenVocabularyDetector:
    def encode_regions(self, rgb):
        rectangles = list(find_rectangles(rgb, OPEN_VOCABULARY_LABELS))
        return RegionFeatures([bounds for bounds, _ in rectangles], [label for _, label in rectangles])

    def score_regions(self, regions, text):
        return [0.5 if label == text else 0.03 for label in regions.features]


class FakeSegmenter:
    """For a point, it scores the half of a rectangle above the whole, as SAM scores a part."""

    def encode_image(self, rgb, input_size):
        return cv2.resize(rgb, (input_size // 2,) * 2, interpolation=cv2.INTER_NEAREST_EXACT)

    def predict_masks(self, features, positive_points=(), negative_points=(), box=None):
        x, y = ((box.left + box.right) / 2, (box.top + box.bottom) / 2) if box else positive_points[0]
        row, column = int(y * len(features)), int(x * len(features))
        _, labels = cv2.connectedComponents(match_color(features, features[row, column].tolist()))
        whole = labels == labels[row, column]
        rows = np.arange(len(features))[:, None]
        middle = np.flatnonzero(whole.any(axis=1)).mean()
        half = whole & ((rows < middle) == (row < middle))
        candidates = [(whole, 0.9)] if box else [(half, 0.95), (whole, 0.4), (np.ones_like(whole), 0.5)]
        return [
            MaskCandidate(np.where(mask, 10, -10).astype(np.float32), score) for mask, score in candidates
        ]


def create_fake_selector():
    selector = Selector()
    selector._models = SimpleNamespace(
        segmenter=FakeSegmenter(),
        closed_set_detector=FakeClosedSetDetector(),
        open_vocabulary_detector=FakeOpenVocabularyDetector(),
    )
    return selector
