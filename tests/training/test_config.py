import shlex

import pytest
from typer.testing import CliRunner

from pgdg_inpaint import InpaintError
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.cli import app
from pgdg_inpaint.training.overrides import flatten_keys, resolve_config
from pgdg_inpaint.training.provenance import build_metadata
from pgdg_inpaint.training.run_directory import TrainState

FLAGS = {"data": "sample", "preset": "compact"}


@pytest.mark.parametrize(
    ("assignment", "expected_message"),
    [
        ("loss.stile=1", "loss.style"),
        ("mafg_modules=2", "network.mafg_modules"),
        ("loss.backbone=vg19", "mean vgg19"),
        ("network.gradient_map=flase", "mean false"),
        ("preset=papr", "mean paper"),
        ("optimizer.learning_rate=nan", "optimizer.learning_rate"),
        ("optimizer.learning_rate=-1", "greater than 0"),
        ("network.channels=8,8", "network.channels"),
        ("loss.style", "KEY=VALUE"),
        ("optimizer.average=0.9", "mean optimizer.ema_decay"),
        ("loss.balance_interval=10", "loss.lpips"),
    ],
)
def test_invalid_setting_is_rejected_with_suggestion(assignment, expected_message):
    with pytest.raises(InpaintError, match=expected_message):
        resolve_config(FLAGS, [assignment])


def test_printed_settings_round_trip():
    config = resolve_config(FLAGS)
    assert (
        resolve_config(
            FLAGS, [f"{key}={value}" for key, value in flatten_keys(config.model_dump(mode="json")).items()]
        )
        == config
    )


def test_paper_preset_matches_paper():
    config = resolve_config({"data": "celeba-hq", "preset": "paper"})
    optimizer = config.optimizer
    assert (config.batch_size, config.size, config.loss.backbone) == (8, 256, "vgg19")
    assert (optimizer.name, optimizer.learning_rate, optimizer.betas, optimizer.decay_fraction) == (
        "adam",
        2e-4,
        (0.9, 0.999),
        0,
    )
    assert (config.network.norm, config.network.prefill, config.network.pixel_unshuffle_factor) == (
        "instance",
        False,
        1,
    )


def test_lpips_with_vgg19_is_rejected():
    with pytest.raises(InpaintError, match="backbone=vgg16"):
        resolve_config(FLAGS, ["loss.lpips=1", "loss.backbone=vgg19"])


def test_minutes_replace_preset_steps():
    assert resolve_config(FLAGS | {"minutes": 5}).steps is None


def test_dry_run_prints_settings_and_cost_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pgdg_inpaint.datasets.loading.open_dataset", None)
    output = CliRunner().invoke(app, ["train", "--data", "celeba-hq", "--dry-run"]).output
    assert "optimizer.name = muon" in output
    assert 2 < float(output.split(" GMAC")[0].split()[-1]) < 3.1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flag", ["--data", "--masks"])
def test_dry_run_rejects_missing_directory(flag):
    with pytest.raises(InpaintError, match=r"nowhere.* a directory"):
        CliRunner().invoke(
            app, ["train", "--data", "sample", flag, "nowhere", "--dry-run"], catch_exceptions=False
        )


def test_metadata_accumulates_and_contains_no_path():
    flags = {
        "data": "/home/ann/pets",
        "preset": "compact",
        "start": "/home/ann/run",
        "masks": "/home/ann/masks",
    }
    config = resolve_config(flags, ["loss.backbone_weights=/home/ann/vgg", "loss.l1=2"], network={})
    parent = ModelMetadata(datasets=[{"name": "places2"}], step_count=10, commands=["first"])
    metadata = build_metadata(config, {"name": "pets"}, parent, TrainState(5), "cpu")
    assert [entry["name"] for entry in metadata.datasets] == ["places2", "pets"]
    assert metadata.step_count == 15
    assert shlex.split(metadata.commands[1])[2:] == [
        "--data",
        "pets",
        "--from",
        "run",
        "--masks",
        "masks",
        "--set",
        "loss.l1=2.0",
    ]
    assert "ann" not in str(metadata).replace("channels", "")
