"""Exemplar-based texture transfer: add high-pass detail from known patches to the prediction."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgdg_inpaint.core.morphology import Plane, compute_distance_transform, find_bounding_box
from pgdg_inpaint.core.types import Box, IntegerRgb
from pgdg_inpaint.image_io.decoded_image import get_max_value
from pgdg_inpaint.pipeline.patch_grid import CELL_MARGIN, CELL_SIZE, Coordinates, FloatArray, PatchGrid
from pgdg_inpaint.pipeline.patch_matching import compute_offset_field
from pgdg_inpaint.pipeline.pyramid import (
    PyramidLevel,
    apply_gaussian_blur,
    copy_masked,
    quantize_image,
    upsample_image,
)
from pgdg_inpaint.pipeline.seam_removal import SEAM_MARGIN, remove_seam

# The Gaussian high-pass cutoff at the coarsest level, and at each finer level.
_COARSEST_SIGMA, _FINER_SIGMA = 4.0, 2.0
_HIGH_BAND_SIGMA = 1.2
_BOUNDARY_WIDTH = 5.0  # within this distance of known pixels, the prediction beats any source patch
_MID_BAND_WIDTH_FACTOR = 5.0  # the boundary is this many times wider for the mid-frequency band
# The prediction is fully kept once its residual energy reaches 1/gain of the source's energy.
_MID_BAND_CONFIDENCE_GAIN, _HIGH_BAND_CONFIDENCE_GAIN = 3.0, 2.0
_MIN_RESIDUAL_ENERGY = 3.0  # in squared gray levels; a weaker predicted pattern is likely an artifact
_HIGH_BAND_GAIN = 1.15  # compensates for the energy lost in crossfading
# A higher weight adds artifacts. A lower one blurs, and weakens regular patterns such as bricks.
_BLEND_WEIGHT, _FACE_BLEND_WEIGHT = 0.9, 0.8
# Transferred energy is limited to this combination of its local mean and the predicted energy.
_LOCAL_ENERGY_FACTOR, _PREDICTED_ENERGY_FACTOR = 1.2, 3.0
_MAX_MATCHING_AREA = 800 * 800  # a larger level reuses the coarser offsets: matching gains too little
_OCTAVE_TILE_SIZE = 256
_CROSSFADE_ODDS = np.tan(np.pi * (np.arange(CELL_SIZE, dtype=np.float32) + 0.5) / (2 * CELL_SIZE)) ** 5
_CROSSFADE_SIDES = ((-1, 1 / (1 + _CROSSFADE_ODDS)), (0, _CROSSFADE_ODDS / (1 + _CROSSFADE_ODDS)))
"""The index shift and the weights of two adjacent cells. They are steep, since averaging textures blurs."""


def transfer_texture(
    levels: list[PyramidLevel],
    inpainted: IntegerRgb,
    rng: np.random.Generator,
    preserve_structure: bool = False,
) -> IntegerRgb:
    """Return the inpainted finest level, given the `inpainted` coarsest level, which is modified in place.

    With `preserve_structure`, only the high-frequency band is transferred at the coarsest level.
    """
    *finer_levels, coarsest = levels
    grid = PatchGrid(coarsest._replace(image=inpainted), _COARSEST_SIGMA)
    offsets = compute_offset_field(grid, coarsest.target_mask, None, rng)
    _replace_detail(
        inpainted,
        coarsest,
        grid,
        offsets,
        boundary_width=_BOUNDARY_WIDTH / len(levels),
        preserve_structure=preserve_structure,
    )
    cell_size = CELL_SIZE
    for level in reversed(finer_levels):
        upsampled = upsample_image(inpainted)
        inpainted = copy_masked(level.image, upsampled, level.mask)
        if level.target_mask.size <= _MAX_MATCHING_AREA:
            grid = PatchGrid(level._replace(image=inpainted), _FINER_SIGMA)
            offsets = compute_offset_field(grid, level.target_mask, offsets, rng)
            _replace_detail(inpainted, level, grid, offsets, boundary_width=None)
        else:
            offsets, cell_size = 2 * offsets, 2 * cell_size
            _transfer_octave(inpainted, upsampled, level, offsets, cell_size)
    return inpainted


def _replace_detail(
    image: IntegerRgb,
    level: PyramidLevel,
    grid: PatchGrid,
    offsets: Coordinates,
    boundary_width: float | None,
    preserve_structure: bool = False,
) -> None:
    """Replace the high-pass residual under the mask by that of the source patches, in place.

    With `boundary_width`, it is blended with the predicted residual in a mid- and a high-frequency band.
    """
    box = find_bounding_box(level.target_mask, CELL_MARGIN)
    padded_box = _translate_box(box, CELL_MARGIN)
    detail = _gather_detail(grid, offsets, box)
    if boundary_width is not None:
        predicted = grid.high_pass[padded_box]
        boundary_distance = compute_distance_transform(level.mask[box]) / boundary_width
        high_boundary_weight = 1 - boundary_distance
        mid_boundary_weight = 1 - boundary_distance / _MID_BAND_WIDTH_FACTOR
        detail = _suppress_outliers(detail, predicted)
        predicted_mid = apply_gaussian_blur(predicted, _HIGH_BAND_SIGMA)
        transferred_mid = apply_gaussian_blur(detail, _HIGH_BAND_SIGMA)
        high_band = _blend_band(
            predicted - predicted_mid,
            _HIGH_BAND_GAIN * (detail - transferred_mid),
            high_boundary_weight,
            _HIGH_BAND_CONFIDENCE_GAIN,
        )
        mid_band = (
            predicted_mid
            if preserve_structure
            else _blend_band(predicted_mid, transferred_mid, mid_boundary_weight, _MID_BAND_CONFIDENCE_GAIN)
        )
        blend_weight = _FACE_BLEND_WEIGHT if preserve_structure else _BLEND_WEIGHT
        detail = (predicted + blend_weight * (mid_band + high_band - predicted)).astype(
            np.float32, copy=False
        )
    result = quantize_image((grid.low_pass[padded_box] + detail) * (get_max_value(image) / 255), image)
    if boundary_width is None:  # otherwise the prediction is kept at the boundary
        result = remove_seam(result, level.image[box], level.mask[box])
    image[box] = copy_masked(image[box].copy(), result, level.mask[box])


def _gather_detail(grid: PatchGrid, offsets: Coordinates, box: Box) -> FloatArray:
    """Return the high-pass residual at `offsets` for `box`, crossfaded between adjacent cells."""
    # A block is as large as a cell, and spans the centers of four cells, whose sources it blends.
    padded_box = _translate_box(box, CELL_MARGIN)
    rows, columns = (np.arange(span.start // CELL_SIZE, -(-span.stop // CELL_SIZE)) for span in padded_box)
    corners = CELL_SIZE * np.dstack(np.meshgrid(rows, columns, indexing="ij"))
    blocks = sliding_window_view(grid.high_pass, (CELL_SIZE, CELL_SIZE, 3))[:, :, 0]
    detail = np.zeros((len(rows), len(columns), CELL_SIZE, CELL_SIZE, 3), np.float32)
    for (row_shift, row_weights), (column_shift, column_weights) in product(_CROSSFADE_SIDES, repeat=2):
        cell_offsets = offsets.take(rows + row_shift, 0, mode="clip").take(
            columns + column_shift, 1, mode="clip"
        )
        sources = (corners + cell_offsets).clip(0, grid.max_corner + CELL_SIZE)
        values = blocks[sources[..., 0], sources[..., 1]]
        values *= np.outer(row_weights, column_weights)[..., None].repeat(3, axis=2)
        detail += values
    top, left = (span.start % CELL_SIZE for span in padded_box)
    height, width = (span.stop - span.start for span in box)
    return detail.swapaxes(1, 2).reshape(CELL_SIZE * len(rows), -1, 3)[
        top : top + height, left : left + width
    ]


def _suppress_outliers(transferred: FloatArray, predicted: FloatArray) -> FloatArray:
    """Attenuate outliers in `transferred` that `predicted` lacks, such as a strand of hair on a cheek."""
    source_energy, predicted_energy = (
        cv2.blur(cv2.cvtColor(band * band, cv2.COLOR_RGB2GRAY), (kernel_size, kernel_size))
        for band, kernel_size in ((transferred, 3), (predicted, 5))
    )
    source_energy = np.maximum(source_energy, 0) + 1
    # A mean of amplitudes is robust to one outlier, but follows a repeated pattern such as mortar.
    local_mean_energy = cv2.blur(np.sqrt(source_energy), (21, 21)) ** 2
    max_energy = _LOCAL_ENERGY_FACTOR * local_mean_energy + _PREDICTED_ENERGY_FACTOR * predicted_energy
    return transferred * cv2.merge([np.sqrt(np.minimum(max_energy / source_energy, 1))] * 3)


def _blend_band(
    predicted: FloatArray, transferred: FloatArray, boundary_weight: Plane, confidence_gain: float
) -> FloatArray:
    """Blend one frequency band, adding enough of `transferred` to reach the source's energy.

    `predicted` is kept near the mask boundary, and where it has structure that the source lacks, such as an
    eye.
    """
    predicted_gray, source_gray = (
        cv2.cvtColor(band, cv2.COLOR_RGB2GRAY) for band in (predicted, transferred)
    )
    products = predicted_gray * predicted_gray, source_gray * source_gray, predicted_gray * source_gray
    predicted_energy, source_energy, cross_energy = (cv2.blur(product, (7, 7)) for product in products)
    source_energy = np.maximum(source_energy, 0) + 0.1
    projection = np.maximum(cross_energy, 0) / source_energy
    residual_energy = np.maximum(predicted_energy / source_energy - projection * projection, 0)
    predicted_weight = np.maximum(
        np.clip(confidence_gain * (residual_energy - _MIN_RESIDUAL_ENERGY / source_energy), 0, 1) ** 2,
        boundary_weight,
    )
    # Solves |predicted_weight * predicted + source_weight * transferred|^2 = |transferred|^2.
    source_weight = np.maximum(
        np.sqrt(np.maximum(1 - predicted_weight * predicted_weight * residual_energy, 0))
        - predicted_weight * projection,
        0,
    )
    source_weight *= 1 - np.maximum(boundary_weight, 0) ** 2
    return predicted * cv2.merge([predicted_weight] * 3) + transferred * cv2.merge([source_weight] * 3)


def _transfer_octave(
    image: IntegerRgb, upsampled: IntegerRgb, level: PyramidLevel, offsets: Coordinates, cell_size: int
) -> None:
    """Add the source pixels' Laplacian pyramid band, `image - upsampled`, under the mask, in place."""
    box, width = find_bounding_box(level.target_mask), image.shape[1]
    flat_offsets = offsets[..., 0] * width + offsets[..., 1]
    results = []
    # Tiles skip the known interior of a border, and keep the indices in the CPU cache.
    for spans in product(*map(_split_span, box, level.mask.shape)):
        core, tile, inner = zip(*spans, strict=True)
        if not level.mask[core].any():
            continue
        rows, columns = (np.arange(span.start, span.stop) for span in tile)
        indices = flat_offsets.take(rows // cell_size, 0).take(columns // cell_size, 1)
        indices += columns
        indices += rows[:, None] * width
        sharp, blurred = (
            source.reshape(-1, 3).take(indices, axis=0, mode="clip") for source in (image, upsampled)
        )
        # Subtraction saturates at zero, so the positive and negative parts are applied separately.
        raised = cv2.add(upsampled[tile], cv2.subtract(sharp, blurred))
        result = cv2.subtract(raised, cv2.subtract(blurred, sharp))
        results.append((core, remove_seam(result, image[tile], level.mask[tile])[inner]))
    for core, result in results:
        image[core] = copy_masked(image[core].copy(), result, level.mask[core])


def _split_span(span: slice, size: int) -> Iterator[tuple[slice, slice, slice]]:
    """Yield each part of `span`, that part with a margin inside `size`, and the former within the latter."""
    for start in range(span.start, span.stop, _OCTAVE_TILE_SIZE):
        stop, first = min(start + _OCTAVE_TILE_SIZE, span.stop), max(start - SEAM_MARGIN, 0)
        yield (
            slice(start, stop),
            slice(first, min(stop + SEAM_MARGIN, size)),
            slice(start - first, stop - first),
        )


def _translate_box(box: Box, offset: int) -> Box:
    rows, columns = (slice(span.start + offset, span.stop + offset) for span in box)
    return rows, columns
