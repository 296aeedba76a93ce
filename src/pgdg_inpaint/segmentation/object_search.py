"""Finds the bounding boxes that match a query, with further passes on crops for small objects."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pgdg_inpaint.core.types import IntegerRgb
from pgdg_inpaint.segmentation.bounds import Bounds, center_window, cluster_bounds
from pgdg_inpaint.segmentation.color_naming import name_colors
from pgdg_inpaint.segmentation.detectors import Detection, RegionFeatures
from pgdg_inpaint.segmentation.model_set import ModelSet
from pgdg_inpaint.segmentation.queries import Query
from pgdg_inpaint.segmentation.vocabulary import COCO_CLASSES


class Thresholds(NamedTuple):
    presence: float
    """The best detection needs this score, or the object is absent."""
    instance: float
    """Further instances of a present object need this score."""
    candidate: float
    """A small detection with this score is examined in a crop."""


CLOSED_SET_THRESHOLDS = Thresholds(presence=0.9, instance=0.7, candidate=0.3)
OPEN_VOCABULARY_THRESHOLDS = Thresholds(presence=0.17, instance=0.1, candidate=0.05)
_MIN_FRACTION_OF_BEST_SCORE = 0.4
_DUPLICATE_IOU = 0.7
_MIN_SIDE_FOR_CROPS = 1200  # A smaller image has little detail that the first pass misses.
_SMALL_OBJECT_FRACTION = 0.08  # This and the next two are fractions of the image's long side.
_CLUSTER_FRACTION = 0.35
_CROP_FRACTION = 0.42
_MAX_CROP_COUNT = 2
_MIN_ACCESSORY_OVERLAP = 0.2
_MIN_CONTAINED_FRACTION = 0.7


class SearchResult(NamedTuple):
    matches: list[Detection]
    reason: str
    """Why `matches` is empty, with the best score."""


class ObjectSearch:
    """Searches one image. Each detector runs at most once on each window, whatever the number of queries."""

    def __init__(self, models: ModelSet, rgb: IntegerRgb, detections: list[Detection] | None = None) -> None:
        self._models, self._rgb = models, rgb
        self._image = Bounds.from_shape(rgb.shape)
        self._detections = {} if detections is None else {self._image: detections}
        self._regions: dict[Bounds, RegionFeatures] = {}

    def list_known_objects(self) -> list[Detection]:
        """Return the confident closed-set detections of the passes so far."""
        return filter_confident(item for items in self._detections.values() for item in items)

    def find_matches(self, query: Query) -> SearchResult:
        if query.classes:
            thresholds = CLOSED_SET_THRESHOLDS
            detections = self._detect_with_crops(
                lambda window: self._detect_classes(query, window), thresholds
            )
        else:
            thresholds = OPEN_VOCABULARY_THRESHOLDS
            detections = self._detect_with_crops(lambda window: self._detect_text(query, window), thresholds)
        best_score = max((item.score for item in detections), default=0)
        if best_score < thresholds.presence:
            # Rounded down, so that it never prints as the threshold.
            score_text = f"{int(best_score * 100) / 100:.2f}"
            return SearchResult([], f"best score {score_text}, threshold {thresholds.presence:.2f}")

        min_score = max(thresholds.instance, _MIN_FRACTION_OF_BEST_SCORE * best_score)
        matches = suppress_duplicates(item for item in detections if item.score >= min_score)
        reason = f"best score {best_score:.2f} for {query.subject!r}, but none"
        if query.colors:
            matches = [
                x for x in matches if not set(query.colors).isdisjoint(name_colors(self._rgb, x.bounds))
            ]
            if not matches:
                return SearchResult([], f"{reason} is {' or '.join(query.colors)}")
        if query.accessory:
            accessories = self.find_matches(query.accessory).matches
            owners = [find_owner(item.bounds, matches, _MIN_ACCESSORY_OVERLAP) for item in accessories]
            # The larger object may be either one: "man in a hat" or "cat on a sofa".
            owners += [x for x in matches if find_owner(x.bounds, accessories, _MIN_CONTAINED_FRACTION)]
            if not (matches := [item for item in matches if item in owners]):
                return SearchResult([], f"{reason} overlaps a matching {query.accessory.subject!r}")
        if query.side:
            choose = min if query.side == "left" else max
            matches = [choose(matches, key=lambda item: item.bounds.left + item.bounds.right)]
        return SearchResult(matches, "")

    def _detect_with_crops(
        self, detect: Callable[[Bounds], list[Detection]], thresholds: Thresholds
    ) -> list[Detection]:
        image = self._image
        detections = detect(image)
        if image.long_side < _MIN_SIDE_FOR_CROPS:
            return detections
        max_side = _SMALL_OBJECT_FRACTION * image.long_side
        small = [x for x in detections if x.score >= thresholds.candidate and x.bounds.long_side < max_side]
        for window in _plan_crops(small, image):
            # The crop overrules the uncertain small detections in it, unless it truncates them.
            interior = _shrink_inner_edges(window, image)
            overruled = [x for x in small if x.score < thresholds.presence and _is_inside(x, interior)]
            detections = [item for item in detections if item not in overruled]
            detections += [item for item in detect(window) if _is_inside(item, interior)]
        return detections

    def _detect_classes(self, query: Query, window: Bounds) -> list[Detection]:
        if window not in self._detections:
            crop = self._rgb[window.to_box()]
            self._detections[window] = [
                item._replace(bounds=item.bounds.transform(Bounds.from_shape(crop.shape), window))
                for item in self._models.closed_set_detector.detect_objects(crop)
            ]
        return [item for item in self._detections[window] if item.label in query.classes]

    def _detect_text(self, query: Query, window: Bounds) -> list[Detection]:
        regions = self._encode_regions(window)
        scores = self._models.open_vocabulary_detector.score_regions(regions, query.subject)
        return [
            Detection(box, query.subject, score) for box, score in zip(regions.boxes, scores, strict=True)
        ]

    def _encode_regions(self, window: Bounds) -> RegionFeatures:
        if window not in self._regions:
            crop = self._rgb[window.to_box()]
            regions = self._models.open_vocabulary_detector.encode_regions(crop)
            boxes = [box.transform(Bounds.from_shape(crop.shape), window) for box in regions.boxes]
            self._regions[window] = regions._replace(boxes=boxes)
        return self._regions[window]


def filter_confident(detections: Iterable[Detection]) -> list[Detection]:
    """Return the closed-set `detections` that reach the instance threshold, best first."""
    min_score = CLOSED_SET_THRESHOLDS.instance
    return suppress_duplicates(x for x in detections if x.score >= min_score and x.label in COCO_CLASSES)


def suppress_duplicates(detections: Iterable[Detection]) -> list[Detection]:
    """Non-maximum suppression. The result is sorted by descending score."""
    unique: list[Detection] = []
    for item in sorted(detections, key=lambda item: -item.score):
        if item.bounds.area and all(item.bounds.compute_iou(x.bounds) < _DUPLICATE_IOU for x in unique):
            unique.append(item)
    return unique


def find_owner(accessory: Bounds, candidates: list[Detection], min_overlap: float) -> Detection | None:
    """Return the candidate that contains the largest fraction of `accessory`. The smallest wins a tie."""
    owners = [item for item in candidates if accessory.compute_fraction_inside(item.bounds) > min_overlap]
    return max(
        owners,
        key=lambda item: (round(accessory.compute_fraction_inside(item.bounds), 1), -item.bounds.area),
        default=None,
    )


def _plan_crops(small: list[Detection], image: Bounds) -> list[Bounds]:
    boxes = [item.bounds for item in sorted(small, key=lambda item: -item.score)]
    clusters = sorted(cluster_bounds(boxes, _CLUSTER_FRACTION * image.long_side), key=len, reverse=True)
    side = _CROP_FRACTION * image.long_side
    return [
        center_window(Bounds.enclose([boxes[index] for index in cluster]), side, side, image)
        for cluster in clusters[:_MAX_CROP_COUNT]
    ]


def _shrink_inner_edges(window: Bounds, image: Bounds) -> Bounds:
    inset = window.pad(-0.01 * window.long_side)
    return Bounds(
        *(edge if edge == limit else inner for edge, limit, inner in zip(window, image, inset, strict=True))
    )


def _is_inside(detection: Detection, bounds: Bounds) -> bool:
    return detection.bounds.compute_fraction_inside(bounds) > 0.999
