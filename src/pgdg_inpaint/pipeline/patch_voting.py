"""Structure refinement by coarse-to-fine patch voting (Wexler et al.).

An uncertain network regresses to the mean, such as a gray blur between a tree and the sky. Repeatedly
replacing each small patch by its nearest exemplar, and averaging the overlaps, restores a sharp edge.
"""

import math

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import compute_distance_transform, max_pool_mask
from pgdg_inpaint.core.types import IntegerRgb, Mask
from pgdg_inpaint.image_io.decoded_image import get_max_value
from pgdg_inpaint.pipeline.matmul import find_min_cost_indices
from pgdg_inpaint.pipeline.patch_grid import (
    FloatArray,
    compute_patch_means,
    compute_squared_norm,
    create_sine_window,
)
from pgdg_inpaint.pipeline.patch_search import DISTANCE_WEIGHT
from pgdg_inpaint.pipeline.pyramid import PyramidLevel, quantize_image

_DOWNSAMPLE_FACTORS = (4, 2, 1)
_PATCH_SIZE = 6
_ITERATION_COUNT = 5
_MAX_QUERY_COUNT, _MAX_EXEMPLAR_COUNT = 500, 1200
_MAX_STRIDE = 3
_MASKED_PIXEL_WEIGHT = 0.15
_EXEMPLAR_RADIUS = 24
_COLOR_ADAPTATION = 0.5  # how far a match's mean color moves toward that of its target patch
_MAX_EXEMPLAR_MASK_RATIO, _MIN_EXEMPLAR_FRACTION = 0.1, 0.7
_VARIANCE_FLOOR, _PRESERVATION_GAIN = 100.0, 1.5
_BLEND_WEIGHT = 0.75  # the rest is the prediction, whose long lines small patches would break
_MIN_HOLE_RADIUS = 48  # at native scale, voting degrades a smaller hole, which has little blur
_VOTE_WINDOW = create_sine_window(_PATCH_SIZE)


def needs_patch_voting(mask: Mask) -> bool:
    """Whether `mask`, at native scale, has a hole large enough for the prediction to be blurry."""
    return bool(compute_distance_transform(mask).max() > _MIN_HOLE_RADIUS)


def refine_structure(level: PyramidLevel, rng: np.random.Generator) -> IntegerRgb:
    """Return `level.image`, which holds the prediction, with its masked pixels refined by patch voting."""
    if not _has_enough_exemplars(level.mask):
        return level.image
    gain = 255 / get_max_value(level.image)
    image = np.multiply(level.image, gain, dtype=np.float32)
    height, width = level.mask.shape
    texture_energy = (
        np.zeros((height, width), np.float32) if level.texture_energy is None else level.texture_energy
    )
    for factor in _DOWNSAMPLE_FACTORS:
        mask, target_mask = max_pool_mask(level.mask, factor), max_pool_mask(level.target_mask, factor)
        update = _compute_update(
            _downsample_area(image, factor),
            _downsample_area(texture_energy, factor),
            mask,
            target_mask,
            factor,
            rng,
        )
        if update is not None:
            upsampled = cv2.resize(update, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
            cv2.add(image, upsampled[:height, :width], image, level.mask.view(np.uint8))
    blended = np.multiply(level.image, 1 - _BLEND_WEIGHT, dtype=np.float32)
    blended += image * np.float32(_BLEND_WEIGHT / gain)
    return quantize_image(blended, level.image)


def _downsample_area(values: FloatArray, factor: int) -> FloatArray:
    height, width = values.shape[:2]
    padded = cv2.copyMakeBorder(values, 0, -height % factor, 0, -width % factor, cv2.BORDER_REFLECT)
    return np.asarray(
        cv2.resize(padded, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA), np.float32
    )


def _has_enough_exemplars(mask: Mask) -> bool:
    """A scattered mask leaves few unmasked patches, and voting with them degrades the prediction."""
    cells = max_pool_mask(mask, _DOWNSAMPLE_FACTORS[0])
    if min(cells.shape) < 2 * _PATCH_SIZE:
        return False
    mask_ratios = compute_patch_means(cells.view(np.uint8), _PATCH_SIZE)
    return bool(
        np.mean(mask_ratios < _MAX_EXEMPLAR_MASK_RATIO) > _MIN_EXEMPLAR_FRACTION * (1 - mask_ratios.mean())
    )


def _compute_update(
    image: FloatArray,
    texture_energy: FloatArray,
    mask: Mask,
    target_mask: Mask,
    factor: int,
    rng: np.random.Generator,
) -> FloatArray | None:
    """Return the additive update to `image`, or None with too many target patches or too few exemplars."""
    is_target = compute_patch_means(target_mask.view(np.uint8), _PATCH_SIZE) > 0
    stride = math.ceil(math.sqrt(np.count_nonzero(is_target) / _MAX_QUERY_COUNT))
    if stride > 2 * _MAX_STRIDE:
        return None
    stride = min(stride, _MAX_STRIDE)
    source_corners = np.argwhere(
        compute_patch_means(mask.view(np.uint8), _PATCH_SIZE) < _MAX_EXEMPLAR_MASK_RATIO
    )
    if len(source_corners) < _PATCH_SIZE**2:
        return None
    if len(source_corners) > _MAX_EXEMPLAR_COUNT:
        distance_weights = (
            1
            + (compute_distance_transform(~is_target)[tuple(source_corners.T)] * factor / _EXEMPLAR_RADIUS)
            ** 2
        )
        source_corners = source_corners[
            np.argpartition(rng.random(len(source_corners)) * distance_weights, _MAX_EXEMPLAR_COUNT)[
                :_MAX_EXEMPLAR_COUNT
            ]
        ]

    width = mask.shape[1]
    tap_offsets = (np.arange(_PATCH_SIZE)[:, None] * width + np.arange(_PATCH_SIZE)).ravel()
    # One plane per channel, centered near zero so that the squares below keep their float32 precision.
    initial_planes = np.ascontiguousarray((image.reshape(-1, 3) - image[tuple(source_corners[0])]).T)
    exemplars = (
        initial_planes.take((source_corners @ (width, 1))[:, None] + tap_offsets, axis=1)
        .transpose(1, 0, 2)
        .copy()
    )
    positions = source_corners.astype(np.float32) * factor
    patch_energy = compute_patch_means(texture_energy, _PATCH_SIZE)[..., None]
    keys = np.column_stack(
        [
            exemplars.reshape(len(positions), -1),
            (exemplars * exemplars).sum(axis=1),
            positions,
            patch_energy[tuple(source_corners.T)],
            DISTANCE_WEIGHT * compute_squared_norm(positions)
            + compute_squared_norm(patch_energy[tuple(source_corners.T)]),
        ]
    )

    flat_mask = mask.ravel()
    planes = initial_planes.copy()
    for iteration in range(_ITERATION_COUNT):
        shift = iteration % stride
        corners = np.argwhere(is_target[shift::stride, shift::stride]) * stride + shift
        if not len(corners):
            continue
        pixel_indices = (corners @ (width, 1))[:, None] + tap_offsets
        weights = np.where(flat_mask[pixel_indices], np.float32(_MASKED_PIXEL_WEIGHT), np.float32(1))
        weights /= weights.sum(axis=1, keepdims=True)
        current_patches = planes.take(pixel_indices, axis=1).transpose(1, 0, 2)
        weighted = current_patches * weights[:, None]
        # The weighted mean squared error, expanded into a dot product with `keys`.
        terms = [
            weighted.reshape(len(pixel_indices), -1) * (-2 / 3),
            weights / 3,
            corners * (-2 * DISTANCE_WEIGHT * factor),
            patch_energy[tuple(corners.T)] * -2,
            np.ones((len(pixel_indices), 1)),
        ]
        matches = exemplars[find_min_cost_indices(np.concatenate(terms, axis=1, dtype=np.float32), keys)]
        matches += (
            _COLOR_ADAPTATION * (weighted.sum(axis=2) - np.einsum("ick,ik->ic", matches, weights))[..., None]
        )
        # A patch with more variance than its match is predicted structure, not blur, and is preserved.
        predicted_variance, source_variance = (
            patch[:, 1].var(axis=1) for patch in (current_patches, matches)
        )
        excess = _PRESERVATION_GAIN * (predicted_variance - source_variance)
        confidence = np.clip(excess / (predicted_variance + _VARIANCE_FLOOR), 0, 1)
        matches += (current_patches - matches) * confidence[:, None, None]

        weight_sums = np.bincount(
            pixel_indices.ravel(), np.tile(_VOTE_WINDOW, len(pixel_indices)), len(flat_mask)
        )
        voted_indices = np.flatnonzero(flat_mask & (weight_sums > 0))
        for channel, plane in enumerate(planes):
            votes = np.bincount(
                pixel_indices.ravel(), (matches[:, channel] * _VOTE_WINDOW).ravel(), len(flat_mask)
            )
            plane[voted_indices] = votes[voted_indices] / weight_sums[voted_indices]
    return np.ascontiguousarray((planes - initial_planes).T).reshape(image.shape)
