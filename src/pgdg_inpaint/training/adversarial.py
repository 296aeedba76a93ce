"""The generator's adversarial loss and the discriminator loss (eq. 15, non-saturating)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pgdg_inpaint.training.config import LossConfig

Discriminator = Callable[[list[Tensor]], list[Tensor]]
"""From images or feature levels to maps of logits."""


class DiscriminatorInputs(NamedTuple):
    fake: list[Tensor]
    real: list[Tensor]
    mask: Tensor


def compute_masked_cross_entropy(logits: list[Tensor], mask: Tensor, is_real: bool) -> Tensor:
    """Binary cross-entropy with each cell weighted by its masked fraction, averaged over `logits`."""
    losses = []
    for cells in logits:
        weight = functional.adaptive_avg_pool2d(mask, (cells.shape[2], cells.shape[3]))
        loss = functional.softplus(-cells.float() if is_real else cells.float())
        losses.append((loss * weight).mean() / weight.mean().clamp(min=1e-9))
    return torch.stack(losses).mean()


def compute_adversarial_loss(discriminator: Discriminator, inputs: DiscriminatorInputs) -> Tensor:
    return compute_masked_cross_entropy(discriminator(inputs.fake), inputs.mask, is_real=True)


def compute_discriminator_loss(discriminator: Discriminator, inputs: DiscriminatorInputs) -> Tensor:
    # One forward pass for both halves, as DDP requires.
    logits = discriminator([torch.cat(pair).detach() for pair in zip(inputs.real, inputs.fake, strict=True)])
    real, fake = (list(half) for half in zip(*(cells.chunk(2) for cells in logits), strict=True))
    real_loss = compute_masked_cross_entropy(real, inputs.mask, is_real=True)
    return real_loss + compute_masked_cross_entropy(fake, inputs.mask, is_real=False)


def compute_adversarial_scale(config: LossConfig, progress_fraction: float) -> float:
    """The factor of the adversarial weights: 0, a linear warmup, then 1."""
    elapsed = progress_fraction - config.adversarial_start_fraction
    if not config.adversarial_warmup_fraction:
        return float(elapsed >= 0)
    return min(max(elapsed / config.adversarial_warmup_fraction, 0), 1)
