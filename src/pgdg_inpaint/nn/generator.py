"""The generator (fig. 1): encoder, gradient transfer, MAFG, decoder branches, fusion and image heads.

Attribute names of modules are the tensor names in model files, and cannot change.
"""

from contextlib import nullcontext
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pgdg_inpaint.nn.decoder import DecoderBranch
from pgdg_inpaint.nn.fusion import MultiscaleFusion
from pgdg_inpaint.nn.gradient import GradientTransfer
from pgdg_inpaint.nn.layers import create_conv_block, unshuffle_pixels, upsample_nearest
from pgdg_inpaint.nn.mafg import MultiscaleAttentionFusionGroup
from pgdg_inpaint.nn.network_config import NetworkConfig
from pgdg_inpaint.nn.prefill import compute_high_pass, interpolate_directionally, interpolate_push_pull

_DOWNSAMPLE_COUNT = 4  # Three in the encoder, one inside the MAFG.
_GATE_GAIN = 8  # A gate's logit needs a far larger range than the RGB residual from the same head.


class Prediction(NamedTuple):
    """The inputs of the losses. Images are RGB in [0, 1], before compositing."""

    image: Tensor
    """I_out."""
    branch_images: list[Tensor]
    """I_k."""
    levels: list[Tensor]
    """f(3, 1..3)."""


class Generator(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.size_divisor = config.pixel_unshuffle_factor * 2**_DOWNSAMPLE_COUNT
        channels, norm = config.channels, config.norm
        in_channels = 4 + 6 * config.directional_interpolation + 3 * config.relief
        self.stem = create_conv_block(in_channels * config.pixel_unshuffle_factor**2, channels[0], norm)
        self.down = nn.ModuleList(
            nn.Sequential(
                create_conv_block(fine, coarse, norm, stride=2), create_conv_block(coarse, coarse, norm)
            )
            for fine, coarse in pairwise(channels)
        )
        self.gradient = (
            GradientTransfer(channels[0], config.gradient_channels, norm) if config.gradient_map else None
        )
        self.mafg = (
            MultiscaleAttentionFusionGroup(channels[3], config.mafg_modules, norm)
            if config.mafg_modules
            else nn.Identity()
        )
        # Without feature guidance nothing would read the earlier branches.
        branch_count = 3 if config.feature_guidance else 1
        self.branches = nn.ModuleList(
            DecoderBranch(config, use_attention=config.contextual_attention and index == branch_count - 1)
            for index in range(branch_count)
        )
        self.fusion = (
            MultiscaleFusion(channels[2::-1], config.fusion_channels) if config.multiscale_fusion else None
        )
        self.branch_heads = nn.ModuleList(_create_head(config, 1) for _ in range(branch_count))
        self.head = _create_head(config, 3)

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        """Inpaint `image` (N, 3, H, W), RGB in [0, 1], where `mask` (N, 1, H, W) is 1. H and W are free."""
        height, width = image.shape[2:]
        divisor = self.size_divisor
        padding = (
            0,
            (width + divisor - 1) // divisor * divisor - width,
            0,
            (height + divisor - 1) // divisor * divisor - height,
        )
        padded = (functional.pad(x, padding, "replicate") for x in (image, mask))
        estimates, features, _ = self._forward_features(*padded)
        output = self._to_rgb(self.head(features), estimates).narrow(2, 0, height).narrow(3, 0, width)
        return torch.where(mask > 0.5, output.clamp(0, 1), image)

    def predict(self, image: Tensor, mask: Tensor) -> Prediction:
        """The training pass. H and W must be multiples of `size_divisor`."""
        estimates, features, branches = self._forward_features(image, mask)
        pairs = zip(self.branch_heads, branches, strict=True)
        branch_images = [self._to_rgb(head(levels[-1]), estimates) for head, levels in pairs]
        return Prediction(self._to_rgb(self.head(features), estimates), branch_images, branches[-1])

    def _forward_features(
        self, image: Tensor, mask: Tensor
    ) -> tuple[list[Tensor], Tensor, list[list[Tensor]]]:
        """The initial estimates, f_out, and every f(k, l)."""
        factor = self.config.pixel_unshuffle_factor
        is_masked = mask > 0.5
        mask = is_masked.to(image.dtype)
        initial = torch.where(is_masked, 0.0, image * 2 - 1)
        if self.config.prefill:
            initial = interpolate_push_pull(initial, 1 - mask, _DOWNSAMPLE_COUNT + factor // 2)
        estimates, inputs = [initial], [initial, mask]
        if self.config.directional_interpolation:
            # The weights of distant pixels underflow in half precision.
            with torch.autocast(image.device.type, enabled=False) if not image.is_meta else nullcontext():
                residuals, confidence = interpolate_directionally(initial * (1 - mask), 1 - mask, initial)
            estimates += residuals
            inputs.append(confidence)
        if self.config.relief:
            inputs.append(compute_high_pass(initial, 4 * factor))
        encoded = [self.stem(unshuffle_pixels(torch.cat(inputs, dim=1), factor))]
        for block in self.down:
            encoded.append(block(encoded[-1]))
        bottleneck = self.mafg(encoded.pop())
        gradient_features = [] if self.gradient is None else [self.gradient(encoded[0])]
        coarse_mask = functional.max_pool2d(mask, 4 * factor)

        # The encoder's levels are the first branch's priors, and each branch's levels the next one's.
        levels, branches = encoded[::-1], []
        for branch in self.branches:
            levels = branch(bottleneck, levels, gradient_features, coarse_mask)
            branches.append(levels)
        return estimates, levels[-1] if self.fusion is None else self.fusion(levels), branches

    def _to_rgb(self, head_output: Tensor, estimates: list[Tensor]) -> Tensor:
        """`estimates` are the initial estimate in [-1, 1], then the directional residuals from it."""
        initial, *residuals = estimates
        factor = self.config.pixel_unshuffle_factor
        rgb_channels = 3 * factor**2
        # Three channels are too few to vectorize over, so images use the NCHW layout.
        head_output = head_output.contiguous().to(initial.dtype) * self.config.head_gain
        image = functional.pixel_shuffle(head_output[:, :rgb_channels], factor)
        image = initial + image if self.config.prefill else torch.tanh(image)
        if residuals:
            gates = upsample_nearest(torch.sigmoid(head_output[:, rgb_channels:] * _GATE_GAIN - 1), factor)
            for index, residual in enumerate(residuals):
                image = image + gates[:, index : index + 1] * residual
        return image * 0.5 + 0.5


def _create_head(config: NetworkConfig, kernel_size: int) -> nn.Conv2d:
    """From features to pixel-unshuffled RGB and one gate per directional estimate, initialized near 0."""
    out_channels = 3 * config.pixel_unshuffle_factor**2 + 2 * config.directional_interpolation
    conv = nn.Conv2d(config.channels[0], out_channels, kernel_size, padding=kernel_size // 2, bias=False)
    nn.init.normal_(conv.weight, std=1e-3 / config.head_gain)
    return conv
