"""Augmentation, the image cache and batch sampling."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from pgdg_inpaint.datasets.loading import open_dataset
from pgdg_inpaint.datasets.mask_generators import open_mask_sampler
from pgdg_inpaint.training.augmentation import (
    augment_batch,
    crop_square,
    sample_affine_matrix,
    sample_color_matrix,
)
from pgdg_inpaint.training.config import AugmentConfig
from pgdg_inpaint.training.distributed import DistributedContext
from pgdg_inpaint.training.image_cache import load_image_cache
from pgdg_inpaint.training.overrides import resolve_config
from pgdg_inpaint.training.sampling import iter_batches

CPU = torch.device("cpu")


def augment_image(image, config, seed):
    rng = np.random.default_rng(seed)
    matrices = (
        torch.tensor(sample(config, rng))[None] for sample in (sample_affine_matrix, sample_color_matrix)
    )
    return (
        augment_batch(torch.tensor(image)[None], *matrices)[0]
        .permute(1, 2, 0)
        .mul(255)
        .round()
        .byte()
        .numpy()
    )


def sample_batch(*assignments, data="sample", rank=0, world_size=1):
    config = resolve_config({"data": data, "preset": "compact", "size": 64, "batch_size": 4}, assignments)
    dataset = open_dataset(data, "all")
    cache = load_image_cache(dataset, CPU, config.run.cache_dataset)
    context = DistributedContext(CPU, rank, world_size)
    return next(iter_batches(dataset, open_mask_sampler("mixed"), config, context, cache, start_step=7))


def test_samples_depend_only_on_seed_and_index():
    whole = sample_batch("run.workers=1")
    for rank in (0, 1):
        part = sample_batch(rank=rank, world_size=2)
        assert_close(part.images, whole.images[rank::2])
        assert torch.equal(part.masks, whole.masks[rank::2])
    assert not torch.equal(sample_batch("seed=1").masks, whole.masks)


def test_cached_batch_equals_decoded_batch_with_unreadable_image(tmp_path):
    Image.effect_noise((90, 70), 60).save(tmp_path / "valid.png")
    (tmp_path / "truncated.jpg").write_bytes(b"\xff\xd8\xff")
    cached, decoded = (
        sample_batch(f"run.cache_dataset={flag}", data=str(tmp_path)) for flag in (True, False)
    )
    assert torch.equal(cached.images, decoded.images)
    assert cached.image_errors == decoded.image_errors != []


@pytest.mark.parametrize(("position", "top", "left"), [((0, 0, 0), 0, 0), ((0.5, 0.999, 0.999), 8, 24)])
def test_crop_at_native_scale_copies_pixels(position, top, left):
    image = torch.randint(256, (64, 80, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    config = AugmentConfig(min_crop_scale=0.875, max_crop_scale=0.875)
    assert torch.equal(crop_square(image, 56, config, position), image[top : top + 56, left : left + 56])


def test_turns_preserve_pixels_and_cover_three_rotations():
    image = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    config = AugmentConfig(horizontal_flip=False, turns=1)
    results = {augment_image(image, config, seed).tobytes() for seed in range(20)}
    assert results == {np.rot90(image, count).tobytes() for count in (1, 2, 3)}


def test_warp_moves_half_of_crops_slightly_without_empty_corners():
    image = np.full((96, 96, 3), 100, np.uint8)
    image[44:52, 44:52] = 250
    config = AugmentConfig(horizontal_flip=False, warp=0.15)
    results = [augment_image(image, config, seed) for seed in range(40)]
    assert 10 < sum(np.array_equal(result, image) for result in results) < 30
    for result in results:
        assert result.min() > 50
        assert np.abs(np.argwhere(result[..., 0] > 200).mean(0) - 47.5).max() <= 96 * 0.15 / 3 + 1
