"""The rows of speed_targets.py for selection, detection, annotations and padding."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
from speed_harness import Row, SpeedHarness, create_speck_mask, format_megapixels

from pgdg_inpaint import fill_file
from pgdg_inpaint.benchmark.timing import measure_seconds
from pgdg_inpaint.core.types import Rgb
from pgdg_inpaint.datasets import image_directory
from pgdg_inpaint.image_io import read_rgb

DOGS_PATH = Path(image_directory.__file__).with_name("sample") / "dogs.jpg"


def measure_option(
    harness: SpeedHarness, image: Rgb, option: str, value: str, mask_path: Path | None = None
) -> tuple[float, Row]:
    """Time one option in a whole process and in a warm `fill_file`. Also return the process's seconds."""
    image_path = harness.save_image("source.jpg", image)
    mask_paths = [mask_path] if mask_path else []
    usage = harness.measure_fill_command(image_path, *mask_paths, f"--{option}", value)
    options = {"classes" if option == "class" else option: value, "inpainter": harness.inpainter}
    call = partial(fill_file, image_path, mask_path, harness.directory / "api.jpg", overwrite=True, **options)
    call()
    measurement = f"{usage.wall_seconds:.2f} s; {usage.peak_mb:.0f} MB; warm {measure_seconds(call):.2f} s"
    return usage.wall_seconds, Row(f"`--{option} {value}`, {format_megapixels(image)}", "", measurement, None)


def measure_selection(harness: SpeedHarness) -> Iterator[Row]:
    source = read_rgb(DOGS_PATH)
    for height in (768, 4000 // harness.size_divisor):
        image = cv2.resize(source, (height * source.shape[1] // source.shape[0], height))
        yield measure_option(harness, image, "select", "dog")[1]
        yield measure_option(harness, image, "point", "50%,50%")[1]
    image_count = 20 // harness.size_divisor
    for index in range(image_count):
        harness.save_image(f"dogs/{index}.jpg", cv2.resize(source, (1024 + index, 768)))
    usage = harness.measure_fill_command(harness.directory / "dogs", "--select", "dog", repeat_count=1)
    seconds = usage.wall_seconds / image_count
    yield Row(
        f"`--select dog`, a directory of {image_count} JPEGs of 1024 px, whole process",
        "5 s per image",
        f"{seconds:.2f} s per image; {usage.peak_mb:.0f} MB",
        seconds <= 5,
    )


def measure_detection(harness: SpeedHarness) -> Iterator[Row]:
    for clean_image in (harness.small_image, harness.large_image):
        image, (height, width) = clean_image.copy(), clean_image.shape[:2]
        image[create_speck_mask(image, height * width // 20_000)] = 250
        cv2.line(image, (0, height // 8), (width, height // 3), (240, 240, 240), 2, cv2.LINE_AA)
        origin, font = (width * 2 // 3, height * 9 // 10), cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(image, "1998 07 14", origin, font, height / 700, (255, 150, 30), height // 300)
        seconds, row = measure_option(harness, image, "detect", "dust")
        yield Row(row.workload, "1 s per megapixel", row.measurement, seconds <= height * width / 1e6)
        for kind in ("scratches", "text"):
            yield measure_option(harness, image, "detect", kind)[1]


def measure_other_sources(harness: SpeedHarness) -> Iterator[Row]:
    for image in (harness.small_image, harness.large_image):
        height, width = image.shape[:2]
        boxes = [[width * index // 4, height // 2, width // 10, height // 10] for index in (1, 2, 3)]
        dataset = {
            "images": [{"id": 1, "file_name": "source.jpg", "width": width, "height": height}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes],
            "categories": [{"id": 1, "name": "car"}],
        }
        annotation_path = harness.directory / "instances.json"
        annotation_path.write_text(json.dumps(dataset))
        yield measure_option(harness, image, "class", "car", annotation_path)[1]
        yield measure_option(harness, image, "pad", str(height // 20))[1]
