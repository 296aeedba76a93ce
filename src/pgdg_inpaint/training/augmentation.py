"""Data augmentation. Parameters are sampled on the host and applied on the images' device."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from pgdg_inpaint.training.config import AugmentConfig

CropPosition = tuple[float, float, float]
"""Scale, row and column, each in [0, 1) of its valid range."""

_MAX_UPSCALE = 1.125  # A crop that is upscaled further is softer than any real image.
_CONTRAST_PIVOT = 0.43


def crop_square(image: Tensor, size: int, config: AugmentConfig, position: CropPosition) -> Tensor:
    """From (H, W, 3) uint8 to (size, size, 3) uint8."""
    max_side = max(config.max_crop_scale * min(image.shape[:2]), 1)
    min_side = min(max(config.min_crop_scale * min(image.shape[:2]), size / _MAX_UPSCALE), max_side)
    side = round(min_side * (max_side / min_side) ** position[0])
    top, left = (int(position[axis + 1] * (image.shape[axis] - side + 1)) for axis in (0, 1))
    crop = image[top : top + side, left : left + side]
    if side == size:
        return crop
    crop = crop.permute(2, 0, 1)[None]
    # Only the CPU resizes uint8.
    crop = functional.interpolate(crop if crop.is_cpu else crop.float(), size, mode="bicubic", antialias=True)
    return crop[0].permute(1, 2, 0).round().clamp(0, 255).byte()


def sample_affine_matrix(config: AugmentConfig, rng: np.random.Generator) -> NDArray[np.float32]:
    """(2, 3), from output to input coordinates in [-1, 1]."""
    linear, translation = np.eye(2), np.zeros(2)
    if config.horizontal_flip and rng.random() < 0.5:
        linear[0, 0] = -1
    if config.warp and rng.random() < 0.5:
        angle, zoom, stretch, *shift = config.warp * rng.uniform(-1, 1, 5)
        # Biased toward magnification, so that little reflection padding comes into view.
        scales = np.exp(-config.warp / 2 - zoom + np.array([stretch, -stretch]) / 2)
        linear = linear @ _create_rotation_matrix(angle) * scales
        translation = linear @ np.multiply(shift, 2 / 3)
    if config.turns and rng.random() < config.turns:
        linear = linear @ _create_rotation_matrix(rng.integers(1, 4) * math.pi / 2)
    return np.column_stack([linear, translation]).astype(np.float32)


def sample_color_matrix(config: AugmentConfig, rng: np.random.Generator) -> NDArray[np.float32]:
    """(3, 4), an affine map of RGB in [0, 1]."""
    exposure, contrast, saturation = np.exp(config.color_jitter * rng.uniform(-1, 1, 3) * (1, 1, 3))
    white_balance = np.exp(config.color_jitter * rng.uniform(-0.5, 0.5, (3, 1)))
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * contrast
    offset = np.full((3, 1), _CONTRAST_PIVOT * (1 - contrast))
    return np.asarray(np.hstack([mixing, offset]) * exposure * white_balance, np.float32)


def augment_batch(crops: Tensor, affine_matrices: Tensor, color_matrices: Tensor) -> Tensor:
    """From (N, H, W, 3) uint8 to (N, 3, H, W) in [0, 1]."""
    images = crops.permute(0, 3, 1, 2) / 255
    grid = functional.affine_grid(affine_matrices, list(images.shape), align_corners=False)
    images = functional.grid_sample(images, grid, "bicubic", "reflection", align_corners=False)
    pixels = torch.baddbmm(color_matrices[..., 3:], color_matrices[..., :3], images.flatten(2))
    return pixels.clamp(0, 1).view(images.shape)


def _create_rotation_matrix(angle: float) -> NDArray[np.float64]:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
