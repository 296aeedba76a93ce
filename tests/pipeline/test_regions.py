"""Region planning and the morphology that it uses."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgdg_inpaint.core.morphology import dilate_mask, max_pool_mask
from pgdg_inpaint.pipeline.regions import plan_regions


def draw_mask(shape, disks=(), lines=()):
    canvas = np.zeros(shape, np.uint8)
    for y, x, radius in disks:
        cv2.circle(canvas, (x, y), radius, 1, -1)
    for start, end, width in lines:
        cv2.line(canvas, start, end, 1, width)
    return canvas.astype(bool)


def compute_area(box):
    return (box[0].stop - box[0].start) * (box[1].stop - box[1].start)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 2500), st.integers(2, 2500), st.integers(0, 2**32))
def test_plan_regions_assigns_each_pixel_to_one_region_inside_its_window(height, width, seed):
    rng = np.random.default_rng(seed)

    def sample_point():
        return int(rng.integers(width)), int(rng.integers(height))

    disks = [(*sample_point()[::-1], int(2 ** rng.uniform(0, 10))) for _ in range(rng.integers(1, 6))]
    mask = draw_mask(
        (height, width),
        disks,
        [(sample_point(), sample_point(), int(rng.integers(1, 9))) for _ in range(rng.integers(3))],
    )
    mask[0, 0] = False
    coverage_counts = np.zeros(mask.shape, np.uint8)
    for region in plan_regions(mask):
        coverage_counts[region.box] += region.mask
        assert region.mask.any()
        for inner, outer, size in zip(region.box, region.window, mask.shape, strict=True):
            assert 0 <= outer.start <= inner.start < inner.stop <= outer.stop <= size
    np.testing.assert_array_equal(coverage_counts, mask)


def test_plan_regions_keeps_small_hole_at_native_scale_beside_large_hole():
    large, small = plan_regions(draw_mask((3000, 4000), [(1000, 1000, 500), (2500, 3500, 12)]))
    assert large.scale >= 8
    assert small.scale == 1
    assert compute_area(small.window) <= 256 * 256


def test_plan_regions_merges_nearby_holes():
    assert len(list(plan_regions(draw_mask((3000, 4000), [(500, 500, 15), (530, 560, 15)])))) == 1


@pytest.mark.parametrize("disks", [[], [(300, 400, 200)]], ids=["alone", "touching a large hole"])
def test_plan_regions_tiles_long_line_at_native_scale(disks):
    regions = [
        region
        for region in plan_regions(draw_mask((3000, 4000), disks, [((0, 0), (3999, 2999), 4)]))
        if region.box[1].stop > 1500
    ]
    assert {region.scale for region in regions} == {1}
    assert sum(compute_area(region.window) for region in regions) < 3000 * 4000 / 6


def test_plan_regions_returns_one_native_region_for_256_px_image():
    (region,) = plan_regions(draw_mask((256, 256), [(128, 128, 70), (10, 240, 3)]))
    assert (region.scale, compute_area(region.window)) == (1, 256 * 256)


def test_dilate_mask_uses_disk_and_clips_at_border():
    dilated = dilate_mask(draw_mask((20, 20), [(0, 10, 0)]), 5)
    assert dilated[0, 5] & dilated[5, 10] & dilated[3, 14]
    assert not dilated[0, 4] | dilated[6, 10] | dilated[5, 15]


def test_max_pool_mask_keeps_pixel_in_partial_cell():
    assert np.argwhere(max_pool_mask(draw_mask((10, 11), [(9, 10, 0)]), 4)).tolist() == [[2, 2]]


def test_plan_regions_uses_one_scale_for_padded_border():
    mask = np.pad(np.zeros((1500, 1176), bool), 64, constant_values=True)
    assert [region.scale for region in plan_regions(mask)] == [4]
