"""The Inception feature extractor for FID."""

import torch

from pgdg_inpaint.core.types import Rgb
from pgdg_inpaint.metrics.calculator import to_tensor
from pgdg_inpaint.metrics.frechet import Features
from pgdg_inpaint.metrics.perceptual import wrap_download_errors


class Inception:
    """The 2048 pooled features of the original TensorFlow network, as `torch-fidelity` ports it."""

    def __init__(self, device: torch.device) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        self._device = device
        with wrap_download_errors("Inception", "torch-fidelity"):
            network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], verbose=False)
        self._network = network.to(device)

    def embed(self, images: Rgb) -> Features:
        with torch.inference_mode():
            (features,) = self._network(to_tensor(images, self._device).contiguous())
        return features.cpu().double().numpy()
