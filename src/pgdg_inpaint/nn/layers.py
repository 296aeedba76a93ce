"""Layers that several parts of the generator share."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pgdg_inpaint.nn.depthwise import DepthwiseConv2d, depthwise_conv2d
from pgdg_inpaint.nn.memory_layout import to_nchw, to_nhwc
from pgdg_inpaint.nn.network_config import Norm


def create_conv_block(
    in_channels: int, out_channels: int, norm: Norm, kernel_size: int = 3, *, stride: int = 1
) -> nn.Sequential:
    """Convolution, normalization and ReLU."""
    return append_norm_relu(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False), norm
    )


def append_norm_relu(convolution: nn.Conv2d, norm: Norm) -> nn.Sequential:
    channels = convolution.out_channels
    layer = nn.BatchNorm2d(channels) if norm == "batch" else nn.InstanceNorm2d(channels, affine=True)
    return nn.Sequential(convolution, layer, nn.ReLU(inplace=True))


def upsample_nearest(x: Tensor, factor: int = 2) -> Tensor:
    return functional.interpolate(x, scale_factor=factor, mode="nearest")


def unshuffle_pixels(x: Tensor, factor: int) -> Tensor:
    if factor == 1 or not torch.jit.is_tracing():
        return functional.pixel_unshuffle(x, factor)
    # ONNX Runtime runs this one-hot convolution ten times as fast as the equivalent transpose.
    kernel = np.eye(int(x.shape[1]) * factor**2, dtype=np.float32).reshape(
        -1, int(x.shape[1]), factor, factor
    )
    return functional.conv2d(x, torch.from_numpy(kernel), stride=factor)


class GhostConvolution(nn.Module):
    """Half of the channels from a dense convolution, the rest from a depthwise one on that half."""

    def __init__(self, in_channels: int, out_channels: int, norm: Norm) -> None:
        super().__init__()
        half = out_channels // 2
        self.intrinsic = create_conv_block(in_channels, half, norm)
        self.cheap = append_norm_relu(DepthwiseConv2d(half), norm)

    def forward(self, x: Tensor) -> Tensor:
        intrinsic = self.intrinsic(x)
        return torch.cat([intrinsic, self.cheap(intrinsic)], dim=1)


class ChannelCoordinateAttention(nn.Module):
    """CCA (fig. 5): a weight for each channel and row, times one for each channel and column."""

    def __init__(self) -> None:
        super().__init__()
        # 1D convolutions along the channels. The gates start mostly open, so that a stack passes a signal.
        self.adjacent = nn.Parameter(torch.tensor([0.0, 1.0, 0.0]).view(1, 1, 1, 3))
        self.dilated = nn.Parameter(torch.tensor([0.0, 0.5, 0.0]).view(1, 1, 1, 3))
        self.bias = nn.Parameter(torch.ones(1))

    def compute_weights(self, x: Tensor) -> Tensor:
        """The attention map, of the shape of `x`."""
        rows, columns = (_compute_mean(x, axis) for axis in (3, 2))
        # Channels go last for the convolutions, which is also their fastest order in memory.
        rows = self._compute_gate(rows.permute(0, 3, 2, 1)).permute(0, 3, 2, 1)
        columns = to_nchw(self._compute_gate(to_nhwc(columns)))
        return rows * columns

    def forward(self, x: Tensor) -> Tensor:
        return x * self.compute_weights(x)

    def _compute_gate(self, pooled: Tensor) -> Tensor:
        mixed = depthwise_conv2d(pooled, self.adjacent)
        return torch.sigmoid(depthwise_conv2d(mixed, self.dilated, self.bias, dilation=2))


def _compute_mean(x: Tensor, axis: int) -> Tensor:
    if torch.jit.is_tracing():  # one graph node instead of five
        return x.mean(axis, keepdim=True)
    # The gradient of `mean` has the NCHW layout, which slows every addition downstream.
    return x.sum(axis, keepdim=True) / x.shape[axis]
