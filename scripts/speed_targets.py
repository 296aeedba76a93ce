"""Measure latency, throughput and peak memory against the project's targets, and print a Markdown table.

    python scripts/speed_targets.py                          # every target of a fill with a mask
    python scripts/speed_targets.py jpeg warm-256            # a subset
    python scripts/speed_targets.py select detect sources    # the other mask sources; downloads models
    python scripts/speed_targets.py rest                     # edge cases, which have no target

Each ratio is to a baseline measured in the same run. Run it on an idle machine, with the `peers` extra
installed. It requires Linux or macOS.
"""

import argparse
import compileall
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
import tifffile
from PIL import Image
from speed_harness import (
    CLI_COMMAND,
    EXAMPLES,
    TORCH_IMPORT_COMMAND,
    Row,
    SpeedHarness,
    build_usage_row,
    create_object_mask,
    create_speck_mask,
    format_megapixels,
    format_ratio,
)
from speed_mask_sources import measure_detection, measure_other_sources, measure_selection

from pgdg_inpaint import image_io
from pgdg_inpaint.benchmark.environment import describe_hardware
from pgdg_inpaint.benchmark.timing import (
    crop_or_pad,
    sample_timing_mask,
)
from pgdg_inpaint.datasets.loading import open_dataset


class SpeedSuite(SpeedHarness):
    def measure_single_image(self) -> Iterator[Row]:
        image_path = self.save_image(
            "image.png", crop_or_pad(image_io.read_rgb(EXAMPLES / "photo.png"), 512, 512)
        )
        mask_path = self.save_image("mask.png", sample_timing_mask(512, 0))
        commands = (
            self.build_fill_command(image_path, mask_path, model=model)
            for model in (None, self.base_model_path)
        )
        baseline, *usages = self.measure_processes(TORCH_IMPORT_COMMAND, *commands)
        for name, usage in zip((self.model, "base"), usages, strict=True):
            yield Row(
                f"One 512 px image, irregular mask at 30-40%, whole process, `{name}`",
                "0.4x `import torch`",
                f"{format_ratio(usage.wall_seconds, baseline.wall_seconds)}; {usage.peak_mb:.0f} MB",
                usage.wall_seconds <= 0.4 * baseline.wall_seconds,
            )

    def measure_startup(self) -> Iterator[Row]:
        max_seconds = max(
            self.measure_processes((*CLI_COMMAND, argument), expected_exit_code=exit_code)[0].wall_seconds
            for argument, exit_code in (("--help", 0), ("--version", 0), ("fill", 2))
        )
        (baseline,) = self.measure_processes(TORCH_IMPORT_COMMAND)
        yield Row(
            "The slowest of `--help`, `--version` and a usage error",
            "0.25x `import torch`",
            format_ratio(max_seconds, baseline.wall_seconds),
            max_seconds <= baseline.wall_seconds / 4,
        )

    def measure_speedup(self, size: int, min_speedup: int, min_base_speedup: int) -> Iterator[Row]:
        baseline_latency = self.measure_method(None, size).median_seconds
        for name, model, target in (
            (self.model, self.model, min_speedup),
            ("base", self.base_model_path, min_base_speedup),
        ):
            workload = f"Warm `Inpainter.fill`, irregular mask at 30-40%, {size} px, `{name}`"
            timing = self.measure_method(model, size)
            row = build_speedup_row(workload, timing.median_seconds, baseline_latency, target)
            yield replace(row, measurement=f"{row.measurement}; 95th percentile {timing.p95_seconds:.2f} s")

    def measure_gpu(self) -> Iterator[Row]:
        workloads = "Warm `Inpainter.fill` on a GPU, 512 px", "Seconds per image in concurrent calls on a GPU"
        if shutil.which("nvidia-smi") is None:
            yield from (Row(name, "2x as fast as big-LaMa", "Not measured", None) for name in workloads)
            return
        timing, baseline = (self.measure_method(model, 512, "cuda") for model in (self.model, None))
        yield build_speedup_row(workloads[0], timing.median_seconds, baseline.median_seconds, 2)
        yield build_speedup_row(workloads[1], 1 / timing.images_per_second, 1 / baseline.images_per_second, 2)

    def measure_specks(self) -> Iterator[Row]:
        speck_count = 20_000 // self.size_divisor**2
        commands = []
        for image, count in ((self.small_image, speck_count // 10), (self.large_image, speck_count)):
            image_path = self.save_image(f"specks_{count}.jpg", image)
            mask_path = self.save_image(f"specks_{count}_mask.png", create_speck_mask(image, count))
            commands.append(self.build_fill_command(image_path, mask_path))
        small_usage, usage, baseline = self.measure_processes(
            *commands, self.build_pillow_command(image_path)
        )
        yield Row(
            "Ten times the specks on ten times the pixels, whole process",
            "10x the CPU time",
            format_ratio(usage.cpu_seconds, small_usage.cpu_seconds),
            usage.cpu_seconds <= 10 * small_usage.cpu_seconds,
        )
        yield Row(
            f"{speck_count:,} specks of 7 px in a {format_megapixels(image)} JPEG, whole process",
            "10x a process in which Pillow opens and saves it",
            f"{format_ratio(usage.wall_seconds, baseline.wall_seconds)}; {usage.peak_mb:.0f} MB",
            usage.wall_seconds <= 10 * baseline.wall_seconds,
        )

    def measure_large_jpeg(self) -> Iterator[Row]:
        object_size = 600 // self.size_divisor
        image_path = self.save_image("large.jpg", self.large_image)
        mask_path = self.save_image("large_mask.png", create_object_mask(self.large_image, 1, object_size))
        usage, baseline = self.measure_processes(
            self.build_fill_command(image_path, mask_path), self.build_pillow_command(image_path)
        )
        yield Row(
            f"A {format_megapixels(self.large_image)} JPEG with a {object_size} px hole, whole process",
            "2.5x a process in which Pillow opens and saves it; 400 MB",
            f"{format_ratio(usage.wall_seconds, baseline.wall_seconds)}; {usage.peak_mb:.0f} MB",
            usage.wall_seconds <= 2.5 * baseline.wall_seconds and usage.peak_mb <= 400,
        )

    def measure_scaling(self) -> Iterator[Row]:
        small_image, large_image = self.small_image, self.large_image
        object_size = 100 // self.size_divisor
        sizes = f"{format_megapixels(small_image)} to {format_megapixels(large_image)}"
        # (image, object count, object size) at 1x and at 10x.
        workloads = {
            f"Ten times the pixels of image and hole, warm: {sizes}": [
                (image, 1, len(image) * 3 // 20) for image in (small_image, large_image)
            ],
            f"Ten times the holes, warm: 10 to 100 of {object_size} px": [
                (large_image, count, object_size) for count in (10, 100)
            ],
        }
        for workload, cases in workloads.items():
            baseline_latency, latency = (
                self.measure_warm_latency(image, create_object_mask(image, count, size))
                for image, count, size in cases
            )
            yield Row(
                workload,
                "10x the time",
                format_ratio(latency, baseline_latency),
                latency <= 10 * baseline_latency,
            )

    def measure_directory_job(self) -> Iterator[Row]:
        image_count = 200 // self.size_divisor
        dataset = open_dataset("sample", "all")
        latencies = []
        for index in range(image_count):
            image = crop_or_pad(dataset.read(index % len(dataset)), 512, 512)
            mask = sample_timing_mask(512, index)
            for name in ("full", "subset") if index < image_count // 10 else ("full",):
                self.save_image(f"{name}/{index}.jpg", image)
                self.save_image(f"{name}_masks/{index}.png", mask)
            if index < 24 // self.size_divisor:
                latencies.append(self.measure_warm_latency(image, mask))
        subset_usage, usage = (
            self.measure_fill_command(self.directory / name, self.directory / f"{name}_masks", repeat_count=1)
            for name in ("subset", "full")
        )
        yield Row(
            f"Ten times the files: {image_count // 10} to {image_count}",
            "10x the time; memory within 20%",
            f"{format_ratio(usage.wall_seconds, subset_usage.wall_seconds)}; "
            f"{subset_usage.peak_mb:.0f} MB to {usage.peak_mb:.0f} MB",
            usage.wall_seconds <= 10 * subset_usage.wall_seconds
            and usage.peak_mb <= 1.2 * subset_usage.peak_mb,
        )
        cpu_utilization = usage.cpu_seconds / usage.wall_seconds
        seconds_per_image = usage.wall_seconds / image_count
        yield Row(
            f"A directory of {image_count} JPEGs of 512 px, whole process",
            "CPU utilization over 1.6 cores; 1x the warm latency per image",
            f"{cpu_utilization:.2f} cores; {format_ratio(seconds_per_image, fmean(latencies))}",
            cpu_utilization > 1.6 and seconds_per_image <= fmean(latencies),
        )

    def measure_edge_cases(self) -> Iterator[Row]:
        image = crop_or_pad(self.source_image, 3000 // self.size_divisor, 4000 // self.size_divisor)
        height, width = image.shape[:2]
        line_mask, half_mask = np.zeros((2, height, width), np.uint8)
        cv2.line(line_mask, (0, height // 8), (width, height * 7 // 8), 1, 5)
        half_mask[:, : width // 2] = 1
        object_mask = create_object_mask(image, 1, height // 5)
        jpeg_path, tiff_path = self.save_image("edge_case.jpg", image), self.directory / "edge_case.tif"
        progressive_path = self.directory / "progressive.jpg"
        Image.fromarray(image).save(progressive_path, quality=92, progressive=True)
        tifffile.imwrite(tiff_path, image.astype(np.uint16) * 257)
        for workload, image_path, mask in (
            (f"A {height // 5} px hole in a progressive JPEG", progressive_path, object_mask),
            ("One long scratch in a JPEG", jpeg_path, line_mask > 0),
            ("Half of a JPEG", jpeg_path, half_mask > 0),
            (f"A {height // 5} px hole in a 16-bit TIFF", tiff_path, object_mask),
            (f"A {height // 5} px hole in a PNG", self.save_image("edge_case.png", image), object_mask),
        ):
            usage = self.measure_fill_command(image_path, self.save_image("edge_case_mask.png", mask))
            yield build_usage_row(f"{workload} of {format_megapixels(image)}", usage)
        bench_command = ("bench", "--model", self.model, "--limit", str(12 // self.size_divisor))
        train_command = ("train", "--data", "sample", "--steps", "1", "--out", self.output_directory / "run")
        for workload, command in (
            ("`bench` on the sample dataset", bench_command),
            ("`train` for one step", train_command),
        ):
            (usage,) = self.measure_processes((*CLI_COMMAND, *command, "--device", "cpu"), repeat_count=1)
            yield build_usage_row(workload, usage)


MEASUREMENTS: dict[str, Callable[[SpeedSuite], Iterator[Row]]] = {
    "photo": SpeedSuite.measure_single_image,
    "help": SpeedSuite.measure_startup,
    "warm-256": partial(SpeedSuite.measure_speedup, size=256, min_speedup=8, min_base_speedup=6),
    "warm-512": partial(SpeedSuite.measure_speedup, size=512, min_speedup=20, min_base_speedup=15),
    "jpeg": SpeedSuite.measure_large_jpeg,
    "specks": SpeedSuite.measure_specks,
    "scaling": SpeedSuite.measure_scaling,
    "directory": SpeedSuite.measure_directory_job,
    "gpu": SpeedSuite.measure_gpu,
}
OPTIONAL_MEASUREMENTS: dict[str, Callable[[SpeedSuite], Iterator[Row]]] = {
    "select": measure_selection,
    "detect": measure_detection,
    "sources": measure_other_sources,
    "rest": SpeedSuite.measure_edge_cases,
}


def build_speedup_row(workload: str, seconds: float, baseline_seconds: float, min_speedup: int) -> Row:
    speedup = baseline_seconds / seconds
    measurement = f"{speedup:.1f}x ({seconds:.3f} s against {baseline_seconds:.3f} s)"
    return Row(workload, f"{min_speedup}x as fast as big-LaMa", measurement, speedup >= min_speedup)


def main(argv: Sequence[str] | None = None) -> None:
    measurements = MEASUREMENTS | OPTIONAL_MEASUREMENTS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(measurements)}")
    parser.add_argument("--model", default="scenes")
    parser.add_argument(
        "--repeats", type=int, default=5, help="runs per median (default 5); warm-* rows use 20 to 40"
    )
    parser.add_argument("--quick", action="store_true", help="smoke test with small inputs")
    arguments = parser.parse_args(argv)
    if arguments.repeats < 1 or set(arguments.rows) - set(measurements):
        parser.error(f"expected --repeats of 1 or more, and rows among {', '.join(measurements)}")

    # A regular install compiles bytecode and an editable one does not, which would add to the startup time.
    compileall.compile_dir(Path(image_io.__file__).parents[1], quiet=1)
    print(
        f"{describe_hardware('cpu')}\n\n| Workload | Target | Measured | Met |\n|---|---|---|---|", flush=True
    )
    with tempfile.TemporaryDirectory() as directory:
        suite = SpeedSuite(Path(directory), arguments.model, arguments.repeats, arguments.quick)
        for name in arguments.rows or MEASUREMENTS:
            for row in measurements[name](suite):
                status = {None: "", True: "yes", False: "**no**"}[
                    None if arguments.quick else row.meets_target
                ]
                print(f"| {row.workload} | {row.target} | {row.measurement} | {status} |", flush=True)


if __name__ == "__main__":
    main()
