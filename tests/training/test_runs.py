"""Whole runs: their output files, interruption and resuming."""

import errno
import json
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import TINY_SETTINGS
from torch.testing import assert_close
from typer.testing import CliRunner

from pgdg_inpaint import Inpainter, InpaintError
from pgdg_inpaint.checkpoints.model_file import read_model, write_model
from pgdg_inpaint.cli import app
from pgdg_inpaint.training.monitor import Monitor
from pgdg_inpaint.training.run_directory import RunDirectory
from pgdg_inpaint.training.trainer import Trainer


def build_arguments(output_directory, *extra, data="sample"):
    assignments = [
        *TINY_SETTINGS,
        "loss.adversarial=0.1",
        "loss.adversarial_start_fraction=0",
        "run.validation_image_count=1",
        "run.precision=float32",
    ]
    flags = ["--data", data, "--out", output_directory, "--size", 64, "--batch-size", 2, "--device", "cpu"]
    return ["train", *map(str, [*flags, *(f"--set={assignment}" for assignment in assignments), *extra])]


def run_train(output_directory, *extra, data="sample"):
    return CliRunner().invoke(
        app, build_arguments(output_directory, *extra, data=data), catch_exceptions=False
    )


def load_checkpoint(output_directory):
    return RunDirectory(output_directory).load_checkpoint()


def patch_step(monkeypatch, action):
    """`action` gets the step and the images, and may return other images."""
    original_step = Trainer.step

    def run_step(self, images, masks, step, progress_fraction):
        result = action(step, images)
        return original_step(self, images if result is None else result, masks, step, progress_fraction)

    monkeypatch.setattr(Trainer, "step", run_step)


@pytest.fixture
def default_sighup():
    """Undoes `nohup`, and restores the handler afterwards."""
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, previous)


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("run")
    return output_directory, run_train(output_directory, "--steps", 12).output


def test_run_writes_model_settings_sample_grid_and_logs(uninterrupted_run):
    output_directory, output = uninterrupted_run
    for expected_text in ("images/s", "left", "Fractions of the total loss", "Validation at step 12: psnr"):
        assert expected_text in output
    assert Inpainter(output_directory).model.metadata.step_count == 12
    assert json.loads((output_directory / "settings.json").read_text())["settings"]["size"] == 64
    assert Image.open(output_directory / "samples" / "00000012.png").size == (768, 256)
    tags = EventAccumulator(str(output_directory / "tensorboard")).Reload().Tags()["scalars"]
    assert {"loss/l1", "loss/discriminator", "validation/psnr"} <= set(tags)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.usefixtures("default_sighup")
def test_signal_saves_checkpoint_and_resume_is_bit_exact(
    uninterrupted_run, tmp_path, monkeypatch, signal_number
):
    patch_step(monkeypatch, lambda step, images: os.kill(os.getpid(), signal_number) if step == 4 else None)
    assert run_train(tmp_path, "--steps", 12).exit_code == 130
    assert "resumed at step 5" in run_train(tmp_path, "--steps", 12).output
    assert_close(load_checkpoint(tmp_path)[0], load_checkpoint(uninterrupted_run[0])[0], rtol=0, atol=0)


def test_killed_run_resumes_bit_for_bit(uninterrupted_run, tmp_path):
    command = [
        sys.executable,
        "-m",
        "pgdg_inpaint",
        *build_arguments(tmp_path, "--steps", 12, "--set=run.checkpoint_interval_minutes=0"),
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "checkpoint.pt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert load_checkpoint(tmp_path)[1].step < 12
    assert "resumed at step" in run_train(tmp_path, "--steps", 12).output
    assert_close(load_checkpoint(tmp_path)[0], load_checkpoint(uninterrupted_run[0])[0], rtol=0, atol=0)


def test_base_preset_resumes_bit_for_bit(base_assignments, tmp_path, monkeypatch):
    assignments = [*base_assignments, "loss.balance_interval=2", "run.validation_image_count=0"]
    options = ["--preset", "base", "--steps", 4, *(f"--set={assignment}" for assignment in assignments)]
    run_train(tmp_path / "expected", *options)
    patch_step(monkeypatch, lambda step, images: os.kill(os.getpid(), signal.SIGINT) if step == 0 else None)
    assert run_train(tmp_path / "actual", *options).exit_code == 130
    assert "resumed at step 1" in run_train(tmp_path / "actual", *options).output
    assert_close(
        load_checkpoint(tmp_path / "actual")[0], load_checkpoint(tmp_path / "expected")[0], rtol=0, atol=0
    )
    assert str(tmp_path.parent) not in str(read_model(tmp_path / "actual" / "model.safetensors").metadata)


def test_minutes_accumulate_across_resumes(tmp_path):
    run_train(tmp_path, "--minutes", 0.003)
    first_state = load_checkpoint(tmp_path)[1]
    run_train(tmp_path, "--minutes", 0.003)
    assert load_checkpoint(tmp_path)[1] == first_state
    run_train(tmp_path, "--steps", first_state.step + 2)
    assert load_checkpoint(tmp_path)[1].step == first_state.step + 2


def test_resume_rejects_changed_settings_or_dataset(uninterrupted_run, tmp_path):
    with pytest.raises(InpaintError, match=r"seed was 0 and is now 3; loss.l1 was 5.0 and is now 1.0"):
        run_train(uninterrupted_run[0], "--seed", 3, "--set=loss.l1=1")
    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    with pytest.raises(InpaintError, match="data was sample"):
        run_train(uninterrupted_run[0], data=tmp_path)


def test_resume_rejects_changed_mask_directory(tmp_path):
    masks = tmp_path / "masks"
    masks.mkdir()
    for name in "ab":
        Image.fromarray(np.tri(64, k=-20, dtype=bool)).save(masks / f"{name}.png")
    run_train(tmp_path / "run", "--masks", masks, "--steps", 1)
    assert "already reached" in run_train(tmp_path / "run", "--masks", masks, "--steps", 1).output
    (masks / "b.png").unlink()
    with pytest.raises(InpaintError, match=r"masks were 2 files .* now 1 files"):
        run_train(tmp_path / "run", "--masks", masks, "--steps", 2)


def test_locked_run_directory_is_rejected(tmp_path):
    with RunDirectory(tmp_path).acquire_lock(), pytest.raises(InpaintError, match="Another run"):
        run_train(tmp_path, "--steps", 1)


def test_existing_model_is_not_overwritten(tmp_path):
    (tmp_path / "model.safetensors").write_text("existing model")
    with pytest.raises(InpaintError, match="no run to resume"):
        run_train(tmp_path, "--steps", 1)
    assert (tmp_path / "model.safetensors").read_text() == "existing model"


def test_nonfinite_steps_keep_last_finite_checkpoint(tmp_path, monkeypatch):
    patch_step(
        monkeypatch,
        lambda step, images: images * np.nan if step == 1 or step > 3 else None,
    )
    with pytest.raises(InpaintError, match="not finite"):
        run_train(tmp_path, "--steps", 30, "--set=run.checkpoint_interval_minutes=0")
    trainer_state, state = load_checkpoint(tmp_path)
    assert state.step == 4
    assert all(value.isfinite().all() for value in trainer_state["generator"].values())


def test_unreadable_image_is_skipped_and_reported(tmp_path):
    (tmp_path / "images" / "train").mkdir(parents=True)
    (tmp_path / "images" / "val").mkdir()
    for name in ("train/good.png", "val/good.png"):
        Image.new("L", (20, 300), 90).save(tmp_path / "images" / name)
    (tmp_path / "images" / "train" / "[red]cut.jpg").write_bytes(b"\xff\xd8\xff")
    assert (
        run_train(tmp_path / "run", "--steps", 3, data=tmp_path / "images").output.count("[red]cut.jpg") == 1
    )


def test_fine_tuning_validates_first_and_inherits_weights_and_metadata(uninterrupted_run, tmp_path):
    output = run_train(tmp_path, "--from", uninterrupted_run[0], "--steps", 1).output
    assert re.search("Validation at step 0: (.*)", output)[1] in uninterrupted_run[1]
    before, after = (
        read_model(output_directory / "model.safetensors")
        for output_directory in (uninterrupted_run[0], tmp_path)
    )
    assert 0 < np.abs(after.weights["stem.0.weight"] - before.weights["stem.0.weight"]).max() < 1e-3
    assert (after.metadata.step_count, len(after.metadata.commands)) == (13, 2)
    with pytest.raises(InpaintError, match=r"network\.mafg_modules"):
        run_train(tmp_path / "other", "--from", uninterrupted_run[0], "--set=network.mafg_modules=1")


def test_run_resumes_with_different_world_size(tmp_path):
    run_train(tmp_path, "--steps", 2)
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    result = subprocess.run(
        [*launcher, "-m", "pgdg_inpaint", *build_arguments(tmp_path, "--steps", 5)],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("resumed at step 2") == 1
    assert "deprecated" not in result.stderr
    assert "2 x cpu" in result.stdout
    assert "resumed at step 5" in run_train(tmp_path, "--steps", 6).output


def test_validation_does_not_change_training_state(tmp_path):
    for minutes in (0, 15):
        extra = ["--set=run.channels_last=false", f"--set=run.validation_interval_minutes={minutes}"]
        run_train(tmp_path / str(minutes), "--steps", 3, *extra)
    assert_close(load_checkpoint(tmp_path / "0")[0], load_checkpoint(tmp_path / "15")[0], rtol=0, atol=0)


def test_divergence_in_last_steps_fails_run(tmp_path):
    with pytest.raises(InpaintError, match="not finite"):
        run_train(tmp_path, "--steps", 4, "--set=optimizer.learning_rate=1e30")
    assert not (tmp_path / "model.safetensors").exists()


def test_run_inside_dataset_resumes_without_pretrained_model(tiny_model, tmp_path):
    for name in "abc":
        Image.new("L", (64, 64), ord(name)).save(tmp_path / f"{name}.png")
    parent_path = shutil.copy(tiny_model, tmp_path)
    run_train(tmp_path / "run", "--from", parent_path, "--steps", 1, data=tmp_path)
    Path(parent_path).unlink()
    assert (
        "resumed at step 1"
        in run_train(tmp_path / "run", "--from", parent_path, "--steps", 2, data=tmp_path).output
    )


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.usefixtures("default_sighup")
def test_signal_to_loader_workers_saves_checkpoint(tmp_path, monkeypatch, signal_number):
    def signal_all_processes(step, images):
        for pid in [*(child.pid for child in multiprocessing.active_children()), os.getpid()] * (step == 2):
            os.kill(pid, signal_number)

    patch_step(monkeypatch, signal_all_processes)
    assert run_train(tmp_path, "--steps", 9, "--set=run.workers=1").exit_code == 130
    assert load_checkpoint(tmp_path)[1].step == 3


@pytest.mark.usefixtures("default_sighup")
def test_sighup_under_nohup_does_not_stop_run(tmp_path, monkeypatch):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    patch_step(monkeypatch, lambda step, images: os.kill(os.getpid(), signal.SIGHUP))
    assert "Finished at step 2" in run_train(tmp_path, "--steps", 2).output


def test_closed_terminal_saves_checkpoint(tmp_path, monkeypatch):
    def fail_to_print(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(Monitor, "report_step", fail_to_print)
    with pytest.raises(OSError, match="Input/output"):
        run_train(tmp_path, "--steps", 5)
    assert load_checkpoint(tmp_path)[1].step == 1


@pytest.mark.parametrize("worker_count", [0, 1])
def test_corrupt_mask_is_skipped_and_may_be_deleted(tmp_path, monkeypatch, worker_count):
    (masks := tmp_path / "masks").mkdir()
    Image.fromarray(np.tri(64, k=-20, dtype=bool)).save(masks / "a.png")
    (masks / "corrupt.png").write_bytes((masks / "a.png").read_bytes()[:50])
    # Only sampling finds the corrupt file.
    monkeypatch.setattr("pgdg_inpaint.datasets.mask_directory._POLARITY_SAMPLE_COUNT", 1)
    options = ["--masks", masks, f"--set=run.workers={worker_count}", "--set=run.validation_image_count=0"]
    assert run_train(tmp_path / "run", *options, "--steps", 3).output.count("corrupt.png") == 1
    assert "resumed at step 3" in run_train(tmp_path / "run", *options, "--steps", 3).output
    (masks / "corrupt.png").unlink()
    assert "Finished at step 4" in run_train(tmp_path / "run", *options, "--steps", 4).output


def test_start_setting_equals_from_flag(tiny_model, tmp_path):
    run_train(tmp_path / "flag", "--from", tiny_model, "--steps", 1)
    run_train(tmp_path / "set", f"--set=start={tiny_model}", "--steps", 1)
    assert_close(load_checkpoint(tmp_path / "set")[0], load_checkpoint(tmp_path / "flag")[0], rtol=0, atol=0)


def test_resume_compares_parent_model_by_content(tiny_model, tmp_path):
    model = read_model(tiny_model)
    other_weights = {name: array * 0.5 for name, array in model.weights.items()}
    write_model(replace(model, path=tmp_path / "other" / tiny_model.name, weights=other_weights))
    run_train(tmp_path / "run", "--from", tiny_model, "--steps", 1)
    with pytest.raises(InpaintError, match=r"start was .* and is now .*other"):
        run_train(tmp_path / "run", "--from", tmp_path / "other" / tiny_model.name, "--steps", 2)
    renamed = shutil.copy(tiny_model, tmp_path / "renamed.safetensors")
    assert "resumed at step 1" in run_train(tmp_path / "run", "--from", renamed, "--steps", 2).output


def test_face_mode_follows_own_data_and_can_be_set_afterwards(tmp_path):
    parent, child = tmp_path / "parent", tmp_path / "child"
    run_train(parent, "--set=derived_from=celeba-hq", "--steps", 1)
    assert Inpainter(parent).model.face_input_size == 64

    options = ["--from", parent, "--steps", 1]
    assert "add --face-mode" in run_train(child, *options).output
    default = Inpainter(child).model
    assert default.metadata.face_mode is False and default.face_input_size is None

    for flags in (["--face-mode"], []):  # A resume without the flag keeps the choice.
        assert "add --face-mode" not in run_train(child, *options, *flags).output
        assert Inpainter(child).model.face_input_size == 64
    assert Inpainter(child).fingerprint != default.fingerprint
    run_train(child, *options, "--no-face-mode")
    assert Inpainter(child).fingerprint == default.fingerprint
