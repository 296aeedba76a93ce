"""Creates a run's generator, from scratch or from a pretrained model."""

import torch

from pgdg_inpaint.backends.serialization import load_generator
from pgdg_inpaint.checkpoints.model_file import ModelFile
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.training.config import TrainConfig


def initialize_generator(config: TrainConfig, pretrained_model: ModelFile | None) -> Generator:
    """Also seeds torch, identically on every rank."""
    torch.manual_seed(config.seed)
    generator = load_generator(pretrained_model) if pretrained_model else Generator(config.network)
    for key, value in generator.config:
        if getattr(config.network, key) != value:
            raise InpaintError(f"network.{key} is {value} in {config.start}, and --from cannot change it.")
    divisor = generator.size_divisor
    if config.size % divisor or config.size < 2 * divisor:
        raise InpaintError(
            f"--size must be a multiple of {divisor} and at least {2 * divisor}, got {config.size}."
        )
    return generator
