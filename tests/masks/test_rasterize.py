"""Rasterization covers exactly the pixels whose centers are inside a shape."""

import numpy as np
import pytest
from skimage.measure import label, points_in_poly

from pgdg_inpaint.masks.rasterize import draw_polyline, fill_polygon

CENTERS = np.dstack(np.meshgrid(np.arange(40), np.arange(30))).reshape(-1, 2) + 0.5


@pytest.mark.parametrize("seed", range(30))
def test_fill_polygon_matches_point_in_polygon_test(seed):
    generator = np.random.default_rng(seed)
    vertices = generator.uniform(-20, 60, (generator.integers(3, 12), 2))
    mask, expected = np.zeros((30, 40), bool), points_in_poly(CENTERS, vertices).reshape(30, 40)
    assert fill_polygon(mask, vertices) == expected.any()
    np.testing.assert_array_equal(mask, expected)


def test_fill_polygon_omits_bridge_between_parts():
    mask = np.zeros((30, 40), bool)
    first, second = (
        [(5, 5), (0, 5), (0, 0), (5, 0), (5, 5)],
        [(20, 20), (25, 20), (25, 25), (20, 25), (20, 20)],
    )
    fill_polygon(mask, first + second)
    assert mask.sum() == 50 and mask[:5, :5].all() and mask[20:25, 20:25].all()


@pytest.mark.parametrize("seed", range(20))
def test_draw_polyline_of_one_pixel_is_connected(seed):
    mask = np.zeros((30, 40), bool)
    draw_polyline(mask, np.random.default_rng(seed).integers(0, 30, (4, 2)) + 0.5, 1)
    assert label(mask).max() == 1
