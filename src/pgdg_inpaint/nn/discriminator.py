"""The discriminators. Each maps a list of images or feature levels to a list of (N, C, H, W) logits."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

_LOGIT_CHANNELS = 8  # Fewer would take the last convolution off the tensor cores.
_LEAKY_RELU_GAIN = 1.4
_HIGH_PASS_GAIN = 10


def _create_patch_gan(channels: int) -> nn.Sequential:
    """One logit per 8x8 pixels."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise((3, channels, 2 * channels, 4 * channels)):
        layers += [spectral_norm(nn.Conv2d(in_channels, out_channels, 4, 2, 1)), nn.LeakyReLU(0.2)]
    layers += [spectral_norm(nn.Conv2d(4 * channels, 4 * channels, 3, padding=1)), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, spectral_norm(nn.Conv2d(4 * channels, 1, 3, padding=1)))


class PatchDiscriminator(nn.Module):
    """The paper's spectral-norm PatchGANs (fig. 2): texture at full size, structure at half size."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.full_size = _create_patch_gan(channels)
        self.half_size = _create_patch_gan(channels)

    def forward(self, images: list[Tensor]) -> list[Tensor]:
        image = images[0] * 2 - 1
        return [self.full_size(image), self.half_size(functional.avg_pool2d(image, 2))]


class UnitNormConv2d(nn.Conv2d):
    """Each filter has unit norm, so the output's variance equals the input's throughout training."""

    def reset_parameters(self) -> None:
        # At unit variance, Adam's learning rate is the relative change per step.
        nn.init.normal_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        weight = functional.normalize(self.weight, dim=(1, 2, 3))
        return functional.conv2d(x, weight, self.bias, self.stride, (self.kernel_size[0] - 1) // 2)


class DiscriminatorHead(nn.Module):
    """Each of `layers` is (out_channels, kernel_size, stride). A 1x1 convolution then gives the logits."""

    def __init__(self, in_channels: int, *layers: tuple[int, int, int]) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList()
        for out_channels, kernel_size, stride in (*layers, (_LOGIT_CHANNELS, 1, 1)):
            self.convolutions.append(UnitNormConv2d(in_channels, out_channels, kernel_size, stride))
            in_channels = out_channels

    def forward(self, x: Tensor) -> Tensor:
        for index, convolution in enumerate(self.convolutions):
            x = convolution(functional.leaky_relu(x, 0.2) * _LEAKY_RELU_GAIN if index else x)
        return x


class FeatureDiscriminator(nn.Module):
    """One head per feature level of a frozen backbone."""

    def __init__(self, *heads: DiscriminatorHead) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        return [head(level) for head, level in zip(self.heads, levels, strict=True)]


class VggDiscriminator(FeatureDiscriminator):
    """On VGG16's relu2_2, relu3_3 and relu4_3."""

    def __init__(self, channels: int) -> None:
        super().__init__(
            DiscriminatorHead(128, (2 * channels, 3, 2), (2 * channels, 3, 2)),
            DiscriminatorHead(256, (2 * channels, 3, 2), (2 * channels, 3, 1)),
            DiscriminatorHead(512, (3 * channels, 3, 2), (3 * channels, 3, 1)),
        )


class DinoDiscriminator(FeatureDiscriminator):
    """On three levels of DINOv2's patch tokens."""

    def __init__(self, in_channels: int, channels: int) -> None:
        layers = (3 * channels, 1, 1), (3 * channels, 3, 1)
        super().__init__(*(DiscriminatorHead(in_channels, *layers) for _ in range(3)))


class PixelDiscriminator(nn.Module):
    """On the image and its amplified high-pass residual, which exposes blur and checkerboard artifacts."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        layers = [(3 * channels // divisor, 4, 2) for divisor in (4, 2, 1)]
        self.head = DiscriminatorHead(8, *layers, (3 * channels, 3, 1))

    def forward(self, images: list[Tensor]) -> list[Tensor]:
        image = images[0] * 2 - 1
        high_pass = image - functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
        # Padded to 8 channels for the tensor cores.
        x = torch.cat([image, high_pass * _HIGH_PASS_GAIN, torch.zeros_like(image[:, :2])], dim=1)
        return [self.head(x.contiguous(memory_format=torch.channels_last))]
