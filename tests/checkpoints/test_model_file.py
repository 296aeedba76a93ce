"""Model files: the ONNX graph matches torch, and loading validates the file."""

import dataclasses
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tiny import TINY_NETWORK, random_generator

from pgdg_inpaint import Inpainter, InpaintError
from pgdg_inpaint.backends.serialization import load_generator, save_generator
from pgdg_inpaint.backends.torch_runner import TorchRunner
from pgdg_inpaint.checkpoints.model_file import read_model, write_model
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.checkpoints.onnx_runner import OnnxRunner
from pgdg_inpaint.checkpoints.resolution import list_bundled_models
from pgdg_inpaint.core.dataset_names import REPOSITORIES
from pgdg_inpaint.nn.network_config import NetworkConfig

CPU = torch.device("cpu")


def create_sample(height, width, mask_ratio=0.3):
    rng = np.random.default_rng(height)
    mask = np.zeros((height, width), bool)
    mask[: round(height * mask_ratio)] = True
    return rng.random((height, width, 3), np.float32), mask


def create_runners(path):
    model = read_model(path)
    return OnnxRunner(model, 1), TorchRunner(load_generator(model), CPU)


@pytest.fixture(scope="module", params=["tiny", *list_bundled_models()])
def runners(request, tiny_model):
    return create_runners(list_bundled_models().get(request.param, tiny_model))


@pytest.mark.parametrize(
    ("height", "width", "mask_ratio"),
    [(64, 96, 0.3), (37, 211, 0.5), (600, 40, 0.2), (3, 1, 0.4), (50, 70, 1), (50, 70, 0)],
)
def test_onnx_runner_matches_torch_runner(runners, height, width, mask_ratio):
    image, mask = create_sample(height, width, mask_ratio)
    onnx_output, torch_output = (run(image, mask) for run in runners)
    np.testing.assert_allclose(onnx_output, torch_output, atol=2e-4)
    assert np.isfinite(onnx_output).all()
    np.testing.assert_array_equal(onnx_output[~mask], image[~mask])


def test_runners_ignore_pixels_under_mask(runners):
    image, mask = create_sample(40, 50)
    for run in runners:
        np.testing.assert_array_equal(run(image, mask), run(np.where(mask[..., None], np.nan, image), mask))


@pytest.mark.parametrize(
    "config",
    [
        NetworkConfig(channels=(8, 8, 8, 8), gradient_channels=4, fusion_channels=4),
        TINY_NETWORK.model_copy(
            update={
                "feature_guidance": False,
                "multiscale_fusion": False,
                "mafg_modules": 0,
                "gradient_map": False,
                "pixel_unshuffle_factor": 4,
            }
        ),
    ],
    ids=["paper's design", "ablated"],
)
def test_onnx_graph_matches_torch_for_other_configs(config, tmp_path):
    save_generator(random_generator(config), tmp_path / "model.safetensors", ModelMetadata())
    onnx_output, torch_output = (
        run(*create_sample(45, 130)) for run in create_runners(tmp_path / "model.safetensors")
    )
    np.testing.assert_allclose(onnx_output, torch_output, atol=1e-3)


def test_torch_runner_batches_queued_calls(tiny_model):
    generator = load_generator(read_model(tiny_model))
    runner = TorchRunner(generator, CPU)
    samples = [create_sample(32, 32, mask_ratio) for mask_ratio in (0.2, 0.4, 0.6)]
    expected = [runner(*sample) for sample in samples]
    batch_sizes = []
    runner._generator.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    with ThreadPoolExecutor(3) as pool:
        with runner._device_lock:
            actual = pool.map(runner, *zip(*samples, strict=True))
            while len(runner._queue) < 3:
                threading.Event().wait(0.001)
        np.testing.assert_allclose(list(actual), expected, atol=1e-5)
    assert batch_sizes == [3]


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_models_are_12_mb_or_less(name):
    assert list_bundled_models()[name].stat().st_size <= 12e6


def test_graph_with_external_file_is_rejected(tiny_model, tmp_path):
    model = read_model(tiny_model)
    proto = onnx.load_from_string(model.graph)
    next(tensor for tensor in proto.graph.initializer if tensor.external_data).external_data[
        0
    ].value = "notes.txt"
    write_model(dataclasses.replace(model, path=tmp_path / "m.safetensors", graph=proto.SerializeToString()))
    with pytest.raises(InpaintError, match="refers to other files"):
        Inpainter(tmp_path / "m.safetensors")


@pytest.mark.parametrize(
    ("mutate", "message"),
    [
        (lambda tensors, header: header.update(format_version="3"), "format version 3"),
        (lambda tensors, header: header.pop("format"), "not a pgdg-inpaint model"),
        (lambda tensors, header: tensors.pop("head.weight"), "damaged"),
        (lambda tensors, header: tensors.update(onnx_graph=tensors["onnx_graph"][:999]), "damaged"),
        (lambda tensors, header: tensors["head.weight"].fill(np.nan), "damaged"),
    ],
)
def test_foreign_newer_or_corrupt_file_is_rejected(tiny_model, tmp_path, mutate, message):
    with safe_open(tiny_model, "numpy") as file:
        tensors, header = load_file(tiny_model), file.metadata()
    del header["checksum"]
    mutate(tensors, header)
    save_file(tensors, tmp_path / "m.safetensors", header)
    with pytest.raises(InpaintError, match=message):
        Inpainter(tmp_path / "m.safetensors")


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[:-30_000] + bytes(100) + data[-29_900:],
        lambda data: data[: len(data) // 4] + b"\1\2\3\4" + data[len(data) // 4 + 4 :],
        lambda data: data.replace(b"Relu", b"Selu", 1),
        lambda data: data.replace(b'steps\\": 0', b'steps\\": 1'),
        lambda data: data.replace(b'"head.weight"', b'"head.weighs"'),
    ],
    ids=["zeroed", "overwritten", "graph", "metadata", "tensor name"],
)
def test_checksum_detects_corruption(tiny_model, tmp_path, corrupt):
    (path := tmp_path / "corrupt.safetensors").write_bytes(corrupt(tiny_model.read_bytes()))
    with pytest.raises(InpaintError, match=r"corrupt\.safetensors is damaged: its checksum"):
        read_model(path)


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_model_has_checksum_and_face_mode(name):
    with safe_open(list_bundled_models()[name], "numpy") as file:
        assert "checksum" in file.metadata()
    assert read_model(list_bundled_models()[name]).metadata.face_mode is (name == "faces")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({}, False),
        ({"data": [{"name": "scenes"}, {"name": "mine", "derived_from": "celeba-hq"}]}, True),
        ({"data": [{"name": REPOSITORIES["celeba-hq"] + "@main"}]}, True),
        ({"data": [{"name": "celeba-hq"}, {"name": "landscapes"}]}, False),
        ({"data": [{"name": "places2"}, {"name": "celeba-hq"}], "training": {"data": "places2"}}, False),
        ({"data": [{"name": "celeba-hq"}, {"name": "places2"}], "training": {"data": "celeba-hq"}}, True),
    ],
)
def test_metadata_without_face_mode_migrates_by_last_run(tiny_model, stored, expected):
    original = read_model(tiny_model)
    model = dataclasses.replace(original, metadata=ModelMetadata.from_dict(stored))
    assert (model.metadata.face_mode, model.fingerprint) == (expected, original.fingerprint)


def test_rewrite_preserves_unknown_metadata_keys(tiny_model, tmp_path):
    stored = {"notes": {"a": [1]}, "extra": 2, "data": [{"name": "pets", "url": "x"}]}
    path = tmp_path / "model.safetensors"
    write_model(
        dataclasses.replace(read_model(tiny_model), path=path, metadata=ModelMetadata.from_dict(stored))
    )
    write_model(read_model(path))
    assert stored.items() <= read_model(path).metadata.to_dict().items()


@pytest.mark.parametrize(
    "values",
    [
        {"face_mode": "yes"},
        {"step_count": None},
        {"commands": [1]},
        {"datasets": ["pets"]},
        {"datasets": [{"name": "pets", "count": "many"}]},
    ],
)
def test_read_model_rejects_malformed_metadata(tiny_model, tmp_path, values):
    path = tmp_path / "model.safetensors"
    write_model(dataclasses.replace(read_model(tiny_model), path=path, metadata=ModelMetadata(**values)))
    with pytest.raises(InpaintError, match="damaged"):
        read_model(path)


def test_read_model_converts_every_finite_float16_exactly(tiny_model, tmp_path):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    expected = values[np.isfinite(values)].astype(np.float32).reshape(2, -1, 4)
    path = tmp_path / "model.safetensors"
    write_model(dataclasses.replace(read_model(tiny_model), path=path, weights={"kernel": expected}))
    actual = read_model(path).weights["kernel"]
    assert (actual.shape, actual.tobytes()) == (expected.shape, expected.tobytes())


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_read_model_rejects_nonfinite_float16_despite_valid_checksum(tiny_model, tmp_path, value):
    kernel = np.zeros(5000, np.float32)
    kernel[1234] = value
    path = tmp_path / "model.safetensors"
    write_model(dataclasses.replace(read_model(tiny_model), path=path, weights={"kernel": kernel}))
    with pytest.raises(InpaintError, match="damaged"):
        read_model(path)


def test_loading_model_imports_neither_pydantic_nor_torch():
    code = (
        "import sys; from pgdg_inpaint import Inpainter;"
        "Inpainter('faces', device='cpu').model.face_input_size;"
        "print({'pydantic', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_output_matches_cpu_output():
    image, mask = create_sample(200, 300)
    cuda_output, cpu_output = (
        Inpainter(device=device).fill(image, mask, network_only=True) for device in ("cuda", "cpu")
    )
    assert np.abs(cuda_output - cpu_output).mean() < 1 / 255
