import pickle

import cv2
import numpy as np
import pytest
from numpy.random import default_rng
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.mask_generators import open_mask_sampler, sample_object_shape

KINDS = ["mixed", "irregular", "center", "rectangle", "object", "large", "mixed-large", "mixed-face"]


def count_components(mask):
    return cv2.connectedComponents(mask.astype(np.uint8))[0] - 1


def write_bar_masks(directory, mask_ratios, hole_value=255):
    """Masks of 512 px whose top rows are masked."""
    for index, mask_ratio in enumerate(mask_ratios):
        mask = np.full((512, 512), 255 - hole_value, np.uint8)
        mask[: round(512 * mask_ratio)] = hole_value
        Image.fromarray(mask).save(directory / f"{index}.png")
    return str(directory)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [8, 67, 256])
def test_generated_mask_is_never_empty_or_full(kind, size):
    sampler = open_mask_sampler(kind)
    for seed in range(40):
        mask = sampler.sample(size, default_rng(seed))
        assert mask.shape == (size, size) and mask.dtype == np.bool_
        assert 0 < mask.mean() < 1


@pytest.mark.parametrize("kind", KINDS)
def test_generated_mask_depends_only_on_rng(kind):
    sampler = open_mask_sampler(kind)
    sampler.sample(64, default_rng(9))
    copy = pickle.loads(pickle.dumps(open_mask_sampler(kind)))
    assert np.array_equal(sampler.sample(64, default_rng(1)), copy.sample(64, default_rng(1)))


@pytest.mark.parametrize("kind", ["mixed", "irregular", "object", "large"])
@pytest.mark.parametrize("ratio", [(0, 0.01), (0.3, 0.4), (0.3, 0.3002), (0.55, 0.6), (0.9, 1)])
def test_mask_ratio_is_within_requested_range(kind, ratio):
    mask_ratios = [open_mask_sampler(kind).sample(128, default_rng(seed), ratio).mean() for seed in range(25)]
    assert ratio[0] <= min(mask_ratios) and max(mask_ratios) <= ratio[1]
    assert min(mask_ratios) > 0 and max(mask_ratios) < 1


def test_irregular_masks_span_5_to_60_percent_and_half_avoid_the_border():
    masks = np.stack([open_mask_sampler("irregular").sample(100, default_rng(seed)) for seed in range(200)])
    mask_ratios = masks.mean((1, 2))
    assert 0.05 <= mask_ratios.min() < 0.1 and 0.55 < mask_ratios.max() <= 0.6
    avoids_border = masks[:, 10:-10, 10:-10].sum((1, 2)) == masks.sum((1, 2))
    assert 0.35 < avoids_border.mean() < 0.7


def test_large_masks_span_15_to_80_percent_and_are_thick():
    masks = np.stack([open_mask_sampler("large").sample(128, default_rng(seed)) for seed in range(100)])
    ratios = masks.mean((1, 2))
    assert 0.15 <= ratios.min() < 0.2 and 0.75 < ratios.max() <= 0.8
    for mask in masks:
        opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        assert opened.sum() > 0.9 * mask.sum()


def test_center_and_rectangle_sizes_match_paper():
    expected = np.zeros((256, 256), bool)
    expected[64:192, 64:192] = True
    assert np.array_equal(open_mask_sampler("center").sample(256, default_rng(0)), expected)
    for seed in range(30):
        mask = open_mask_sampler("rectangle").sample(256, default_rng(seed), (0.1, 0.2))
        height, width = mask.any(1).sum(), mask.any(0).sum()
        assert min(height, width) >= 64 and max(height, width) <= 128
        assert mask.sum() == height * width and 0.1 <= mask.mean() <= 0.2


def test_object_shape_is_connected_and_has_requested_size():
    for seed in range(30):
        shape = sample_object_shape(150, default_rng(seed))
        assert max(shape.shape) == 150 and count_components(shape) == 1
        assert count_components(open_mask_sampler("object").sample(128, default_rng(seed))) == 1


@pytest.mark.parametrize(
    ("kind", "ratio"), [("center", (0.3, 0.4)), ("rectangle", (0.3, 0.4)), ("irregular", (0.30001, 0.30002))]
)
def test_unsatisfiable_ratio_is_rejected(kind, ratio):
    with pytest.raises(InpaintError, match=f"{ratio[0]}-{ratio[1]}"):
        open_mask_sampler(kind).sample(64, default_rng(0), ratio)


def test_unknown_generator_and_empty_directory_are_rejected(tmp_path):
    with pytest.raises(InpaintError, match="irregular"):
        open_mask_sampler("iregular")
    with pytest.raises(InpaintError, match="no masks"):
        open_mask_sampler(str(tmp_path))


@pytest.mark.parametrize("hole_value", [255, 0])
def test_mask_directory_samples_by_ratio_in_either_polarity(tmp_path, hole_value):
    sampler = pickle.loads(
        pickle.dumps(open_mask_sampler(write_bar_masks(tmp_path, [0, 0.125, 0.25, 0.625], hole_value)))
    )
    assert {sampler.sample(64, default_rng(seed)).mean() for seed in range(30)} == {0.125, 0.25, 0.625}
    assert {sampler.sample(64, default_rng(seed), (0.6, 0.7)).mean() for seed in range(5)} == {0.625}
    with pytest.raises(InpaintError, match=r"0\.4-0\.5 at 64 px.*62\.5%"):
        sampler.sample(64, default_rng(0), (0.4, 0.5))


def test_mask_directory_with_large_white_holes_is_not_inverted(tmp_path):
    assert open_mask_sampler(write_bar_masks(tmp_path, [0.625])).sample(64, default_rng(0)).mean() == 0.625
    assert (
        open_mask_sampler(write_bar_masks(tmp_path, [0.875]), "white").sample(64, default_rng(0)).mean()
        == 0.875
    )
