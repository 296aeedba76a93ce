"""Find the interiors of ring-shaped strokes."""

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import (
    compute_distance_transform,
    dilate_mask,
    find_bounding_box,
    max_pool_mask,
)
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.masks.pixels import compute_border_ratio, compute_ratio, resize_mask, subsample

_MIN_DIAMETER = 12
_MAX_GAP_FRACTION = 0.35  # of a ring's smaller diameter
_MIN_RING_FRACTION = 0.6  # of a stroke's pixels; the rest may be a tail or an arrow
_GRID_SIZE = 512  # cells along the longer side
_BRIDGE_RADIUS_FRACTION = 0.03  # of the image's shorter side


def is_ring(strokes: Mask, min_interior_ratio: float) -> bool:
    """Whether `strokes` enclose more than `min_interior_ratio` times their own area."""
    sample = subsample(strokes)
    if sample.any() and compute_ratio(sample[find_bounding_box(sample)]) > 1 / (1 + min_interior_ratio):
        return False  # The bounding box has no room for such an interior.
    cells = _pool_to_grid(strokes)
    return compute_ratio(find_ring_interiors(cells)) > min_interior_ratio * compute_ratio(cells)


def fill_rings(marks: Mask) -> Mask:
    """Add the interiors of rings, also of those that break into arcs where the image has the pen's color."""
    filled = marks | find_ring_interiors(marks)
    cells = _pool_to_grid(filled)
    if not cells.any():
        return filled
    radius = round(_BRIDGE_RADIUS_FRACTION * min(cells.shape))
    interiors = find_ring_interiors(dilate_mask(cells, radius))
    if np.count_nonzero(interiors) <= np.count_nonzero(cells):
        return filled
    return filled | resize_mask(dilate_mask(interiors, radius + 2), marks.shape[::-1])


def _pool_to_grid(strokes: Mask) -> Mask:
    return max_pool_mask(strokes, max(strokes.shape) // _GRID_SIZE + 1)


def find_ring_interiors(strokes: Mask) -> Mask:
    """Return the pixels inside strokes that are closed, nearly closed, or closed by one image border."""
    interiors = np.zeros_like(strokes)
    if compute_border_ratio(strokes) > 0.5:
        return interiors  # a painted frame
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats(strokes.view(np.uint8))
    for label in range(1, label_count):
        left, top, width, height = stats[label, :4]
        if min(width, height) >= _MIN_DIAMETER:
            box = np.s_[top : top + height, left : left + width]
            sides = top == 0, top + height == strokes.shape[0], left == 0, left + width == strokes.shape[1]
            interiors[box] |= _find_interior(labels[box] == label, sides)
    return interiors & ~strokes


def _find_interior(stroke: Mask, touched_sides: tuple[bool, ...]) -> Mask:
    """`touched_sides` is whether `stroke` touches the image's top, bottom, left and right border."""
    radius = int(_MAX_GAP_FRACTION * min(stroke.shape) / 2)
    barrier = stroke.copy()
    if sum(touched_sides) == 1:
        edge = (barrier[0], barrier[-1], barrier[:, 0], barrier[:, -1])[touched_sides.index(True)]
        contacts = np.flatnonzero(edge)
        edge[contacts[0] : contacts[-1]] = True
    padding = radius + 2
    barrier, stroke = np.pad(barrier, padding), np.pad(stroke, padding)
    interior = _find_enclosed(barrier)
    if np.count_nonzero(interior) < 0.1 * np.count_nonzero(stroke):
        interior = dilate_mask(_find_enclosed(dilate_mask(barrier, radius)), radius + 1)
        if interior.any():
            interior = (interior | _find_enclosed(barrier | interior)) & ~stroke
    # Reject a lattice, which encloses many cells, and crossing lines, which extend far from their cell.
    cell_labels = np.asarray(cv2.connectedComponents(interior.view(np.uint8))[1], np.int32)
    cell_areas = np.bincount(cell_labels[interior], minlength=1)
    ring = stroke & dilate_mask(interior, int(2 * compute_distance_transform(stroke).max()) + 2)
    has_dominant_cell = cell_areas.max() > 0.45 * cell_areas.sum()
    is_ring = has_dominant_cell and np.count_nonzero(ring) >= _MIN_RING_FRACTION * np.count_nonzero(stroke)
    return interior[padding:-padding, padding:-padding] & is_ring


def _find_enclosed(barrier: Mask) -> Mask:
    """Return the pixels that `barrier` separates from the top left corner."""
    return cv2.floodFill(barrier.astype(np.uint8), None, (0, 0), 1)[1] == 0
