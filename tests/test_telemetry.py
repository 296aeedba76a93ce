"""No entry point starts a dependency's telemetry. Each runs in a network namespace with no interfaces."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
IMAGE, MASK = EXAMPLES / "photo.png", EXAMPLES / "mask.png"
UNSHARE = [shutil.which("unshare") or "", "--map-root-user", "--net"]
API_SCRIPT = """
import sys
import numpy as np
from pgdg_inpaint import Inpainter
Inpainter(sys.argv[1]).fill(np.zeros((32, 32, 3), np.uint8), np.eye(32, dtype=bool))
"""


@pytest.fixture
def run_offline(tmp_path):
    """Runs Python with an empty home directory and environment, and returns the files written under it."""
    if not UNSHARE[0] or subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("needs a network namespace")
    (home := tmp_path / "home").mkdir()

    def run(*arguments):
        environment = {"HOME": str(home), "TMPDIR": str(home), "OMP_NUM_THREADS": "1"}
        subprocess.run([*UNSHARE, sys.executable, *arguments], env=environment, cwd=tmp_path, check=True)
        return [path for path in home.rglob("*") if path.is_file()]

    return run


def test_fill_writes_nothing_under_home(run_offline):
    assert run_offline("-m", "pgdg_inpaint", "fill", IMAGE, MASK, "-o", "output.png") == []


def test_api_writes_nothing_under_home(run_offline, tiny_model):
    assert run_offline("-c", API_SCRIPT, tiny_model) == []


def test_export_and_example_write_nothing_under_home(run_offline, tiny_model):
    assert run_offline("-m", "pgdg_inpaint", "export", tiny_model, "model.onnx") == []
    assert run_offline(EXAMPLES / "run_onnx.py", "model.onnx", IMAGE, MASK, "output.png") == []


def test_import_disables_telemetry_of_dependencies():
    script = """
import os, sys, pgdg_inpaint
assert "onnxruntime" not in sys.modules
import datasets, hf_xet, huggingface_hub.constants
print(os.environ["ORT_DISABLE_TELEMETRY"], huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY,
      datasets.config.HF_UPDATE_DOWNLOAD_COUNTS, hf_xet.XetConfig().get("telemetry.enabled"))
"""
    output = subprocess.check_output([sys.executable, "-c", script], env={"ORT_DISABLE_TELEMETRY": "0"})
    assert output.split() == [b"1", b"True", b"False", b"False"]
