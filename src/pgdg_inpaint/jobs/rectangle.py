"""Parse `--box` and `--within`. This module does not import NumPy, so invalid values are reported at once."""

import math
from dataclasses import dataclass

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.jobs.lengths import Length, are_normalized, parse_lengths


@dataclass(frozen=True)
class Rectangle:
    """An X,Y,W,H box whose pixel coordinates depend on the image size."""

    text: str
    lengths: tuple[Length, ...]
    option: str = "--box"
    """The option that error messages name."""

    @classmethod
    def parse(cls, text: str, option: str = "--box") -> "Rectangle":
        lengths = parse_lengths(text)
        if len(lengths) != 4:
            raise InpaintError(f"{option} {text} is not X,Y,W,H. Use pixels or percentages: 70%,90%,30%,10%.")
        if any(length.is_negative or not length.magnitude for length in lengths[2:]):
            raise InpaintError(f"{option} {text} has no area. Its width and height must be positive.")
        if are_normalized(lengths, text):
            raise InpaintError(f"{option} {text} is at most one pixel. Use percentages: 70%,90%,30%,10%.")
        return cls(text, lengths, option)

    def to_slices(self, width: int, height: int, image_name: str) -> tuple[slice, slice]:
        """Return (rows, columns), clipped to the image. Partly covered pixels are included."""
        slices = []
        for offset, extent, size in zip(self.lengths[:2], self.lengths[2:], (width, height), strict=True):
            start = offset.to_coordinate(size)
            stop = start + extent.to_pixels(size)
            slices.append(slice(max(math.floor(start), 0), min(math.ceil(stop), size)))
        columns, rows = slices
        if columns.start >= columns.stop or rows.start >= rows.stop:
            raise InpaintError(
                f"{self.option} {self.text} is outside {image_name}, which is {width}x{height}."
            )
        return rows, columns
