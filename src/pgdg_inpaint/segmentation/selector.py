"""Selects objects by name or by point, as masks that are ready for removal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Box, IntegerRgb, Mask
from pgdg_inpaint.segmentation.bounds import Bounds, center_window, cluster_bounds
from pgdg_inpaint.segmentation.detectors import Detection
from pgdg_inpaint.segmentation.encoded_window import EncodedWindow, Point
from pgdg_inpaint.segmentation.errors import NoMatchError
from pgdg_inpaint.segmentation.mask_rendering import draw_removal_mask
from pgdg_inpaint.segmentation.model_set import ModelSet
from pgdg_inpaint.segmentation.object_search import ObjectSearch, filter_confident
from pgdg_inpaint.segmentation.pretrained import ProgressCallback
from pgdg_inpaint.segmentation.queries import parse_query, split_text
from pgdg_inpaint.segmentation.shadows import find_attached_shadow
from pgdg_inpaint.segmentation.whole_objects import (
    add_accessories,
    exclude_points,
    find_accessories,
    find_point_object,
)

_FULL_INPUT_SIZE = 672
_CROP_INPUT_SIZE = 448
_CROP_FRACTION = 0.6  # A window below this fraction of the image's area is encoded at _CROP_INPUT_SIZE.
_CONTEXT_FRACTION = 0.3  # the margin around an object, relative to its long side
_MIN_WINDOW_SIDE = 224
_SMALL_OBJECT_FRACTION = (
    0.12  # An object below this fraction of its window's long side gets a smaller window.
)
_CLUSTER_FRACTION = 0.35
_MAX_CROP_COUNT = 2
_PRECOMPUTED_MASK_COUNT = 12


@dataclass(frozen=True)
class ImageEmbedding:
    """Everything that a point needs of an image. It holds no reference to the full-resolution pixels."""

    shape: tuple[int, int]
    window: EncodedWindow
    detections: list[Detection]
    known_objects: list[Detection]


class Selection(NamedTuple):
    mask: Mask
    unmatched_prompts: list[str]
    """A description of each text or point that matches nothing."""


class Selector:
    """Cheap to construct and thread-safe. Each model is downloaded and loaded on first use.

    `on_progress(description, completed_bytes, total_bytes)` reports downloads.
    """

    def __init__(
        self, device: str = "cpu", threads: int | None = None, on_progress: ProgressCallback | None = None
    ) -> None:
        self._models = ModelSet(device, threads, on_progress)

    def encode_image(self, rgb: IntegerRgb) -> ImageEmbedding:
        """Do the work that all points on `rgb` share, so that `select_point_object` is fast."""
        embedding = self._create_embedding(rgb)
        for detection in embedding.known_objects[:_PRECOMPUTED_MASK_COUNT]:
            embedding.window.segment_box(detection.bounds)
        embedding.window.segment_points([(0, 0)])  # loads the decoder before the first point
        return embedding

    def select_point_object(
        self,
        embedding: ImageEmbedding,
        positive_points: Sequence[Point],
        negative_points: Sequence[Point] = (),
    ) -> Mask:
        """Return the mask of one object: what is under `positive_points`, less the parts under the others."""
        _check_points([*positive_points, *negative_points], embedding.shape)
        window, known_objects = embedding.window, embedding.known_objects
        mask = np.zeros(window.thumbnail.shape[:2], np.bool_)
        for point in positive_points:
            if not mask[window.find_index(point)]:
                part, detection = find_point_object(window, known_objects, point)
                mask |= add_accessories(window, part, detection, known_objects)
        remainder = exclude_points(window, mask, positive_points, negative_points)
        output = np.zeros(embedding.shape, np.bool_)
        if negative_points:  # One of them may be on the shadow.
            draw_removal_mask(output, remainder, window.bounds, excluded=mask & ~remainder)
        else:
            _draw_object(output, window.thumbnail, window, mask, known_objects)
        return output

    def find_objects(
        self,
        rgb: IntegerRgb,
        texts: Sequence[str] = (),
        points: Sequence[Point] = (),
        within: Box | None = None,
        embedding: ImageEmbedding | None = None,
    ) -> Selection:
        """Return the union of every instance of `texts` inside `within`, and of the object under each point.

        `embedding` is that of `rgb`, if there is one already. Raises NoMatchError if the union is empty.
        """
        if not texts and not len(points):
            raise InpaintError("There is nothing to select. Pass a text or a point.")
        _check_points(points, rgb.shape)
        output = np.zeros(rgb.shape[:2], np.bool_)
        unmatched_prompts = []
        if len(points):
            embedding = embedding or self._create_embedding(rgb)
            for point in points:
                if not self._draw_point_object(output, rgb, embedding, point):
                    unmatched_prompts.append(f"the point ({point[0]:g}, {point[1]:g})")
        if texts and within is None:
            unmatched_prompts += self._draw_named_objects(output, rgb, texts, embedding)
        elif texts and within is not None:
            if not output[within].size:
                raise InpaintError("The rectangle that limits the selection contains no pixel of the image.")
            unmatched_prompts += self._draw_named_objects(output[within], rgb[within], texts, None)

        if not output.any():
            raise NoMatchError(
                f"Nothing matches {' or '.join(unmatched_prompts)}. "
                "Try another name, a point on the object, or a rectangle around it."
            )
        return Selection(output, unmatched_prompts)

    def _create_embedding(self, rgb: IntegerRgb) -> ImageEmbedding:
        window = EncodedWindow(self._models.segmenter, rgb, Bounds.from_shape(rgb.shape), _FULL_INPUT_SIZE)
        detections = self._models.closed_set_detector.detect_objects(rgb)
        return ImageEmbedding(rgb.shape[:2], window, detections, filter_confident(detections))

    def _draw_point_object(
        self, output: Mask, rgb: IntegerRgb, embedding: ImageEmbedding, point: Point
    ) -> bool:
        """Return whether there is an object at `point`."""
        window, known_objects = embedding.window, embedding.known_objects
        mask, detection = find_point_object(window, known_objects, point)
        if not mask.any():
            return False
        bounds = detection.bounds if detection else window.measure_bounds(mask)
        if _is_small(bounds, window.bounds):
            extent = _measure_extent(detection, known_objects) if detection else bounds
            crop = self._encode_window(rgb, _add_context(extent))
            if (refined := crop.segment_box(bounds)).any():
                window, mask = crop, refined
        _draw_object(
            output, rgb, window, add_accessories(window, mask, detection, known_objects), known_objects
        )
        return True

    def _draw_named_objects(
        self, output: Mask, rgb: IntegerRgb, texts: Sequence[str], embedding: ImageEmbedding | None
    ) -> list[str]:
        """Return a description of each text that matches nothing."""
        queries = {part: parse_query(part) for text in texts for part in split_text(text)}
        search = ObjectSearch(self._models, rgb, embedding.detections if embedding else None)
        results = {text: search.find_matches(query) for text, query in queries.items()}
        matches = list(dict.fromkeys(match for result in results.values() for match in result.matches))
        drawn_matches = set()
        if matches:
            known_objects = search.list_known_objects()
            extents = [_measure_extent(match, known_objects) for match in matches]
            windows = self._encode_windows(rgb, extents, embedding)
            for match, window in zip(matches, windows, strict=True):
                mask = add_accessories(window, window.segment_box(match.bounds), match, known_objects)
                _draw_object(output, rgb, window, mask, known_objects)
                if mask.any():
                    drawn_matches.add(match)
        return [
            f"{text!r} ({result.reason or 'detected, but its mask is empty'})"
            for text, result in results.items()
            if drawn_matches.isdisjoint(result.matches)
        ]

    def _encode_windows(
        self, rgb: IntegerRgb, extents: list[Bounds], embedding: ImageEmbedding | None
    ) -> list[EncodedWindow]:
        """Return the window of each extent: that of its cluster of small objects, or a shared overview."""
        image = Bounds.from_shape(rgb.shape)
        padded = [_add_context(extent).intersect(image) for extent in extents]
        overview = image if embedding else Bounds.enclose(padded)
        small_indices = [index for index, extent in enumerate(extents) if _is_small(extent, overview)]
        clusters = cluster_bounds([padded[i] for i in small_indices], _CLUSTER_FRACTION * overview.long_side)
        windows: dict[int, EncodedWindow] = {}
        for cluster in sorted(clusters, key=len, reverse=True)[:_MAX_CROP_COUNT]:
            indices = [small_indices[member] for member in cluster]
            windows |= dict.fromkeys(
                indices, self._encode_window(rgb, Bounds.enclose([padded[i] for i in indices]))
            )
        if indices := [index for index in range(len(extents)) if index not in windows]:
            content = Bounds.enclose([padded[index] for index in indices])
            windows |= dict.fromkeys(
                indices, embedding.window if embedding else self._encode_window(rgb, content)
            )
        return [windows[index] for index in range(len(extents))]

    def _encode_window(self, rgb: IntegerRgb, content: Bounds) -> EncodedWindow:
        image = Bounds.from_shape(rgb.shape)
        min_side = max(_MIN_WINDOW_SIDE, content.long_side / 2)
        bounds = center_window(content, max(content.width, min_side), max(content.height, min_side), image)
        input_size = _CROP_INPUT_SIZE if bounds.area < _CROP_FRACTION * image.area else _FULL_INPUT_SIZE
        return EncodedWindow(self._models.segmenter, rgb, bounds, input_size)


def _draw_object(
    output: Mask, rgb: IntegerRgb, window: EncodedWindow, mask: Mask, known_objects: list[Detection]
) -> None:
    """Add the thumbnail `mask` of `window` and its shadow to `output`. `rgb` may have any resolution."""
    if not mask.any():
        return
    draw_removal_mask(output, mask, window.bounds)
    other_objects = [item.bounds for item in known_objects]
    if shadow := find_attached_shadow(
        rgb, Bounds.from_shape(output.shape), mask, window.bounds, other_objects
    ):
        draw_removal_mask(output, *shadow)


def _measure_extent(detection: Detection, known_objects: list[Detection]) -> Bounds:
    return Bounds.enclose([item.bounds for item in (detection, *find_accessories(detection, known_objects))])


def _add_context(bounds: Bounds) -> Bounds:
    return bounds.pad(_CONTEXT_FRACTION * bounds.long_side)


def _is_small(bounds: Bounds, window: Bounds) -> bool:
    """Whether a smaller window would resolve the object in `bounds` better than `window` does."""
    return (
        bounds.long_side < _SMALL_OBJECT_FRACTION * window.long_side and window.long_side > _FULL_INPUT_SIZE
    )


def _check_points(points: Sequence[Point], shape: Sequence[int]) -> None:
    for x, y in points:
        if not Bounds.from_shape(shape).contains_point((x, y)):
            raise InpaintError(
                f"The point ({x:g}, {y:g}) is outside the image, which is {shape[1]}x{shape[0]}."
            )
