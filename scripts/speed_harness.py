"""The inputs, timers and table rows of speed_targets.py."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from PIL import Image

from pgdg_inpaint import image_io
from pgdg_inpaint.benchmark.methods import Method
from pgdg_inpaint.benchmark.speed import measure_speed
from pgdg_inpaint.benchmark.timing import (
    convert_rss_to_megabytes,
    crop_or_pad,
    measure_seconds,
)
from pgdg_inpaint.checkpoints.resolution import resolve_model_path
from pgdg_inpaint.core.types import Mask, Rgb
from pgdg_inpaint.datasets.mask_generators import sample_object_shape
from pgdg_inpaint.inpainter import Inpainter

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
BIG_LAMA = Method("big-lama", "big-lama")
CLI_COMMAND = (sys.executable, "-m", "pgdg_inpaint")
TORCH_IMPORT_COMMAND = (sys.executable, "-c", "import torch")

type Command = tuple[str | Path, ...]

# A child process inherits its parent's peak RSS, so commands are started by this minimal process.
LAUNCHER_SOURCE = """
import json, resource, subprocess, sys, time
start_time = time.perf_counter()
exit_code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
wall_seconds = time.perf_counter() - start_time
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([exit_code, wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss]))
"""
BASE_MODEL_SOURCE = """
import sys
from pathlib import Path
from pgdg_inpaint.backends.serialization import save_generator
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.nn.network_config import NetworkConfig
from pgdg_inpaint.training.presets import PRESETS
values = {key[8:]: value for key, value in PRESETS["base"].items() if key.startswith("network.")}
save_generator(Generator(NetworkConfig(**values)).eval(), Path(sys.argv[1]), ModelMetadata())
"""
PILLOW_SOURCE = "import sys; from PIL import Image; Image.open(sys.argv[1]).save(sys.argv[2], quality='keep')"


@dataclass(frozen=True)
class ResourceUsage:
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Timing:
    median_seconds: float
    p95_seconds: float
    images_per_second: float


@dataclass(frozen=True)
class Row:
    workload: str
    target: str
    measurement: str
    meets_target: bool | None


class SpeedHarness:
    def __init__(self, directory: Path, model: str, repeat_count: int, is_quick: bool) -> None:
        self.directory, self.model, self.repeat_count = directory, model, repeat_count
        self.size_divisor = 10 if is_quick else 1
        self.output_directory = directory / "output"
        self.source_image = image_io.read_rgb(EXAMPLES / "meadow.jpg")

    def measure_processes(
        self, *commands: Command, expected_exit_code: int = 0, repeat_count: int | None = None
    ) -> list[ResourceUsage]:
        """The median times and the maximum peak RSS of each command.

        The commands alternate, so that a change in the host's load affects them equally.
        """
        rounds = [
            [self._run_process(command, expected_exit_code) for command in commands]
            for _ in range(repeat_count or self.repeat_count)
        ]
        return [
            ResourceUsage(
                median(usage.wall_seconds for usage in usages),
                median(usage.cpu_seconds for usage in usages),
                max(usage.peak_mb for usage in usages),
            )
            for usages in zip(*rounds, strict=True)
        ]

    def _run_process(self, command: Command, expected_exit_code: int) -> ResourceUsage:
        shutil.rmtree(self.output_directory, ignore_errors=True)
        self.output_directory.mkdir()
        process = subprocess.run(
            [sys.executable, "-c", LAUNCHER_SOURCE, *command], capture_output=True, check=True
        )
        exit_code, wall_seconds, cpu_seconds, max_rss = json.loads(process.stdout)
        if exit_code != expected_exit_code:
            sys.exit(f"{' '.join(map(str, command))} exited with {exit_code}:\n{process.stderr.decode()}")
        return ResourceUsage(wall_seconds, cpu_seconds, convert_rss_to_megabytes(max_rss))

    def build_fill_command(
        self, image_path: Path, *arguments: str | Path, model: Path | None = None
    ) -> Command:
        options = (
            "-o",
            self.output_directory / image_path.name,
            "--model",
            model or self.model,
            "--device",
            "cpu",
        )
        return (*CLI_COMMAND, "fill", image_path, *arguments, *options)

    def build_pillow_command(self, image_path: Path) -> Command:
        return sys.executable, "-c", PILLOW_SOURCE, image_path, self.output_directory / "pillow.jpg"

    def measure_fill_command(
        self, image_path: Path, *arguments: str | Path, repeat_count: int | None = None
    ) -> ResourceUsage:
        return self.measure_processes(
            self.build_fill_command(image_path, *arguments), repeat_count=repeat_count
        )[0]

    def measure_warm_latency(self, image: Rgb, mask: Mask) -> float:
        """The median seconds of `Inpainter.fill` after one warmup call."""
        inpaint = partial(self.inpainter.fill, image, mask)
        inpaint()
        return median(measure_seconds(inpaint) for _ in range(self.repeat_count))

    def measure_method(self, model: str | Path | None, size: int, device: str = "cpu") -> Timing:
        """Time `model`, or else big-LaMa, as in `bench --speed`."""
        method = Method(str(model), "texture", resolve_model_path(model)) if model else BIG_LAMA
        max_batch_size = 1 if device == "cpu" else 16
        result = measure_speed(method, self.source_image, size, device, 0, max_batch_size)
        if result.median_ms is None or result.p95_ms is None or result.images_per_second is None:
            sys.exit(f"{method.name} failed: {result.error}")
        return Timing(result.median_ms / 1000, result.p95_ms / 1000, result.images_per_second)

    def save_image(self, name: str, image: Rgb | Mask) -> Path:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path, quality=92)
        return path

    @cached_property
    def inpainter(self) -> Inpainter:
        return Inpainter(self.model, device="cpu")

    @cached_property
    def large_image(self) -> Rgb:
        return crop_or_pad(self.source_image, 4000 // self.size_divisor, 6000 // self.size_divisor)

    @cached_property
    def small_image(self) -> Rgb:
        """A tenth of the pixels of `large_image`."""
        return crop_or_pad(self.source_image, *(round(size / 10**0.5) for size in self.large_image.shape[:2]))

    @cached_property
    def base_model_path(self) -> Path:
        """A `base` generator with random weights, which cost as much as trained ones."""
        path = self.directory / "base.safetensors"
        subprocess.run([sys.executable, "-c", BASE_MODEL_SOURCE, path], check=True)
        return path


def create_object_mask(image: Rgb, object_count: int, object_size: int) -> Mask:
    """A mask for `image` with `object_count` copies of one object shape on a square grid."""
    mask = np.zeros(image.shape[:2], np.bool_)
    object_mask = sample_object_shape(object_size, np.random.default_rng(0))
    height, width = object_mask.shape
    column_count = int(np.ceil(object_count**0.5))
    for index in range(object_count):
        center = (np.array(divmod(index, column_count)) + 0.5) * mask.shape / column_count
        top, left = (center - (height / 2, width / 2)).astype(int)
        mask[top : top + height, left : left + width] = object_mask
    return mask


def create_speck_mask(image: Rgb, speck_count: int) -> Mask:
    mask = np.zeros(image.shape[:2], np.uint8)
    for x, y in np.random.default_rng(0).integers(mask.shape[::-1], size=(speck_count, 2)).tolist():
        cv2.circle(mask, (x, y), 3, 1, cv2.FILLED)
    return mask > 0


def format_ratio(seconds: float, baseline_seconds: float) -> str:
    return f"{seconds / baseline_seconds:.2f}x ({seconds:.3f} s against {baseline_seconds:.3f} s)"


def format_megapixels(image: Rgb) -> str:
    return f"{image.shape[0] * image.shape[1] / 1e6:.2g} MP"


def build_usage_row(workload: str, usage: ResourceUsage) -> Row:
    """A row for a workload that has no target."""
    return Row(workload, "", f"{usage.wall_seconds:.2f} s; {usage.peak_mb:.0f} MB", None)
