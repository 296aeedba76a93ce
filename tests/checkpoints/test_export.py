import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from pgdg_inpaint.checkpoints import model_card, resolution
from pgdg_inpaint.cli.models import export_model, list_models
from pgdg_inpaint.core.errors import InpaintError

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_example_script_inpaints_with_exported_model(tiny_model, tmp_path):
    export_model(str(tiny_model), tmp_path / "model.onnx", overwrite=False)
    files = [tmp_path / "model.onnx", EXAMPLES / "photo.png", EXAMPLES / "mask.png", tmp_path / "out.png"]
    subprocess.run([sys.executable, EXAMPLES / "run_onnx.py", *files], check=True)
    image, mask, output = (np.asarray(Image.open(file)) for file in files[1:])
    assert np.array_equal(output[~mask], image[~mask])
    assert (output[mask] != image[mask]).mean() > 0.9


def test_exported_model_accepts_any_size_and_ignores_masked_pixels(tiny_model, tmp_path):
    export_model(str(tiny_model), tmp_path / "model.onnx", overwrite=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for batch_size, height, width in [(1, 37, 51), (2, 64, 9)]:
        image = np.random.default_rng(0).random((batch_size, 3, height, width), np.float32)
        mask = (image[:, :1] > 0.7).astype(np.float32)
        output, masked_output = (
            session.run(["filled"], {"image": x, "hole": mask})[0] for x in (image, image * (1 - mask))
        )
        assert output.shape == image.shape and np.isfinite(output).all()
        np.testing.assert_array_equal(output, masked_output)


def test_export_requires_overwrite_flag_and_never_replaces_model(tiny_model, tmp_path):
    path = Path(shutil.copy(tiny_model, tmp_path / "model.onnx"))
    with pytest.raises(InpaintError, match="Add --overwrite"):
        export_model(str(tiny_model), path, overwrite=False)
    with pytest.raises(InpaintError, match="the model itself"):
        export_model(str(path), path, overwrite=True)
    with pytest.raises(InpaintError, match=r"does not end in \.onnx"):
        export_model(str(tiny_model), tmp_path / "photo.png", overwrite=False)
    assert path.read_bytes() == tiny_model.read_bytes()
    export_model(str(tiny_model), path, overwrite=True)
    assert path.read_bytes() != tiny_model.read_bytes()


def test_bundled_model_card_includes_description(tiny_model, tmp_path, monkeypatch, capsys):
    shutil.copy(tiny_model, tmp_path / "tiny.safetensors")
    (tmp_path / "tiny.md").write_text("# tiny\n\nIt is bad at everything.\n")
    for module in (resolution, model_card):
        monkeypatch.setattr(module, "BUNDLED_DIRECTORY", tmp_path)
    list_models("tiny")
    output = capsys.readouterr().out
    assert "It is bad at everything." in output and "Fingerprint" in output


@pytest.mark.parametrize("mask", sorted(EXAMPLES.glob("*mask.png")), ids=lambda path: path.name)
def test_example_mask_matches_size_of_credited_image(mask):
    image_path = mask.with_name(
        "photo.png" if mask.stem == "mask" else mask.name.replace("_mask.png", ".jpg")
    )
    assert Image.open(mask).size == Image.open(image_path).size
    assert 0.01 < np.asarray(Image.open(mask)).mean() < 0.2
    assert f"`{image_path.name}`" in (EXAMPLES / "CREDITS.md").read_text()
