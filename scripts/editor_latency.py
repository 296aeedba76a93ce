"""Measure the editor's latencies in headless Chromium against their targets, and print a Markdown table.

    python scripts/editor_latency.py                  # examples/meadow.jpg, and a 24-megapixel enlargement
    python scripts/editor_latency.py photo.jpg --no-click

Run it on an idle machine, with the `dev` extra and `chromium` on PATH. The click downloads models.

| Figure | From | To |
|---|---|---|
| Start | Starting the command, with the browser already running | The frame that shows the whole photo |
| Stroke | Releasing the brush | The frame that shows the result, less a warm `Inpainter.fill` of that mask |
| Click | Releasing the button, once the embedding is ready | The frame that shows the mask |
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

from pgdg_inpaint import Inpainter
from pgdg_inpaint.benchmark.environment import describe_hardware
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io import read_rgb

EXAMPLE_PATH = Path(__file__).resolve().parents[1] / "examples" / "meadow.jpg"
TIMEOUT_MS = 600_000

# The stage is busy from an input until the frame that draws its result. The next frame follows its display.
TIMER_SOURCE = """() => {
  const stage = document.getElementById("stage");
  window.latency = new Promise((resolve) => {
    addEventListener("pointerup", ({ timeStamp }) => {
      new MutationObserver((_, observer) => {
        if (stage.ariaBusy === "true") return;
        observer.disconnect();
        requestAnimationFrame(() => resolve(performance.now() - timeStamp));
      }).observe(stage, { attributeFilter: ["aria-busy"] });
    }, { once: true });
  });
}"""


@contextmanager
def open_editor(browser: Browser, image_path: Path) -> Iterator[tuple[Page, float]]:
    """Yield the page and its start latency in milliseconds."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(TIMEOUT_MS)
    command = [sys.executable, "-m", "pgdg_inpaint", "edit", str(image_path), "--no-browser"]
    start_time = time.time()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout is not None
            page.goto(process.stdout.readline().strip(), wait_until="commit")
            ready_time = page.wait_for_function(
                "() => document.querySelector('.has-image #stage[aria-busy=false]') && Date.now()"
            )
            yield page, ready_time.json_value() - 1000 * start_time
        finally:
            page.close()
            process.terminate()


def measure_gesture(page: Page, points: list[tuple[int, int]]) -> float:
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point, steps=10)
    page.evaluate(TIMER_SOURCE)
    page.mouse.up()
    latency = page.evaluate("window.latency")
    if page.is_visible("#toast"):
        raise RuntimeError(page.inner_text("#toast-text"))
    return latency


def undo_step(page: Page) -> None:
    page.keyboard.press("Control+z")
    page.wait_for_selector("#stage[aria-busy=false]")


def measure_strokes(page: Page, repeat_count: int) -> list[tuple[float, Mask]]:
    """Return the latency and the mask of each stroke. The first ones overlap the background embedding."""
    results = []
    for index in range(repeat_count):
        x, y = 400 + 70 * (index % 8), 250 + 90 * (index % 4)
        page.wait_for_timeout(1200)
        latency = measure_gesture(page, [(x, y), (x + 70, y + 50), (x + 140, y + 20)])
        mask_file = page.request.post(f"{page.url}api/documents/0/export-mask").body()
        results.append((latency, read_rgb(mask_file)[..., 0] > 0))
        undo_step(page)
    return results


def measure_clicks(page: Page, repeat_count: int) -> list[float]:
    with page.expect_response(lambda response: response.url.endswith("/prepare-selection")):
        page.keyboard.press("s")
    latencies = []
    for index in range(repeat_count):
        latencies.append(measure_gesture(page, [(400 + 80 * (index % 8), 300 + 110 * (index % 4))]))
        undo_step(page)
    return latencies


def measure_python_calls(image_path: Path, masks: list[Mask]) -> list[float]:
    inpainter, rgb = Inpainter(), read_rgb(image_path)
    inpainter.fill(rgb, masks[0])
    latencies = []
    for mask in masks:
        start_time = time.perf_counter()
        inpainter.fill(rgb, mask, grow="auto")
        latencies.append(1000 * (time.perf_counter() - start_time))
    return latencies


def measure_editor(
    browser: Browser, image_path: Path, repeat_count: int, *, include_clicks: bool = True
) -> Iterator[tuple[str, int | None, list[float]]]:
    """Yield the name, the target and the samples of each figure, in milliseconds."""
    start_latencies = []
    for _ in range(repeat_count):
        with open_editor(browser, image_path) as (_, latency):
            start_latencies.append(latency)
    yield "Start", 1500, start_latencies
    with open_editor(browser, image_path) as (page, _):
        strokes = measure_strokes(page, repeat_count)
        click_latencies = measure_clicks(page, repeat_count) if include_clicks else []
    call_latencies = measure_python_calls(image_path, [mask for _, mask in strokes])
    yield "Warm Python call", None, call_latencies
    overheads = [total - call for (total, _), call in zip(strokes, call_latencies, strict=True)]
    yield "Stroke, above that call", 100, overheads
    if include_clicks:
        yield "Click", 200, click_latencies


def write_large_image(path: Path) -> Path:
    """Noise gives the enlargement the file size and the decoding time of a camera's JPEG."""
    rgb = cv2.resize(read_rgb(EXAMPLE_PATH), (6000, 4000), interpolation=cv2.INTER_CUBIC)
    noise = np.random.default_rng(0).integers(0, 12, (4000, 6000, 1), np.uint8)
    Image.fromarray(cv2.add(rgb, noise.repeat(3, axis=2))).save(path, quality=92)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--repeat", type=int, default=7, help="the number of samples of each figure")
    parser.add_argument(
        "--no-click", action="store_true", help="skip the click, which needs pretrained models"
    )
    arguments = parser.parse_args()
    if (executable_path := shutil.which("chromium")) is None:
        sys.exit("chromium is not on PATH.")
    print(
        f"{describe_hardware('cpu')}\n\n| Image | Figure | Target | Median | Maximum |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        # Software compositing, as on a desktop without a GPU. By default Playwright emulates one on the CPU.
        browser = playwright.chromium.launch(executable_path=executable_path, args=["--disable-gpu"])
        for path in arguments.images or [EXAMPLE_PATH, write_large_image(Path(directory) / "24mp.jpg")]:
            figures = measure_editor(browser, path, arguments.repeat, include_clicks=not arguments.no_click)
            for name, target, samples in figures:
                target_text = f"{target} ms" if target else ""
                cells = path.name, name, target_text, f"{median(samples):.0f} ms", f"{max(samples):.0f} ms"
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
