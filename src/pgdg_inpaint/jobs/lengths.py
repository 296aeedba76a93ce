"""Parse the pixel and percentage values of the coordinate options. This module does not import NumPy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

_LENGTH_PATTERN = re.compile(r"\s*(-?)(\d{1,9}(?:\.\d{0,20})?|\.\d{1,20})\s*(%|px)?\s*", re.ASCII)


@dataclass(frozen=True)
class Length:
    magnitude: Fraction
    is_percentage: bool
    is_negative: bool

    def to_pixels(self, axis_size: int) -> Fraction:
        return self.magnitude * axis_size / 100 if self.is_percentage else self.magnitude

    def to_coordinate(self, axis_size: int) -> Fraction:
        """Return the distance from the left or top edge. A negative length counts from the opposite edge."""
        return axis_size - self.to_pixels(axis_size) if self.is_negative else self.to_pixels(axis_size)


def parse_lengths(text: str) -> tuple[Length, ...]:
    """Parse comma-separated lengths. The result is empty if any of them is invalid."""
    matches = [_LENGTH_PATTERN.fullmatch(part) for part in text.split(",")]
    lengths = tuple(Length(Fraction(match[2]), match[3] == "%", bool(match[1])) for match in matches if match)
    return lengths if len(lengths) == len(matches) else ()


def are_normalized(lengths: Sequence[Length], text: str) -> bool:
    """Whether `lengths`, parsed from `text`, look like fractions of the image instead of pixels."""
    return "." in text and all(not length.is_percentage and length.magnitude <= 1 for length in lengths)
