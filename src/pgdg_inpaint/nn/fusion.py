"""Multiscale fusion (MF) of the last branch's three levels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pgdg_inpaint.nn.layers import ChannelCoordinateAttention, upsample_nearest


class MultiscaleFusion(nn.Module):
    """Eqs. 6-9. The levels, coarsest first, are projected to equal channels so that their attention adds."""

    def __init__(self, channels: Sequence[int], hidden_channels: int) -> None:
        super().__init__()
        self.project = nn.ModuleList(nn.Conv2d(in_channels, hidden_channels, 1) for in_channels in channels)
        self.attention = nn.ModuleList(ChannelCoordinateAttention() for _ in channels)
        self.merge = nn.Conv2d(len(channels) * hidden_channels, channels[-1], 1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        features, level_weights = [], []
        for index, (project, attention) in enumerate(zip(self.project, self.attention, strict=True)):
            level, factor = project(levels[index]), 2 ** (len(levels) - 1 - index)
            features.append(upsample_nearest(level, factor) if factor > 1 else level)
            level_weights.append(attention.compute_weights(features[-1]))  # type: ignore[operator]
        # A softmax over the channels, without the transposes of the built-in one. Its input is in (0, 3).
        exponentials = sum(level_weights[1:], level_weights[0]).exp()
        shared_weights = exponentials / exponentials.sum(dim=1, keepdim=True)
        return self.merge(
            torch.cat([f * (a + shared_weights) for f, a in zip(features, level_weights, strict=True)], dim=1)
        )
