"""Inpaint many specks and thin scratches in batches of small tiles, at a cost that follows their count.

Each group of pixels is interpolated by kriging, and gets the detail and grain of a similar patch nearby.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import InpaintedRegion, IntegerRgb, Mask
from pgdg_inpaint.pipeline.defect_groups import DefectGroups, Indices
from pgdg_inpaint.pipeline.defect_tiles import blur_tiles, compute_weighted_means, read_tiles
from pgdg_inpaint.pipeline.kriging import Kriging
from pgdg_inpaint.pipeline.patch_grid import Coordinates, FloatArray

_TILE_MARGIN, _TILE_SIZE_STEP = 4, 4
_BATCH_AREA = 256 * 256
_SAMPLES_PER_TILE_PIXEL = 2  # for each pixel of the tile's side
# Candidate sources lie on a golden-angle spiral around the group.
_SOURCE_DISTANCES = 3 + 14 * np.sqrt(np.arange(32) / 32)
_SOURCE_DIRECTIONS = np.exp(2.4j * np.arange(32)).view(np.float64).reshape(-1, 2)
_COMPARISON_STRIDE = 2
_BRIGHTNESS_TOLERANCE = 0.85  # the fraction of a constant difference that costs nothing
_UNKNOWN_SOURCE_COST = 1e7
_RESIDUAL_WEIGHT = 0.3
_GRAIN_SIGMA, _GRAIN_RATIO = 1.0, 0.9
_MAX_GRAIN_AMPLITUDE = 4 / 255  # stronger detail is texture, which the source may not continue
_MAX_GRAIN_GAIN, _MAX_GRAIN_PEAK = 1.3, 2.5
_REGION_SIZE = 256


def inpaint_defects(
    rgb: IntegerRgb,
    unknown_mask: Mask,
    groups: DefectGroups,
    map_function: Callable[..., Iterator[Any]] = map,
) -> list[InpaintedRegion]:
    """Predict the pixels of `groups`. `map_function` may run the batches concurrently."""
    centers, extents = groups.measure_boxes()
    sizes = -(-(extents + 2 * _TILE_MARGIN) // _TILE_SIZE_STEP) * _TILE_SIZE_STEP
    starts, colors = groups.starts, np.empty((len(groups.rows), 3), np.float32)
    guide = np.right_shift(rgb[..., 1], 8 * rgb.itemsize - 8, order="C").astype(np.uint8, copy=False)
    guide |= 1
    guide *= ~unknown_mask

    def inpaint_batch(indices: Indices) -> None:
        counts, size = groups.counts[indices], int(sizes[indices[0]])
        pixel_indices = np.arange(counts.sum()) + np.repeat(
            starts[indices] - counts.cumsum() + counts, counts
        )
        corners = (centers[indices] - size // 2).clip(0, np.array(unknown_mask.shape) - size)
        rows, columns = (
            pixels[pixel_indices] - corners[:, axis].repeat(counts)
            for axis, pixels in enumerate((groups.rows, groups.columns))
        )
        batch = _TileBatch(rgb, unknown_mask, guide, DefectGroups(rows, columns, counts), corners, size)
        colors[pixel_indices] = batch.inpaint_pixels(extents[indices])

    batches = []
    for size in np.flatnonzero(np.bincount(sizes)).tolist():
        indices, length = np.flatnonzero(sizes == size), _BATCH_AREA // size**2
        batches += [indices[start : start + length] for start in range(0, len(indices), length)]
    list(map_function(inpaint_batch, batches))
    return list(_iter_regions(groups, colors))


@dataclass(frozen=True)
class _TileBatch:
    rgb: IntegerRgb
    unknown_mask: Mask
    guide: NDArray[np.uint8]
    """The green channel, contiguous for fast lookups. It is 0 at unknown pixels only."""
    groups: DefectGroups
    """In the coordinates of the tiles."""
    corners: Coordinates
    size: int

    def inpaint_pixels(self, extents: Indices) -> FloatArray:
        """Return the (pixels, 3) colors of `groups`, whose bounding boxes have long sides of `extents`."""
        tile_indices, rows, columns = self.groups.group_indices, self.groups.rows, self.groups.columns
        tiles, known = read_tiles(self.rgb, self.unknown_mask, self.corners, self.size)
        target = np.zeros_like(known)
        target[tile_indices, 0, rows, columns] = 1
        kriging = Kriging(tiles, known, target, self.groups, _SAMPLES_PER_TILE_PIXEL * self.size)
        samples = kriging.gather_samples(tiles)
        source_corners = self._find_sources(kriging.sample_indices, samples[..., 1], extents)
        sources, source_known = read_tiles(self.rgb, self.unknown_mask, source_corners, self.size)

        # Conditional simulation: add a part of what the same interpolation misses in the source.
        is_known = kriging.gather_samples(source_known).all(axis=(1, 2))
        is_known &= compute_weighted_means(1 - source_known, target) == 0
        weights = (is_known * np.float32(_RESIDUAL_WEIGHT))[:, None]
        colors = kriging.predict_pixels(samples - weights[..., None] * kriging.gather_samples(sources))
        colors += weights[tile_indices] * sources[tile_indices, :, rows, columns]

        green = tiles[:, 1:2].copy()
        green[tile_indices, 0, rows, columns] = colors[:, 1]
        detail, grain = _apply_high_pass(green, known + target), _apply_high_pass(sources, source_known)
        # The square of a mean of square roots follows the grain, and barely an edge that crosses the tile.
        context_amplitude, predicted_amplitude, source_amplitude = (
            compute_weighted_means(np.sqrt(np.abs(values)), region) ** 2
            for values, region in ((detail, known), (detail, target), (grain[:, 1:2], source_known))
        )
        missing_amplitude = (_GRAIN_RATIO * context_amplitude - predicted_amplitude).clip(
            0, _MAX_GRAIN_AMPLITUDE
        )
        gain = np.minimum(missing_amplitude / source_amplitude.clip(1e-6), _MAX_GRAIN_GAIN)
        limit = _MAX_GRAIN_PEAK * source_amplitude[tile_indices, None]
        return colors + grain[tile_indices, :, rows, columns].clip(-limit, limit) * gain[tile_indices, None]

    def _find_sources(
        self, sample_indices: Indices, green_samples: FloatArray, extents: Indices
    ) -> Coordinates:
        """Return the corner of the nearby tile that is known at the samples, and most similar there."""
        offsets = (0.75 * extents[:, None] + _SOURCE_DISTANCES)[..., None] * _SOURCE_DIRECTIONS
        corners = self.corners[:, None] + np.rint(offsets).astype(np.intp)
        corners = corners.clip(0, np.array(self.unknown_mask.shape) - self.size)
        width, starts = self.guide.shape[1], corners[..., 0] * self.guide.shape[1] + corners[..., 1]
        rows, columns = np.divmod(sample_indices[:, ::_COMPARISON_STRIDE].T, self.size)
        values = self.guide.take((rows * width + columns)[..., None] + starts)
        errors = values - np.float32(255) * green_samples[:, ::_COMPARISON_STRIDE].T[..., None]
        costs = np.einsum("ijk,ijk->jk", errors, errors)
        costs -= _BRIGHTNESS_TOLERANCE * errors.sum(axis=0) ** 2 / len(errors)
        is_unknown = (values.min(axis=0) == 0) | (self.guide.take(starts + self.size // 2 * (width + 1)) == 0)
        costs += is_unknown * np.float32(_UNKNOWN_SOURCE_COST)
        return corners[np.arange(len(corners)), costs.argmin(axis=1)]


def _apply_high_pass(tiles: FloatArray, known: FloatArray) -> FloatArray:
    """Subtract the local mean of the known pixels. Unknown pixels are 0 before and after."""
    return tiles - blur_tiles(tiles, _GRAIN_SIGMA) * (known / blur_tiles(known, _GRAIN_SIGMA).clip(1e-9))


def _iter_regions(groups: DefectGroups, colors: FloatArray) -> Iterator[InpaintedRegion]:
    """Yield one region for each square of a grid that holds any pixel."""
    keys = (groups.rows // _REGION_SIZE << 32) + groups.columns // _REGION_SIZE
    order = np.argsort(keys, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        rows, columns = groups.rows[indices], groups.columns[indices]
        top, left, bottom, right = int(rows.min()), int(columns.min()), int(rows.max()), int(columns.max())
        mask = np.zeros((bottom + 1 - top, right + 1 - left), np.bool_)
        pixels = np.zeros((*mask.shape, 3), np.float32)
        positions = (rows - top) * mask.shape[1] + columns - left
        mask.ravel()[positions] = True
        pixels.reshape(-1, 3)[positions] = colors.take(indices, axis=0).clip(0, 1)
        yield InpaintedRegion((slice(top, bottom + 1), slice(left, right + 1)), mask, pixels)
