"""Gradient guidance: the edges of the first features, inpainted by a small U-Net."""

import torch
from torch import Tensor, nn

from pgdg_inpaint.nn.depthwise import depthwise_conv2d
from pgdg_inpaint.nn.layers import create_conv_block, upsample_nearest
from pgdg_inpaint.nn.network_config import Norm

_SCHARR = [[-3 / 16, 0, 3 / 16], [-10 / 16, 0, 10 / 16], [-3 / 16, 0, 3 / 16]]
_EPSILON = 1e-6


class GradientExtraction(nn.Module):
    """Scharr gradient magnitude of each channel (eq. 5). (N, C, H, W) in and out, zero-padded."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        scharr = torch.tensor(_SCHARR)
        self.kernel_x = nn.Buffer(scharr.repeat(channels, 1, 1, 1), persistent=False)
        self.kernel_y = nn.Buffer(scharr.T.repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        gx, gy = (depthwise_conv2d(x, kernel) for kernel in (self.kernel_x, self.kernel_y))
        # sqrt has an infinite derivative at 0, which constant regions reach exactly.
        return torch.sqrt(gx * gx + gy * gy + _EPSILON)


class GradientTransfer(nn.Module):
    """Extracts the gradient map and inpaints it, for the last level of each decoder branch."""

    def __init__(self, in_channels: int, channels: int, norm: Norm) -> None:
        super().__init__()
        self.extract = GradientExtraction(in_channels)
        self.stem = create_conv_block(in_channels, channels, norm, 1)
        channel_pairs = [(channels, 2 * channels), (2 * channels, 4 * channels)]
        self.down = nn.ModuleList(
            create_conv_block(fine, coarse, norm, stride=2) for fine, coarse in channel_pairs
        )
        self.up = nn.ModuleList(
            create_conv_block(coarse, fine, norm) for fine, coarse in reversed(channel_pairs)
        )

    def forward(self, features: Tensor) -> Tensor:
        x = self.stem(self.extract(features))
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up in self.up:
            x = upsample_nearest(up(x)) + skips.pop()
        return x
