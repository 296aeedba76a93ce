"""The reconstruction losses. Pixels are in [0, 1], and every norm is a mean."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.nn.gradient import GradientExtraction
from pgdg_inpaint.nn.memory_layout import to_nchw, to_nhwc
from pgdg_inpaint.training.adversarial import DiscriminatorInputs
from pgdg_inpaint.training.config import LossConfig
from pgdg_inpaint.training.feature_extractors import load_feature_extractors

_PYRAMID_CHANNELS = (256, 128)  # relu3_1 and relu2_1
_DISCRIMINATED_VGG_LEVELS = slice(1, 4)  # relu2_2, relu3_3 and relu4_3


class LossOutput(NamedTuple):
    losses: dict[str, Tensor]
    """Unweighted, by their key in `LossConfig`."""
    discriminator_inputs: dict[str, DiscriminatorInputs]
    """For each enabled adversarial loss."""


def compute_gram_matrix(features: Tensor) -> Tensor:
    """Eq. 14 for (N, H, W, C) features, divided by channels times pixels."""
    rows = features.flatten(1, 2)
    return (rows.transpose(1, 2) @ rows).float() / rows[0].numel()


def sum_l1_losses(outputs: list[Tensor], targets: list[Tensor]) -> Tensor:
    pairs = zip(outputs, targets, strict=True)
    return torch.stack([functional.l1_loss(output, target) for output, target in pairs]).sum()


def shift_images(images: Tensor, shift: Tensor) -> Tensor:
    """Translate by `shift` (rows, columns) with reflection. A tensor, so that a CUDA graph can vary it."""
    for axis, offset in zip((2, 3), shift, strict=True):
        last = images.shape[axis] - 1
        indices = (torch.arange(last + 1, device=images.device) + offset).abs()
        images = images.index_select(axis, last - (last - indices).abs())
    return images


class GeneratorWithLoss(nn.Module):
    """The generator with every non-adversarial loss, as one module for DDP and `torch.compile`."""

    def __init__(
        self,
        generator: Generator,
        config: LossConfig,
        memory_format: torch.memory_format = torch.channels_last,
    ) -> None:
        super().__init__()
        self.generator, self.config, self.memory_format = generator, config, memory_format
        self.scharr = GradientExtraction(3)
        self.vgg, self.lpips, self.dino = load_feature_extractors(config, memory_format)
        self.projections = nn.ModuleList(
            nn.Identity() if in_channels == out_channels else nn.Conv2d(in_channels, out_channels, 1)
            for in_channels, out_channels in zip(
                generator.config.channels[2:0:-1], _PYRAMID_CHANNELS, strict=True
            )
            if config.pyramid
        )

    def forward(self, target: Tensor, mask: Tensor, shift: Tensor) -> LossOutput:
        config = self.config
        prediction = self.generator.predict(target, mask)
        output, *branches = (
            torch.where(mask > 0.5, image, target) if config.composite else image
            for image in (prediction.image, *prediction.branch_images)
        )
        # Computed at any weight, so that DDP gets a gradient for every head.
        losses = {
            "l1": functional.l1_loss(output, target),
            "l1_branches": sum_l1_losses(branches, [target] * len(branches)),
        }
        if config.gradient_loss:
            with torch.autocast(target.device.type, enabled=False):
                target_edges = self.compute_edges(target)
                for name, images in (("gradient", [output]), ("gradient_branches", branches)):
                    if getattr(config, name):
                        edges = [self.compute_edges(image) for image in images]
                        losses[name] = sum_l1_losses(edges, [target_edges] * len(edges))
        if self.vgg is not None:
            losses |= self.compute_vgg_losses(self.vgg, output, target, prediction.levels)
        feature_losses, discriminator_inputs = self.compute_feature_losses(output, target, mask, shift)
        return LossOutput(losses | feature_losses, discriminator_inputs)

    def compute_edges(self, image: Tensor) -> Tensor:
        """Scharr magnitude without the outermost pixels, where zero padding would add a false edge."""
        return self.scharr(image)[..., 1:-1, 1:-1]

    def compute_vgg_losses(
        self, vgg: nn.Module, output: Tensor, target: Tensor, levels: list[Tensor]
    ) -> dict[str, Tensor]:
        """The paper's perceptual, style and pyramid losses."""
        config, subset, losses = self.config, self._get_backbone_subset(len(target)), {}
        output_features, target_features = vgg(output[subset]), vgg(target[subset])
        if config.perceptual:
            losses["perceptual"] = sum_l1_losses(output_features, target_features)
        if config.style:
            losses["style"] = sum_l1_losses(
                *(
                    [compute_gram_matrix(x) for x in features]
                    for features in (output_features, target_features)
                )
            )
        if config.pyramid:
            factor = self.generator.config.pixel_unshuffle_factor
            relus = (target_features[block - config.first_feature_layer] for block in (3, 2))
            targets = [to_nhwc(functional.avg_pool2d(to_nchw(relu), factor)) for relu in relus]
            projected = [
                to_nhwc(project(to_nchw(to_nhwc(level)[subset])))
                for level, project in zip(levels, self.projections, strict=False)
            ]
            losses["pyramid"] = sum_l1_losses(projected, targets)
        return losses

    def compute_feature_losses(
        self, output: Tensor, target: Tensor, mask: Tensor, shift: Tensor
    ) -> LossOutput:
        """LPIPS and the DINOv2 loss, whose backbone passes the feature discriminators share."""
        config, losses = self.config, {}
        if config.max_shift:  # At a fixed alignment, the backbones' strides print a grid into large holes.
            output, target, mask = (shift_images(x, shift) for x in (output, target, mask))
        images = DiscriminatorInputs([output], [target], mask)
        inputs = {"adversarial": images, "adversarial_pixel": images}
        subset = self._get_backbone_subset(len(target))
        pair = [x[subset].contiguous(memory_format=self.memory_format) for x in (output, target)]
        if self.lpips is not None:
            fake, real = (self.lpips.embed(image) for image in pair)
            losses["lpips"] = self.lpips.compute_distance(real, fake, mask[subset]).mean()
            if config.adversarial_vgg:
                # From unit length to unit variance.
                fake, real = (
                    [to_nchw(x * x.shape[3] ** 0.5) for x in levels[_DISCRIMINATED_VGG_LEVELS]]
                    for levels in (fake, real)
                )
                inputs["adversarial_vgg"] = DiscriminatorInputs(fake, real, mask[subset])
        if self.dino is not None:
            fake, real = (self.dino(image) for image in pair)
            losses["dino"] = 1 - torch.stack([(a * b).mean() for a, b in zip(fake, real, strict=True)]).mean()
            inputs["adversarial_dino"] = DiscriminatorInputs(fake, real, mask[subset])
        return LossOutput(losses, {name: value for name, value in inputs.items() if getattr(config, name)})

    def _get_backbone_subset(self, batch_size: int) -> slice:
        return slice(math.ceil(batch_size * self.config.backbone_share))
