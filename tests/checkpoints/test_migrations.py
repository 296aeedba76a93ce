"""Models, run directories and journals that earlier releases saved still open and resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import TINY_SETTINGS
from typer.testing import CliRunner

from pgdg_inpaint import InpaintError
from pgdg_inpaint.backends.serialization import load_generator, trace_graph
from pgdg_inpaint.backends.torch_runner import TorchRunner
from pgdg_inpaint.checkpoints.model_file import read_model
from pgdg_inpaint.checkpoints.onnx_runner import OnnxRunner
from pgdg_inpaint.checkpoints.resolution import resolve_model_path
from pgdg_inpaint.cli import app

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def version_1_run(tmp_path):
    """A run directory that release 0.1.0 wrote: two steps of `run_train`, with no further options."""
    shutil.unpack_archive(FIXTURES / "run_of_0.1.0.tar.xz", tmp_path / "run", filter="data")
    return tmp_path / "run"


def run_train(output_directory, *extra):
    set_flags = [f"--set={setting}" for setting in (*TINY_SETTINGS, "run.validation_image_count=0")]
    flags = [
        "--data",
        "sample",
        "--out",
        output_directory,
        "--size",
        64,
        "--batch-size",
        2,
        "--device",
        "cpu",
    ]
    return CliRunner().invoke(app, ["train", *map(str, [*flags, *set_flags, *extra])], catch_exceptions=False)


def test_version_1_run_resumes_repeatedly(version_1_run):
    for step in (2, 3):
        assert f"resumed at step {step}" in run_train(version_1_run, "--steps", step + 1).output


def test_version_1_model_can_be_fine_tuned(version_1_run, tmp_path):
    run_train(tmp_path / "tuned", "--from", version_1_run, "--steps", 1)
    assert read_model(tmp_path / "tuned" / "model.safetensors").metadata.step_count == 3


def test_fine_tuned_version_1_model_keeps_fingerprint_on_resume(version_1_run, tmp_path):
    fingerprints = set()
    for _ in range(2):
        trace_graph.cache_clear()
        run_train(tmp_path / "tuned", "--from", version_1_run, "--steps", 1)
        fingerprints.add(read_model(tmp_path / "tuned" / "model.safetensors").fingerprint)
    assert len(fingerprints) == 1


def test_generator_matches_version_1_onnx_graph(version_1_run):
    model, rng = read_model(version_1_run / "model.safetensors"), np.random.default_rng(0)
    image, mask = rng.random((64, 96, 3), np.float32), rng.random((64, 96)) < 0.4
    torch_runner = TorchRunner(load_generator(model), torch.device("cpu"))
    np.testing.assert_allclose(torch_runner(image, mask), OnnxRunner(model, 1)(image, mask), atol=1e-4)


def test_version_1_model_keeps_its_fingerprint(version_1_run):
    assert read_model(version_1_run / "model.safetensors").fingerprint == "a620dbc11c740f0a"


@pytest.mark.parametrize(
    ("name", "expected"), [("scenes", "b807a1cace538ab1"), ("faces", "761873bd21262d7e")]
)
def test_bundled_model_keeps_its_released_fingerprint(name, expected):
    assert read_model(resolve_model_path(name)).fingerprint == expected


def test_version_1_run_compares_parent_model_by_inherited_metadata(version_1_run, tiny_model, tmp_path):
    record = json.loads((version_1_run / "settings.json").read_text())
    parent_path = shutil.copy(version_1_run / "model.safetensors", tmp_path)
    record["settings"] |= {"start": "moved/model.safetensors"}
    record["settings"]["optimizer"]["rate"] = 1e-3
    record["inherited"] = read_model(Path(parent_path)).metadata.to_dict()
    (version_1_run / "settings.json").write_text(json.dumps(record))
    with pytest.raises(InpaintError, match="start was moved/"):
        run_train(version_1_run, "--from", tiny_model, "--steps", 3)
    assert "resumed at step 2" in run_train(version_1_run, "--from", parent_path, "--steps", 3).output


def test_run_of_newer_format_is_rejected_by_version(version_1_run):
    (version_1_run / "settings.json").write_text('{"format_version": 3, "settings": {"unknown": 1}}')
    with pytest.raises(InpaintError, match="newer release"):
        run_train(version_1_run)


@pytest.fixture
def files_of_5b5332e(tmp_path, monkeypatch):
    shutil.unpack_archive(FIXTURES / "files_of_5b5332e.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("files_of_5b5332e")
def test_version_1_run_resumes_under_renamed_keys():
    assignments = [
        *("network.channels=4,4,8,8", "optimizer.learning_rate=0.002", "optimizer.ema_decay=0.9"),
        *("optimizer.max_grad_norm=2", "loss.adversarial=0.1", "augment.color_jitter=0.1"),
    ]
    assert "--set optimizer.ema_decay=0.9" in read_model(Path("run/model.safetensors")).metadata.commands[0]
    output = run_train("run", "--steps", 3, *(f"--set={assignment}" for assignment in assignments)).output
    assert "resumed at step 2" in output and "Finished at step 3" in output


@pytest.mark.usefixtures("files_of_5b5332e")
@pytest.mark.parametrize(
    "options", ["masks -o output_masks", "--box 10%,8,20,25% --grow 2 --seed 3 -o output_box"]
)
def test_version_1_journal_keeps_finished_outputs(options):
    arguments = ["fill", "images", *options.split(), "--model", "run"]
    assert "0 filled, 2 already up to date" in CliRunner().invoke(app, arguments).output
