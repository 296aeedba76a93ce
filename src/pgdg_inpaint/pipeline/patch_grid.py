"""One pyramid level, split into frequency bands for comparing its patches.

The image is a grid of cells. Each cell is the center of a patch of twice its size. Arrays are padded so that
the patch of cell (i, j) has its top left corner at (i, j) * CELL_SIZE.
"""

from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pgdg_inpaint.image_io.decoded_image import get_max_value
from pgdg_inpaint.pipeline.pyramid import PyramidLevel, apply_gaussian_blur

CELL_SIZE = 8
PATCH_SIZE = 2 * CELL_SIZE
CELL_MARGIN = CELL_SIZE // 2
_COLOR_TAPS = np.array([3, 8, 12])

Coordinates = NDArray[np.intp]
"""(..., 2) rows and columns."""
FloatArray = NDArray[np.float32]


class PatchGrid:
    """Values are on the 8-bit scale at any bit depth, so that matching costs have one unit."""

    def __init__(self, level: PyramidLevel, sigma: float) -> None:
        height, width = level.mask.shape
        padding = (
            CELL_MARGIN,
            CELL_MARGIN + -height % CELL_SIZE,
            CELL_MARGIN,
            CELL_MARGIN + -width % CELL_SIZE,
            cv2.BORDER_REFLECT,
        )
        image = np.multiply(
            cv2.copyMakeBorder(level.image, *padding), 255 / get_max_value(level.image), dtype=np.float32
        )
        mask = cv2.copyMakeBorder(level.mask.view(np.uint8), *padding)
        self.mask = mask.view(np.bool_)
        self.low_pass = apply_gaussian_blur(image, sigma)
        """Structure and color, which are preserved."""
        self.high_pass: FloatArray = np.subtract(image, self.low_pass, out=image)
        """The detail: the high-pass residual, which is transferred."""
        self.gray_detail = np.asarray(cv2.cvtColor(self.high_pass, cv2.COLOR_RGB2GRAY), np.float32)
        self._descriptors = self.low_pass
        if level.texture_energy is not None:
            self._descriptors = np.dstack([self.low_pass, cv2.copyMakeBorder(level.texture_energy, *padding)])
        self.mask_ratios = compute_patch_means(mask)
        self.max_corner = np.array(mask.shape) - PATCH_SIZE
        self._tap_offsets = (_COLOR_TAPS[:, None] * mask.shape[1] + _COLOR_TAPS).ravel()

    def flatten_coordinates(self, coordinates: Coordinates) -> NDArray[np.intp]:
        """Convert coordinates or offsets to indices into a flattened plane."""
        return coordinates[..., 0] * self.mask.shape[1] + coordinates[..., 1]

    def sample_colors(self, corners: Coordinates) -> FloatArray:
        """Sample each patch's color and texture energy, scaled so that a squared distance is a mean."""
        samples = self._descriptors.reshape(self.mask.size, -1).take(
            self.flatten_coordinates(corners)[..., None] + self._tap_offsets, axis=0
        )
        return samples.reshape(*corners.shape[:-1], -1) * np.float32((3 * len(self._tap_offsets)) ** -0.5)


class PatchView:
    """Reads and writes the patches of a plane by their top left corners, each flattened to a row."""

    def __init__(self, plane: NDArray[Any], patch_size: int = PATCH_SIZE) -> None:
        self._view = sliding_window_view(plane, (patch_size, patch_size), writeable=True)

    def __getitem__(self, corners: Coordinates) -> NDArray[Any]:
        return self._view[corners[..., 0], corners[..., 1]].reshape(*corners.shape[:-1], -1)

    def __setitem__(self, corners: Coordinates, rows: NDArray[Any]) -> None:
        self._view[corners[:, 0], corners[:, 1]] = rows.reshape(-1, *self._view.shape[2:])


def compute_patch_means(plane: NDArray[Any], patch_size: int = PATCH_SIZE) -> FloatArray:
    """Return the mean of the patch at each top left corner."""
    means = cv2.boxFilter(plane, cv2.CV_32F, (patch_size, patch_size), anchor=(0, 0))
    return np.asarray(means[: 1 - patch_size, : 1 - patch_size], np.float32)


def create_sine_window(patch_size: int) -> FloatArray:
    """Return a 2D sine window, flattened to a row."""
    ramp = np.sin(np.pi * (np.arange(patch_size, dtype=np.float32) + 0.5) / patch_size)
    return np.outer(ramp, ramp).ravel()


def compute_squared_norm(rows: FloatArray) -> FloatArray:
    """Return the squared L2 norm along the last axis."""
    return np.einsum("...i,...i->...", rows, rows)
