"""The alpha of a hole that touches the outline of a cutout."""

import cv2
import numpy as np
import pytest
from image_io.helpers import create_constant_regions
from PIL import Image

from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.image_io.compositing import composite_regions
from pgdg_inpaint.image_io.decoded_image import from_samples
from pgdg_inpaint.image_io.pillow_compositing import composite_pillow_image

Y, X = np.mgrid[:200, :200]
# These are signed distances, positive inside.
DISK, HALF_PLANE = 70 - np.hypot(X - 100, Y - 110), (Y - 80 + 0.3 * (X - 100)) / 1.044
BAND = 12 - np.abs(X - 80 - 0.2 * Y)


def render_alpha(distances, edge_width=1):
    return np.rint(255 * np.clip(0.5 + distances / edge_width, 0, 1)).astype(np.uint8)


def create_disk_mask(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def inpaint_alpha(alpha, mask, keep=None):
    image = from_samples(np.dstack([alpha] * 4))
    composite_regions(image, create_constant_regions(mask), keep=keep)
    return image.pixels[..., 3]


def assert_has_outline(alpha, distances):
    assert (alpha[distances > 2] == 255).all() and not alpha[distances < -2].any()


@pytest.mark.parametrize(
    ("distances", "mask"),
    [
        (DISK, create_disk_mask(100, 56, 20)),
        (DISK, create_disk_mask(100, 59.5, 20)),
        (DISK, create_disk_mask(100, 28, 22)),
        (HALF_PLANE, create_disk_mask(100, 105, 35)),
        (HALF_PLANE, create_disk_mask(5, 120, 20)),
        (BAND, create_disk_mask(100, 100, 25)),
    ],
    ids=["mostly inside", "tangent", "mostly outside", "straight", "at image border", "across thin part"],
)
def test_blemish_leaves_no_notch_or_spike(distances, mask):
    assert_has_outline(inpaint_alpha(render_alpha(distances), mask), distances)


def test_feathered_outline_keeps_its_profile():
    alpha = render_alpha(DISK, edge_width=12)
    assert np.abs(inpaint_alpha(alpha, create_disk_mask(100, 56, 24)) - alpha.astype(int)).max() < 25


@pytest.mark.parametrize("baseline", [32, 70], ids=["on background", "across outline"])
def test_watermark_leaves_no_silhouette(baseline):
    text = cv2.putText(np.zeros((200, 200), np.uint8), "SAMPLE", (5, baseline), 0, 1.2, 255, 4)
    alpha, mask = render_alpha(DISK), dilate_mask(text > 0, 2)
    result = inpaint_alpha(np.maximum(alpha, text), mask)
    assert_has_outline(result, DISK)
    np.testing.assert_array_equal(result, inpaint_alpha(alpha, mask))


@pytest.mark.parametrize("mode", ["P", "RGBa", "LA"])
def test_outline_is_continued_in_pillow_mode(mode):
    image = Image.fromarray(np.dstack([(DISK > 0) * np.uint8(255)] * 4)).convert(mode)
    result = composite_pillow_image(image, create_constant_regions(create_disk_mask(100, 56, 20)))
    assert_has_outline(np.asarray(result.convert("RGBA"))[..., 3], DISK)


@pytest.mark.parametrize("seed", range(12))
def test_alpha_under_mask_and_keep_is_not_read(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 9, 60, 120], 2).tolist()
    field, hole_field, keep_field = (cv2.resize(rng.normal(size=(4, 4)), size) for _ in range(3))
    mask = hole_field >= np.quantile(hole_field, 0.8)
    keep, alpha = (keep_field > 1) & ~mask, render_alpha(20 * field)
    altered = np.where(mask | keep, ~alpha, alpha)
    np.testing.assert_array_equal(
        inpaint_alpha(altered, mask, keep)[mask], inpaint_alpha(alpha, mask, keep)[mask]
    )
