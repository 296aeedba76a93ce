"""Inpainting of an HDR gain map, so that it matches the inpainted base image.

A gain map is mostly a function of the base image's color and of its luma at several scales. That function is
fitted around each hole and applied to the inpainted pixels, and its residual is interpolated smoothly.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.interpolation import interpolate_push_pull
from pgdg_inpaint.core.morphology import (
    compute_distance_transform,
    dilate_mask,
    find_bounding_box,
    max_pool_mask,
)
from pgdg_inpaint.core.types import Box, Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples

Floats = NDArray[np.float32]

# Resampling spreads an object's gain past its outline by a few pixels, and local tone mapping by a distance
# that grows with the gain map's long side and with the hole's radius.
_MIN_MASK_MARGIN = 2
_MARGIN_SIDE_FRACTION, _MARGIN_RADIUS_FRACTION = 0.005, 0.25
_MIN_CONTEXT_SIZE = 12
_CONTEXT_FRACTION = 0.3
# Holes in adjacent cells of a grid are fitted together, which bounds the number of fits.
_MAX_GRID_SIZE = 64
_MAX_SAMPLE_COUNT = 8192
_BLUR_SIGMAS = (2, 6, 16)
_DISTANCE_FRACTION = 0.03
_RIDGE_PENALTY = 3e-4
# A basis of the piecewise linear curves of luma. A curve stays flat beyond the range of its samples.
_RAMPS = np.clip(np.linspace(0, 8, 256)[:, None] - np.arange(8), 0, 1).astype(np.float32)


def inpaint_gain_map(gain_map: DecodedImage, image: DecodedImage) -> None:
    """Inpaint `gain_map` in place under `image.inpainted_mask`, which is not empty. Both are as stored."""
    assert image.inpainted_mask is not None
    gains = gain_map.pixels
    mask = _resize_mask(image.inpainted_mask, gains.shape[:2])
    radius = compute_distance_transform(mask[find_bounding_box(mask, 1)]).max()
    margin = min(_MARGIN_SIDE_FRACTION * max(mask.shape), _MARGIN_RADIUS_FRACTION * radius)
    mask = gain_map.inpainted_mask = dilate_mask(mask, _MIN_MASK_MARGIN + int(margin))
    if mask.all():
        gains[:] = np.median(gains, axis=(0, 1))
        return
    rgb = DecodedImage(image.pixels, image.color).to_rgb()
    for box, hole_mask in _iter_holes(mask):
        colors = _resize_window(rgb, box, mask.shape)
        gains[box][hole_mask] = _predict_gains(colors, gains[box], mask[box], hole_mask)


def _resize_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """Resize `mask` to `shape`. A pixel is true if it overlaps any true pixel."""
    box = find_bounding_box(mask)
    values, spans = mask[box], []
    for span, size, new_size in zip(box, mask.shape, shape, strict=True):
        indices = np.arange(span.start * new_size // size, -(-span.stop * new_size // size))
        starts = np.maximum(indices * size // new_size - span.start, 0)
        lasts = np.minimum(-(-(indices + 1) * size // new_size) - span.start, len(values)) - 1
        values = (np.logical_or.reduceat(values, starts) | values[lasts]).T
        spans.append(slice(indices[0], indices[-1] + 1))
    resized = np.zeros(shape, bool)
    resized[tuple(spans)] = values
    return resized


def _iter_holes(mask: Mask) -> Iterator[tuple[Box, Mask]]:
    """Yield a window around each group of nearby holes, and the group's mask in that window."""
    cell_size = -(-max(mask.shape) // _MAX_GRID_SIZE)
    cells = max_pool_mask(mask, cell_size)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cells.view(np.uint8))
    for label, (left, top, width, height, _) in enumerate(stats[1:].tolist(), 1):
        margin = max(_MIN_CONTEXT_SIZE, int(_CONTEXT_FRACTION * cell_size * min(width, height)))
        rows, columns = (
            slice(max(cell_size * start - margin, 0), min(cell_size * (start + count) + margin, size))
            for start, count, size in ((top, height, mask.shape[0]), (left, width, mask.shape[1]))
        )
        cell_indices = np.ix_(np.r_[rows] // cell_size, np.r_[columns] // cell_size)
        yield (rows, columns), mask[rows, columns] & (labels[cell_indices] == label)


def _resize_window(rgb: Samples, box: Box, shape: tuple[int, ...]) -> Samples:
    """Return the window `box` of `rgb` resized to `shape`."""
    rows, columns = (
        slice(span.start * size // new_size, -(-span.stop * size // new_size))
        for span, size, new_size in zip(box, rgb.shape, shape, strict=False)
    )
    window_size = (box[1].stop - box[1].start, box[0].stop - box[0].start)
    return cv2.resize(np.ascontiguousarray(rgb[rows, columns]), window_size, interpolation=cv2.INTER_AREA)


def _predict_gains(colors: Samples, gains: Samples, mask: Mask, hole_mask: Mask) -> Samples:
    """Return the (N, C) gains under `hole_mask`, from the base `colors` and the gains outside `mask`."""
    luma = cv2.cvtColor(colors, cv2.COLOR_RGB2GRAY)
    luma_planes: list[Samples] = [luma, *(cv2.GaussianBlur(luma, (0, 0), sigma) for sigma in _BLUR_SIGMAS)]
    linear_features = np.empty((*mask.shape, 5), np.float32)
    linear_features[..., :3] = np.subtract(colors, luma[..., None], dtype=np.float32) / 64
    linear_features[..., 3:] = np.moveaxis(np.indices(mask.shape, np.float32), 0, 2) / max(mask.shape)

    known_indices = np.flatnonzero(~mask)
    known_indices = known_indices[:: -(-len(known_indices) // _MAX_SAMPLE_COUNT)]
    known_gains = gains.reshape(mask.size, -1)[known_indices]
    features = np.hstack(
        [
            *(_RAMPS[plane.take(known_indices)] for plane in luma_planes),
            linear_features.reshape(-1, 5)[known_indices],
        ]
    )
    # Nearby pixels count most, because the tone mapping is local.
    distances = compute_distance_transform(~hole_mask).take(known_indices)
    weights = 1 / (1 + np.square(distances / (_DISTANCE_FRACTION * min(mask.shape))))
    slopes = _fit_ridge(features, known_gains, weights)

    predicted = linear_features @ slopes[-5:]
    for plane, ramp_slopes in zip(luma_planes, np.split(slopes[:-5], len(luma_planes)), strict=True):
        predicted += (_RAMPS @ ramp_slopes).take(plane, axis=0)
    predicted += interpolate_push_pull(gains - predicted, mask)
    # Extrapolation past the surrounding gains would show as a patch in HDR.
    return np.rint(predicted[hole_mask].clip(gains[~mask].min(axis=0), gains[~mask].max(axis=0)))


def _fit_ridge(features: Samples, targets: Samples, weights: Samples) -> Floats:
    """Return the (F, C) slopes of a weighted ridge regression of (N, C) `targets` on (N, F) `features`."""
    weights = weights.astype(np.float64) / weights.sum()
    centered = features - weights @ features
    weighted = centered.T * weights
    covariance = weighted @ centered + _RIDGE_PENALTY * np.eye(features.shape[1])
    return np.linalg.solve(covariance, weighted @ (targets - weights @ targets)).astype(np.float32)
