"""Networks small enough to test with."""

import torch

from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.nn.network_config import NetworkConfig

TINY_NETWORK = NetworkConfig(
    channels=(8, 8, 16, 16),
    pixel_unshuffle_factor=2,
    norm="batch",
    prefill=True,
    directional_interpolation=True,
    relief=True,
    head_gain=0.1,
    upsample_kernel_size=1,
    gradient_channels=4,
    fusion_channels=4,
)


def random_generator(settings):
    """Every weight and statistic is moved off its start, so that every part shows in the output."""
    torch.manual_seed(0)
    generator = Generator(settings).eval()
    for tensor in generator.state_dict().values():
        if tensor.is_floating_point():
            tensor.add_(torch.randn_like(tensor) * 0.02)
    return generator


TINY_SETTINGS = [
    "network.channels=8,8,16,16",
    "network.gradient_channels=4",
    "network.fusion_channels=4",
    "loss.discriminator_channels=4",
    *(f"loss.{term}=0" for term in ("perceptual", "style", "pyramid")),
]
"""`--set` values that make `compact` into TINY_NETWORK, with no need of VGG."""
