"""Rasterize shapes into a mask, in place. Each function returns whether its shape covers any pixel.

Coordinates are continuous: pixel (x, y) spans x to x + 1, and is covered if its center is. OpenCV and Pillow
also draw a polygon's outline, which would show the zero-width bridges between the parts of a YOLO segment.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Mask

Vertices = NDArray[np.float64] | Sequence[Sequence[Any]]
"""(N, 2) finite x and y."""


def fill_polygon(mask: Mask, vertices: Vertices) -> bool:
    """Fill by scanlines, with the even-odd rule."""
    points = np.asarray(vertices, np.float64) - 0.5
    edges = np.stack([points, np.roll(points, -1, axis=0)])
    # With every edge pointing down, an edge that is traversed twice gives identical crossings.
    starts, ends = np.where((edges[0, :, 1] > edges[1, :, 1])[:, None], edges[::-1], edges)
    first_rows, stop_rows = (np.ceil(p[:, 1]).clip(0, mask.shape[0]).astype(np.intp) for p in (starts, ends))
    row_counts = stop_rows - first_rows
    edge_indices = np.repeat(np.arange(len(points)), row_counts)
    if not len(edge_indices):
        return False
    rows = np.arange(len(edge_indices)) + (stop_rows - row_counts.cumsum())[edge_indices]
    (x, y), (delta_x, delta_y) = starts[edge_indices].T, (ends - starts)[edge_indices].T
    columns = np.ceil(x + (rows - y) * delta_x / delta_y).clip(0, mask.shape[1]).astype(np.intp)
    top, left = rows.min(), columns.min()
    window = mask[top : rows.max() + 1, left : columns.max()]
    # Each row has an even number of crossings, so the sorted offsets alternate between span starts and ends.
    offsets = np.sort((rows - top) * window.shape[1] + columns - left)
    run_lengths = np.diff(offsets, prepend=0, append=window.size)
    window |= expand_runs(run_lengths).reshape(window.shape)
    return bool(run_lengths[1::2].any())


def expand_runs(run_lengths: NDArray[Any]) -> NDArray[np.bool_]:
    """Return alternating runs of false and true, starting with false."""
    return np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)


def fill_box(mask: Mask, corners: Vertices) -> bool:
    """Fill the bounding box of `corners`, including partly covered pixels."""
    points, size = np.asarray(corners, np.float64), mask.shape[::-1]
    # The tolerance absorbs the rounding of normalized coordinates.
    left, top = np.floor(points.min(axis=0) + 0.05).clip(0, size).astype(int)
    right, bottom = np.ceil(points.max(axis=0) - 0.05).clip(0, size).astype(int)
    mask[top:bottom, left:right] = True
    return bool(left < right and top < bottom)


def fill_circle(mask: Mask, center: NDArray[np.float64], radius: float) -> bool:
    # A chord deviates from the circle by at most about 0.01 px.
    angles = np.linspace(0, 2 * np.pi, 4 * int(min(6 * np.sqrt(radius) + 2, 1024)), endpoint=False)
    return fill_polygon(mask, center + radius * np.column_stack([np.cos(angles), np.sin(angles)]))


def draw_polyline(mask: Mask, vertices: Vertices, line_width: float) -> bool:
    """Draw with round caps and joins."""
    points, radius = np.asarray(vertices, np.float64), line_width / 2
    results = [fill_circle(mask, point, radius) for point in points]
    for start, end in pairwise(points):
        if length := np.hypot(*(end - start)):
            normal = (end - start)[::-1] / length * (radius, -radius)
            results.append(fill_polygon(mask, [start + normal, end + normal, end - normal, start - normal]))
    return any(results)
