import math
from functools import partial
from urllib.error import URLError

import cv2
import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from scipy import linalg, stats

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.metrics import fid
from pgdg_inpaint.metrics.calculator import MetricCalculator
from pgdg_inpaint.metrics.frechet import FrechetDistance
from pgdg_inpaint.metrics.perceptual import Lpips, MaskedFeatureDistance
from pgdg_inpaint.metrics.pixels import MAX_PSNR, compute_detail_ratio, compute_psnr, estimate_mean
from pgdg_inpaint.nn import backbones

CPU = torch.device("cpu")


@pytest.fixture
def batch():
    target = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    masks = np.zeros((2, 64, 64), bool)
    masks[:, 16:48, 8:40] = True
    blurred = np.stack([cv2.GaussianBlur(image, (0, 0), 2) for image in target])
    return target, masks, np.where(masks[..., None], blurred, target)


def raise_network_error(*args, **kwargs):
    raise URLError("no route")


def test_calculator_ignores_output_outside_mask(batch):
    target, masks, output = batch
    corrupted = np.where(masks[..., None], output, 0)
    metrics = MetricCalculator(CPU, lpips=None, features=False).compute(
        target, masks, {"clean": output, "corrupted": corrupted}
    )
    assert metrics["clean"] == metrics["corrupted"]
    error = np.mean((target.astype(float) - output) ** 2, (1, 2, 3))
    assert metrics["clean"]["psnr"] == pytest.approx(10 * np.log10(255**2 / error))


def test_psnr_is_capped_for_identical_images(batch):
    assert compute_psnr(batch[0][0], batch[0][0]) == MAX_PSNR


def test_detail_ratio_is_below_one_for_blur_and_above_one_for_noise(batch):
    target, mask, blurred = (array[0] for array in batch)
    assert compute_detail_ratio(target, target, mask) == 1
    assert compute_detail_ratio(target, target[::-1].copy(), mask) == pytest.approx(1, abs=0.1)
    assert (
        compute_detail_ratio(target, blurred, mask) < 0.2 and compute_detail_ratio(blurred, target, mask) > 5
    )
    constant_image = np.full_like(target, 90)
    assert compute_detail_ratio(constant_image, constant_image, mask) == 1


def test_detail_ratio_is_nan_for_thin_mask(batch):
    thin_mask = np.zeros((64, 64), bool)
    thin_mask[30:34] = True
    assert math.isnan(compute_detail_ratio(batch[0][0], batch[2][0], thin_mask))


def test_confidence_interval_counts_each_image_once():
    values = [20.0, 22.0, 27.0, 23.0]
    expected = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    assert estimate_mean("psnr", values).interval == pytest.approx(expected)
    assert estimate_mean("psnr", values * 3, [0, 1, 2, 3] * 3).interval == pytest.approx(expected)
    assert estimate_mean("psnr", [20.0]).interval is None


@pytest.mark.parametrize("count", [2, 3, 5, 30, 36_500])
def test_confidence_interval_matches_scipy(count):
    values = np.random.default_rng(0).normal(size=count)
    values -= values.mean()
    expected = stats.t.interval(0.95, count - 1, 0, stats.sem(values))
    assert estimate_mean("psnr", values).interval == pytest.approx(expected, rel=1e-5)


def test_detail_mean_is_geometric_and_skips_nan():
    assert estimate_mean("detail", [0.25, math.nan, 4.0]).mean == pytest.approx(1)
    assert estimate_mean("detail", [math.nan]) is None


@pytest.mark.parametrize(("backbone", "architecture"), [("vgg", "vgg16"), ("alex", "alexnet")])
def test_lpips_matches_torchmetrics(batch, monkeypatch, backbone, architecture):
    """VGG uses pretrained weights. AlexNet's are not on the Hub, so both sides share random ones."""
    from torchmetrics.functional.image import learned_perceptual_image_patch_similarity

    torch.manual_seed(0)
    with torch.device("meta"):
        network = torchvision.models.get_model(architecture)
    del network.classifier
    if backbone == "vgg":
        network.features = backbones.load_vgg_features("vgg16")
    else:
        for layer in network.to_empty(device=CPU).modules():
            if isinstance(layer, torch.nn.Conv2d):
                layer.reset_parameters()
        monkeypatch.setattr(
            torchvision.models.WeightsEnum, "get_state_dict", lambda *args, **kwargs: network.state_dict()
        )
    target, masks, output = batch
    calculator = MetricCalculator(CPU, lpips=backbone, features=False)
    actual = calculator.compute(target, masks, {"output": output})["output"]["lpips"]

    monkeypatch.setattr(torchvision.models, architecture, lambda weights: network)
    # torchmetrics' heads are in a format that torch no longer loads by default.
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))
    tensors = [torch.from_numpy(images).permute(0, 3, 1, 2) / 255 for images in (target, output)]
    expected = learned_perceptual_image_patch_similarity(*tensors, backbone, "none", normalize=True).tolist()
    assert min(expected) > 0 and actual == pytest.approx(expected, rel=1e-3)


def test_lpips_compiles_without_graph_breaks():
    lpips, images = Lpips("vgg"), torch.rand(2, 1, 3, 32, 32)

    def compute_distance(target, prediction):
        return lpips.compute_distance(lpips.embed(target), lpips.embed(prediction), None)

    compiled = torch.compile(compute_distance, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(*images), compute_distance(*images))


def test_feature_distance_increases_with_distortion_and_preserves_rng_state(batch):
    target, masks, blurred = batch
    state = torch.get_rng_state()
    metrics = MetricCalculator(CPU).compute(
        target, masks, {"identical": target, "quantized": target // 8 * 8, "blurred": blurred}
    )
    assert metrics["identical"]["features"] == [0, 0]
    assert 0 < max(metrics["quantized"]["features"]) < min(metrics["blurred"]["features"])
    assert torch.equal(state, torch.get_rng_state())


def test_calculator_omits_only_metrics_with_missing_weights(batch, monkeypatch):
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", raise_network_error)
    monkeypatch.setattr(backbones, "try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr(backbones, "hf_hub_download", raise_network_error)
    calculator = MetricCalculator(CPU, lpips="alex")
    assert "AlexNet" in calculator.unavailable["lpips"] and "resnet50" in calculator.unavailable["features"]
    assert set(calculator.compute(batch[0], batch[1], {"output": batch[2]})["output"]) == {
        "psnr",
        "ssim",
        "detail",
    }


def test_vgg_loads_frozen_from_local_float16_file(tmp_path):
    expected = backbones.load_vgg_features("vgg16")
    path = tmp_path / "vgg.safetensors"
    save_file({f"features.{key}": tensor.half() for key, tensor in expected.state_dict().items()}, path)
    loaded = backbones.load_vgg_features("vgg16", path)
    assert torch.equal(loaded[0].weight, expected[0].weight.half().float())
    assert not any(parameter.requires_grad for parameter in loaded.parameters())
    for name, invalid_path in (("vgg19", path), ("vgg16", tmp_path / "absent")):
        with pytest.raises(InpaintError, match=f"does not contain {name}"):
            backbones.load_vgg_features(name, invalid_path)


def compute_frechet(target, prediction, min_count=2):
    frechet = FrechetDistance(min_count)
    for features, moments in ((target, frechet.target), (prediction, frechet.predictions["output"])):
        for chunk in np.array_split(features, 7):
            moments.update(chunk)
    return frechet.compute_distances().get("output")


def test_streaming_frechet_matches_matrix_square_root_formula():
    rng = np.random.default_rng(0)
    feature_sets = rng.normal(size=(200, 6)), rng.normal(0.5, 2, size=(200, 6))
    covariance_a, covariance_b = (np.cov(features.T) for features in feature_sets)
    expected = np.sum((feature_sets[0].mean(0) - feature_sets[1].mean(0)) ** 2) + np.trace(
        covariance_a + covariance_b - 2 * linalg.sqrtm(covariance_a @ covariance_b).real
    )
    assert compute_frechet(*feature_sets) == pytest.approx(expected)


def test_frechet_handles_singular_covariance_and_min_count():
    features = np.random.default_rng(0).normal(size=(5, 64))
    assert 0 <= compute_frechet(features, features) < 1e-4
    assert compute_frechet(features, features + 2) == pytest.approx(4 * 64)
    assert compute_frechet(features, features + 2, min_count=6) is None


def test_select_masked_cells_requires_more_than_half_coverage():
    masks = torch.zeros(1, 1, 16, 48)
    masks[..., :8, :16] = masks[..., :9, 16:32] = 1
    cells = MaskedFeatureDistance.select_masked_cells([torch.arange(6.0).view(1, 2, 1, 3)], masks)
    assert cells.tolist() == [[1, 4]]


def test_masked_frechet_increases_with_distortion(batch):
    target, masks, blurred = batch
    frechet = FrechetDistance()
    outputs = {"identical": target, "quantized": target // 8 * 8, "blurred": blurred}
    MetricCalculator(CPU, lpips=None).compute(target, masks, outputs, frechet)
    distances = frechet.compute_distances()
    assert frechet.target.count == 4
    assert distances["identical"] < 1e-2 < distances["quantized"] < distances["blurred"]


def test_inception_requires_weights_and_embeds_uint8_images(batch, monkeypatch):
    module = "torch_fidelity.feature_extractor_inceptionv3"
    download = f"{module}.load_state_dict_from_url"
    monkeypatch.setattr(download, raise_network_error)
    with pytest.raises(InpaintError, match="Inception"):
        fid.Inception(CPU)
    monkeypatch.setattr(download, lambda *args, **kwargs: {})
    monkeypatch.setattr(f"{module}.FeatureExtractorInceptionV3.load_state_dict", lambda *args: None)
    assert fid.Inception(CPU).embed(batch[0][:1]).shape == (1, 2048)
