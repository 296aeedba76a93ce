import pytest
import torch
from torch.testing import assert_close

from pgdg_inpaint.training.config import OptimizerConfig
from pgdg_inpaint.training.muon import Muon, orthogonalize
from pgdg_inpaint.training.optimizers import compute_learning_rate_factor, step_optimizer


@pytest.mark.parametrize("shape", [(2, 8, 40), (2, 40, 8)])
def test_orthogonalize_brings_singular_values_near_one(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1, shape[2])
    values = torch.linalg.svdvals(orthogonalize(matrices))
    assert 0.6 < values.min() < values.max() < 1.25


def test_muon_update_matches_torch_muon_on_flattened_kernel():
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(torch.randn(8, 4, 3, 3))
    matrix = torch.nn.Parameter(kernel.detach().flatten(1).clone())
    optimizer = Muon([kernel], 0.1, 0.9, torch.float32)
    reference = torch.optim.Muon([matrix], weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        step_optimizer(optimizer, 1.0)
        step_optimizer(reference, 1.0)
    assert_close(kernel.flatten(1), matrix, atol=0.04, rtol=0)  # torch iterates in bfloat16.


def test_learning_rate_warms_up_holds_and_decays_to_zero():
    config = OptimizerConfig(warmup_steps=9, decay_fraction=0.5)
    factors = [compute_learning_rate_factor(config, step, step / 100) for step in (0, 9, 50, 75, 100)]
    assert factors == pytest.approx([0.1, 1, 1, 0.5, 0])
