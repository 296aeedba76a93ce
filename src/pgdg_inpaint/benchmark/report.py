"""`report.html`: a self-contained page with the tables, the plots and example outputs."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from pgdg_inpaint import image_io
from pgdg_inpaint.benchmark.evaluation import BinResults
from pgdg_inpaint.benchmark.plot import render_plot
from pgdg_inpaint.benchmark.results import Results
from pgdg_inpaint.benchmark.tables import build_tables, format_metric, get_metric_title, list_notes
from pgdg_inpaint.core.types import Rgb
from pgdg_inpaint.masks import read_mask

_MASK_COLOR = (255, 0, 255)


@dataclass(frozen=True)
class Example:
    title: str
    figures: list[tuple[str, str, str]]
    """(name, caption, image data URL) for each figure."""


def write_report(results: Results, directory: Path) -> None:
    """`directory` must already contain the targets, masks and outputs."""
    available_metrics = next(iter(results.bins[0].metrics.values()))
    metrics = ("psnr", "lpips" if "lpips" in available_metrics else "ssim", "detail")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html.jinja").render(
        protocol=results.protocol,
        models=results.models,
        tables=list(build_tables(results)),
        notes=list_notes(results),
        plot=render_plot(results.bins, {metric: get_metric_title(metric, results) for metric in metrics}),
        examples=[
            example
            for bin_results in results.bins
            for example in _iter_examples(results, bin_results, directory)
        ],
    )
    (directory / "report.html").write_text(page, encoding="utf-8", errors="backslashreplace")


def _iter_examples(results: Results, bin_results: BinResults, output_directory: Path) -> Iterator[Example]:
    """The first method's best, median and worst sample, with every method's output for it."""
    ratio_bin = bin_results.ratio_bin
    directory = output_directory / ratio_bin.subdirectory
    first_method, metrics = next(iter(bin_results.metrics.items()))
    titles: dict[str, str] = {
        metric: get_metric_title(metric, results) for metric in ("psnr", "lpips") if metric in metrics
    }
    rank_metric = "lpips" if "lpips" in metrics else "psnr"
    order = np.argsort(metrics[rank_metric])[:: 1 if rank_metric == "lpips" else -1]
    ratio_suffix = f" at ratio {ratio_bin.label}" if ratio_bin.ratio else ""
    for rank, index in (("Best", order[0]), ("Median", order[len(order) // 2]), ("Worst", order[-1])):
        sample = bin_results.samples[index]
        target = image_io.read_rgb(directory / "truth" / sample.file_name)
        overlay = target.copy()
        overlay[read_mask(directory / "masks" / sample.file_name, polarity="white")] = _MASK_COLOR
        figures = [
            ("mask", f"{sample.mask_ratio:.0%}", _encode_data_url(overlay)),
            ("ground truth", "", _encode_data_url(target)),
        ]
        for method, values in bin_results.metrics.items():
            caption = ", ".join(
                f"{title} {format_metric(metric, values[metric][index])}" for metric, title in titles.items()
            )
            output = image_io.read_rgb(directory / "fills" / method / sample.file_name)
            figures.append((method, caption, _encode_data_url(output)))
        yield Example(
            f"{rank} for {first_method} by {titles[rank_metric]}{ratio_suffix}: {sample.image_name}", figures
        )


def _encode_data_url(image: Rgb) -> str:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=95, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
