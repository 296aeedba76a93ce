import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from pgdg_inpaint import Inpainter
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.masks.defects import DEFECT_KINDS, find_defects


def draw_defects(image, kind, value=250, scale=1):
    """Return `image` with defects of `kind`, and their mask."""
    rng = np.random.default_rng(0)
    alpha = Image.new("L", image.shape[1::-1])
    draw = ImageDraw.Draw(alpha)
    if kind == "dust":
        for center in rng.uniform(0, alpha.size, (60, 2)):
            draw.circle(tuple(center), rng.uniform(1.5, 3.5) * scale, 255)
    elif kind == "scratches":
        for top, bottom in rng.uniform(0, alpha.width, (4, 2)):
            draw.line((top, 0, bottom, alpha.height), 255, 2 * scale)
    else:
        draw.text((20 * scale, 180 * scale), "Lisbon 1998", 255, ImageFont.load_default(36 * scale))
    damaged = Image.fromarray(image)
    damaged.paste((value,) * 3, mask=alpha)
    return np.asarray(damaged), np.asarray(alpha) > 32


def assert_masks_match(mask, expected, tolerance):
    assert mask[expected].mean() > 0.8
    assert dilate_mask(expected, tolerance)[mask].mean() > 0.9


@pytest.fixture(scope="module")
def photo():
    return data.chelsea()


@pytest.mark.parametrize("kind", DEFECT_KINDS)
@pytest.mark.parametrize("value", [5, 250])
def test_fill_of_detected_defects_gains_6_db(photo, kind, value):
    damaged, _ = draw_defects(photo, kind, value)
    restored = Inpainter(device="cpu", threads=1).fill(damaged, find_defects(damaged, [kind]))
    assert cv2.PSNR(restored, photo) - cv2.PSNR(damaged, photo) > 6


@pytest.mark.parametrize("kind", DEFECT_KINDS)
def test_find_defects_finds_large_defects_in_high_resolution_scan(photo, kind):
    enlarged = cv2.resize(photo, None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC)
    damaged, expected = draw_defects(enlarged, kind, scale=5)
    assert_masks_match(find_defects(damaged, [kind]), expected, tolerance=15)


def test_find_defects_masks_glyphs_and_not_their_box(photo):
    damaged, expected = draw_defects(photo, "text")
    mask = find_defects(damaged, ["text"])
    assert mask[expected].all()
    assert dilate_mask(expected, 4)[mask].mean() > 0.98


@pytest.mark.parametrize("load_photo", [data.chelsea, data.coffee, data.astronaut, data.hubble_deep_field])
def test_find_defects_ignores_whiskers_highlights_hair_and_stars(load_photo):
    assert find_defects(load_photo(), DEFECT_KINDS).mean() < 2e-4


def test_find_defects_returns_union_of_requested_kinds(photo):
    dusty, dust = draw_defects(photo, "dust")
    damaged, text = draw_defects(dusty, "text")
    dust_mask, text_mask = (find_defects(damaged, [kind]) for kind in ("dust", "text"))
    assert dust_mask[text].mean() < 0.1
    assert text_mask[dust].mean() < 0.2
    assert np.array_equal(find_defects(damaged, ["text", "dust", "text"]), dust_mask | text_mask)


@pytest.mark.parametrize("gain", [257, 16, 4])
def test_find_defects_accepts_16_12_and_10_bit_data(photo, gain):
    damaged, expected = draw_defects(photo, "dust")
    assert_masks_match(find_defects(damaged.astype(np.uint16) * gain, ["dust"]), expected, tolerance=2)


@pytest.mark.parametrize("box", [np.s_[100:250, 200:], np.s_[:, :60], np.s_[10:10, :]])
def test_find_defects_marks_only_pixels_within_box(photo, box):
    damaged, expected = draw_defects(photo, "dust")
    mask = find_defects(damaged, ["dust"], within=box)
    assert mask.sum() == mask[box].sum()
    assert (mask & expected).sum() >= 0.8 * expected[box].sum()


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (1, 2100), (700, 3), (17, 33)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_find_defects_returns_empty_mask_for_constant_image(shape, dtype):
    mask = find_defects(np.full((*shape, 3), 128, dtype), DEFECT_KINDS)
    assert (mask.shape, mask.dtype, mask.any()) == (shape, np.bool_, False)


def test_find_defects_accepts_read_only_strided_array(photo):
    view = draw_defects(photo, "dust")[0][::-1, ::-1]
    assert np.array_equal(find_defects(view, ["dust"]), find_defects(view.copy(), ["dust"], threads=2))


def test_find_defects_rejects_unknown_kind(photo):
    with pytest.raises(InpaintError, match="dust, scratches, text, got 'stains'"):
        find_defects(photo, ["stains"])


def test_find_defects_does_not_import_torch():
    program = (
        "import sys, numpy; from pgdg_inpaint.masks.defects import find_defects;"
        "find_defects(numpy.zeros((32, 32, 3), 'uint8'), ['dust']); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_find_defects_covers_soft_rim_on_smooth_background():
    alpha = cv2.GaussianBlur(
        cv2.line(np.zeros((300, 300), np.float32), (60, 0), (220, 299), 1, 2), (0, 0), 0.8
    )
    scan = cv2.cvtColor((90 + 160 * alpha).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    assert find_defects(scan, ["scratches"])[scan[..., 0] > 94].mean() > 0.98
