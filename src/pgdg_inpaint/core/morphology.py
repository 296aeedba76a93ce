"""Morphology and geometry of boolean masks."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Box, Mask

Plane = NDArray[np.float32]
"""(H, W)."""

_TANGENT_SPAN = 3  # outline points on each side of a point that define its tangent


def find_bounding_box(mask: Mask, margin: int = 0) -> Box:
    """Return the bounding box of a nonempty `mask`, padded by `margin` and clipped to the image."""
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    row_slice, column_slice = (
        slice(max(int(indices[0]) - margin, 0), min(int(indices[-1]) + 1 + margin, size))
        for indices, size in zip((rows, columns), mask.shape, strict=True)
    )
    return row_slice, column_slice


def compute_distance_transform(mask: Mask, *, exact: bool = False) -> Plane:
    """Return each pixel's distance to the nearest unmasked pixel. Outside the image counts as masked."""
    method = cv2.DIST_MASK_PRECISE if exact else cv2.DIST_MASK_3
    distances = cv2.distanceTransform(np.ascontiguousarray(mask).view(np.uint8), cv2.DIST_L2, method)
    clipped = np.asarray(distances, np.float32)
    return np.minimum(clipped, sum(mask.shape), out=clipped)


def find_nearest_indices(selected: Mask) -> NDArray[np.int32]:
    """For each pixel, return the index into `array[selected]` of the nearest selected pixel."""
    _, labels = cv2.distanceTransformWithLabels(
        np.ascontiguousarray(~selected).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    # OpenCV labels the selected pixels from 1 in row-major order.
    indices = np.asarray(labels, np.int32)
    indices -= 1
    return indices


def dilate_mask(mask: Mask, radius: int) -> Mask:
    """Return `mask` dilated by a disk of `radius` pixels."""
    if radius <= 0 or not mask.any():
        return mask
    box = find_bounding_box(mask, radius)
    dilated = np.zeros(mask.shape, np.bool_)
    # The extra half pixel includes the diagonal neighbors at radius 1.
    dilated[box] = compute_distance_transform(~mask[box], exact=True) < min(radius, sum(mask.shape)) + 0.5
    return dilated


def merge_masks(mask: Mask, other: Mask | None) -> Mask:
    """Return the union, which is `mask` itself if `other` is None."""
    return mask if other is None else mask | other


def select_components(mask: Mask, seeds: Mask) -> Mask:
    """Return the connected components of `mask` that contain any of `seeds`."""
    label_count, labels = cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8))
    indices = np.asarray(labels, np.int32)
    return mask & (np.bincount(indices[seeds], minlength=label_count) > 0)[indices]


def find_outlines(mask: Mask) -> list[NDArray[np.int32]]:
    """Return the (N, 2) x and y coordinates of each outer and inner contour of `mask`."""
    if not mask.any():
        return []
    rows, columns = find_bounding_box(mask, 1)
    crop = np.ascontiguousarray(mask[rows, columns]).view(np.uint8)
    contours, _ = cv2.findContours(
        crop, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=(columns.start, rows.start)
    )
    return [np.asarray(contour[:, 0], np.int32) for contour in contours]


def compute_normals(outline: NDArray[np.int32], indices: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return the outward unit normals at `outline[indices]`, or 0 where the tangent is undefined."""
    tangents = outline.take(indices + _TANGENT_SPAN, 0, mode="wrap") - outline.take(
        indices - _TANGENT_SPAN, 0, mode="wrap"
    )
    # OpenCV traces every contour with the mask on the same side.
    return tangents[:, ::-1] * (-1, 1) / np.maximum(np.hypot(*tangents.T), 1)[:, None]


def max_pool_mask(mask: Mask, factor: int) -> Mask:
    """Downsample `mask` by `factor`. A cell is true if any of its pixels is."""
    if factor == 1:
        return mask
    rows = mask[::factor].copy()
    for start in range(1, factor):
        strided = mask[start::factor]
        rows[: len(strided)] |= strided
    cells = rows[:, ::factor].copy()
    for start in range(1, factor):
        strided = rows[:, start::factor]
        cells[:, : strided.shape[1]] |= strided
    return cells
