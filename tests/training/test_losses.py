"""The values of the reconstruction and adversarial losses."""

import math

import pytest
import torch
from tiny import TINY_NETWORK
from torch.nn import functional
from torch.testing import assert_close
from training_helpers import NO_SHIFT, PAPER_LOSS_NAMES, create_batch, create_trainer

from pgdg_inpaint.nn.backbones import IMAGENET_MEAN, IMAGENET_STD, load_vgg_features
from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.training.adversarial import (
    DiscriminatorInputs,
    compute_adversarial_loss,
    compute_adversarial_scale,
    compute_discriminator_loss,
)
from pgdg_inpaint.training.config import LossConfig
from pgdg_inpaint.training.losses import GeneratorWithLoss, compute_gram_matrix, shift_images
from pgdg_inpaint.training.overrides import resolve_config


def test_paper_preset_has_weights_of_equation_18():
    loss = resolve_config({"data": "celeba-hq", "preset": "paper"}).loss
    assert [getattr(loss, name) for name in PAPER_LOSS_NAMES] == [0.02, 1, 5, 0.1, 180, 1, 3, 1]


def test_l1_and_gradient_losses_sum_over_branches():
    generator = Generator(TINY_NETWORK.model_copy(update={"prefill": False}))
    for head in (generator.head, *generator.branch_heads):
        head.weight.data.zero_()  # Every image is mid-gray.
    module = GeneratorWithLoss(generator, LossConfig(pyramid=0, perceptual=0, style=0))
    losses = module(torch.full((2, 3, 64, 64), 0.75), torch.zeros(2, 1, 64, 64), NO_SHIFT).losses
    expected = {"l1": 0.25, "l1_branches": 3 * 0.25, "gradient": 0, "gradient_branches": 0}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, abs=1e-5)

    ramp = (torch.arange(64) / 64).expand(2, 3, 64, 64)
    losses = module(ramp, torch.zeros(2, 1, 64, 64), NO_SHIFT).losses
    edges = math.hypot(2 / 64, 1e-3) - 1e-3  # Scharr spans two pixels; 1e-3 is the root of its epsilon.
    actual = [losses["gradient"].item(), losses["gradient_branches"].item()]
    assert actual == pytest.approx([edges, 3 * edges], rel=1e-3)


@torch.no_grad()
def test_perceptual_style_and_pyramid_losses_match_their_definitions(vgg_weights):
    config = LossConfig(backbone="vgg16", backbone_weights=str(vgg_weights))
    module = GeneratorWithLoss(Generator(TINY_NETWORK), config).eval()
    target, mask = create_batch()
    prediction, vgg = module.generator.predict(target, mask), load_vgg_features("vgg16", vgg_weights)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_STD))
    output_features, target_features = (
        [vgg[: index + 1]((image - mean) / std) for index in (1, 6, 11, 18, 25)]
        for image in (prediction.image, target)
    )
    output_grams, target_grams = (
        [torch.einsum("nchw,ndhw->ncd", x, x) / x[0].numel() for x in features]
        for features in (output_features, target_features)
    )
    projected = [
        project(level) for project, level in zip(module.projections, prediction.levels, strict=False)
    ]
    pairs = {
        "perceptual": (output_features, target_features),
        "style": (output_grams, target_grams),
        "pyramid": (projected, [functional.avg_pool2d(target_features[index], 2) for index in (2, 1)]),
    }
    losses = module(target, mask, NO_SHIFT).losses
    for name, pair in pairs.items():
        expected = sum((a - b).abs().mean() for a, b in zip(*pair, strict=True))
        assert losses[name].item() == pytest.approx(expected.item(), rel=1e-3)


def test_gram_matrix_is_divided_by_channels_and_pixels():
    features = torch.tensor([[1.0, 3], [2, 4]]).view(1, 1, 2, 2)
    assert_close(compute_gram_matrix(features)[0], torch.tensor([[5.0, 11], [11, 25]]) / 4)


def test_feature_losses_match_their_definitions_and_leave_backbones_frozen(base_assignments):
    module = create_trainer("base", *base_assignments, "loss.backbone_share=0.5").generator_with_loss
    target, mask = create_batch(size=56)
    output = (target * (1 - mask)).requires_grad_()
    losses = module.compute_feature_losses(output, target, mask, NO_SHIFT).losses
    features = (module.lpips.embed(image[:1]) for image in (target, output))
    assert_close(losses["lpips"], module.lpips.compute_distance(*features, mask[:1])[0])
    levels = zip(module.dino(output[:1]), module.dino(target[:1]), strict=True)
    similarity = torch.stack([functional.cosine_similarity(a, b).mean() for a, b in levels]).mean()
    assert losses["dino"].item() == pytest.approx(1 - similarity.item(), abs=1e-3)
    (losses["lpips"] + losses["dino"]).backward()
    assert output.grad[0].any() and not output.grad[1].any()
    assert all(
        parameter.grad is None for parameter in (*module.lpips.parameters(), *module.dino.parameters())
    )


def test_shift_translates_with_reflection():
    image = torch.arange(20.0).view(1, 1, 4, 5)
    expected = functional.pad(image, (2, 0, 0, 1), "reflect")[..., 1:, :5]
    assert torch.equal(shift_images(image, torch.tensor([1, -2])), expected)


def test_adversarial_and_discriminator_losses_follow_equation_15_inside_mask():
    # With the identity as discriminator, D is 0.75 for the fake and 0.8 for the real masked cell.
    fake, real = (torch.tensor([math.log(odds), 99]).view(1, 1, 1, 2) for odds in (3, 4))
    inputs = DiscriminatorInputs([fake], [real], torch.tensor([1.0, 0]).view(1, 1, 1, 2))
    assert compute_adversarial_loss(list, inputs).item() == pytest.approx(-math.log(0.75))
    assert compute_discriminator_loss(list, inputs).item() == pytest.approx(-math.log(0.8) - math.log(0.25))


@pytest.mark.parametrize(("warmup", "expected"), [(0, [0, 1, 1, 1]), (0.2, [0, 0, 0.5, 1])])
def test_adversarial_scale_follows_start_and_warmup_fractions(warmup, expected):
    config = LossConfig(adversarial_start_fraction=0.2, adversarial_warmup_fraction=warmup)
    assert [compute_adversarial_scale(config, x) for x in (0.1, 0.2, 0.3, 0.9)] == pytest.approx(expected)
