"""Patch matching: the nearest-neighbor field that gives each masked cell its source patch."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import compute_distance_transform, find_nearest_indices, max_pool_mask
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.pipeline.patch_grid import (
    CELL_SIZE,
    PATCH_SIZE,
    Coordinates,
    FloatArray,
    PatchGrid,
    PatchView,
    compute_squared_norm,
    create_sine_window,
)
from pgdg_inpaint.pipeline.patch_search import COLOR_WEIGHT, MASKED_SOURCE_PENALTY, ExemplarIndex

_RING_COUNT = 4
_PATCH_CHUNK_SIZE = 1024
_COHERENCE_DISCOUNT = 0.8  # cost factor for a neighbor's offset, which leaves no seam
_MASKED_SOURCE_ENERGY_WEIGHT = 10
_NEIGHBOR_OFFSETS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_PERTURBATIONS = np.array([(0, 0), *_NEIGHBOR_OFFSETS])
_BLEND_WINDOW = create_sine_window(PATCH_SIZE) ** 0.3


def compute_offset_field(
    grid: PatchGrid, target_mask: Mask, coarse_offsets: Coordinates | None, rng: np.random.Generator
) -> Coordinates:
    """Return the offset from each cell of `grid` to its source patch.

    The coarsest level searches the whole window. Each finer level refines `coarse_offsets` by local
    perturbation and by propagation from neighboring cells, as in PatchMatch.
    """
    cell_mask = max_pool_mask(target_mask, CELL_SIZE)
    cells = np.argwhere(cell_mask)
    corners = cells * CELL_SIZE
    colors = grid.sample_colors(corners)
    source_patches, patch_masks = PatchView(grid.gray_detail), PatchView(grid.mask)[corners]
    detail = source_patches[corners]
    if coarse_offsets is None:
        exemplars = ExemplarIndex(grid, rng)
        predicted_energy = compute_squared_norm(detail * patch_masks)
        local_energy = (
            patch_masks.sum(axis=1, dtype=np.float32)
            * exemplars.estimate_local_amplitude(corners, colors) ** 2
        )
        amplitudes = (
            np.sqrt(compute_squared_norm(detail) + np.maximum(local_energy - predicted_energy, 0))
            / PATCH_SIZE
        )
    else:
        upsampled_corners = (corners + 2 * coarse_offsets[tuple((cells // 2).T)]).clip(0, grid.max_corner)
        amplitudes = (
            np.sqrt(compute_squared_norm(np.where(patch_masks, source_patches[upsampled_corners], detail)))
            / PATCH_SIZE
        )

    # Padded by one cell, so that every cell has four neighbors.
    offsets = np.zeros((cell_mask.shape[0] + 2, cell_mask.shape[1] + 2, 2), np.intp)
    is_assigned = np.zeros(offsets.shape[:2], np.bool_)
    current_patches = PatchView(grid.gray_detail.copy())
    for chunk in _iter_fill_order(grid, cells):
        target_corners, detail = corners[chunk], current_patches[corners[chunk]]
        initial_corners = (
            exemplars.find_nearest(target_corners, detail, amplitudes[chunk], colors[chunk])
            if coarse_offsets is None
            else upsampled_corners[chunk]
        )
        neighbors = tuple(np.moveaxis(cells[chunk, None] + 1 + _NEIGHBOR_OFFSETS, 2, 0))
        candidates = np.hstack(
            [initial_corners[:, None] + _PERTURBATIONS, target_corners[:, None] + offsets[neighbors]]
        ).clip(0, grid.max_corner)
        candidate_patches = source_patches[candidates]
        costs = _compute_detail_costs(candidate_patches, detail, amplitudes[chunk])
        costs += COLOR_WEIGHT * compute_squared_norm(grid.sample_colors(candidates) - colors[chunk, None])
        # A masked source has no detail, which is more visible in stronger texture.
        mask_penalty = MASKED_SOURCE_PENALTY + _MASKED_SOURCE_ENERGY_WEIGHT * amplitudes[chunk, None] ** 2
        costs += mask_penalty * grid.mask_ratios[candidates[..., 0], candidates[..., 1]]
        costs[:, len(_PERTURBATIONS) :] = np.where(
            is_assigned[neighbors], costs[:, len(_PERTURBATIONS) :] * _COHERENCE_DISCOUNT, np.inf
        )
        best_indices = (np.arange(len(chunk)), costs.argmin(axis=1))
        cell_indices = tuple((cells[chunk] + 1).T)
        offsets[cell_indices], is_assigned[cell_indices] = candidates[best_indices] - target_corners, True
        current_patches[target_corners] = detail + (candidate_patches[best_indices] - detail) * (
            patch_masks[chunk] * _BLEND_WINDOW
        )

    # Unmasked cells take the nearest offset, since blending extends into them.
    return offsets[is_assigned][find_nearest_indices(cell_mask)]


def _compute_detail_costs(
    candidate_patches: FloatArray, detail: FloatArray, amplitudes: FloatArray
) -> FloatArray:
    """Return the amplitude error plus the direction error of (N, candidates, pixels) against (N, pixels)."""
    source_amplitudes = np.sqrt(compute_squared_norm(candidate_patches)) / PATCH_SIZE
    target_amplitudes = np.sqrt(compute_squared_norm(detail))[:, None] / PATCH_SIZE
    correlation = np.einsum("ijk,ik->ij", candidate_patches, detail) / PATCH_SIZE**2
    direction_errors = 2 * (source_amplitudes * target_amplitudes - correlation)
    return (source_amplitudes - amplitudes[:, None]) ** 2 + direction_errors


def _iter_fill_order(grid: PatchGrid, cells: Coordinates) -> Iterator[NDArray[np.intp]]:
    """Yield chunks of indices into `cells` in onion-peel order, from the mask boundary inward.

    Each ring takes two checkerboard passes, so that the second can propagate offsets from the first.
    """
    stride = CELL_SIZE // 2
    distances = compute_distance_transform(grid.mask[::stride, ::stride])[tuple((2 * cells + 2).T)]
    rings = np.minimum(distances / max(1.5, distances.max() / _RING_COUNT), _RING_COUNT - 1).astype(np.intp)
    pass_indices = 2 * rings + cells.sum(axis=1) % 2
    for pass_index in range(2 * _RING_COUNT):
        chunk = np.flatnonzero(pass_indices == pass_index)
        for start in range(0, len(chunk), _PATCH_CHUNK_SIZE):
            yield chunk[start : start + _PATCH_CHUNK_SIZE]
