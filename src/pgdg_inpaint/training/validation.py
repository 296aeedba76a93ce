"""Metrics and a sample grid on the validation split, through the code path of `fill --network-only`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from pgdg_inpaint.backends.torch_runner import TorchRunner
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.image_dataset import ImageDataset
from pgdg_inpaint.datasets.mask_generators import MaskSampler
from pgdg_inpaint.image_io import write_png
from pgdg_inpaint.image_io.compositing import composite_rgb
from pgdg_inpaint.metrics.calculator import MetricCalculator
from pgdg_inpaint.metrics.pixels import estimate_mean
from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.pipeline import inpaint_regions
from pgdg_inpaint.training.augmentation import crop_square
from pgdg_inpaint.training.config import AugmentConfig, TrainConfig
from pgdg_inpaint.training.feature_extractors import uses_vgg

_SIZE = 256
_GRID_COLUMN_COUNT, _GRID_ROW_COUNT = 2, 6


class Validator:
    """The samples do not depend on the run's seed or crop size, so that runs are comparable."""

    def __init__(
        self,
        dataset: ImageDataset,
        masks: MaskSampler,
        config: TrainConfig,
        device: torch.device,
        report_error: Callable[[str], None],
    ) -> None:
        self._device = device
        self._targets, self._masks = [], []
        for index in np.random.default_rng(0).permutation(len(dataset))[: config.run.validation_image_count]:
            try:
                image = torch.tensor(dataset.read(int(index)))
            except InpaintError as error:
                report_error(str(error))
                continue
            self._targets.append(crop_square(image, _SIZE, AugmentConfig(), (0, 0.5, 0.5)).numpy())
            self._masks.append(masks.sample(_SIZE, np.random.default_rng(index)))
        # LPIPS only if training has already downloaded its backbone.
        loss = config.loss
        self._use_lpips = uses_vgg(loss) and loss.backbone == "vgg16" and not loss.backbone_weights

    def __call__(self, generator: Generator, grid_path: Path) -> dict[str, float]:
        """The mean of each metric. The grid shows the input, the output and the target side by side."""
        if not self._targets:
            return {}
        network = TorchRunner(generator, self._device)
        targets, masks = np.stack(self._targets), np.stack(self._masks)
        outputs = np.stack(
            [
                composite_rgb(image, inpaint_regions(image, mask, network, network_only=True))
                for image, mask in zip(targets, masks, strict=True)
            ]
        )
        rows = np.concatenate([np.where(masks[..., None], np.uint8(255), targets), outputs, targets], axis=2)
        column_count = min(_GRID_COLUMN_COUNT, len(rows))
        row_count = min(_GRID_ROW_COUNT, len(rows) // column_count)
        columns = [np.concatenate(rows[index::column_count][:row_count]) for index in range(column_count)]
        write_png(grid_path, np.hstack(columns))
        scorer = MetricCalculator(self._device, "vgg" if self._use_lpips else None, features=False)
        metrics = scorer.compute(targets, masks, {"output": outputs})["output"]
        return {name: mean.mean for name, values in metrics.items() if (mean := estimate_mean(name, values))}
