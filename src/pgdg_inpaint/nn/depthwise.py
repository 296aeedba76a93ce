"""Depthwise convolution with small kernels, which is slow in cuDNN."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def depthwise_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None, dilation: int = 1) -> Tensor:
    """`weight` is (C, 1, height, width) with odd sides, dilated horizontally. The output has `x`'s size."""
    padding = (weight.shape[2] // 2, weight.shape[3] // 2 * dilation)
    if x.is_cuda and torch.compiler.is_compiling():
        return sum_shifted_products(x, weight, bias, padding, dilation)
    return functional.conv2d(x, weight, bias, padding=padding, dilation=(1, dilation), groups=len(weight))


def sum_shifted_products(
    x: Tensor, weight: Tensor, bias: Tensor | None, padding: tuple[int, int], dilation: int
) -> Tensor:
    """The same convolution as pointwise operations, which Inductor fuses into the neighboring kernels."""
    height, width = x.shape[2:]
    padded = functional.pad(x, (padding[1], padding[1], padding[0], padding[0]))
    first, *others = (
        padded.narrow(2, row, height).narrow(3, column * dilation, width) * weight[:, :, row, column, None]
        for row in range(weight.shape[2])
        for column in range(weight.shape[3])
    )
    total = sum(others, first)
    return (total if bias is None else total + bias[:, None, None]).to(x.dtype)


class DepthwiseConv2d(nn.Conv2d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1, groups=channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return depthwise_conv2d(x, self.weight)
