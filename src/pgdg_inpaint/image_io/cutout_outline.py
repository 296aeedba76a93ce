"""Continue the outline of a cutout through a hole, without reading the alpha under it.

A polyharmonic spline is fitted to the signed distance from the known outline. Its zero level is the new
outline, and each hole pixel takes the alpha of the nearest known pixel at the same signed distance.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import (
    Plane,
    compute_distance_transform,
    dilate_mask,
    find_nearest_indices,
)
from pgdg_inpaint.core.types import Box, Mask
from pgdg_inpaint.image_io.decoded_image import Samples

CONTEXT_MARGIN = 24
"""The distance from a hole, in pixels, up to which the known outline is used."""
_GROUP_RADIUS = 6
_RING_WIDTH = 3
_MIN_HOLE_RADIUS = 3  # In a thinner hole, the nearest known pixel is as accurate.
_MAX_SAMPLE_COUNT = 100
_MAX_GRID_SIZE = 64
_NORMAL_OFFSET = 2
_BLUR_SIGMA = 1.5
_SMOOTHING = 100  # in cubic pixels, like the kernel
_MIN_SLOPE = 0.2
_MAX_MISMATCH_RATIO = 0.05
_EDGE_WIDTH = 8  # Alpha may vary with the distance from the outline up to this many pixels.
_LEVELS_PER_PIXEL = 2

_Points = NDArray[np.float64]
"""(N, 2) x and y."""


def continue_outlines(alpha: Samples, hole: Mask, unknown_mask: Mask, sources: NDArray[np.intp]) -> None:
    """Update `sources`, the (H, W) flat index of each pixel's nearest known pixel, for the pixels of `hole`.

    `unknown_mask` includes `hole`. A component of `hole` that no outline enters is left as it is.
    """
    known_alpha = alpha[~unknown_mask]
    if known_alpha.min() >= known_alpha.max() / 2 or min(alpha.shape) < _EDGE_WIDTH:
        return
    nearest_alpha = alpha.ravel()[sources]
    for box, component in _iter_components(hole):
        known = ~unknown_mask[box]
        if (distances := _fit_signed_distances(nearest_alpha[box], component, known)) is None:
            continue
        levels = np.floor(distances.clip(-_EDGE_WIDTH, _EDGE_WIDTH) * _LEVELS_PER_PIXEL)
        # A ragged outline has pixels on the wrong side of the fitted one, which would be copied as streaks.
        is_opaque = nearest_alpha[box] > nearest_alpha[box].max() / 2
        known &= (is_opaque == (distances > 0)) | (np.abs(distances) < 1)
        if not len(known_levels := np.unique(levels[known])):
            continue
        # A hard edge has no known pixel at some levels.
        indices = np.digitize(levels[component], (known_levels[:-1] + known_levels[1:]) / 2)
        levels[component] = known_levels[indices]
        for level in known_levels[np.unique(indices)]:
            candidates, targets = known & (levels == level), component & (levels == level)
            sources[box][targets] = sources[box][candidates][find_nearest_indices(candidates)[targets]]


def _iter_components(hole: Mask) -> Iterator[tuple[Box, Mask]]:
    """Yield each component's bounding box with the context margin, and its mask in that box.

    Nearby components, such as the letters of a word, count as one.
    """
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(
        dilate_mask(hole, _GROUP_RADIUS).view(np.uint8)
    )
    margin = CONTEXT_MARGIN - _GROUP_RADIUS
    for label, (x, y, width, height, _) in enumerate(np.asarray(statistics)[1:].tolist(), 1):
        box = np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
        if (
            compute_distance_transform(component := hole[box] & (labels[box] == label)).max()
            >= _MIN_HOLE_RADIUS
        ):
            yield box, component


def _fit_signed_distances(alpha: Samples, hole: Mask, known: Mask) -> Plane | None:
    """Return the distances, positive inside the cutout, or None if no smooth outline fits around `hole`."""
    opacity = alpha / np.float32(alpha.max() or 1)
    is_opaque, ring = opacity > 0.5, dilate_mask(hole, _RING_WIDTH) & known
    if is_opaque[ring].all() or not is_opaque[ring].any():
        return None
    points, normals = _sample_outline(opacity, dilate_mask(hole, CONTEXT_MARGIN) & ~dilate_mask(~known, 2))
    if len(points) < 4:
        return None
    offsets = normals * _NORMAL_OFFSET
    values = np.repeat([_NORMAL_OFFSET, -_NORMAL_OFFSET], len(points))
    distances = _interpolate_spline(np.vstack([points + offsets, points - offsets]), values, alpha.shape)
    # Where the spline flattens, its values would blur the edge.
    distances /= np.hypot(*np.gradient(distances)).clip(_MIN_SLOPE, 1)
    is_mismatch = (is_opaque != (distances > 0)) & (np.abs(distances) > _NORMAL_OFFSET)
    return distances if is_mismatch[ring].mean() <= _MAX_MISMATCH_RATIO else None


def _sample_outline(opacity: Samples, usable: Mask) -> tuple[_Points, _Points]:
    """Return subpixel points of the outline within `usable`, and their unit normals toward the inside."""
    blurred = cv2.GaussianBlur(opacity.astype(np.float32), (0, 0), _BLUR_SIGMA)
    rows, columns = np.nonzero(usable & (blurred > 0.5) & dilate_mask(blurred <= 0.5, 1))
    gradients = np.column_stack([plane[rows, columns] for plane in np.gradient(blurred)[::-1]])
    slopes = np.hypot(*gradients.T)[:, None].clip(1e-6)
    distances = ((blurred[rows, columns, None] - 0.5) / slopes).clip(max=2)
    points = np.column_stack([columns, rows]) - distances * gradients / slopes
    stride = len(points) // _MAX_SAMPLE_COUNT + 1
    return points[::stride], (gradients / slopes)[::stride]


def _interpolate_spline(centers: _Points, values: Samples, shape: tuple[int, ...]) -> Plane:
    """Fit a smoothing spline with the kernel r^3 to `values`, and evaluate it at every pixel of `shape`."""

    def build_basis(points: _Points) -> _Points:
        squares = sum(np.square(points[:, axis, None] - centers[:, axis]) for axis in (0, 1))
        return np.column_stack([squares * np.sqrt(squares), points, np.ones(len(points))])

    basis, count = build_basis(centers), len(centers)
    matrix = np.vstack([basis, np.pad(basis[:, count:].T, ((0, 0), (0, 3)))])
    matrix[range(count), range(count)] += _SMOOTHING
    weights = np.linalg.solve(matrix, np.pad(values, (0, 3)))
    # These are the pixel centers of the coarse grid that `cv2.resize` assumes.
    grid_shape = [min(size, _MAX_GRID_SIZE) for size in shape]
    y, x = ((np.arange(n) + 0.5) * size / n - 0.5 for n, size in zip(grid_shape, shape, strict=True))
    grid = build_basis(np.dstack(np.meshgrid(x, y)).reshape(-1, 2)) @ weights
    return np.asarray(cv2.resize(grid.reshape(grid_shape), shape[::-1]), np.float32)
