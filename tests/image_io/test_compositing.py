"""Compositing of inpainted regions into arrays and Pillow images."""

import numpy as np
import pytest
from image_io.helpers import FILL_COLOR, create_box_mask, create_constant_regions, create_scene
from PIL import Image

from pgdg_inpaint.image_io.compositing import composite_regions, composite_rgb
from pgdg_inpaint.image_io.decoded_image import from_samples, get_max_value
from pgdg_inpaint.image_io.pillow_compositing import composite_pillow_image, extract_pillow_rgb

MASK = create_box_mask()


@pytest.mark.parametrize(("dtype", "max_value"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_composite_rgb_preserves_dtype_and_input(dtype, max_value):
    rgb = (create_scene() * (max_value / 255)).astype(dtype)
    rgb.flags.writeable = False
    result = composite_rgb(rgb, create_constant_regions(MASK))
    np.testing.assert_array_equal(result[~MASK], rgb[~MASK], strict=True)
    assert np.allclose(result[MASK], FILL_COLOR * (max_value / 255))


@pytest.mark.parametrize(
    "mode",
    ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "RGBa", "CMYK", "YCbCr", "HSV", "I", "F", "I;16"],
)
def test_composite_pillow_image_preserves_mode(mode):
    image = Image.fromarray(create_scene())
    if mode == "I;16":
        image = Image.fromarray(create_scene()[..., 0].astype(np.uint16) * 257)
    image = image.convert("P" if mode == "PA" else image.mode).convert(mode)
    before = np.array(image)
    result = composite_pillow_image(image, create_constant_regions(MASK, (102, 102, 102)))
    assert result.mode == mode
    np.testing.assert_array_equal(np.array(image), before)
    np.testing.assert_array_equal(np.array(result)[~MASK], before[~MASK])
    rgb = extract_pillow_rgb(result, np.zeros_like(MASK))
    assert np.abs(rgb[MASK] / get_max_value(rgb) - (0 if mode == "1" else 0.4)).max() < 0.02


def test_extract_pillow_rgb_ignores_colors_of_transparent_pixels():
    pixels = np.full((64, 96, 4), 255, np.uint8)
    pixels[:, 50:] = 0
    assert extract_pillow_rgb(Image.fromarray(pixels), MASK).min() == 255


def test_keep_is_neither_a_source_of_alpha_nor_marked_as_inpainted():
    keep = np.roll(MASK, 10, axis=1) & ~MASK
    pixels = np.dstack([create_scene(), np.where(keep, 255, 128).astype(np.uint8)])
    image = from_samples(np.rot90(pixels).copy(), orientation=6)
    composite_regions(image, create_constant_regions(MASK), keep=keep)
    np.testing.assert_array_equal(image.get_alpha(), pixels[..., 3])
    np.testing.assert_array_equal(image.inpainted_mask, np.rot90(MASK))
