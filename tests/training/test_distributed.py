import torch
from training_helpers import run_rank


def test_ranks_skip_and_stop_together_and_keep_equal_weights(tmp_path, base_assignments):
    torch.multiprocessing.spawn(run_rank, (tmp_path, base_assignments), nprocs=2)
    results = [torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1)]
    for is_finished, history in results:
        assert not is_finished
        assert [is_skipped for is_skipped, _ in history] == [False, True, False, False]
    assert torch.equal(*(history[-1][1] for _, history in results))
