"""Each module against its equation, on values small enough to work out by hand."""

import math

import pytest
import torch
from tiny import TINY_NETWORK
from torch import nn
from torch.testing import assert_close

from pgdg_inpaint.nn.attention import ContextualAttention
from pgdg_inpaint.nn.decoder import UpFuseBlock
from pgdg_inpaint.nn.discriminator import PatchDiscriminator
from pgdg_inpaint.nn.fusion import MultiscaleFusion
from pgdg_inpaint.nn.gradient import GradientExtraction
from pgdg_inpaint.nn.layers import ChannelCoordinateAttention, GhostConvolution
from pgdg_inpaint.nn.mafg import AttentionModule, MultiscaleAttentionFusionGroup
from pgdg_inpaint.nn.prefill import interpolate_push_pull

pytestmark = pytest.mark.usefixtures("disable_gradients")


@pytest.fixture
def disable_gradients():
    with torch.no_grad():
        yield


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = self.compute_weights = function


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def test_mafg_follows_equations_1_to_4():
    group = MultiscaleAttentionFusionGroup(4, 3, "batch")
    group.attend = nn.ModuleList(Lambda(lambda x, k=k: k * x) for k in (2, 3, 4))
    group.refine = nn.ModuleList(Lambda(lambda x, k=k: k * x) for k in (10, 0.5))
    # a1 = 2, a2 = 6 + 2 = 8, a3 = 32 + 8 = 40; 0.5 * (10 * (2 + 8) + 40) + 1 = 71
    assert group(torch.ones(1)).item() == 71


def test_attention_module_adds_its_dilated_branches_and_gates_by_a_sigmoid():
    module = AttentionModule(4, "batch")
    module.reduce, module.expand = nn.Identity(), nn.Identity()
    module.strided = Lambda(lambda x: x[..., ::2, ::2])
    module.dilated = nn.ModuleList(Lambda(lambda x, k=k: k * x) for k in (1, -0.5, 0.25))
    module.attention = Lambda(lambda x: x / 3)
    # narrow = 1 + 1, context = 2 * 0.75
    assert_close(module(torch.ones(1, 1, 2, 2)), torch.full((1, 1, 2, 2), 2.5 * sigmoid(0.5)))


def test_scharr_magnitude_follows_equation_5():
    rows, columns = torch.meshgrid(torch.arange(3.0), torch.arange(3.0), indexing="ij")
    corner = torch.zeros(3, 3)
    corner[0, 0] = 16
    edges = GradientExtraction(2)(torch.stack([3 * columns + 4 * rows, corner])[None])
    assert edges[0, :, 1, 1].tolist() == pytest.approx([math.hypot(6, 8), math.hypot(3, 3)])


def test_scharr_gradient_is_finite_on_constant_input():
    with torch.enable_grad():
        flat = torch.zeros(1, 1, 4, 4, requires_grad=True)
        GradientExtraction(1)(flat).sum().backward()
    assert flat.grad.isfinite().all()


def test_cca_multiplies_by_a_row_gate_and_a_column_gate():
    attention = ChannelCoordinateAttention()
    attention.adjacent.copy_(torch.tensor([0.0, 0, 1]))  # the next channel
    attention.dilated.copy_(torch.tensor([0.0, 0, 1]))  # two further on
    attention.bias.zero_()
    x = torch.ones(1, 4, 2, 2)
    x[0, 3] = torch.tensor([[0.0, 2], [4, 6]])
    rows, columns = torch.tensor([sigmoid(1), sigmoid(5)]), torch.tensor([sigmoid(2), sigmoid(4)])
    assert_close(attention(x)[0, 0], torch.outer(rows, columns))
    assert_close(attention(x)[0, 3], x[0, 3] / 4)


def test_ghost_convolution_stacks_intrinsic_and_cheap_features():
    ghost = GhostConvolution(1, 2, "batch").eval()
    ghost.intrinsic[0].weight.fill_(2)
    ghost.cheap[0].weight.fill_(3)
    assert ghost(torch.ones(1, 1, 1, 1)).flatten().tolist() == pytest.approx([2, 6], rel=1e-4)


def test_up_fuse_block_refines_its_prior_with_the_coarser_level_and_the_gradient():
    block = UpFuseBlock(4, 4, 4, TINY_NETWORK)
    block.up, block.attention = nn.Identity(), Lambda(lambda x: x / 2)
    block.ghost = Lambda(lambda x: x.sum(1, keepdim=True))
    one = torch.ones(1, 1, 2, 2)
    assert_close(block(torch.ones(1, 1, 1, 1), 10 * one, 100 * one), (10 + 111 / 2) * one)


def test_multiscale_fusion_follows_equations_6_to_9():
    fusion = MultiscaleFusion([2, 2, 2], 2)
    fusion.project = nn.ModuleList(nn.Identity() for _ in range(3))
    fusion.merge = nn.Identity()
    gates = [(0.5, 0.1), (0.4, 0.2), (math.log(3) - 0.6, 0)]  # their sums differ by ln 3
    fusion.attention = nn.ModuleList(Lambda(lambda x, g=g: torch.tensor(g).view(1, 2, 1, 1)) for g in gates)
    fused = fusion([torch.full((1, 2, side, side), float(side)) for side in (1, 2, 4)])
    expected = [
        f * (a + c)
        for f, gate in zip((1, 2, 4), gates, strict=True)
        for a, c in zip(gate, (0.75, 0.25), strict=True)
    ]
    assert fused.shape == (1, 6, 4, 4)
    assert fused[0, :, 3, 3].tolist() == pytest.approx(expected)


def test_contextual_attention_weights_only_unmasked_cells_by_similarity():
    def cells(*values):
        return torch.tensor(values).T[None, :, None].repeat_interleave(2, 2).repeat_interleave(2, 3).float()

    features, descriptors = cells([1], [5], [1000]), cells([1, 0], [0, 1], [4, 3])
    attention = ContextualAttention(2)
    attended = attention.compute_attention(features, descriptors, cells([0], [0], [1]))
    first = sigmoid(10 * (0.8 - 0.6))
    assert attended[0, 0, 0, -1].item() == pytest.approx(first + 5 * (1 - first))
    assert not attention.compute_attention(features, descriptors, cells([1], [1], [1])).any()


def test_prefill_keeps_known_pixels_and_continues_a_flat_color():
    known = torch.zeros(1, 1, 64, 96)
    known[..., :3, :5] = 1
    assert_close(interpolate_push_pull(0.3 * known, known, 5), torch.full_like(known, 0.3))
    image = torch.rand(1, 3, 64, 96) * known
    assert_close(interpolate_push_pull(image, known, 5) * known, image)


def test_patch_discriminator_has_two_scales_and_unit_spectral_norm():
    discriminators = PatchDiscriminator(4)
    for _ in range(30):
        logits = discriminators([torch.rand(1, 3, 64, 64)])
    assert [cells.shape[2:] for cells in logits] == [(8, 8), (4, 4)]
    for conv in (m for m in discriminators.modules() if isinstance(m, nn.Conv2d)):
        assert torch.linalg.matrix_norm(conv.weight.flatten(1), 2).item() == pytest.approx(1, abs=0.05)
