"""The multiscale attention fusion group (MAFG) at the bottleneck."""

import torch
from torch import Tensor, nn

from pgdg_inpaint.nn.layers import ChannelCoordinateAttention, create_conv_block, upsample_nearest
from pgdg_inpaint.nn.network_config import Norm


class AttentionModule(nn.Module):
    """F_a (fig. 4b): gathers context at several scales, and gates the features by it."""

    def __init__(self, channels: int, norm: Norm) -> None:
        super().__init__()
        hidden_channels = channels // 2
        self.reduce = create_conv_block(channels, hidden_channels, norm, 1)
        self.strided = create_conv_block(hidden_channels, hidden_channels, norm, stride=2)
        self.dilated = nn.ModuleList(
            nn.Conv2d(
                hidden_channels,
                hidden_channels,
                kernel_size,
                padding=kernel_size // 2 * dilation,
                dilation=dilation,
            )
            for kernel_size, dilation in ((1, 1), (3, 1), (3, 2), (3, 4))
        )
        self.expand = create_conv_block(hidden_channels, channels, norm, 1)[:2]
        self.attention = ChannelCoordinateAttention()

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.reduce(x)
        hidden = hidden + upsample_nearest(self.strided(hidden))
        first, *others = (conv(hidden) for conv in self.dilated)
        context = self.expand(torch.relu(sum(others, first)))
        return (x + context) * torch.sigmoid(self.attention(context))


def _create_shuffle_block(channels: int, norm: Norm) -> nn.Sequential:
    """F_r: two convolutions around a pixel shuffle."""
    return nn.Sequential(
        create_conv_block(channels, channels, norm, stride=2),
        nn.PixelShuffle(2),
        create_conv_block(channels // 4, channels, norm)[:2],
    )


class MultiscaleAttentionFusionGroup(nn.Module):
    """Eqs. 1-4, for any number of attention modules. H and W must be even."""

    def __init__(self, channels: int, module_count: int, norm: Norm) -> None:
        super().__init__()
        self.attend = nn.ModuleList(AttentionModule(channels, norm) for _ in range(module_count))
        self.refine = nn.ModuleList(_create_shuffle_block(channels, norm) for _ in range(module_count - 1))

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.attend
        fused = attended = first(x)
        for attend, refine in zip(others, self.refine, strict=True):
            attended = attend(attended) + attended
            fused = refine(fused + attended)
        return fused + x
