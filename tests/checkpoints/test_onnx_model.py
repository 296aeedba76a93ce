"""External ONNX models: tensor conventions, input sizes and rejected files."""

from functools import partial

import numpy as np
import onnx
import pytest
from onnx_graphs import COLOR, write_graph, write_lama, write_migan_generator, write_migan_pipeline

from pgdg_inpaint import Inpainter
from pgdg_inpaint.checkpoints.model_file import build_standalone_onnx, read_model
from pgdg_inpaint.checkpoints.onnx_model import OnnxModel
from pgdg_inpaint.core.errors import InpaintError

_LAMA_HEADER = "lama (float[1,3,h,w] image, float[1,1,h,w] mask) => (float[1,3,h,w] output)"


def create_inputs(height, width):
    image = np.random.default_rng(0).uniform(0, 0.15, (height, width, 3)).astype(np.float32)
    mask = np.zeros((height, width), bool)
    mask[height // 4 : height // 2 + 1, width // 2 :] = True
    image[mask] = 1
    return image, mask


def run_model(path, image, mask):
    return OnnxModel(path).create_runner("cpu", 1)(image, mask)


@pytest.mark.parametrize("shape", [(512, 512), (37, 90), (700, 130), (1, 1500)])
@pytest.mark.parametrize(
    "write_model",
    [
        write_lama,
        partial(write_lama, white=1),
        partial(write_lama, size="96,160"),
        partial(write_lama, size="h,w"),
        write_migan_pipeline,
        write_migan_generator,
        partial(write_migan_generator, size=512),
    ],
)
def test_runner_applies_polarity_and_ranges_and_hides_masked_pixels(tmp_path, write_model, shape):
    image, mask = create_inputs(*shape)
    output = run_model(write_model(tmp_path / "model.onnx"), image, mask)
    assert output.dtype == np.float32
    np.testing.assert_array_equal(output[~mask], image[~mask])
    # The median, because resampling mixes known pixels into the edge of the hole.
    assert np.median(np.abs(output[mask] - COLOR), axis=0).max() < 1e-3


def test_migan_pipeline_does_not_blend_zeroed_pixels_into_hole(tmp_path):
    image, mask = create_inputs(512, 512)
    output = run_model(write_migan_pipeline(tmp_path / "model.onnx"), image, mask)
    assert np.abs(output[mask] - COLOR).max() < 1e-3


@pytest.mark.parametrize("shape", [(32, 128), (256, 64)])
def test_fixed_size_model_preserves_aspect_ratio(tmp_path, shape):
    # The graph transposes the mask, which maps a square on the diagonal to itself unless it was stretched.
    fill = "transposed = Transpose<perm = [0, 1, 3, 2]>(mask) fill = Mul(color, transposed)"
    mask = np.zeros(shape, bool)
    mask[8:24, 8:24] = True
    output = run_model(
        write_lama(tmp_path / "model.onnx", fill=fill), np.zeros((*shape, 3), np.float32), mask
    )
    assert np.abs(output[mask] - COLOR).max() < 1e-3


def test_dynamic_size_model_is_padded_to_size_divisor(tmp_path):
    # SpaceToDepth fails unless the height and width are multiples of its block size.
    fill = """blocks = SpaceToDepth<blocksize = 8>(mask) restored = DepthToSpace<blocksize = 8>(blocks)
        fill = Mul(color, restored)"""
    image, mask = create_inputs(37, 90)
    output = run_model(write_lama(tmp_path / "model.onnx", "h,w", fill=fill), image, mask)
    assert np.abs(output[mask] - COLOR).max() < 1e-6


def test_exported_model_matches_its_model_file(tmp_path, tiny_model):
    path = tmp_path / "tiny.onnx"
    path.write_bytes(build_standalone_onnx(read_model(tiny_model)))
    image, mask = create_inputs(70, 90)
    actual, expected = (Inpainter(model).fill(image, mask) for model in (path, tiny_model))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_fingerprint_depends_only_on_file_contents(tmp_path):
    first, copy, other = (
        Inpainter(write_lama(tmp_path / name, "h,w", white)).fingerprint
        for name, white in [("a.onnx", 255), ("b.ONNX", 255), ("a.onnx", 1)]
    )
    assert first == copy != other


def test_gpu_request_falls_back_to_cpu_with_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("pgdg_inpaint.backends.device.resolve_device", lambda name: "cuda:0")
    assert Inpainter(write_lama(tmp_path / "model.onnx", "h,w"), "cuda").device == "cpu"
    assert "runs only on the CPU" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            "g (float[1,3,8,w] x) => (float[1,3,8,w] y) { y = Identity(x) }",
            r"signature: x float32\[1,3,8,\?\] -> y .* Supported: .*LaMa \(image float32.*MI-GAN",
        ),
        (_LAMA_HEADER + "{ output = com.example.Fill(image) }", "custom operator 'Fill'"),
        (
            _LAMA_HEADER
            + "{ output = If(mask) <then_branch = g () => (y) { y = com.example.Fill(image) }> }",
            "custom operator 'Fill'",
        ),
        (_LAMA_HEADER + "{ output = Missing(image) }", "cannot load"),
        (_LAMA_HEADER + "{ output = Concat<axis = 2>(image, image) }", "returned shape"),
        (_LAMA_HEADER + "{ output = MatMul(image, mask) }", "cannot run"),
        (_LAMA_HEADER + "{ output = Log(image) }", "NaN or infinite"),
        (_LAMA_HEADER.replace("h,w", "9000,9000") + "{ output = Identity(image) }", "at most 4096"),
    ],
)
def test_unsupported_graph_is_rejected_with_one_line(tmp_path, text, expected_message):
    with pytest.raises(InpaintError, match=expected_message) as error:
        run_model(write_graph(tmp_path / "model.onnx", text), *create_inputs(32, 48))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "write_model", [partial(write_migan_generator, activation="Sigmoid"), partial(write_lama, white=65535)]
)
def test_unexpected_output_range_is_rejected(tmp_path, write_model):
    with pytest.raises(InpaintError, match="Expected an output range of"):
        Inpainter(write_model(tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    "get_tensor", [lambda graph: graph.initializer[0], lambda graph: graph.node[0].attribute[0].t]
)
def test_external_data_is_rejected(tmp_path, get_tensor):
    path = write_lama(tmp_path / "model.onnx")
    model = onnx.load(path)
    tensor = get_tensor(model.graph)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    path.write_bytes(model.SerializeToString())
    with pytest.raises(InpaintError, match="has external data"):
        Inpainter(path)


@pytest.mark.parametrize("contents", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_corrupt_file_is_rejected(tmp_path, contents):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(InpaintError, match="damaged"):
        Inpainter(tmp_path / "model.onnx")
