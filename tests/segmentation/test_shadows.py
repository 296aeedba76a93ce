import numpy as np
import pytest

from pgdg_inpaint.segmentation.bounds import Bounds
from pgdg_inpaint.segmentation.mask_rendering import draw_removal_mask
from pgdg_inpaint.segmentation.shadows import find_attached_shadow

IMAGE, OBJECT, SHADOW = Bounds(0, 0, 500, 300), Bounds(200, 80, 240, 200), Bounds(240, 188, 340, 202)
SHADOW_GAIN = (0.45, 0.48, 0.55)


def find_shadow(region, gain, other_objects=()):
    """The result for an object on noisy ground whose `region` is multiplied by `gain`."""
    rgb = np.random.default_rng(0).normal((190, 170, 140), 4, (300, 500, 3))
    rgb[region.to_box()] *= gain
    rgb[OBJECT.to_box()] = (200, 30, 30)
    mask = np.zeros((300, 500), bool)
    mask[OBJECT.to_box()] = True
    return find_attached_shadow(rgb.astype(np.uint8), IMAGE, mask, IMAGE, other_objects)


def test_attached_shadow_is_found():
    output = np.zeros((300, 500), bool)
    draw_removal_mask(output, *find_shadow(SHADOW, SHADOW_GAIN))
    assert output[SHADOW.to_box()].all()
    assert output.sum() == output[SHADOW.pad(6).to_box()].sum()


@pytest.mark.parametrize(
    ("region", "gain"),
    [
        pytest.param(SHADOW, 1, id="uniform ground"),
        pytest.param(SHADOW, (0.2, 0.8, 0.2), id="another color"),
        pytest.param(Bounds(270, 188, 370, 202), SHADOW_GAIN, id="detached"),
        pytest.param(Bounds(240, 0, 260, 202), SHADOW_GAIN, id="upright"),
        pytest.param(Bounds(0, 195, 500, 204), SHADOW_GAIN, id="stripe"),
    ],
)
def test_other_regions_are_not_shadows(region, gain):
    assert find_shadow(region, gain) is None


def test_detected_dark_object_is_not_shadow():
    assert find_shadow(SHADOW, SHADOW_GAIN, [SHADOW]) is None
