"""Distances between the features of pretrained networks.

Each has separate `embed` and `compute_distance` steps, so that the target is embedded once for all outputs.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Literal

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import AlexNet_Weights, alexnet

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.metrics.frechet import Features
from pgdg_inpaint.nn import backbones
from pgdg_inpaint.nn.memory_layout import to_nhwc

LpipsBackbone = Literal["vgg", "alex"]
_EPSILON = 1e-12
_LPIPS_LAYER_ENDS = {"vgg": (4, 9, 16, 23, 30), "alex": (2, 5, 8, 10, 12)}
"""Exclusive indices into torchvision's `features`: each stage ends with the ReLU that LPIPS reads."""


@contextmanager
def wrap_download_errors(network_name: str, library: str) -> Iterator[None]:
    """Convert a failed weight download by `library` into an InpaintError."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise InpaintError(
            f"The {network_name} weights are not cached and {library} could not download them "
            f"({type(error).__name__}). Run once with internet access."
        ) from error


class Lpips(nn.Module):
    """LPIPS 0.1 (Zhang et al., 2018) over the whole image."""

    channel_weights: Tensor

    def __init__(self, backbone: LpipsBackbone, vgg_weights: Path | None = None) -> None:
        super().__init__()
        layers = backbones.load_vgg_features("vgg16", vgg_weights) if backbone == "vgg" else _load_alexnet()
        bounds = itertools.pairwise((0, *_LPIPS_LAYER_ENDS[backbone]))
        self.stages = nn.ModuleList(nn.Sequential(*list(layers)[start:end]) for start, end in bounds)
        # Bundled because lpips and torchmetrics ship the heads in a format that `weights_only` rejects.
        heads = resources.files(__package__).joinpath("lpips_heads.safetensors").read_bytes()
        self.register_buffer("channel_weights", safetensors.torch.load(heads)[backbone])
        self.normalize = backbones.ImageNetNormalization()
        self.eval().requires_grad_(False)

    def embed(self, images: Tensor) -> list[Tensor]:
        """`images` is (N, 3, H, W) in [0, 1]. Returns unit-length features, (N, H, W, C) per stage."""
        stage_features = [to_nhwc(x) for x in _compute_stage_features(self.stages, self.normalize(images))]
        return [x * ((x * x).sum(3, keepdim=True) + _EPSILON).rsqrt().to(x.dtype) for x in stage_features]

    def compute_distance(
        self, target_features: list[Tensor], output_features: list[Tensor], masks: Tensor
    ) -> Tensor:
        # The heads are linear, so they can be applied after the spatial mean.
        differences = [
            output - target for target, output in zip(target_features, output_features, strict=True)
        ]
        channel_errors = [(x * x).sum(1).float().mean(1) / x.shape[1] for x in differences]
        return (torch.cat(channel_errors, 1) * self.channel_weights).sum(1)


def _load_alexnet() -> nn.Sequential:
    with wrap_download_errors("AlexNet", "torchvision"):
        state = AlexNet_Weights.IMAGENET1K_V1.get_state_dict(progress=False, check_hash=True)
    with torch.device("meta"):
        layers: nn.Sequential = alexnet().features
    layers.load_state_dict({key: state[f"features.{key}"] for key in layers.state_dict()}, assign=True)
    return layers


def _compute_stage_features(stages: nn.ModuleList, features: Tensor) -> list[Tensor]:
    stage_features = []
    for stage in stages:
        features = stage(features)
        stage_features.append(features)
    return stage_features


class MaskedFeatureDistance(nn.Module):
    """Squared distance between unit-length ResNet-50 features inside the mask, averaged over three stages."""

    def __init__(self) -> None:
        super().__init__()
        self.normalize = backbones.ImageNetNormalization()
        network = backbones.load_resnet50()
        stem = nn.Sequential(network.conv1, network.bn1, network.relu, network.maxpool, network.layer1)
        # The fourth stage is omitted: its 32 px stride does not separate masked from known pixels.
        self.stages = nn.ModuleList([stem, network.layer2, network.layer3])

    def embed(self, images: Tensor) -> list[Tensor]:
        """`images` is (N, 3, H, W) in [0, 1]. Returns raw features, (N, C, H, W) per stage."""
        return _compute_stage_features(self.stages, self.normalize(images))

    def compute_distance(
        self, target_features: list[Tensor], output_features: list[Tensor], masks: Tensor
    ) -> Tensor:
        """`masks` is (N, 1, H, W), 1 where masked. Each cell is weighted by its masked fraction."""
        distances = []
        for target, output in zip(target_features, output_features, strict=True):
            weight = functional.adaptive_avg_pool2d(masks, (target.shape[2], target.shape[3]))
            difference = functional.normalize(target, dim=1) - functional.normalize(output, dim=1)
            distances.append((difference**2 * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3)))
        return torch.stack(distances).mean(0)

    @staticmethod
    def select_masked_cells(stage_features: list[Tensor], masks: Tensor) -> Features:
        """The layer3 feature vectors of the cells that `masks`, (N, 1, H, W), covers by more than half."""
        features = to_nhwc(stage_features[-1])
        coverage = functional.adaptive_avg_pool2d(masks, (features.shape[1], features.shape[2]))
        return features[coverage[:, 0] > 0.5].cpu().double().numpy()
