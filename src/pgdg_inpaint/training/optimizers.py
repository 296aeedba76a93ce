"""The generator's optimizers and the learning rate schedule."""

import torch
from torch import nn

from pgdg_inpaint.training.config import OptimizerConfig
from pgdg_inpaint.training.muon import Muon


def compute_learning_rate_factor(config: OptimizerConfig, step: int, progress_fraction: float) -> float:
    """Linear warmup, constant, linear decay. torch's schedulers count steps, but `--minutes` ends by time."""
    decay = (1 - progress_fraction) / config.decay_fraction if config.decay_fraction else 1
    return min(1, (step + 1) / (config.warmup_steps + 1), decay)


def create_optimizers(
    module: nn.Module, config: OptimizerConfig, muon_dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    parameters = {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}
    if config.name == "adam":
        decay = config.weight_decay
        return [torch.optim.AdamW(parameters.values(), betas=config.betas, weight_decay=decay, fused=True)]
    # Muon suits hidden kernels that mix channels. Heads, gates and norms use Adam.
    kernels: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in parameters.items():
        mixes_channels = parameter.ndim == 4 and parameter.shape[1] > 1 and "head" not in name
        (kernels if mixes_channels else others).append(parameter)
    return [
        Muon(kernels, config.weight_decay, config.muon_momentum, muon_dtype),
        torch.optim.Adam(others, betas=config.betas, fused=True),
    ]


def step_optimizer(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate
    optimizer.step()
