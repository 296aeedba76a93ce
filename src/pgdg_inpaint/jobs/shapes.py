"""Parse `--point`, `--polygon`, `--line` and `--pad`. NumPy is imported only to draw a shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.jobs.lengths import Length, are_normalized, parse_lengths

if TYPE_CHECKING:
    from pgdg_inpaint.core.types import Mask

_MIN_DEFAULT_LINE_WIDTH = 5
_DEFAULT_LINE_WIDTH_FRACTION = 0.005

_Vertex = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Point:
    text: str
    lengths: tuple[Length, ...]

    @classmethod
    def parse(cls, text: str) -> "Point":
        return cls(text, _parse_vertices("--point", text, "X,Y", "62%,40%", 1, 1))

    def to_pixels(self, width: int, height: int, image_name: str) -> tuple[int, int]:
        """Return the column and the row. A point on the right or bottom edge is in the last of them."""
        (vertex,) = _resolve_vertices(self.lengths, width, height)
        x, y = _find_pixel(vertex, width, height)
        if not (0 <= x < width and 0 <= y < height):
            raise _create_outside_error("--point", self.text, image_name, width, height)
        return x, y


@dataclass(frozen=True)
class Polygon:
    text: str
    lengths: tuple[Length, ...]

    @classmethod
    def parse(cls, text: str) -> "Polygon":
        syntax, example = "3 or more X,Y pairs", "10%,90%,50%,20%,90%,90%"
        return cls(text, _parse_vertices("--polygon", text, syntax, example, 3))

    def draw(self, mask: "Mask", image_name: str) -> None:
        """Set the pixels of `mask` whose centers are inside the polygon."""
        from pgdg_inpaint.masks.rasterize import fill_polygon

        height, width = mask.shape
        vertices = _resolve_vertices(self.lengths, width, height)
        if fill_polygon(mask, vertices):
            return
        if _are_collinear(vertices) or all(0 <= x <= width and 0 <= y <= height for x, y in vertices):
            raise InpaintError(f"--polygon {self.text} encloses no pixels. Use --line for a thin shape.")
        raise _create_outside_error("--polygon", self.text, image_name, width, height)


@dataclass(frozen=True)
class Polyline:
    text: str
    lengths: tuple[Length, ...]

    @classmethod
    def parse(cls, text: str) -> "Polyline":
        return cls(text, _parse_vertices("--line", text, "2 or more X,Y pairs", "0,20%,100%,35%", 2))

    def draw(self, mask: "Mask", image_name: str, line_width: int | None = None) -> None:
        """Set the pixels of `mask` under the line. `line_width` defaults to `get_default_line_width`."""
        from pgdg_inpaint.masks.rasterize import draw_polyline

        height, width = mask.shape
        if line_width is None:
            line_width = get_default_line_width(width, height)
        elif not 1 <= line_width <= max(width, height):
            raise InpaintError(
                f"--line-width {line_width} is not between 1 and {max(width, height)}, "
                f"the longer side of {image_name}."
            )
        vertices = _resolve_vertices(self.lengths, width, height)
        if len(set(vertices)) == 1:
            raise InpaintError(f"--line {self.text} has no length. Its points must differ.")
        pixels = (_find_pixel(vertex, width, height) for vertex in vertices)
        # An odd width is centered on a pixel, and an even width on its corner.
        offset = line_width % 2 / 2
        if not draw_polyline(mask, [(x + offset, y + offset) for x, y in pixels], line_width):
            raise _create_outside_error("--line", self.text, image_name, width, height)


@dataclass(frozen=True)
class Padding:
    """The pixels added to each side of the image as displayed."""

    text: str
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def parse(cls, text: str) -> "Padding":
        lengths = parse_lengths(text)
        if len(lengths) not in (1, 4) or any(
            length.is_percentage or length.is_negative or length.magnitude % 1 for length in lengths
        ):
            raise InpaintError(
                f"--pad {text} is not PX or LEFT,TOP,RIGHT,BOTTOM. Use whole pixels, 0 or more: 0,64,0,64."
            )
        return cls(text, *(int(length.magnitude) for length in lengths * (4 // len(lengths))))


def get_default_line_width(width: int, height: int) -> int:
    return max(round(_DEFAULT_LINE_WIDTH_FRACTION * max(width, height)), _MIN_DEFAULT_LINE_WIDTH)


def _parse_vertices(
    option: str, text: str, syntax: str, example: str, min_count: int, max_count: float = math.inf
) -> tuple[Length, ...]:
    lengths = parse_lengths(text)
    if len(lengths) % 2 or not min_count <= len(lengths) // 2 <= max_count:
        raise InpaintError(f"{option} {text} is not {syntax}. Use pixels or percentages: {example}.")
    if are_normalized(lengths, text):
        raise InpaintError(f"{option} {text} is within one pixel of a corner. Use percentages: {example}.")
    return lengths


def _resolve_vertices(lengths: Sequence[Length], width: int, height: int) -> list[_Vertex]:
    pairs = zip(lengths[::2], lengths[1::2], strict=True)
    return [(x.to_coordinate(width), y.to_coordinate(height)) for x, y in pairs]


def _find_pixel(vertex: _Vertex, width: int, height: int) -> tuple[int, int]:
    x, y = vertex
    return math.floor(x) - (x == width), math.floor(y) - (y == height)


def _are_collinear(vertices: Sequence[_Vertex]) -> bool:
    offsets = [(x - vertices[0][0], y - vertices[0][1]) for x, y in vertices]
    direction_x, direction_y = max(offsets, key=any)
    return all(x * direction_y == y * direction_x for x, y in offsets)


def _create_outside_error(option: str, text: str, image_name: str, width: int, height: int) -> InpaintError:
    return InpaintError(f"{option} {text} is outside {image_name}, which is {width}x{height}.")
