"""Parse the rows of a YOLO label file: a class ID, then a box, a polygon or a pose, normalized to 0..1."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.errors import InpaintError

Values = NDArray[np.float64]

# A rotated box or a keypoint may lie outside the image, but a value in pixels is far larger.
_MAX_COORDINATE = 3
# The fraction of its size by which a box is expanded to contain its keypoints.
_KEYPOINT_MARGIN = 0.15
_MIN_INSIDE_FRACTION = 0.6
_MAX_KEYPOINT_COUNT = 200
_MIN_CROSSING_COUNT = 3


@dataclass(frozen=True)
class Row:
    class_id: int
    points: Values
    """(N, 2): two opposite corners of a box, or the vertices of a polygon."""


def split_row(line: str) -> list[float]:
    """Return the numbers in `line`. Raise `ValueError` unless they are a class ID and at least four more."""
    fields = re.split(r"[,;]?\s+|;", line)
    # A comma is a decimal separator if the fields have another one.
    fields = [field.replace(",", ".") for field in fields] if len(fields) > 1 else line.split(",")
    numbers = [float(field) for field in fields]
    if len(numbers) < 5 or not numbers[0].is_integer() or numbers[0] < 0:
        raise ValueError(line)
    return numbers


def is_row(line: str) -> bool:
    try:
        split_row(line)
    except ValueError:
        return False
    return True


def parse_rows(lines: Sequence[str], path: Path, keypoint_value_count: int | None) -> list[Row]:
    """`keypoint_value_count` is the number of values after the box of a pose, if the dataset declares it."""
    rows: dict[int, list[float]] = {}
    has_segments = any(line.count(" ") > 8 for line in lines)
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            continue
        try:
            rows[number] = split_row(line)
        except ValueError:
            # A predicted segment whose mask is empty has only its class, and possibly a confidence.
            if not (has_segments and re.fullmatch(r"\d+(\s+[\d.]+)?", line)):
                raise InpaintError(
                    f"Line {number} of {path} is not a YOLO row: {line[:60]!r}. "
                    "Expected a class ID, then X Y W H or the X Y pairs of a polygon."
                ) from None
    arrays = [np.array(row[1:]) for row in rows.values()]
    if _has_track_ids(arrays):
        arrays = [values[:-1] for values in arrays]
    is_pose = bool(arrays) and _is_pose_file(arrays, keypoint_value_count)
    result = []
    for (number, row), values in zip(rows.items(), arrays, strict=True):
        # An odd value at the end is a confidence.
        points = values[: 4 if is_pose else len(values) // 2 * 2].reshape(-1, 2)
        if not (np.abs(points) <= _MAX_COORDINATE).all():
            raise InpaintError(
                f"Line {number} of {path} has the coordinate {np.abs(points).max():g}, but YOLO coordinates "
                "are from 0 to 1. Divide them by the image's width and height."
            )
        if len(points) == 2:
            points = np.array([points[0] - points[1] / 2, points[0] + points[1] / 2])
        result.append(Row(int(row[0]), points))
    return result


def _has_track_ids(rows: list[Values]) -> bool:
    """Whether every row ends in a track ID, which is an integer from 1."""
    if not all(len(values) > 4 and values[-1] >= 1 and values[-1] % 1 == 0 for values in rows):
        return False
    # A final 1 or 2 may also be a vertex on the bottom edge, or a keypoint's visibility. Only a box with a
    # confidence is misread if its ID is kept, and it resembles a triangle, which is far less common.
    return any(values[-1] > 2 for values in rows) or all(
        len(values) == 6 and _is_box_inside_image(values) and values[4] >= 0.1 for values in rows
    )


def _is_box_inside_image(values: Values) -> bool:
    return bool((values[2:4] > 0).all() and (np.abs(values[:2] - 0.5) + values[2:4] / 2 <= 0.51).all())


def _is_pose_file(rows: list[Values], keypoint_value_count: int | None) -> bool:
    """Whether the rows are boxes with keypoints, which have as many values as some polygons."""
    if len({len(values) for values in rows}) > 1 or len(rows[0]) < 6:
        return False
    value_count = len(rows[0]) - 4
    if keypoint_value_count:
        return 0 <= value_count - keypoint_value_count <= 2
    if value_count > 3 * _MAX_KEYPOINT_COUNT:
        return False
    for dimension in (3, 2):
        if value_count < dimension or value_count % dimension > 1:
            continue
        keypoints = [
            values[4 : len(values) - value_count % dimension].reshape(-1, dimension) for values in rows
        ]
        visibility = np.concatenate(keypoints)[:, 2:]
        if np.isin(visibility, (0, 1, 2)).all() and (visibility == 2).any():
            return True
        if all(map(_is_implausible_polygon, rows)) and all(map(_contains_keypoints, rows, keypoints)):
            return True
    return False


def _contains_keypoints(values: Values, keypoints: Values) -> bool:
    """Whether the box of `values` contains most of its visible `keypoints`."""
    is_visible = keypoints[:, :2].any(axis=1) & (keypoints[:, 2:] >= 0.5).all(axis=1)
    distances = np.abs(keypoints[is_visible, :2] - values[:2])
    is_inside = (distances <= values[2:4] * (0.5 + _KEYPOINT_MARGIN)).all(axis=1)
    return _is_box_inside_image(values) and bool(is_inside.sum() >= _MIN_INSIDE_FRACTION * len(is_inside))


def _is_implausible_polygon(values: Values) -> bool:
    """Whether `values`, as a polygon, would visit the origin repeatedly or have crossing edges."""
    starts = values[: len(values) // 2 * 2].reshape(-1, 2)
    if np.count_nonzero(~starts.any(axis=1)) > 2:
        return True
    directions = np.roll(starts, -1, axis=0) - starts
    offsets = starts[None] - starts[:, None]
    sides = np.sign(directions[:, None, 0] * offsets[..., 1] - directions[:, None, 1] * offsets[..., 0])
    straddles = sides * np.roll(sides, -1, axis=1) < 0
    return bool(np.count_nonzero(straddles & straddles.T) // 2 >= _MIN_CROSSING_COUNT)
