"""Frozen ImageNet networks for losses and metrics, with pretrained weights from the Hub."""

import logging
from pathlib import Path
from typing import Literal

import torch
import torchvision
from huggingface_hub import hf_hub_download, is_offline_mode, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from pgdg_inpaint.core.errors import InpaintError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

REPOSITORIES = {
    "vgg16": "timm/vgg16.tv_in1k",
    "vgg19": "timm/vgg19.tv_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
}
_DOWNLOAD_MEGABYTES = {"vgg16": 550, "vgg19": 570, "resnet50": 100}
_WEIGHTS_FILE = "model.safetensors"


class ImageNetNormalization(nn.Module):
    """Normalizes (N, 3, H, W) images in [0, 1] by ImageNet's mean and std."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def load_vgg_features(name: Literal["vgg16", "vgg19"], weights: Path | None = None) -> nn.Sequential:
    """torchvision's `features`. It expects images normalized by ImageNet's mean and std."""
    with torch.device("meta"):
        features: nn.Sequential = torchvision.models.get_model(name, init_weights=False).features
    return _load_weights(features, name, weights, prefix="features.")


def load_resnet50() -> torchvision.models.ResNet:
    """Without its classifier. Training never uses it, so a model cannot overfit the metrics on it."""
    with torch.device("meta"):
        network = torchvision.models.resnet50()
    network.fc = nn.Identity()
    return _load_weights(network, "resnet50", None, prefix="")


def _download_weights(name: str) -> Path:
    repository = REPOSITORIES[name]
    # These weights never change, so a cached copy is used without waiting for the Hub.
    cached = try_to_load_from_cache(repository, _WEIGHTS_FILE)
    if isinstance(cached, str):
        return Path(cached)
    if not is_offline_mode():
        notice = f"Fetching the {name} weights from {repository}, about {_DOWNLOAD_MEGABYTES[name]} MB, once."
        logging.getLogger(__name__).warning(notice)
    try:
        return Path(hf_hub_download(repository, _WEIGHTS_FILE))
    except Exception as error:  # The Hub's client raises its HTTP library's errors as well as its own.
        raise InpaintError(
            f"The {name} weights are not cached and could not be fetched from {repository} on "
            f"huggingface.co ({type(error).__name__}). Run once with access to it."
        ) from error


def _load_weights[Module: nn.Module](network: Module, name: str, weights: Path | None, prefix: str) -> Module:
    path = weights or _download_weights(name)
    try:
        with safe_open(path, "pt") as file:
            # Copied, so that the network does not keep the whole file mapped.
            state = {
                key: file.get_tensor(prefix + key).to(empty.dtype, copy=True)
                for key, empty in network.state_dict().items()
            }
        network.load_state_dict(state, assign=True)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InpaintError(
            f"{path} does not contain {name} weights. Pass the {_WEIGHTS_FILE} of {REPOSITORIES[name]}."
        ) from error
    return network.eval().requires_grad_(False)
