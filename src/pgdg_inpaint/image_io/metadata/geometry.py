"""Shapes in normalized image coordinates: (N, 2) arrays of x and y from 0 to 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
Size = tuple[float, float]


def create_box(center: Sequence[float] | Points, size: Sequence[float] | Points) -> Points:
    return np.add(center, np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * size / 2)


def create_ellipse(center: Sequence[float] | Points, size: Sequence[float] | Points) -> Points:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    return np.add(center, np.column_stack([np.cos(angles), np.sin(angles)]) * size / 2)


def orient_points(points: Points, orientation: int) -> Points:
    """Transform stored coordinates to displayed coordinates for the EXIF `orientation`."""
    points = points[..., ::-1] if orientation >= 5 else points
    return np.where([orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)], 1 - points, points)


def orient_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def overlaps_mask(polygon: Points, mask: NDArray[np.bool_]) -> bool:
    """Whether a filled polygon, a line or a point covers a pixel of the (H, W) `mask`."""
    from PIL import Image, ImageDraw

    size = np.array(mask.shape[::-1])
    points = polygon.clip(-1, 2) * size
    # With the 0.25 px tolerance, an adjacent box with rounded coordinates does not overlap the mask.
    start = np.floor(points.min(axis=0) + 0.25).clip(0, size - 1).astype(int)
    end = np.maximum(np.ceil(points.max(axis=0) - 0.25), start + 1).clip(0, size).astype(int)
    window = mask[start[1] : end[1], start[0] : end[0]]
    if not window.any():
        return False
    shape = Image.new("1", (window.shape[1], window.shape[0]))
    vertices = np.floor(np.vstack([points, points[:1]]) - start).ravel().tolist()
    ImageDraw.Draw(shape).polygon(vertices, fill=1, outline=1)
    return window.size == 1 or bool((window & np.asarray(shape)).any())
