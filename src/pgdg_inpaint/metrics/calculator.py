"""Batched computation of every per-image metric for the outputs of several methods."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask, Rgb
from pgdg_inpaint.metrics.frechet import FrechetDistance
from pgdg_inpaint.metrics.perceptual import Lpips, LpipsBackbone, MaskedFeatureDistance
from pgdg_inpaint.metrics.pixels import composite_output, compute_detail_ratio, compute_psnr, compute_ssim

MetricValues = dict[str, list[float]]
"""Per-image values by metric name."""


def to_tensor(images: Rgb, device: torch.device) -> Tensor:
    """(N, H, W, 3) to (N, 3, H, W), still uint8 and in the faster channels_last memory format."""
    return torch.tensor(images, device=device).permute(0, 3, 1, 2)


class MetricCalculator:
    """Computes `psnr`, `ssim` and `detail`, and `lpips` and `features` unless they are disabled.

    A metric whose weights cannot be loaded is omitted, and `unavailable` holds the error message.
    """

    def __init__(
        self, device: torch.device, lpips: LpipsBackbone | None = "vgg", features: bool = True
    ) -> None:
        self.device = device
        self.unavailable: dict[str, str] = {}
        self._networks: dict[str, Lpips | MaskedFeatureDistance] = {}
        if lpips:
            self._add_network("lpips", lambda: Lpips(lpips))
        if features:
            self._add_network("features", MaskedFeatureDistance)

    def _add_network(self, metric: str, create_network: Callable[[], Lpips | MaskedFeatureDistance]) -> None:
        try:
            self._networks[metric] = (
                create_network().eval().to(self.device).to(memory_format=torch.channels_last)
            )
        except InpaintError as error:
            self.unavailable[metric] = str(error)

    def compute(
        self, targets: Rgb, masks: Mask, outputs: Mapping[str, Rgb], frechet: FrechetDistance | None = None
    ) -> dict[str, MetricValues]:
        """The metrics of each batch in `outputs`, after compositing. Images are (N, H, W, 3) uint8.

        `frechet` accumulates the masked cells' features from the forward pass of the `features` metric.
        """
        outputs = {
            name: composite_output(targets, output_batch, masks) for name, output_batch in outputs.items()
        }
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            metrics = {
                name: {
                    "psnr": list(pool.map(compute_psnr, targets, output_batch)),
                    "ssim": list(pool.map(compute_ssim, targets, output_batch)),
                    "detail": list(pool.map(compute_detail_ratio, targets, output_batch, masks)),
                }
                for name, output_batch in outputs.items()
            }
        # Batching is no faster on a CPU, and VGG's features take 100 MB per image.
        batch_size = 1 if self.device.type == "cpu" else 16
        with torch.inference_mode():
            for metric, network in self._networks.items():
                for start in range(0, len(targets), batch_size):
                    batch_slice = slice(start, start + batch_size)
                    mask_batch = to_tensor(
                        masks[batch_slice, ..., None].astype(np.uint8), self.device
                    ).float()
                    target_features = network.embed(to_tensor(targets[batch_slice], self.device) / 255)
                    accumulator = frechet if metric == "features" else None
                    if accumulator:
                        accumulator.target.update(
                            MaskedFeatureDistance.select_masked_cells(target_features, mask_batch)
                        )
                    for name, output_batch in outputs.items():
                        features = network.embed(to_tensor(output_batch[batch_slice], self.device) / 255)
                        distances = network.compute_distance(target_features, features, mask_batch)
                        metrics[name].setdefault(metric, []).extend(distances.tolist())
                        if accumulator:
                            cells = MaskedFeatureDistance.select_masked_cells(features, mask_batch)
                            accumulator.predictions[name].update(cells)
        return metrics
