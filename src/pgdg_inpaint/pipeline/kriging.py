"""Kriging (Gaussian process regression) of small holes, with a covariance that follows each tile's edges."""

import cv2
import numpy as np

from pgdg_inpaint.pipeline.defect_groups import DefectGroups
from pgdg_inpaint.pipeline.defect_tiles import blur_tiles, compute_weighted_means
from pgdg_inpaint.pipeline.patch_grid import FloatArray

_SAMPLE_SIGMA, _ORIENTATION_SIGMA = 1.2, 3.0
# The covariance at a distance d is exp(-d / length), plus the nugget at 0.
_CORRELATION_LENGTH, _NUGGET = 4.0, 0.002
_MAX_COHERENCE, _ANISOTROPY_EXPONENT = 0.97, 0.35
_MIN_GRADIENT_ENERGY = 1e-5


class Kriging:
    """Predicts one group of pixels in each tile from the `sample_count` known pixels nearest to it.

    `groups` is in the coordinates of the tiles, and `target` is 1 at its pixels.
    """

    def __init__(
        self,
        tiles: FloatArray,
        known: FloatArray,
        target: FloatArray,
        groups: DefectGroups,
        sample_count: int,
    ) -> None:
        count, size, tile_indices = len(tiles), tiles.shape[-1], groups.group_indices
        proximity = (blur_tiles(target, _SAMPLE_SIGMA) * known).reshape(count, -1)
        self.sample_indices = np.argpartition(-proximity, sample_count, axis=1)[:, :sample_count]
        """(N, samples) indices into the flattened tiles."""
        # The pixels are padded to one count for each tile, so that all products are batched.
        self._positions = tile_indices, np.arange(len(tile_indices)) - groups.starts[tile_indices]
        pixel_indices = np.zeros((count, groups.counts.max()), np.intp)
        pixel_indices[self._positions] = groups.rows * size + groups.columns
        transforms = _estimate_transforms(tiles, known, target)
        coordinates = np.column_stack(np.divmod(np.arange(size * size), size)).astype(np.float32) - size // 2
        self._sample_points, self._pixel_points = (
            coordinates.take(indices, axis=0) @ transforms for indices in (self.sample_indices, pixel_indices)
        )

    def gather_samples(self, tiles: FloatArray) -> FloatArray:
        """Return the (N, samples, C) values of `tiles` at the sample positions."""
        count, channel_count = tiles.shape[:2]
        plane_starts = np.arange(0, tiles.size, tiles[0, 0].size).reshape(count, channel_count, 1)
        return tiles.take(plane_starts + self.sample_indices[:, None]).transpose(0, 2, 1)

    def predict_pixels(self, samples: FloatArray) -> FloatArray:
        """Return (pixels, C) values, which are linear in the (N, samples, C) `samples`."""
        means, diagonal = samples.mean(axis=1, keepdims=True), np.arange(samples.shape[1])
        covariance = _compute_covariance(self._sample_points, self._sample_points)
        covariance[:, diagonal, diagonal] = 1 + _NUGGET
        coefficients = np.ascontiguousarray(samples - means)
        # NumPy's batched solver takes several times as long for systems of this size.
        for matrix, values in zip(covariance, coefficients, strict=True):
            values[:] = cv2.solve(matrix, values, flags=cv2.DECOMP_CHOLESKY)[1]
        predictions = _compute_covariance(self._pixel_points, self._sample_points) @ coefficients + means
        return predictions[self._positions]


def _estimate_transforms(tiles: FloatArray, known: FloatArray, target: FloatArray) -> FloatArray:
    """Return (N, 2, 2) maps of (row, column) that shorten distances along edges, by the structure tensor."""
    gray = (tiles[:, :1] + tiles[:, 1:2] + tiles[:, 2:]) * np.float32(1 / 3)
    known_pairs = known[..., 1:, :] * known[..., :-1, :]
    weights = (
        blur_tiles(target, _ORIENTATION_SIGMA)[..., 1:, 1:] * known_pairs[..., 1:] * known_pairs[..., :-1]
    )
    diagonal, antidiagonal = gray[..., 1:, 1:] - gray[..., :-1, :-1], gray[..., :-1, 1:] - gray[..., 1:, :-1]
    first, second, cross = (
        compute_weighted_means(product, weights)
        for product in (diagonal * diagonal, antidiagonal * antidiagonal, diagonal * antidiagonal)
    )
    # Its magnitude is the coherence, and its argument twice the angle of the gradient.
    orientation = (2 * cross + 1j * (first - second)) / (first + second + _MIN_GRADIENT_ENERGY / 2)
    coherence, angle = _MAX_COHERENCE * np.abs(orientation), np.angle(orientation) / 2
    stretch = ((1 + coherence) / (1 - coherence)) ** _ANISOTROPY_EXPONENT
    sine, cosine = np.sin(angle), np.cos(angle)
    matrices = np.array([[sine * stretch, cosine / stretch], [cosine * stretch, -sine / stretch]])
    return np.ascontiguousarray(matrices.transpose(2, 0, 1) / _CORRELATION_LENGTH, np.float32)


def _compute_covariance(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the (N, P, S) covariances between (N, P, 2) and (N, S, 2) points."""
    first_norms, second_norms = (points[..., :1] ** 2 + points[..., 1:] ** 2 for points in (first, second))
    queries = np.concatenate([first * -2, first_norms, np.ones_like(first_norms)], axis=2)
    keys = np.concatenate([second, np.ones_like(second_norms), second_norms], axis=2)
    values = queries @ keys.transpose(0, 2, 1)
    np.sqrt(np.abs(values, out=values), out=values)
    return np.exp(np.negative(values, out=values), out=values)
