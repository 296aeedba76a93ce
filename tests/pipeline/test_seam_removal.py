import numpy as np
import pytest

from pgdg_inpaint.pipeline import inpaint_regions
from pgdg_inpaint.pipeline.seam_removal import remove_seam


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("error", [-40, 40])
def test_remove_seam_turns_step_into_ramp(dtype, error):
    mask = np.zeros((32, 32), bool)
    mask[:, 12:] = True
    image, synthesized = (np.full((32, 32, 3), value, dtype) for value in (100, 100 + error))
    profile = np.abs(remove_seam(synthesized, image, mask)[16, 12:, 0] - 100.0)
    assert profile[0] < abs(error) / 3
    assert (np.diff(profile) >= 0).all()
    assert (profile[6:] == abs(error)).all()


@pytest.mark.parametrize("seed", range(4))
def test_remove_seam_reads_no_masked_pixel(seed):
    rng = np.random.default_rng(seed)
    first, second, synthesized = rng.integers(0, 256, (3, 24, 40, 3), np.uint8)
    mask = rng.random((24, 40)) < 0.7
    second[~mask] = first[~mask]
    assert np.array_equal(remove_seam(synthesized, first, mask), remove_seam(synthesized, second, mask))


def test_biased_prediction_leaves_no_step_at_boundary_of_large_hole():
    image, mask = np.full((2048, 2048, 3), 100, np.uint8), np.zeros((2048, 2048), bool)
    mask[803:1205, 803:1205] = True
    (region,) = inpaint_regions(
        image, mask, lambda rgb, hole: np.where(hole[..., None], 130 / 255, rgb).astype(np.float32)
    )
    row = 255 * region.pixels[200, region.mask[200], 0]
    assert row[200] > 105
    assert abs(row[0] - 100) < 1.5
