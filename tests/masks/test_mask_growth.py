"""The `grow` option."""

import numpy as np

from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.image_io.decoded_image import from_samples
from pgdg_inpaint.masks.mask_growth import grow_mask

LARGE, SMALL = np.zeros((2, 600, 800), bool)
LARGE[100:300, 100:300] = SMALL[500:520, 600:620] = True
IMAGE = from_samples(np.where(dilate_mask(LARGE | SMALL, 2), 250, 100).astype(np.uint8))


def test_integer_dilates_mask_and_exact_mask():
    grown, radius = grow_mask(IMAGE, LARGE, 5, exact_mask=SMALL)
    np.testing.assert_array_equal(grown, dilate_mask(LARGE | SMALL, 5))
    assert radius == 0


def test_auto_covers_halo_of_mask_but_not_of_exact_mask():
    grown, radius = grow_mask(IMAGE, LARGE, "auto", exact_mask=SMALL)
    assert grown[dilate_mask(LARGE, 2)].all() and 2 <= radius <= 4
    np.testing.assert_array_equal(grown[400:], SMALL[400:])


def test_annotation_margin_depends_on_object_size():
    grown, radius = grow_mask(IMAGE, LARGE | SMALL, "auto", is_annotation=True)
    np.testing.assert_array_equal(grown, dilate_mask(LARGE, 12) | dilate_mask(SMALL, 3))
    assert radius == 12
