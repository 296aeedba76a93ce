"""Each command with an external model."""

import json
import subprocess
import sys

import numpy as np
import pytest
from onnx_graphs import COLOR, write_lama
from PIL import Image


def run_cli(*arguments):
    command = [sys.executable, "-m", "pgdg_inpaint", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    Image.new("RGB", (96, 64), "gray").save("images/a.png")
    write_lama(tmp_path / "lama.onnx", "128,128")


def test_fill_writes_prediction_and_resumes_by_fingerprint():
    arguments = [
        "fill",
        "images",
        "--box",
        "20,20,30,30",
        "--network-only",
        "-o",
        "out",
        "--model",
        "lama.onnx",
    ]
    assert "1 filled" in run_cli(*arguments).stdout
    assert Image.open("out/a.png").getpixel((35, 35)) == tuple(np.rint(np.multiply(COLOR, 255)))
    assert "1 already up to date" in run_cli(*arguments).stdout
    write_lama("lama.onnx", "64,64")
    assert "already up to date" not in run_cli(*arguments).stdout


def test_models_prints_architecture_and_unknown_data():
    card = " ".join(run_cli("models", "lama.onnx").stdout.split())
    assert "Network LaMa (ONNX) Data unknown" in card


def test_bench_measures_model_and_reports_unknown_training_data(tmp_path):
    options = (
        "--data images --size 64 --lpips off --device cpu --only network --speed --speed-size 64 --out out"
    )
    result = run_cli("bench", "--model", "lama.onnx", *options.split())
    assert "training data of lama-network-only is unknown" in " ".join(
        (result.stdout + result.stderr).split()
    )
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["models"]["lama-network-only"]["trained_on"] is None
    assert results["speed"][0]["median_ms"] > 0
    assert "Trained on: unknown." in " ".join((tmp_path / "out/report.html").read_text().split())


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("export lama.onnx out.onnx", "work only with fill, bench and models"),
        ("publish lama.onnx owner/name", "work only with fill, bench and models"),
        ("train --data images --out run --from lama.onnx", "work only with fill, bench and models"),
        ("models missing/lama.onnx", "There is no model"),
    ],
)
def test_unsupported_use_is_rejected_with_one_line(command, expected_message):
    result = run_cli(*command.split())
    assert result.returncode == 1
    assert expected_message in result.stderr
    assert len(result.stderr.splitlines()) == 1
