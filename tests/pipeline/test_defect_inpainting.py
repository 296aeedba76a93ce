"""The batched path for many specks and scratches, which runs no network."""

import cv2
import numpy as np
import pytest

from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.image_io.compositing import composite_rgb
from pgdg_inpaint.pipeline import inpaint_regions
from pgdg_inpaint.pipeline.defect_groups import find_defect_groups

SHAPE = (601, 703)


def create_speck_mask(seed=0, count=300, max_radius=6):
    rng, mask = np.random.default_rng(seed), np.zeros(SHAPE, np.uint8)
    for center in [*rng.integers(SHAPE[::-1], size=(count, 2)).tolist(), (0, 0), (SHAPE[1] - 1, 300)]:
        cv2.circle(mask, center, int(rng.integers(max_radius + 1)), 1, -1)
    return mask > 0


def create_scratch_mask():
    mask = np.zeros(SHAPE, np.uint8)
    for left in range(0, 600, 100):
        cv2.line(mask, (left, 0), (left + 90, 600), 1, 3)
    return mask > 0


def create_grain_image(sigma):
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 1, SHAPE), None, sigma)
    return (128 + 6 * grain / grain.std()).round().astype(np.uint8)[..., None].repeat(3, 2)


def predict_gray(image, mask):
    return np.where(mask[..., None], np.float32(0.5), image)


@pytest.mark.parametrize("sigma", [0.3, 1])
@pytest.mark.parametrize("mask", [create_speck_mask(), create_scratch_mask()], ids=["specks", "scratches"])
def test_defects_keep_grain(mask, sigma):
    image = create_grain_image(sigma)
    result = composite_rgb(image, inpaint_regions(image, mask, network=None))
    interior = ~dilate_mask(~mask, 1)
    expected, actual = (cv2.Laplacian(array, cv2.CV_32F)[interior].std() for array in (image, result))
    assert 0.6 < actual / expected < 1.3


def test_defects_continue_diagonal_edges():
    rows, columns = np.indices(SHAPE)
    image = np.where((rows + columns) % 80 < 40, 60, 200).astype(np.uint8)[..., None].repeat(3, 2)
    image, mask = cv2.GaussianBlur(image, None, 1), create_speck_mask()
    result = composite_rgb(image, inpaint_regions(image, mask, network=None))
    isotropic = cv2.inpaint(image, mask.view(np.uint8), 3, cv2.INPAINT_TELEA)
    error, isotropic_error = (np.abs(array.astype(int) - image)[mask].mean() for array in (result, isotropic))
    assert error < isotropic_error / 2


@pytest.mark.parametrize("seed", range(3))
def test_defects_are_covered_once_without_reading_unknown_pixels(seed):
    image, mask, keep = create_grain_image(0.5), create_speck_mask(seed), np.zeros(SHAPE, bool)
    mask[100:160, 100:180] = True
    keep[300:400, 300:500] = True
    mask &= ~keep
    regions = inpaint_regions(image, mask, predict_gray, keep=keep)
    counts = np.zeros(SHAPE, int)
    for region in regions:
        counts[region.box] += region.mask
    np.testing.assert_array_equal(counts, mask)
    altered = np.where((mask | keep)[..., None], ~image, image)
    altered_regions = inpaint_regions(altered, mask, predict_gray, keep=keep, threads=2)
    np.testing.assert_array_equal(composite_rgb(image, altered_regions), composite_rgb(image, regions))


def test_find_defect_groups_excludes_thick_hole_and_few_specks():
    mask = create_speck_mask()
    mask[100:160, 100:180] = True
    groups = find_defect_groups(mask, mask)
    mask[groups.rows, groups.columns] = False
    assert mask[100:160, 100:180].all()
    assert not mask[250:].any()
    assert find_defect_groups(*[create_speck_mask(count=8)] * 2) is None
    assert find_defect_groups(*[create_speck_mask(count=20)] * 2) is not None
