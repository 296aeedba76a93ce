import numpy as np
import pytest

from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.segmentation.bounds import Bounds
from pgdg_inpaint.segmentation.mask_rendering import draw_removal_mask


def render_mask(mask, scale=1, excluded=None):
    output = np.zeros([round(size * scale) for size in mask.shape], bool)
    draw_removal_mask(output, mask, Bounds.from_shape(output.shape), excluded)
    return output


def create_frame(thickness):
    mask = np.zeros((200, 200), bool)
    mask[20:180, 20:180] = True
    mask[20 + thickness : 180 - thickness, 20 + thickness : 180 - thickness] = False
    return mask


@pytest.mark.parametrize("scale", [0.25, 1, 3.3, 9])
@pytest.mark.parametrize("seed", range(3))
def test_margin_scales_with_resolution(scale, seed):
    left, top = np.random.default_rng(seed).integers(0, 140, 2).tolist()
    bounds = Bounds(left, top, left + 60, top + 60)
    mask = np.zeros((200, 200), bool)
    mask[bounds.to_box()] = True
    actual = render_mask(mask, scale)
    expected = np.zeros_like(actual)
    expected[bounds.transform(Bounds.from_shape(mask.shape), Bounds.from_shape(actual.shape)).to_box()] = True
    assert actual[dilate_mask(expected, max(round(3 * scale), 1))].all()
    assert not actual[~dilate_mask(expected, max(round(7 * scale), 5))].any()


def test_enclosed_gap_is_filled_unless_large_or_excluded():
    assert render_mask(create_frame(50))[100, 100]
    assert not render_mask(create_frame(5))[100, 100]
    assert not render_mask(create_frame(50), excluded=~create_frame(50))[100, 100]


def test_small_gap_at_image_border_is_filled():
    mask = np.zeros((200, 200), bool)
    mask[50:, :150] = True
    mask[180:, :20] = False
    actual = render_mask(mask)
    assert actual[199, 0]
    assert not actual[:40].any()
