"""One branch of the progressive decoder."""

import torch
from torch import Tensor, nn

from pgdg_inpaint.nn.attention import ContextualAttention
from pgdg_inpaint.nn.layers import (
    ChannelCoordinateAttention,
    GhostConvolution,
    create_conv_block,
    upsample_nearest,
)
from pgdg_inpaint.nn.network_config import NetworkConfig


class UpFuseBlock(nn.Module):
    """D(k, l): doubles the resolution, and refines the prior of that level by ghost convolution and CCA."""

    def __init__(
        self, in_channels: int, out_channels: int, gradient_channels: int, config: NetworkConfig
    ) -> None:
        super().__init__()
        self.up = create_conv_block(in_channels, out_channels, config.norm, config.upsample_kernel_size)
        self.ghost = GhostConvolution(2 * out_channels + gradient_channels, out_channels, config.norm)
        self.attention = ChannelCoordinateAttention()

    def forward(self, coarse: Tensor, prior: Tensor, *gradient_features: Tensor) -> Tensor:
        fused = self.ghost(torch.cat([upsample_nearest(self.up(coarse)), prior, *gradient_features], dim=1))
        return prior + self.attention(fused)


class DecoderBranch(nn.Module):
    """Three levels, from the bottleneck up to the resolution of the encoder's first features."""

    def __init__(self, config: NetworkConfig, *, use_attention: bool) -> None:
        super().__init__()
        fine, middle, coarse, bottleneck = config.channels
        gradient = config.gradient_channels if config.gradient_map else 0
        self.coarse = UpFuseBlock(bottleneck, coarse, 0, config)
        self.context = ContextualAttention(coarse) if use_attention else None
        self.middle = UpFuseBlock(coarse, middle, 0, config)
        self.fine = UpFuseBlock(middle, fine, gradient, config)

    def forward(
        self, bottleneck: Tensor, priors: list[Tensor], gradient_features: list[Tensor], mask: Tensor
    ) -> list[Tensor]:
        """f(k, 1..3), coarsest first like `priors`. `mask` has the coarsest level's size."""
        coarse = self.coarse(bottleneck, priors[0])
        if self.context is not None:
            coarse = self.context(coarse, mask)
        middle = self.middle(coarse, priors[1])
        return [coarse, middle, self.fine(middle, priors[2], *gradient_features)]
