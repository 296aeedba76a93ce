import numpy as np
from skimage import data

from pgdg_inpaint.masks.defects import scoring


def test_compute_scores_is_independent_of_tiling(monkeypatch):
    photo = data.chelsea()
    expected = scoring.compute_scores(photo, [0, 1, 2], 1).astype(int)
    monkeypatch.setattr(scoring, "TILE_SIZE", 160)
    differences = np.abs(scoring.compute_scores(photo, [0, 1, 2], 1) - expected)
    assert np.quantile(differences, 0.999) <= scoring.SCORES_PER_LOGIT / 2
