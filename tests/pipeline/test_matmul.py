import numpy as np
import pytest

from pgdg_inpaint.pipeline.matmul import compute_dot_products, find_min_cost_indices


@pytest.mark.parametrize("seed", range(12))
def test_tiled_matmul_equals_numpy_matmul(seed):
    rng = np.random.default_rng(seed)
    width = rng.integers(1, 160)
    # Small integers are summed exactly and produce many ties.
    queries, keys = (
        rng.integers(-3, 4, (int(np.exp(rng.uniform(0, 7))), width)).astype(np.float32) for _ in range(2)
    )
    assert np.array_equal(compute_dot_products(queries, keys), queries @ keys.T)
    assert np.array_equal(find_min_cost_indices(queries, keys), (queries @ keys.T).argmin(axis=1))
