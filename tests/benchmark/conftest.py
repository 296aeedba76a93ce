import json

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from pgdg_inpaint.cli.bench import app


@pytest.fixture(scope="session")
def create_images():
    def write_images(directory, names, size=(96, 80)):
        directory.mkdir(parents=True)
        rng = np.random.default_rng(0)
        for name in names:
            pixels = cv2.resize(rng.uniform(40, 215, (5, 5, 3)), size, interpolation=cv2.INTER_LINEAR)
            Image.fromarray((pixels + rng.uniform(-20, 20, pixels.shape)).astype(np.uint8)).save(
                directory / name
            )
        return directory

    return write_images


@pytest.fixture(scope="session")
def image_directory(create_images, tmp_path_factory):
    return create_images(tmp_path_factory.mktemp("bench") / "images", ["a.png", "a.jpg", "b.png"])


@pytest.fixture(scope="session")
def run_bench(image_directory):
    """Runs `bench` at 64 px and returns stdout. `options` override the defaults; exceptions propagate."""

    def invoke_command(*options):
        arguments = ["--data", image_directory, "--size", 64, "--lpips", "off", "--device", "cpu", *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke_command


@pytest.fixture(scope="session")
def read_results():
    return lambda output_directory: json.loads((output_directory / "results.json").read_text())


@pytest.fixture(scope="session")
def read_files():
    return lambda directory: {
        path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }
