"""Resolves points to whole objects rather than parts, and adds what a person carries."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.segmentation.detectors import Detection
from pgdg_inpaint.segmentation.encoded_window import EncodedWindow, Point, Segment
from pgdg_inpaint.segmentation.object_search import find_owner
from pgdg_inpaint.segmentation.vocabulary import (
    CARRIED_CLASSES,
    HANDHELD_CLASSES,
    SURFACE_CLASSES,
    WORN_CLASSES,
)

_MAX_BOXES_PER_POINT = 3
_MIN_SURFACE_IOU = 0.5
_MIN_STABILITY = 0.45
_MAX_AREA_FRACTION = 0.5
_MIN_COMPONENT_FRACTION = 0.05
_MIN_HANDHELD_OVERLAP = 0.6
_MAX_ACCESSORY_AREA_RATIO = 2
_CONTACT_DISTANCE = 4  # thumbnail pixels


class PointObject(NamedTuple):
    mask: Mask
    detection: Detection | None


def find_point_object(window: EncodedWindow, known_objects: list[Detection], point: Point) -> PointObject:
    """Return the smallest known object whose mask contains `point`, or else SAM's largest plausible mask."""
    index = window.find_index(point)
    enclosing = [
        item for item in known_objects if item.bounds.contains_point(point) and item.label not in WORN_CLASSES
    ]
    enclosing.sort(key=lambda item: item.bounds.area)
    for detection in [item for item in enclosing if item.label not in SURFACE_CLASSES][:_MAX_BOXES_PER_POINT]:
        if (mask := window.segment_box(detection.bounds))[index]:
            return PointObject(mask, detection)

    mask = _choose_whole_segment(window.segment_points([point]))
    if not mask.any():
        return PointObject(mask, None)
    mask = _remove_small_components(mask, index)
    for detection in enclosing:
        if (
            detection.label in SURFACE_CLASSES
            and window.measure_bounds(mask).compute_iou(detection.bounds) > _MIN_SURFACE_IOU
        ):
            return PointObject(mask | window.segment_box(detection.bounds), detection)
    return PointObject(mask, None)


def exclude_points(
    window: EncodedWindow, mask: Mask, positive_points: Sequence[Point], negative_points: Sequence[Point]
) -> Mask:
    """Remove from `mask` the parts under `negative_points`."""
    if not any(mask[window.find_index(point)] for point in negative_points):
        return mask
    positive_indices = list(map(window.find_index, positive_points))
    for point in negative_points:
        if mask[index := window.find_index(point)]:
            parts = [
                segment
                for segment in window.segment_points([point], positive_points)
                if segment.mask[index] and not any(segment.mask[other] for other in positive_indices)
            ]
            if parts:
                mask = mask & ~dilate_mask(max(parts, key=lambda segment: segment.score).mask, 2)
            else:
                mask = mask & window.segment_points(positive_points, negative_points)[0].mask
    return mask


def add_accessories(
    window: EncodedWindow, mask: Mask, owner: Detection | None, known_objects: list[Detection]
) -> Mask:
    """Return `mask` with the known objects that `owner` carries, if it is a person."""
    if owner is None or not (accessories := find_accessories(owner, known_objects)):
        return mask
    contact_area = dilate_mask(mask, _CONTACT_DISTANCE)
    for accessory in accessories:
        accessory_mask = window.segment_box(accessory.bounds)
        # An umbrella's shaft is too thin for its mask to reach the hand.
        if accessory.label == "umbrella" or (accessory_mask & contact_area).any():
            mask = mask | accessory_mask
    return mask


def find_accessories(owner: Detection, known_objects: list[Detection]) -> list[Detection]:
    """Return the portable objects that overlap `owner` more than any other person."""
    if owner.label != "person":
        return []
    others = [x for x in known_objects if x.label == "person" and x.bounds.compute_iou(owner.bounds) < 0.7]
    return [
        item
        for item in known_objects
        if item.label in CARRIED_CLASSES | HANDHELD_CLASSES
        and item.bounds.area < _MAX_ACCESSORY_AREA_RATIO * owner.bounds.area
        and owner
        == find_owner(
            item.bounds, [owner, *others], 0 if item.label in CARRIED_CLASSES else _MIN_HANDHELD_OVERLAP
        )
    ]


def _choose_whole_segment(segments: list[Segment]) -> Mask:
    """SAM scores a part above the whole, so the choice is by area among the masks with a definite outline."""
    best = max(segments, key=lambda segment: segment.score)
    plausible = [
        segment
        for segment in segments
        if segment.stability >= _MIN_STABILITY and segment.mask.mean() < _MAX_AREA_FRACTION
    ]
    return max(plausible, key=lambda segment: np.count_nonzero(segment.mask), default=best).mask


def _remove_small_components(mask: Mask, index: tuple[int, int]) -> Mask:
    """The component at `index` is always kept."""
    _, components, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    labels = np.asarray(components, np.int32)
    areas = statistics[:, cv2.CC_STAT_AREA]
    is_kept = areas >= _MIN_COMPONENT_FRACTION * areas[1:].max()
    is_kept[labels[index]] = True
    return mask & is_kept[labels]
