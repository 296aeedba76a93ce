"""Validation of request parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.editor.editing import Stroke
from pgdg_inpaint.editor.history import FillOptions

_MAX_GROW_RADIUS = 10_000
_MAX_STROKE_DIAMETER = 10_000
_MAX_STROKE_POINT_COUNT = 20_000
_MAX_COORDINATE = 2**26
_MAX_TEXT_LENGTH = 1000


@dataclass(frozen=True)
class Parameters:
    values: Mapping[str, Any]

    def get_flag(self, name: str) -> bool:
        return self.values.get(name) is True

    def get_integer(self, name: str, minimum: int, maximum: int) -> int:
        value = self.values.get(name)
        if isinstance(value, str) and value.isdecimal() and len(value) < 20:
            value = int(value)
        if type(value) is not int or not minimum <= value <= maximum:
            raise InpaintError(
                f"Expected {name} to be an integer from {minimum} to {maximum}, got {value!r}."
            )
        return value

    def get_text(self, name: str) -> str:
        value = self.values.get(name)
        if not isinstance(value, str) or not 0 < len(value.strip()) <= _MAX_TEXT_LENGTH:
            raise InpaintError(f"Expected {name} to be a string of 1 to {_MAX_TEXT_LENGTH} characters.")
        return value

    def get_fill_options(self) -> FillOptions:
        if self.values.get("grow", "auto") == "auto":
            return FillOptions(self.get_text("model"))
        return FillOptions(self.get_text("model"), self.get_integer("grow", 0, _MAX_GROW_RADIUS))

    def get_stroke(self) -> Stroke:
        message = f"Expected points to be 1 to {_MAX_STROKE_POINT_COUNT} pairs of pixel coordinates."
        try:
            points = np.array(self.values.get("points"), np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise InpaintError(message) from error
        is_in_range = (np.abs(points) < _MAX_COORDINATE).all()
        if points.shape[1:] != (2,) or len(points) > _MAX_STROKE_POINT_COUNT or not is_in_range:
            raise InpaintError(message)
        return Stroke(points, self.get_integer("diameter", 1, _MAX_STROKE_DIAMETER))
