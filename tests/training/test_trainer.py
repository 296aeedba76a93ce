"""Single training steps."""

import copy
import math

import pytest
import torch
from tiny import TINY_SETTINGS
from torch.testing import assert_close
from training_helpers import PAPER_LOSS_NAMES, create_batch, create_trainer, create_vgg_assignments

from pgdg_inpaint.training.balancing import compute_loss_weight, measure_gradient_norms, smooth_gradient_norms
from pgdg_inpaint.training.config import LossConfig

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def list_parameters_without_gradient(*modules):
    parameters = (item for module in modules for item in module.named_parameters())
    return [name for name, parameter in parameters if parameter.grad is None or not parameter.grad.any()]


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_every_parameter_gets_gradient_from_paper_losses(preset, vgg_weights):
    weights = [] if preset == "paper" else [f"loss.{name}=0.1" for name in PAPER_LOSS_NAMES]
    trainer = create_trainer(preset, *create_vgg_assignments(vgg_weights), *weights)
    assert trainer.step(*create_batch(), 0, 0.9).keys() == {*PAPER_LOSS_NAMES, "discriminator"}
    module = trainer.generator_with_loss
    assert (
        list_parameters_without_gradient(module.generator, module.projections, trainer.discriminators) == []
    )


def test_base_preset_trains_discriminators_before_adversarial_losses_start(base_assignments):
    trainer = create_trainer("base", *base_assignments)
    names = ["adversarial_vgg", "adversarial_dino", "adversarial_pixel"]
    early, late = (trainer.step(*create_batch(), step, step / 2) for step in (0, 1))
    assert early.keys() == {"l1", "l1_branches", "lpips", "dino", *names, "discriminator"}
    assert all(early[name] == 0 and late[name] > 0 for name in names)
    assert early["discriminator"] > 0
    assert trainer.gradient_norms.keys() == {"lpips", "dino", *names}
    assert list_parameters_without_gradient(*(trainer.discriminators[name] for name in names)) == []


def test_balanced_weight_gives_configured_gradient_norm_ratio():
    output, mask = torch.ones(4, requires_grad=True), torch.tensor([1.0, 1, 0, 0])
    losses = {"lpips": output.sum(), "dino": output @ torch.tensor([10.0, 10, 99, 99])}
    norms = dict(zip(losses, measure_gradient_norms(losses, output, mask).tolist(), strict=True))
    config = LossConfig(lpips=2, dino=0.5, l1=3)
    weights = [compute_loss_weight(config, name, norms) for name in ("lpips", "dino", "l1")]
    assert weights == pytest.approx([2, 2 * 0.5 / 10, 3])
    assert smooth_gradient_norms({"dino": 1}, {"dino": 2}) == pytest.approx({"dino": 1.4})
    for invalid_norm in (0, math.nan, math.inf):
        assert smooth_gradient_norms({"dino": 1}, {"dino": invalid_norm}) == {"dino": 1}


@pytest.mark.parametrize(
    ("assignment", "prefix"),
    [
        ("network.feature_guidance=false", "branches.1"),
        ("network.multiscale_fusion=false", "fusion"),
        ("network.mafg_modules=0", "mafg"),
        ("network.mafg_modules=1", "mafg.attend.1"),
        ("network.gradient_map=false", "gradient.stem"),
        ("loss.gradient_loss=false", "gradient_branches"),
    ],
)
def test_ablation_removes_its_part_and_leaves_no_unused_parameter(assignment, prefix):
    def list_matching_names(*assignments):
        trainer = create_trainer("compact", *TINY_SETTINGS, "loss.gradient_branches=1", *assignments)
        losses = trainer.step(*create_batch(), 0, 0)
        parameters = dict(trainer.generator_with_loss.generator.named_parameters())
        assert all(parameter.grad is not None for parameter in parameters.values())
        return [name for name in (*parameters, *losses) if name == prefix or name.startswith(f"{prefix}.")]

    assert list_matching_names()
    assert not list_matching_names(assignment)


def test_tiny_model_overfits_one_batch():
    assignments = ["optimizer.learning_rate=0.02", "optimizer.warmup_steps=0"]
    trainer = create_trainer("compact", *TINY_SETTINGS, *assignments)
    errors = [trainer.step(*create_batch(), step, step / 80)["l1"] for step in range(80)]
    assert errors[-1] < errors[0] / 3


def test_each_loss_is_multiplied_by_its_weight(vgg_weights):
    names = (*PAPER_LOSS_NAMES, "lpips")
    unweighted, weighted = (
        create_trainer(
            "compact",
            *TINY_SETTINGS,
            *create_vgg_assignments(vgg_weights),
            *(f"loss.{name}={1 + slope * index}" for index, name in enumerate(names)),
        ).step(*create_batch(), 0, 0)
        for slope in (0, 1)
    )
    assert [weighted[name] / unweighted[name] for name in names] == pytest.approx(range(1, 10), rel=1e-4)


@pytest.mark.parametrize(("step", "expected_decay"), [(0, 0.1), (1000, 0.9)])
def test_ema_update_uses_warmed_up_decay(step, expected_decay):
    trainer = create_trainer("compact", *TINY_SETTINGS, "optimizer.ema_decay=0.9")
    trainer.ema_model.head.weight.fill_(1)
    trainer.generator_with_loss.generator.head.weight.data.zero_()
    trainer.update_ema(step)
    assert trainer.ema_model.head.weight.unique().tolist() == pytest.approx([expected_decay])


def test_nonfinite_step_changes_nothing():
    trainer = create_trainer("compact", *TINY_SETTINGS)
    images, masks = create_batch()
    trainer.step(images, masks, 0, 0)
    before = copy.deepcopy(trainer.state_dict())
    assert trainer.step(images * math.nan, masks, 1, 0) is None
    after = trainer.state_dict()
    for state in (before, after):
        state["generator"] = {k: v for k, v in state["generator"].items() if v.is_floating_point()}
    assert_close(after, before, rtol=0, atol=0)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, requires_cuda])])
def test_bf16_losses_are_close_to_float32(device):
    assignments = [*TINY_SETTINGS, "loss.adversarial=0.1"]
    bf16_losses, float32_losses = (
        create_trainer("compact", *assignments, f"run.precision={precision}", device=device).step(
            *create_batch(), 0, 0.9
        )
        for precision in ("bf16", "float32")
    )
    assert bf16_losses == pytest.approx(float32_losses, rel=0.05)


@pytest.mark.gpu
@requires_cuda
@pytest.mark.parametrize("preset", ["compact", "base"])
def test_cuda_graph_matches_eager_through_nonfinite_step_and_adversarial_start(preset, base_assignments):
    def collect_losses(use_cuda_graph):
        assignments = ["loss.adversarial=0.1", "loss.adversarial_start_fraction=0.5"]
        trainer = create_trainer(
            preset, *base_assignments, *assignments, f"run.replay={use_cuda_graph}", device="cuda"
        )
        images, masks = create_batch()
        history = [
            trainer.step(images * (math.nan if step == 5 else 1 - step / 20), masks, step, step / 16)
            for step in range(16)
        ]
        assert history.pop(5) is None
        return history

    for actual, expected in zip(collect_losses(True), collect_losses(False), strict=True):
        assert actual == pytest.approx(expected, rel=0.02)
