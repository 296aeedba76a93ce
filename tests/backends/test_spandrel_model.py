"""State dicts, with random weights."""

import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from spandrel.architectures.Compact import Compact
from spandrel.architectures.LaMa import LaMa

from pgdg_inpaint import Inpainter
from pgdg_inpaint.core.errors import InpaintError


@pytest.fixture
def lama(monkeypatch):
    """spandrel's LaMa, with its generator reduced from 51 million parameters to a few thousand."""
    namespace = LaMa.forward.__globals__
    generator_class = partial(namespace["FFCResNetGenerator"], ngf=4, n_blocks=1)
    monkeypatch.setitem(namespace, "FFCResNetGenerator", generator_class)
    torch.manual_seed(0)
    return LaMa(in_nc=4, out_nc=3).eval()


def save_checkpoint(state_dict, path):
    renamed = {name.replace("model.model", "generator.model"): value for name, value in state_dict.items()}
    torch.save({"state_dict": renamed, "epoch": 3}, path)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("suffix", "save"),
    [(".pth", torch.save), (".pt", torch.save), (".ckpt", save_checkpoint), (".safetensors", save_file)],
)
def test_fill_matches_direct_call_of_network(tmp_path, lama, suffix, save, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    path = tmp_path / f"lama{suffix}"
    save(lama.state_dict(), path)
    image = np.random.default_rng(0).random((48, 64, 3), np.float32)
    mask = np.zeros((48, 64), bool)
    mask[10:30, 20:50] = True
    with torch.no_grad():
        expected = lama(torch.tensor(image).permute(2, 0, 1)[None], torch.tensor(mask)[None, None].float())
    actual = Inpainter(path, device).fill(image, mask, network_only=True)
    np.testing.assert_allclose(actual, expected[0].permute(1, 2, 0), atol=1e-4 if device == "cpu" else 1e-2)


@pytest.mark.parametrize("shape", [(1, 2), (37, 90)])
def test_fill_accepts_any_size_and_ignores_masked_pixels(tmp_path, lama, shape):
    torch.save(lama.state_dict(), tmp_path / "lama.pth")
    inpainter = Inpainter(tmp_path / "lama.pth")
    mask = np.zeros(shape, bool)
    mask[:, shape[1] // 2 :] = True
    first, second = (
        inpainter.fill(np.dstack([np.where(mask, value, 90).astype(np.uint8)] * 3), mask, network_only=True)
        for value in (0, 255)
    )
    np.testing.assert_array_equal(first, second)
    assert first[mask].min() > 0


@pytest.mark.parametrize(
    ("create_contents", "expected_message"),
    [
        (lambda: {"weight": torch.ones(1)}, "state dict that spandrel recognizes"),
        (lambda: torch.ones(2), "malformed tensors"),
        (lambda: {"model.model.1.bn_l.running_mean": torch.ones(1)}, "malformed tensors"),
        (
            lambda: Compact(num_feat=4, num_conv=1).state_dict(),
            "purpose SR.*Expected an RGB inpainting model",
        ),
    ],
)
def test_unsupported_state_dict_is_rejected(tmp_path, create_contents, expected_message):
    torch.save(create_contents(), tmp_path / "model.pth")
    with pytest.raises(InpaintError, match=expected_message):
        Inpainter(tmp_path / "model.pth")


def test_pickled_code_is_rejected_and_not_run(tmp_path):
    class MarkerWriter:
        def __reduce__(self):
            return Path.touch, (tmp_path / "marker",)

    torch.save({"state_dict": MarkerWriter()}, tmp_path / "model.ckpt")
    with pytest.raises(InpaintError, match="could run code"):
        Inpainter(tmp_path / "model.ckpt")
    assert not (tmp_path / "marker").exists()


def test_torchscript_archive_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        for name in ("data.pkl", "code/__torch__.py", "constants.pkl", "version"):
            archive.writestr(f"model/{name}", "")
    with pytest.raises(InpaintError, match="is a TorchScript archive"):
        Inpainter(tmp_path / "model.pt")


@pytest.mark.parametrize("length", [0, 200])
def test_truncated_file_is_rejected(tmp_path, length):
    path = tmp_path / "model.pth"
    torch.save({"weight": torch.ones(100)}, path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InpaintError, match="damaged"):
        Inpainter(path)
