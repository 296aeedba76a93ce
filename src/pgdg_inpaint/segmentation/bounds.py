"""Bounding boxes as (left, top, right, bottom) in pixels, and crop windows around them."""

from collections.abc import Sequence
from typing import NamedTuple

from pgdg_inpaint.core.types import Box


class Bounds(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @staticmethod
    def from_box(box: Box) -> "Bounds":
        rows, columns = box
        return Bounds(columns.start, rows.start, columns.stop, rows.stop)

    @staticmethod
    def from_shape(shape: Sequence[int]) -> "Bounds":
        return Bounds(0, 0, shape[1], shape[0])

    @staticmethod
    def enclose(boxes: Sequence["Bounds"]) -> "Bounds":
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return Bounds(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> float:
        return max(self.right - self.left, 0)

    @property
    def height(self) -> float:
        return max(self.bottom - self.top, 0)

    @property
    def long_side(self) -> float:
        return max(self.width, self.height)

    @property
    def area(self) -> float:
        return self.width * self.height

    def to_box(self) -> Box:
        return slice(round(self.top), round(self.bottom)), slice(round(self.left), round(self.right))

    def contains_point(self, point: tuple[float, float]) -> bool:
        return self.left <= point[0] < self.right and self.top <= point[1] < self.bottom

    def pad(self, margin: float) -> "Bounds":
        return Bounds(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def intersect(self, other: "Bounds") -> "Bounds":
        return Bounds(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def compute_fraction_inside(self, other: "Bounds") -> float:
        return self.intersect(other).area / self.area if self.area else 0.0

    def compute_iou(self, other: "Bounds") -> float:
        intersection = self.intersect(other).area
        return intersection / (self.area + other.area - intersection) if intersection else 0.0

    def transform(self, source: "Bounds", target: "Bounds") -> "Bounds":
        """Apply the scaling and translation that map `source` to `target`."""
        x_scale, y_scale = target.width / source.width, target.height / source.height
        left, right = (target.left + (x - source.left) * x_scale for x in (self.left, self.right))
        top, bottom = (target.top + (y - source.top) * y_scale for y in (self.top, self.bottom))
        return Bounds(left, top, right, bottom)


UNIT_BOUNDS = Bounds(0, 0, 1, 1)


def center_window(content: Bounds, width: float, height: float, image: Bounds) -> Bounds:
    """Return a window of that size with integer edges, centered on `content` and shifted into `image`."""
    width, height = round(min(width, image.width)), round(min(height, image.height))
    left = round(min(max((content.left + content.right - width) / 2, image.left), image.right - width))
    top = round(min(max((content.top + content.bottom - height) / 2, image.top), image.bottom - height))
    return Bounds(left, top, left + width, top + height)


def cluster_bounds(boxes: Sequence[Bounds], max_side: float) -> list[list[int]]:
    """Group the indices of `boxes` greedily, in order, so that each group spans at most `max_side`."""
    clusters: list[list[int]] = []
    for index, box in enumerate(boxes):
        for cluster in clusters:
            if Bounds.enclose([box, *(boxes[member] for member in cluster)]).long_side <= max_side:
                cluster.append(index)
                break
        else:
            clusters.append([index])
    return clusters
