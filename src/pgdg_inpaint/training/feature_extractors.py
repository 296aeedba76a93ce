"""The frozen pretrained networks that the losses read."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.metrics.perceptual import Lpips
from pgdg_inpaint.nn.backbones import ImageNetNormalization, load_vgg_features
from pgdg_inpaint.nn.memory_layout import to_nhwc
from pgdg_inpaint.training.config import LossConfig

_FIRST_RELU_INDICES = {"vgg16": (1, 6, 11, 18, 25), "vgg19": (1, 6, 11, 20, 29)}


class VggFeatureExtractor(nn.Module):
    """The configured range of relu1_1 to relu5_1, each as (N, H, W, C)."""

    def __init__(self, config: LossConfig, memory_format: torch.memory_format) -> None:
        super().__init__()
        indices = _FIRST_RELU_INDICES[config.backbone]
        self.output_indices = indices[config.first_feature_layer - 1 : config.last_feature_layer]
        self.normalize, self.memory_format = ImageNetNormalization(), memory_format
        self.layers = load_vgg_features(config.backbone, _get_vgg_path(config))[: self.output_indices[-1] + 1]

    def forward(self, image: Tensor) -> list[Tensor]:
        x, features = self.normalize(image).contiguous(memory_format=self.memory_format), []
        for index, layer in enumerate(self.layers):
            x = layer(x)
            if index in self.output_indices:
                features.append(to_nhwc(x))
        return features


class DinoFeatureExtractor(nn.Module):
    """DINOv2's patch tokens after each third of its blocks, standardized over channels, as (N, C, H, W)."""

    def __init__(self, config: LossConfig, memory_format: torch.memory_format) -> None:
        super().__init__()
        from transformers import Dinov2Backbone, Dinov2Config

        try:
            model_config = Dinov2Config.from_pretrained(config.dino_model, apply_layernorm=False)
            model_config.out_indices = [model_config.num_hidden_layers * part // 3 for part in (1, 2, 3)]
            self.model = Dinov2Backbone.from_pretrained(config.dino_model, config=model_config)
        except OSError as error:
            raise InpaintError(
                f"loss.dino_model {config.dino_model} is not cached and could not be downloaded. Run with "
                "--download-only while online, or set it to a local directory."
            ) from error
        self.normalize, self.memory_format = ImageNetNormalization(), memory_format
        self.patch_size: int = self.model.embeddings.patch_embeddings.patch_size[0]
        self.channels: int = model_config.hidden_size
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        # The patch embedding would ignore the remainder.
        if remainder := -image.shape[2] % self.patch_size:
            image = functional.pad(image, (0, remainder, 0, remainder), "reflect")
        levels = self.model(self.normalize(image).contiguous(memory_format=self.memory_format)).feature_maps
        return [functional.layer_norm(x.movedim(1, 3), (self.channels,)).movedim(3, 1) for x in levels]


def uses_vgg(config: LossConfig) -> bool:
    return bool(config.perceptual or config.style or config.pyramid or config.lpips or config.adversarial_vgg)


def load_feature_extractors(
    config: LossConfig, memory_format: torch.memory_format = torch.channels_last
) -> tuple[VggFeatureExtractor | None, Lpips | None, DinoFeatureExtractor | None]:
    """None stands for a network that no enabled term reads."""
    has_paper_terms = config.perceptual or config.style or config.pyramid
    return (
        VggFeatureExtractor(config, memory_format) if has_paper_terms else None,
        Lpips("vgg", _get_vgg_path(config)) if config.lpips or config.adversarial_vgg else None,
        DinoFeatureExtractor(config, memory_format) if config.dino or config.adversarial_dino else None,
    )


def _get_vgg_path(config: LossConfig) -> Path | None:
    return Path(config.backbone_weights) if config.backbone_weights else None
