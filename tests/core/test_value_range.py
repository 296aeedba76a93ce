"""High-bit-depth images with a narrow value range are inpainted as well as full-range ones."""

import numpy as np
import pytest
from image_io.helpers import compute_psnr, create_box_mask, create_scene
from PIL import Image

from pgdg_inpaint import Inpainter, InpaintError
from pgdg_inpaint.core.value_range import find_narrow_range

IMAGE, MASK = create_scene(128, 128), create_box_mask(128, 128)


@pytest.fixture(scope="module")
def inpainter():
    return Inpainter(threads=1)


@pytest.mark.parametrize(
    ("dtype", "span", "offset"),
    [(np.uint16, 1023, 0), (np.uint16, 4095, 0), (np.uint16, 300, 30000), (np.float32, 1e-4, 0)],
)
@pytest.mark.parametrize("has_hot_pixels", [False, True])
def test_fill_of_narrow_range_matches_full_range(inpainter, dtype, span, offset, has_hot_pixels):
    narrow = (IMAGE * (span / 255) + offset).astype(dtype)
    if has_hot_pixels:
        narrow[100, ::20] = 65535 if dtype == np.uint16 else 1
    actual = (inpainter.fill(narrow, MASK, network_only=True) - np.float64(offset)) * 255 / span
    assert compute_psnr(actual[MASK], inpainter.fill(IMAGE, MASK, network_only=True)[MASK]) > 33


def test_fill_of_ten_bit_image_stays_within_ten_bits(inpainter):
    assert inpainter.fill(np.minimum(IMAGE.astype(np.uint16) * 8, 1023), MASK).max() == 1023


def test_find_narrow_range_skips_eight_bit_and_full_range_images():
    assert find_narrow_range(IMAGE // 16, MASK) is None
    assert find_narrow_range(IMAGE * np.uint16(257), MASK) is None


@pytest.mark.parametrize(
    ("dtype", "scale", "offset", "masked_values"),
    [
        (np.float32, 1 / 255, 0, (200, -5, 1e30, np.nan, np.inf)),
        (np.float32, 1e-7, 0, (1,)),
        (np.float32, 1000, -1e5, (np.nan,)),
        (np.int32, 1, 0, (-1, 70000)),
        (np.int32, 1, 2**30, (0,)),
        (np.uint16, 4, 0, (65535,)),
    ],
)
def test_fill_of_high_bit_depth_pillow_image_ignores_masked_pixels(
    inpainter, dtype, scale, offset, masked_values
):
    values = (IMAGE[..., 0] * np.float64(scale) + offset).astype(dtype)
    expected = np.asarray(inpainter.fill(Image.fromarray(values), MASK))
    np.testing.assert_array_equal(expected[~MASK], values[~MASK], strict=True)
    assert compute_psnr((expected[MASK] - np.float64(offset)) / scale, IMAGE[MASK][:, 0]) > 17
    for value in masked_values:
        values[MASK] = value
        np.testing.assert_array_equal(np.asarray(inpainter.fill(Image.fromarray(values), MASK)), expected)


def test_fill_rejects_nan_outside_mask(inpainter):
    with pytest.raises(InpaintError, match="finite values outside the mask"):
        inpainter.fill(Image.fromarray(np.where(MASK, 0, np.nan).astype(np.float32)), MASK)
