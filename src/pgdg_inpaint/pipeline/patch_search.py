"""Brute-force nearest-neighbor search over the exemplars (known patches) of a window."""

import cv2
import numpy as np

from pgdg_inpaint.pipeline.matmul import compute_dot_products, find_min_cost_indices
from pgdg_inpaint.pipeline.patch_grid import (
    CELL_SIZE,
    PATCH_SIZE,
    Coordinates,
    FloatArray,
    PatchGrid,
    PatchView,
    compute_patch_means,
    compute_squared_norm,
)

# Costs are in squared gray levels. The direction and the RMS amplitude of the detail are compared
# separately, since a plain L2 distance would match a blurry prediction to the flattest exemplar.
COLOR_WEIGHT = 1.0
MASKED_SOURCE_PENALTY = 100.0
"""The cost of a fully masked source patch."""
DISTANCE_WEIGHT = 30 / 64**2
_MAX_EXEMPLAR_COUNT = 3000
_AMPLITUDE_SAMPLE_COUNT = 400
_COLOR_SIGMA, _POSITION_SIGMA = 8.0, 32.0


class ExemplarIndex:
    """A random sample of the known patches of `grid`, searched with one matrix product."""

    def __init__(self, grid: PatchGrid, rng: np.random.Generator) -> None:
        # Candidates at stride 2: the known patches or, in a dense mask, the least masked ones.
        mask_ratios = grid.mask_ratios[::2, ::2]
        sample = mask_ratios[::4, ::4].ravel()
        max_mask_ratio = max(
            mask_ratios.min() + 0.05, np.partition(sample, len(sample) // 10)[len(sample) // 10]
        )
        candidates = np.flatnonzero(mask_ratios <= max_mask_ratio)
        selected = rng.choice(candidates, min(len(candidates), _MAX_EXEMPLAR_COUNT), replace=False)
        self._corners = 2 * np.column_stack(np.divmod(selected, mask_ratios.shape[1]))
        corner_indices = tuple(self._corners.T)

        downsampled = cv2.resize(grid.gray_detail, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        detail = PatchView(downsampled / CELL_SIZE, CELL_SIZE)[self._corners // 2]
        self._amplitudes = np.sqrt(
            np.abs(compute_patch_means(grid.gray_detail * grid.gray_detail)[corner_indices])
        )
        self._colors = grid.sample_colors(self._corners)
        positions = self._corners.astype(np.float32)
        constant = (
            self._amplitudes**2
            + COLOR_WEIGHT * compute_squared_norm(self._colors)
            + DISTANCE_WEIGHT * compute_squared_norm(positions)
        )
        constant += MASKED_SOURCE_PENALTY * grid.mask_ratios[corner_indices]
        # The squared distance, expanded into a dot product of a key and a query of `find_nearest`.
        terms = [
            detail,
            np.sqrt(compute_squared_norm(detail)),
            self._amplitudes,
            self._colors,
            positions,
            constant,
        ]
        self._keys = np.column_stack(terms)

    def estimate_local_amplitude(self, corners: Coordinates, colors: FloatArray) -> FloatArray:
        """Return the mean detail amplitude of the exemplars, weighted by color and spatial proximity."""
        queries, keys = (
            np.hstack([color / _COLOR_SIGMA, position.astype(np.float32) / _POSITION_SIGMA])
            for color, position in (
                (colors, corners),
                (self._colors[:_AMPLITUDE_SAMPLE_COUNT], self._corners[:_AMPLITUDE_SAMPLE_COUNT]),
            )
        )
        similarity = compute_dot_products(queries, keys) - compute_squared_norm(keys) / 2
        weights = np.exp(np.maximum(similarity - similarity.max(axis=1, keepdims=True), -20))
        return (weights * self._amplitudes[:_AMPLITUDE_SAMPLE_COUNT]).sum(axis=1) / weights.sum(axis=1)

    def find_nearest(
        self, corners: Coordinates, detail: FloatArray, amplitudes: FloatArray, colors: FloatArray
    ) -> Coordinates:
        """Return the corner of the lowest-cost exemplar for the patch at each of `corners`."""
        rows = cv2.resize(detail.reshape(-1, PATCH_SIZE), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        downsampled = np.divide(rows.reshape(len(detail), -1), CELL_SIZE, dtype=np.float32)
        terms = (
            downsampled,
            -np.sqrt(compute_squared_norm(downsampled)),
            amplitudes,
            COLOR_WEIGHT * colors,
            DISTANCE_WEIGHT * corners,
        )
        queries = -2 * np.column_stack((*terms, np.full(len(downsampled), -0.5))).astype(np.float32)
        return self._corners[find_min_cost_indices(queries, self._keys)]
