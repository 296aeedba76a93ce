"""Gradient-norm balancing: loss weights that hold each term's gradient at a fixed ratio to LPIPS's."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from pgdg_inpaint.training.config import LossConfig

REFERENCE_LOSS = "lpips"
_UPDATE_FRACTION = 0.4
_MAX_WEIGHT = 1.0  # An untrained discriminator's gradient is nearly 0, and only noise.


def measure_gradient_norms(losses: Mapping[str, Tensor], output: Tensor, mask: Tensor) -> Tensor:
    """The norm of each loss's gradient with respect to the masked pixels of `output`."""
    gradients = (torch.autograd.grad(loss, output, retain_graph=True)[0] for loss in losses.values())
    return torch.stack([(gradient * mask).norm() for gradient in gradients])


def smooth_gradient_norms(previous: Mapping[str, float], measured: Mapping[str, float]) -> dict[str, float]:
    """A moving average, which ignores a measurement that has a zero or non-finite norm."""
    if not all(0 < norm < math.inf for norm in measured.values()):
        return dict(previous)
    return {
        name: norm * _UPDATE_FRACTION + previous.get(name, norm) * (1 - _UPDATE_FRACTION)
        for name, norm in measured.items()
    }


def compute_loss_weight(config: LossConfig, name: str, gradient_norms: Mapping[str, float]) -> float:
    weight: float = getattr(config, name)
    if name == REFERENCE_LOSS or name not in gradient_norms:
        return weight
    return config.lpips * min(weight * gradient_norms[REFERENCE_LOSS] / gradient_norms[name], _MAX_WEIGHT)
