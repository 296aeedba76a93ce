"""Training batches. A sample's image, augmentation and mask depend only on the seed and its index."""

import sys
from collections.abc import Generator
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.image_dataset import ImageDataset
from pgdg_inpaint.datasets.mask_generators import MaskSampler
from pgdg_inpaint.training.augmentation import (
    CropPosition,
    augment_batch,
    crop_square,
    sample_affine_matrix,
    sample_color_matrix,
)
from pgdg_inpaint.training.config import TrainConfig
from pgdg_inpaint.training.distributed import DistributedContext
from pgdg_inpaint.training.image_cache import ImageCache
from pgdg_inpaint.training.signals import ignore_stop_signals

_MAX_READ_ATTEMPTS = 1000


class Batch(NamedTuple):
    images: Tensor
    """(N, 3, H, W) in [0, 1]."""
    masks: Tensor
    """(N, 1, H, W), 1 where masked."""
    image_errors: list[str]
    """The error message of each unreadable image that was replaced."""
    mask_errors: dict[str, str]
    """The error message of each unreadable mask file found so far, by name."""


class _HostBatch(NamedTuple):
    """What a data loader worker returns."""

    crops: Tensor
    """(N, H, W, 3) uint8. Empty if the images are cached."""
    cached_crops: list[tuple[int, CropPosition]]
    masks: Tensor
    affine_matrices: Tensor
    color_matrices: Tensor
    image_errors: list[str]
    mask_errors: dict[str, str]


class _HostBatches(Dataset[_HostBatch | str]):
    """One rank's part of each step's batch. It holds no device tensor, since workers inherit it."""

    def __init__(
        self,
        dataset: ImageDataset,
        masks: MaskSampler,
        config: TrainConfig,
        batch_indices: range,
        cached_indices: frozenset[int],
    ) -> None:
        self._dataset, self._masks, self._config = dataset, masks, config
        self._batch_indices, self._cached_indices = batch_indices, cached_indices

    def __getitem__(self, step: int) -> _HostBatch | str:
        """A string is an error message. An exception in a worker would reach the user as a traceback."""
        config = self._config
        crops, cached_crops, parameters = [], [], []
        errors: list[str] = []
        try:
            for batch_index in self._batch_indices:
                sample_index = step * config.batch_size + batch_index
                rng = np.random.default_rng([config.seed, sample_index, 1])
                image_index, image = self._read_image(sample_index, rng, errors)
                position = (rng.random(), rng.random(), rng.random())
                if self._cached_indices:
                    cached_crops.append((image_index, position))
                else:
                    crops.append(crop_square(torch.tensor(image), config.size, config.augment, position))
                matrices = sample_affine_matrix(config.augment, rng), sample_color_matrix(config.augment, rng)
                parameters.append((self._masks.sample(config.size, rng), *matrices))
        except InpaintError as error:
            return str(error)
        masks, affine, color = (torch.from_numpy(np.stack(part)) for part in zip(*parameters, strict=True))
        stacked_crops = torch.stack(crops) if crops else torch.empty(0)
        return _HostBatch(stacked_crops, cached_crops, masks, affine, color, errors, dict(self._masks.errors))

    def _read_image(
        self, sample_index: int, rng: np.random.Generator, errors: list[str]
    ) -> tuple[int, NDArray[np.uint8] | None]:
        """The index of a readable image, and its pixels unless the dataset is cached."""
        epoch, epoch_index = divmod(sample_index, len(self._dataset))
        index = int(_compute_permutation(self._config.seed, epoch, len(self._dataset))[epoch_index])
        for _ in range(_MAX_READ_ATTEMPTS):
            if index in self._cached_indices:
                return index, None
            try:
                image = self._dataset.read(index)
                if not self._cached_indices:
                    return index, image
            except InpaintError as error:
                errors.append(str(error))
            index = int(rng.integers(len(self._dataset)))
        raise InpaintError(f"No training image is readable. {errors[-1]}")


def iter_batches(
    dataset: ImageDataset,
    masks: MaskSampler,
    config: TrainConfig,
    context: DistributedContext,
    cache: ImageCache,
    start_step: int = 0,
) -> Generator[Batch, None, None]:
    """This rank's batches on its device, from `start_step` on."""
    worker_count = context.get_default_worker_count() if config.run.workers is None else config.run.workers
    if worker_count:
        # Before the fork: a child that uses OpenCV's thread pool waits for threads that it did not inherit.
        cv2.setNumThreads(1)
    batch_indices = range(context.rank, config.batch_size, context.world_size)
    loader = DataLoader(
        _HostBatches(dataset, masks, config, batch_indices, frozenset(cache)),
        batch_size=None,
        sampler=count(start_step),
        num_workers=worker_count,
        pin_memory=context.device.type == "cuda",
        worker_init_fn=ignore_stop_signals,
        # With Python's fork server, each worker would import torch and copy the dataset's index.
        multiprocessing_context="fork" if worker_count and sys.platform == "linux" else None,
    )
    for batch in loader:
        if isinstance(batch, str):
            raise InpaintError(batch)
        crops, batch_masks, affine_matrices, color_matrices = (
            tensor.to(context.device, non_blocking=True)
            for tensor in (batch.crops, batch.masks, batch.affine_matrices, batch.color_matrices)
        )
        if cache:
            crops = torch.stack(
                [
                    crop_square(cache[index], config.size, config.augment, position)
                    for index, position in batch.cached_crops
                ]
            )
        images = augment_batch(crops, affine_matrices, color_matrices)
        yield Batch(images, batch_masks[:, None].float(), batch.image_errors, batch.mask_errors)


@lru_cache(maxsize=2)
def _compute_permutation(seed: int, epoch: int, image_count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch, 0]).permutation(image_count)
