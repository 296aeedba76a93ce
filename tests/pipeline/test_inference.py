"""The pipeline with mock networks, so that results do not depend on model weights."""

import threading

import cv2
import numpy as np
import pytest

from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.image_io.compositing import composite_rgb
from pgdg_inpaint.metrics.pixels import compute_detail_ratio
from pgdg_inpaint.pipeline import inpaint_regions
from pgdg_inpaint.pipeline.halo_exclusion import extend_mask_over_halo
from pgdg_inpaint.pipeline.regions import plan_regions
from pgdg_inpaint.pipeline.texture_transfer import _suppress_outliers


def predict_local_mean(image, mask):
    """A mock network that predicts the mean of the nearby known pixels."""
    known = (~mask).astype(np.float32)
    sums = sum(
        weight * cv2.GaussianBlur(np.dstack([image * known[..., None], known]), None, sigma)
        for sigma, weight in ((3, 1), (16, 0.01))
    )
    return np.where(mask[..., None], sums[..., :3] / np.maximum(sums[..., 3:], 1e-12), image)


def inpaint_image(image, mask, network=predict_local_mean, **options):
    return composite_rgb(image, inpaint_regions(image, mask, network, **options))


def create_disk_mask(size, radius):
    return cv2.circle(np.zeros((size, size), np.uint8), (size // 2, size // 2), radius, 1, -1).astype(bool)


def create_noise_image(size, noise_sigma, level=128):
    noise = np.random.default_rng(0).normal(level, noise_sigma, (size, size, 1))
    return noise.clip(0, 255).round().astype(np.uint8).repeat(3, 2)


@pytest.mark.parametrize(("size", "radius"), [(200, 25), (600, 50), (1100, 110)])
@pytest.mark.parametrize("noise_sigma", [2, 20])
def test_texture_transfer_matches_context_noise_at_any_scale(size, radius, noise_sigma):
    image, mask = create_noise_image(size, noise_sigma), create_disk_mask(size, radius)
    assert compute_detail_ratio(image, inpaint_image(image, mask, network_only=True), mask) < 0.3
    assert 0.7 < compute_detail_ratio(image, inpaint_image(image, mask), mask) < 1.3


def test_texture_transfer_keeps_16_bit_precision():
    image, mask = create_noise_image(600, 8), create_disk_mask(600, 50)
    result_16_bit = inpaint_image(image.astype(np.uint16) * 257, mask)
    assert 0.7 < compute_detail_ratio(image, (result_16_bit // 257).astype(np.uint8), mask) < 1.3
    assert (result_16_bit[mask] % 257).any()


def test_texture_transfer_adds_no_noise_to_flat_area_beside_texture():
    image = create_noise_image(256, 25, level=70)
    image[:150] = (120, 170, 230)
    mask = np.roll(create_disk_mask(256, 30), -45, axis=0)
    assert np.abs(inpaint_image(image, mask)[mask].astype(int) - (120, 170, 230)).max() <= 2


@pytest.mark.parametrize("seed", range(3))
def test_texture_transfer_matches_local_energy(seed):
    image, mask = create_noise_image(1600, 1), np.zeros((1600, 1600), bool)
    image[900:] += 15
    image[900::4] -= 40
    image[902::4] += 40
    mask[560:1000, 600:1000] = True

    def predict_stripe_color(image, window_mask):
        return np.where(window_mask[..., None], np.float32(143 / 255), image)

    smooth_area = inpaint_image(image, mask, predict_stripe_color, seed=seed)[560:720, 600:1000]
    assert np.diff(smooth_area.astype(int), axis=0).std() < 3


def test_suppress_outliers_keeps_outlier_only_if_predicted():
    transferred = create_noise_image(64, 2).astype(np.float32) - 128
    outlier = np.s_[30:32, 27:37]
    transferred[outlier] = -40
    assert np.abs(_suppress_outliers(transferred, 0 * transferred)[outlier]).max() < 15
    assert np.abs(_suppress_outliers(transferred, transferred)[outlier]).min() > 39


def predict_dark_spot(image, mask):
    """A mock network that predicts a blurry dark spot at the center of the hole."""
    spot = cv2.GaussianBlur(cv2.erode(mask.astype(np.float32), np.ones((25, 25))), None, 3)
    return predict_local_mean(image, mask) * (1 - 0.3 * spot[..., None] / spot.max())


@pytest.mark.parametrize(("size", "radius"), [(256, 22), (1024, 88)])
def test_face_mode_preserves_predicted_feature(size, radius):
    image, mask, spot_mask = (
        create_noise_image(size, 2, level=180),
        create_disk_mask(size, radius),
        create_disk_mask(size, radius // 6),
    )
    predicted_mean = inpaint_image(image, mask, predict_dark_spot, network_only=True)[spot_mask].mean()
    assert predicted_mean < 140
    assert inpaint_image(image, mask, predict_dark_spot, face_input_size=256)[
        spot_mask
    ].mean() == pytest.approx(predicted_mean, abs=6)


@pytest.mark.parametrize("shape", [(200, 200), (360, 360), (720, 720), (1024, 1024), (1500, 1000)])
def test_face_mode_resizes_whole_image_to_training_size(shape):
    size = min(shape)
    image, mask = np.full((*shape, 3), 180, np.uint8), np.zeros(shape, bool)
    mask[size * 4 // 10 : size // 2, size * 3 // 10 : size * 9 // 20] = True
    network_inputs = []

    def record_call(image, window_mask):
        network_inputs.append((*window_mask.shape, window_mask.mean()))
        return predict_local_mean(image, window_mask)

    assert np.abs(inpaint_image(image, mask, record_call, face_input_size=256).astype(int) - 180).max() <= 1
    assert network_inputs == [pytest.approx((256 * shape[0] // size, 256, mask.mean()), abs=0.004)]


def test_face_mode_keeps_small_hole_at_native_scale():
    (region,) = plan_regions(create_disk_mask(2000, 12), face_input_size=256)
    assert (region.scale, region.resize_factor) == (1, 1)


def test_face_mode_transfers_high_band_but_not_mid_band():
    image, mask, center_mask = (
        create_noise_image(256, 6),
        create_disk_mask(256, 22),
        create_disk_mask(256, 14),
    )
    mid_band = cv2.GaussianBlur(np.random.default_rng(1).normal(0, 100, (256, 256)), None, 2.5)
    image = (image + mid_band[..., None]).round().astype(np.uint8)
    prediction = inpaint_image(image, mask, network_only=True)
    scene, face = (inpaint_image(image, mask, face_input_size=size) for size in (None, 256))
    added_amplitudes = [
        cv2.GaussianBlur(result - prediction.astype(float), None, 2)[center_mask].std()
        for result in (scene, face)
    ]
    assert added_amplitudes[1] < added_amplitudes[0] / 2
    assert compute_detail_ratio(image, face, mask) > 0.6


def test_texture_transfer_continues_stripes_to_hole_center():
    image = create_noise_image(256, 3)
    image[np.arange(256) % 10 < 2] += 80
    mask, center_mask = create_disk_mask(256, 36), create_disk_mask(256, 16)
    assert (
        np.corrcoef(inpaint_image(image, mask)[center_mask].ravel(), image[center_mask].ravel())[0, 1] > 0.95
    )


def test_patch_voting_corrects_color_of_large_hole_at_native_scale():
    image, mask = create_noise_image(256, 3, level=60), create_disk_mask(256, 60)

    def predict_constant_gray(image, window_mask):
        return np.where(window_mask[..., None], np.float32(0.33), image)

    assert inpaint_image(image, mask, predict_constant_gray, network_only=True)[mask].mean() > 80
    assert inpaint_image(image, mask, predict_constant_gray)[mask].mean() < 72


def test_texture_transfer_preserves_predicted_structure_without_exemplar():
    face = create_noise_image(256, 2, level=180)
    cv2.circle(face, (128, 128), 6, (20, 20, 20), 2)
    mask = create_disk_mask(256, 25)
    inpainted = inpaint_image(face, mask, lambda image, mask: face.astype(np.float32) / 255)
    assert np.abs(inpainted.astype(int) - face)[118:138, 118:138].mean() < 4


def test_inpaint_regions_joins_tiles_without_seam():
    image = np.linspace(40, 220, 3000).astype(np.uint8)[None, :, None].repeat(700, 0).repeat(3, 2)
    mask = np.zeros((700, 3000), bool)
    mask[300:310] = mask[400:410] = True
    regions = inpaint_regions(image, mask, predict_local_mean)
    assert len(regions) > 1
    assert np.abs(composite_rgb(image, regions).astype(int) - image).max() <= 2


@pytest.mark.parametrize(("size", "radius", "halo_width"), [(200, 25, 1), (200, 25, 3), (900, 100, 4)])
def test_inpaint_regions_excludes_halo_from_context(size, radius, halo_width):
    image, mask = create_noise_image(size, 4), create_disk_mask(size, radius)
    image[dilate_mask(mask, halo_width)] = (230, 20, 20)
    assert np.abs(inpaint_image(image, mask)[mask].mean(axis=0) - 128).max() < 3


def test_extend_mask_over_halo_keeps_mask_without_halo():
    image, mask = create_noise_image(200, 10), create_disk_mask(200, 40)
    image[:, 100:] //= 3  # an edge that crosses the hole
    np.testing.assert_array_equal(extend_mask_over_halo(image, mask), mask)


def test_inpaint_regions_interpolates_small_components_without_network():
    image, mask = create_noise_image(900, 3), np.zeros((900, 900), bool)
    mask[::97, ::89] = True
    mask = dilate_mask(mask, 3)
    assert np.abs(inpaint_image(image, mask, network=None)[mask].astype(int) - 128).max() < 15


@pytest.mark.parametrize("spacing", [2, 4, 7])
def test_inpaint_regions_keeps_context_between_masked_scan_lines(spacing):
    image, mask = np.full((900, 900, 3), (40, 120, 220), np.uint8), create_disk_mask(900, 90)
    mask[::spacing] = True
    assert np.abs(inpaint_image(image, mask).astype(int) - image).max() <= 2


def test_inpaint_regions_with_threads_matches_sequential_result():
    image, mask = create_noise_image(1400, 10), np.zeros((1400, 1400), np.uint8)
    for center in ((200, 1200), (1200, 200)):
        cv2.circle(mask, center, 40, 1, -1)
    # The line is split into tiles, each of which depends on its neighbor.
    cv2.line(mask, (0, 0), (1400, 1400), 1, 14)
    thread_ids = set()

    def record_call(image, window_mask):
        thread_ids.add(threading.get_ident())
        return predict_local_mean(image, window_mask)

    assert np.array_equal(
        inpaint_image(image, mask > 0, record_call, threads=3), inpaint_image(image, mask > 0)
    )
    assert len(thread_ids) > 1
