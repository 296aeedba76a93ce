"""Region planning: which parts of a mask are inpainted together, with what context and at what scale."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import (
    compute_distance_transform,
    find_bounding_box,
    max_pool_mask,
    merge_masks,
    select_components,
)
from pgdg_inpaint.core.types import Box, Mask
from pgdg_inpaint.pipeline.face_crop import FaceCrop

# Lengths are in working pixels: image pixels divided by the region's scale.
_TRAINING_SIZE = 256  # no image is downsampled much below this size
_TARGET_RADIUS = 24  # the intended distance from the center of a hole to its boundary
_CONTEXT_MARGIN = 64
_THIN_RADIUS, _THIN_CONTEXT_MARGIN = 10, 24
_COARSE_SCALE, _COARSE_CONTEXT_MARGIN = 16, 40  # at this scale a working pixel covers 256 image pixels
_SIZE_DIVISOR = 64  # the network pads its input to a multiple of this
_MAX_WINDOW_AREA = 512 * 512
_MAX_UNSPLIT_AREA = 320 * 320  # an image up to this area is one window; such a window is not split
_OVERHEAD_AREA = 128 * 128  # the fixed cost of a region, as the window area that takes equal time
_SPLIT_PENALTY = 1.15  # cost factor for a split that crosses a hole
_MIN_FACE_FEATURE_RADIUS = 1 / 64  # of the short side; a smaller hole covers no eye, nose or mouth
_MAX_FACE_ASPECT_RATIO = 2  # long side over short side
_FACE_REGION_EXTENT = 0.47  # from the center of a face crop, as a fraction of its size
_GRID_SIZE = 768  # the approximate number of cells per side of the planning grid


@dataclass(frozen=True)
class Region:
    window: Box
    """The part of the image that is input to the network and to texture transfer."""
    scale: int
    """The factor by which the window is downsampled for the network: a power of two."""
    box: Box
    mask: Mask
    """The pixels of `box` that this region inpaints."""
    resize_factor: float = 1
    """A further resize for inference only, which brings a face to the model's training size."""
    face: FaceCrop | None = None
    """The crop of the window that the network sees, if the image is not an aligned portrait."""


def plan_regions(
    mask: Mask,
    face_input_size: int | None = None,
    keep: Mask | None = None,
    faces: Sequence[FaceCrop] | None = None,
) -> Iterator[Region]:
    """Assign each pixel of `mask` to one region. Thick parts come first, so that they can absorb thin ones.

    With `face_input_size`, the thick parts in each of `faces` form one region, which is resized to that size.
    If `faces` is None, the whole image is one face. The pixels of `keep` are not context, so they make a hole
    thicker.
    """
    if not mask.any():
        return
    unknown_mask = merge_masks(mask, keep)
    grid = _MaskGrid(mask, find_bounding_box(unknown_mask))
    pending_cells = grid.pool_mask(mask)
    distances = compute_distance_transform(pending_cells if keep is None else grid.pool_mask(unknown_mask))
    max_scale = _round_to_power_of_two(math.sqrt(mask.size) / _TRAINING_SIZE)
    short_side = min(mask.shape)
    is_padded = any(side.all() for side in (mask[0], mask[-1], mask[:, 0], mask[:, -1]))
    if face_input_size:
        for face, face_cells in _assign_face_cells(grid, pending_cells, faces):
            size = face.size if face else short_side
            scale = _round_to_power_of_two(size / face_input_size)
            core_cells = face_cells & (distances >= _MIN_FACE_FEATURE_RADIUS * size / grid.cell_size)
            if not core_cells.any():
                continue
            if scale > 1:
                face_cells = face_cells & (compute_distance_transform(~core_cells) <= 2 * distances.max())
            pending_cells = pending_cells & ~face_cells
            box, box_mask = grid.extract_mask(face_cells, find_bounding_box(face_cells))
            if face:
                window = _merge_boxes(face.find_box(mask.shape), box)
                yield Region(window, scale, box, box_mask, face=face.to_window(window, scale))
            else:
                yield Region(grid.image_box, scale, box, box_mask, face_input_size * scale / short_side)
    while pending_cells.any():
        max_distance = float(distances[pending_cells].max())
        radius = (max_distance - 1) * grid.cell_size + 1
        scale = min(_round_to_power_of_two(radius / _TARGET_RADIUS), max_scale)
        selected_cells = pending_cells
        if scale > 1:
            # Scale 2 barely degrades thin parts, so it merges over a longer distance than coarser scales.
            merge_distance = max_distance * (10 if scale == 2 else 2)
            core_cells = pending_cells & (
                distances >= min(max_distance, _TARGET_RADIUS * scale / math.sqrt(2) / grid.cell_size)
            )
            selected_cells = pending_cells & (compute_distance_transform(~core_cells) <= merge_distance)
            if is_padded:  # the sides of a border take the scale of its corners
                selected_cells |= select_components(pending_cells, core_cells)
        pending_cells = pending_cells & ~selected_cells
        context_margin = _THIN_CONTEXT_MARGIN if radius <= _THIN_RADIUS and max_scale > 1 else _CONTEXT_MARGIN
        if scale >= _COARSE_SCALE:
            context_margin = _COARSE_CONTEXT_MARGIN
        if keep is not None:  # the window must extend past the kept pixels that surround a hole
            context_margin = max(context_margin, math.ceil(radius / scale) + _THIN_CONTEXT_MARGIN)
        for cell_box, window in _TilePlanner(grid, selected_cells, scale, context_margin).plan_tiles(
            find_bounding_box(selected_cells)
        )[1]:
            yield Region(window, scale, *grid.extract_mask(selected_cells, cell_box))


def _assign_face_cells(
    grid: "_MaskGrid", cells: Mask, faces: Sequence[FaceCrop] | None
) -> list[tuple[FaceCrop | None, Mask]]:
    """Pair each face with the `cells` in its crop that are nearer to it than to any other face."""
    if faces is None:
        return [(None, cells)] if max(grid.shape) <= _MAX_FACE_ASPECT_RATIO * min(grid.shape) else []
    centers = grid.compute_cell_centers(cells.shape)
    nearest_indices, min_distances = np.full(cells.shape, -1), np.full(cells.shape, np.inf)
    for index, face in enumerate(faces):
        points = face.to_unit_points(centers)
        is_inside = np.maximum(np.abs(points.real), np.abs(points.imag)) < _FACE_REGION_EXTENT
        is_nearest = is_inside & (np.abs(points) < min_distances)
        nearest_indices[is_nearest], min_distances[is_nearest] = index, np.abs(points[is_nearest])
    return [(face, cells & (nearest_indices == index)) for index, face in enumerate(faces)]


def _merge_boxes(first: Box, second: Box) -> Box:
    rows, columns = (
        slice(min(one.start, other.start), max(one.stop, other.stop))
        for one, other in zip(first, second, strict=True)
    )
    return rows, columns


def _round_to_power_of_two(ratio: float) -> int:
    return int(2 ** max(0, round(math.log2(ratio))))


class _MaskGrid:
    """A box around the mask, max-pooled to a coarse grid so that planning is fast in a large image."""

    def __init__(self, mask: Mask, box: Box) -> None:
        self._mask, self.shape = mask, mask.shape
        self.image_box: Box = (slice(0, mask.shape[0]), slice(0, mask.shape[1]))
        rows, columns = box
        self.cell_size = math.ceil(math.sqrt(mask[rows, columns].size) / _GRID_SIZE)
        self._origin = (max(rows.start - self.cell_size, 0), max(columns.start - self.cell_size, 0))
        self._box = (
            slice(self._origin[0], rows.stop + 2 * self.cell_size),
            slice(self._origin[1], columns.stop + 2 * self.cell_size),
        )

    def pool_mask(self, mask: Mask) -> Mask:
        return max_pool_mask(mask[self._box], self.cell_size)

    def compute_cell_centers(self, shape: tuple[int, ...]) -> NDArray[np.complex128]:
        """Return the center of each cell as x + iy, in pixels."""
        rows, columns = (
            origin + (np.arange(count) + 0.5) * self.cell_size
            for origin, count in zip(self._origin, shape, strict=True)
        )
        return columns + 1j * rows[:, None]

    def to_pixel_box(self, cell_box: Box) -> Box:
        rows, columns = (
            slice(origin + span.start * self.cell_size, min(origin + span.stop * self.cell_size, size))
            for span, origin, size in zip(cell_box, self._origin, self.shape, strict=True)
        )
        return rows, columns

    def extract_mask(self, selected_cells: Mask, cell_box: Box) -> tuple[Box, Mask]:
        """Return `cell_box` in pixels, and its masked pixels that lie in `selected_cells`."""
        box = self.to_pixel_box(cell_box)
        selected_pixels = selected_cells[cell_box].repeat(self.cell_size, 0).repeat(self.cell_size, 1)
        box_mask = self._mask[box]
        return box, box_mask & selected_pixels[: box_mask.shape[0], : box_mask.shape[1]]


@dataclass(frozen=True)
class _TilePlanner:
    grid: _MaskGrid
    selected_cells: Mask
    scale: int
    context_margin: int

    def plan_tiles(self, cell_box: Box) -> tuple[float, list[tuple[Box, Box]]]:
        """Return the cost and the (cell box, window) pairs of the best tiling of the tight `cell_box`."""
        window = self._compute_window(self.grid.to_pixel_box(cell_box))
        area = math.prod(span.stop - span.start for span in window) / self.scale**2
        unsplit = (area + _OVERHEAD_AREA if area <= _MAX_WINDOW_AREA else math.inf, [(cell_box, window)])
        box_cells = self.selected_cells[cell_box]
        axis = int(box_cells.shape[1] > box_cells.shape[0])
        length = box_cells.shape[axis]
        # Splitting saves nothing in a small window, and only removes context from a short box.
        if (
            area <= self._max_unsplit_area
            or length * self.grid.cell_size <= 2 * _CONTEXT_MARGIN * self.scale
            or length == 1
        ):
            return area + _OVERHEAD_AREA, unsplit[1]
        # Split where the fewest masked cells are crossed. Ties go to the position nearest the center.
        positions = np.arange(max(length // 4, 1), length - length // 4)
        crossing_counts = np.count_nonzero(box_cells, axis=1 - axis)[positions]
        best_index = np.argmin(crossing_counts + np.abs(positions - length / 2) / length)
        split_position = cell_box[axis].start + int(positions[best_index])
        cost, tiles = 0.0, []
        for span in (slice(cell_box[axis].start, split_position), slice(split_position, cell_box[axis].stop)):
            half = (cell_box[0], span) if axis else (span, cell_box[1])
            rows, columns = (
                slice(outer.start + inner.start, outer.start + inner.stop)
                for outer, inner in zip(half, find_bounding_box(self.selected_cells[half]), strict=True)
            )
            half_cost, half_tiles = self.plan_tiles((rows, columns))
            cost += half_cost
            tiles += half_tiles
        return (
            unsplit
            if unsplit[0] <= cost * (_SPLIT_PENALTY if crossing_counts[best_index] else 1)
            else (cost, tiles)
        )

    @property
    def _max_unsplit_area(self) -> int:
        return _OVERHEAD_AREA * 2 if self.context_margin == _THIN_CONTEXT_MARGIN else _MAX_UNSPLIT_AREA

    def _compute_window(self, box: Box) -> Box:
        if math.prod(self.grid.shape) <= _MAX_UNSPLIT_AREA * self.scale**2:
            return self.grid.image_box
        divisor, context_margin = _SIZE_DIVISOR * self.scale, self.context_margin * self.scale
        # Rounding to cells already adds a margin, which should not enlarge the window.
        context_margin -= min(self.grid.cell_size - 1, context_margin // 4)
        spans = []
        for span, size in zip(box, self.grid.shape, strict=True):
            length = min(math.ceil((span.stop - span.start + 2 * context_margin) / divisor) * divisor, size)
            start = min(max((span.start + span.stop - length) // 2, 0), size - length)
            spans.append(slice(start, start + length))
        return spans[0], spans[1]
