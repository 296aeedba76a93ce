"""Parameter-free initial estimates of the masked pixels, so that the network learns only a residual."""

import torch
from torch import Tensor, cat
from torch.nn import functional

_EPSILON, _MIN_WEIGHT = 1e-8, 1e-20
_SEGMENT_LENGTH = 4
_HIGH_PASS_GAIN = 5
_CONFIDENCE_GAIN = 4  # Scales color differences to about the variance of the other inputs.


def interpolate_push_pull(image: Tensor, known: Tensor, level_count: int) -> Tensor:
    """Fill from a pyramid of means of the known pixels. H and W must be multiples of 2**level_count.

    `image` is (N, C, H, W) and 0 where masked; `known` is (N, 1, H, W). With no known pixel the result is 0.
    """
    # The color premultiplied by coverage, then the coverage, in one tensor.
    pyramid = [cat([image, known], dim=1)]
    for _ in range(level_count):
        pyramid.append(functional.avg_pool2d(pyramid[-1], 2))
    # The sizes may be odd from here on, so repeated box filters replace coarser levels.
    for _ in range(2):
        pyramid.append(functional.avg_pool2d(functional.pad(pyramid[-1], (2, 2, 2, 2)), 5, stride=1))
    mean = pyramid[0].mean((2, 3), keepdim=True)
    filled = mean[:, :-1] / mean[:, -1:].clamp(min=_EPSILON)
    for level in reversed(range(len(pyramid))):
        if level < level_count:
            filled = functional.interpolate(filled, scale_factor=2, mode="bilinear")
        color, coverage = pyramid[level][:, :-1], pyramid[level][:, -1:]
        # Below a coverage of 0.5, a cell blends with the coarser level.
        gain = 1 / coverage.clamp(min=0.5)
        filled = color * gain + filled * (1 - coverage * gain)
    return filled


def compute_high_pass(image: Tensor, cell_size: int) -> Tensor:
    """The image minus its local mean, amplified to about the image's variance.

    Edges are a small part of an image's variance, so a network learns them slowly from RGB alone.
    """
    cell_means = functional.avg_pool2d(image, cell_size)
    local_mean = functional.interpolate(cell_means, scale_factor=cell_size, mode="bilinear")
    return (image - local_mean) * _HIGH_PASS_GAIN


def interpolate_directionally(image: Tensor, known: Tensor, initial: Tensor) -> tuple[list[Tensor], Tensor]:
    """Horizontal and vertical interpolation, which continue horizons and walls. H and W are multiples of 4.

    Returns each estimate minus `initial`, (N, C, H, W), and (N, 6, H, W) confidence features.
    """
    premultiplied = cat([image, known], dim=1)
    horizontal = _interpolate_rows(premultiplied)
    vertical = _interpolate_rows(premultiplied.transpose(2, 3)).transpose(2, 3)
    mask = 1 - known
    residuals, confidence = [], []
    for estimate, factor in ((horizontal, (1, _SEGMENT_LENGTH)), (vertical, (_SEGMENT_LENGTH, 1))):
        estimate = functional.interpolate(estimate, scale_factor=factor, mode="nearest") * mask
        residuals.append(estimate[:, :-3] - estimate[:, -3:-2] * initial)
        confidence += [residuals[-1].mean(1, keepdim=True) * _CONFIDENCE_GAIN, estimate[:, -2:]]
    return residuals, cat(confidence, dim=1)


def _interpolate_rows(premultiplied: Tensor) -> Tensor:
    """Per row segment, from the nearest known pixels to its left and right: the interpolated color, their
    total weight, their color difference, and their proximity."""
    segments = functional.avg_pool2d(premultiplied, (1, _SEGMENT_LENGTH))
    positions = torch.arange(segments.shape[3], device=segments.device, dtype=segments.dtype)
    offsets = positions - positions[:, None]
    # With this steep falloff, the first few known pixels dominate the weighted mean.
    falloff = (offsets.abs() + 1).pow(-4) * (offsets >= 0)
    left, right = (segments @ weights for weights in (falloff, falloff.T))
    left_proximity, right_proximity = (side[:, -1:].sqrt().sqrt() for side in (left, right))
    left, right = (side[:, :-1] / side[:, -1:].clamp(min=_MIN_WEIGHT) for side in (left, right))
    proximity = left_proximity + right_proximity
    left_weight, right_weight = (
        side / proximity.clamp(min=_EPSILON) for side in (left_proximity, right_proximity)
    )
    difference = (left - right).abs().mean(1, keepdim=True)
    difference = difference * (left_proximity * right_proximity).sign() * _CONFIDENCE_GAIN
    color = left * left_weight + right * right_weight
    return cat([color, left_weight + right_weight, difference, proximity], dim=1)
