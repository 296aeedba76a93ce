"""Find the specks and thin scratches of a mask, and split their pixels into groups that each fit one tile."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import find_bounding_box, max_pool_mask
from pgdg_inpaint.core.types import Mask

Indices = NDArray[np.intp]

_MIN_IMAGE_AREA, _MIN_IMAGE_SIZE = 400 * 400, 64  # a smaller image is inpainted faster as a whole
_MAX_MASK_RATIO, _MIN_DEFECT_COUNT = 0.05, 100  # a mask with a higher ratio needs this many defects
# Below both counts the network, which predicts structure better, is fast enough.
_MIN_GROUP_COUNT, _MIN_SPECK_COUNT = 150, 12
_CELL_SIZE = 4  # components are labeled on a grid, which also joins defects that are this close
_MAX_SPECK_SIZE = 28
_SEGMENT_SIZE = 16  # a larger component is split on a grid of this size
_WIDTH_WINDOW_SIZE, _MAX_SCRATCH_WIDTH = 20, 9
_DENSITY_WINDOW_SIZE, _MAX_DENSITY = 44, 0.4


@dataclass(frozen=True)
class DefectGroups:
    """Pixel coordinates, sorted by group."""

    rows: Indices
    columns: Indices
    counts: Indices
    """The number of pixels in each group."""

    @property
    def starts(self) -> Indices:
        return np.cumsum(self.counts) - self.counts

    @property
    def group_indices(self) -> Indices:
        """The group of each pixel."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def measure_boxes(self) -> tuple[Indices, Indices]:
        """Return the (N, 2) centers of the groups' bounding boxes, and the length of their long sides."""
        low, high = (
            np.column_stack([function.reduceat(axis, self.starts) for axis in (self.rows, self.columns)])
            for function in (np.minimum, np.maximum)
        )
        return (low + high + 1) // 2, (high - low + 1).max(axis=1)


def find_defect_groups(mask: Mask, unknown_mask: Mask) -> DefectGroups | None:
    """Return the components of `mask` that are thin and have few unknown pixels around them, if many."""
    if mask.size < _MIN_IMAGE_AREA or min(mask.shape) < _MIN_IMAGE_SIZE or not mask.any():
        return None
    box = find_bounding_box(mask, _DENSITY_WINDOW_SIZE)
    crop = mask[box]
    cells = max_pool_mask(crop, _CELL_SIZE)
    label_count, label_image, stats, _ = cv2.connectedComponentsWithStats(cells.view(np.uint8))
    labels = np.asarray(label_image, np.int32)
    is_ordinary = np.count_nonzero(crop) > _MAX_MASK_RATIO * mask.size
    if is_ordinary and label_count <= _MIN_DEFECT_COUNT:
        return None

    density = _pool_density(unknown_mask[box])
    is_speck = stats[:, 2:4].max(axis=1) * _CELL_SIZE <= _MAX_SPECK_SIZE
    is_defect = np.arange(label_count) > 0
    is_defect[labels[cells & (_blur_cells(density, _DENSITY_WINDOW_SIZE) > 255 * _MAX_DENSITY)]] = False
    # The mean width of a line is the density around it times the size of the window.
    cell_labels = labels[cells]
    widths = (
        np.bincount(cell_labels, _blur_cells(density, _WIDTH_WINDOW_SIZE)[cells], label_count)
        * _WIDTH_WINDOW_SIZE
        / 255
    )
    is_defect &= is_speck | (widths <= _MAX_SCRATCH_WIDTH * stats[:, cv2.CC_STAT_AREA])
    if np.count_nonzero(is_defect) < (_MIN_DEFECT_COUNT if is_ordinary else 1):
        return None

    cell_rows, cell_columns = np.nonzero(cells)
    selected = is_defect[cell_labels]
    cell_rows, cell_columns, cell_labels = cell_rows[selected], cell_columns[selected], cell_labels[selected]
    step = _SEGMENT_SIZE // _CELL_SIZE
    segments = np.where(is_speck[cell_labels], 0, cell_rows // step * cells.shape[1] + cell_columns // step)
    keys = cell_labels.astype(np.intp) * cells.size + segments
    order = np.argsort(keys, kind="stable")
    row_offsets, column_offsets = np.divmod(np.arange(_CELL_SIZE**2), _CELL_SIZE)
    rows = cell_rows[order, None] * _CELL_SIZE + row_offsets
    columns = cell_columns[order, None] * _CELL_SIZE + column_offsets
    height, width = crop.shape
    is_masked = (
        (rows < height) & (columns < width) & crop[rows.clip(max=height - 1), columns.clip(max=width - 1)]
    )
    counts = np.add.reduceat(is_masked.sum(axis=1), np.flatnonzero(np.diff(keys[order], prepend=-1)))
    if len(counts) < _MIN_GROUP_COUNT and np.count_nonzero(is_defect & is_speck) < _MIN_SPECK_COUNT:
        return None
    return DefectGroups(rows[is_masked] + box[0].start, columns[is_masked] + box[1].start, counts)


def _pool_density(mask: Mask) -> NDArray[np.uint8]:
    """Return the masked fraction of each cell, from 0 to 255."""
    height, width = mask.shape
    padded = cv2.copyMakeBorder(
        mask.view(np.uint8), 0, -height % _CELL_SIZE, 0, -width % _CELL_SIZE, cv2.BORDER_REFLECT
    )
    padded *= 255
    pooled = cv2.resize(padded, None, fx=1 / _CELL_SIZE, fy=1 / _CELL_SIZE, interpolation=cv2.INTER_AREA)
    return np.asarray(pooled, np.uint8)


def _blur_cells(density: NDArray[np.uint8], window_size: int) -> NDArray[np.uint8]:
    return np.asarray(cv2.blur(density, (window_size // _CELL_SIZE,) * 2), np.uint8)
