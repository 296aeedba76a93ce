"""The halo detector behind `--grow auto`."""

import cv2
import numpy as np
import pytest
from image_io.helpers import create_scene
from PIL import Image, ImageDraw, ImageFont

from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.masks.halo import grow_over_halo

SIZE = 200


def draw_disk(center=(100, 100), radius=30, size=SIZE):
    return cv2.circle(np.zeros((size, size), np.uint8), center, radius, 1, -1) > 0


def composite_color(background, alpha, color=(255, 0, 255)):
    return np.rint(background * (1 - alpha[..., None]) + alpha[..., None] * color).astype(np.uint8)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("overhang", "sigma"), [(0, 0.7), (0, 1.5), (0, 2.5), (1, 0.5), (3, 1), (5, 0.5)])
def test_grow_over_halo_covers_object_edge(seed, overhang, sigma):
    mask = draw_disk()
    alpha = cv2.GaussianBlur(dilate_mask(mask, overhang).astype(np.float32), None, sigma)
    grown, width = grow_over_halo(composite_color(create_scene(SIZE, SIZE, seed), alpha), mask)
    assert grown[alpha > 0.05].all() and not grown[~dilate_mask(mask, width + 1)].any()
    assert 0 < width <= overhang + 2 * sigma + 2


def test_grow_over_halo_covers_wide_halo_in_large_image():
    mask = draw_disk((700, 700), 200, size=1400)
    object_mask = dilate_mask(mask, 9)
    image = np.where(object_mask[..., None], np.uint8(20), np.tile(create_scene(SIZE, SIZE), (7, 7, 1)))
    assert grow_over_halo(image, mask)[0][object_mask].all()


@pytest.mark.parametrize("font_size", [12, 20, 40])
def test_grow_over_halo_covers_antialiasing_of_caption(font_size):
    canvas = Image.new("L", (SIZE, SIZE))
    ImageDraw.Draw(canvas).text(
        (10, 60), "Summer in Rome\nwith friends", 255, ImageFont.load_default(font_size)
    )
    alpha = np.array(canvas) / 255
    grown, width = grow_over_halo(
        composite_color(create_scene(SIZE, SIZE), alpha, (255, 255, 255)), alpha > 0.5
    )
    assert grown[alpha > 0.05].mean() > 0.995 and width <= 5


@pytest.mark.parametrize("has_halo", [True, False])
def test_grow_over_halo_extends_sample_to_all_specks(has_halo):
    centers = np.zeros((1000, 1000), bool)
    centers[20::32, 20::32] = True
    specks = dilate_mask(centers, 4)
    mask = dilate_mask(centers, 3 if has_halo else 6)
    grown, width = grow_over_halo(np.where(specks[..., None], 250, [60, 70, 80]).astype(np.uint8), mask)
    assert grown[specks].all() and bool(width) == has_halo


def test_grow_over_halo_grows_only_component_with_halo():
    tight, loose = draw_disk((50, 50), 25), draw_disk((140, 140), 35)
    image = composite_color(
        create_scene(SIZE, SIZE), (dilate_mask(tight, 2) | draw_disk((140, 140), 25)).astype(float)
    )
    grown, _ = grow_over_halo(image, tight | loose)
    assert grown[dilate_mask(tight, 2)].all()
    np.testing.assert_array_equal(grown[90:], loose[90:])


@pytest.mark.parametrize("seed", range(20))
def test_grow_over_halo_keeps_random_mask(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, SIZE, (6, 2))
    mask = cv2.polylines(np.zeros((SIZE, SIZE), np.uint8), [points], False, 1, int(rng.integers(1, 30))) > 0
    image = create_scene(SIZE, SIZE, seed)
    image[mask] = rng.integers(0, 256, 3)
    grown, width = grow_over_halo(image, mask)
    assert width == 0
    np.testing.assert_array_equal(grown, mask)


@pytest.mark.parametrize("box", [np.s_[63:100, 20:180], np.s_[150:, :], np.s_[120:, 120:]])
def test_grow_over_halo_ignores_horizon_and_gradient(box):
    image = np.repeat(np.indices((SIZE, SIZE), np.uint8)[0][..., None], 3, axis=2)
    image[:60] = 250
    mask = np.zeros((SIZE, SIZE), bool)
    mask[box] = True
    assert grow_over_halo(image, mask)[1] == 0


@pytest.mark.parametrize("shape", [(1, 2), (3, 1), (5, 5), (2, 3000)])
def test_grow_over_halo_keeps_mask_without_room_for_rays(shape):
    mask = np.zeros(shape, bool)
    mask[0, 0] = True
    assert grow_over_halo(np.zeros((*shape, 3), np.uint16), mask)[1] == 0


@pytest.mark.parametrize(("gain", "offset"), [(4, 0), (16, 0), (1, 30000), (257, 0)])
@pytest.mark.parametrize("has_halo", [False, True])
def test_grow_over_halo_is_independent_of_value_range(gain, offset, has_halo):
    mask, image = draw_disk(), create_scene(SIZE, SIZE)
    if has_halo:
        image = composite_color(image, cv2.GaussianBlur(dilate_mask(mask, 3).astype(np.float32), None, 1))
    expected_mask, expected_width = grow_over_halo(image, mask)
    actual_mask, actual_width = grow_over_halo(image.astype(np.uint16) * gain + offset, mask)
    assert (actual_width > 0) == has_halo and actual_width == expected_width
    np.testing.assert_array_equal(actual_mask, expected_mask)


@pytest.mark.parametrize("mask", [draw_disk(), np.ones((SIZE, SIZE), bool)], ids=["disk", "full"])
def test_grow_over_halo_keeps_mask_on_constant_16_bit_image(mask):
    assert grow_over_halo(np.full((SIZE, SIZE, 3), 500, np.uint16), mask)[1] == 0
