"""The results as plain text cells, shared by the terminal output and the HTML report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pgdg_inpaint.benchmark.evaluation import BinResults
from pgdg_inpaint.benchmark.results import METRICS, Results
from pgdg_inpaint.benchmark.speed import SpeedResult


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def get_metric_title(metric: str, results: Results) -> str:
    if metric == "lpips":
        return {"vgg": "LPIPS-VGG", "alex": "LPIPS-Alex"}[results.protocol["lpips_backbone"]]
    return metric.capitalize() if metric in ("features", "detail", "frechet") else metric.upper()


def format_metric(metric: str, value: float) -> str:
    return f"{value:.2f}" if metric in ("psnr", "detail", "frechet", "fid") else f"{value:.3f}"


def build_tables(results: Results) -> Iterator[Table]:
    for bin_results in results.bins:
        yield _build_quality_table(results, bin_results)
    if results.speed:
        yield _build_speed_table(results)


def list_notes(results: Results) -> list[str]:
    """The protocol summary and the warnings that accompany the tables."""
    protocol = results.protocol
    leakage_warnings = [
        f"* Possible train/test leakage for {method}: {model['possible_overlap']}."
        for method, model in results.models.items()
        if model["possible_overlap"]
    ]
    return [
        f"Masks: {protocol['masks']['rule']}",
        "Higher PSNR and SSIM, lower distances and Detail nearer 1 are better. Intervals are 95%.",
        *results.notes,
        *leakage_warnings,
        *(
            f"The training data of {method} is unknown, so train/test leakage cannot be ruled out."
            for method, model in results.models.items()
            if model["trained_on"] is None
        ),
        *(
            f"{method} ran on {model['device']}, not on {protocol['device']}."
            for method, model in results.models.items()
            if model["device"] != protocol["device"]
        ),
        *(
            f"{get_metric_title(metric, results)} is unavailable. {message}"
            for metric, message in results.unavailable.items()
        ),
        *(f"{row.method} failed at {row.size} px: {row.error}" for row in results.speed if row.error),
        *([results.published["note"]] if results.published else []),
    ]


def _build_quality_table(results: Results, bin_results: BinResults) -> Table:
    metrics = [metric for metric in METRICS if metric != "lpips" or results.protocol["lpips_backbone"]]
    metrics += ["frechet", "fid"] if bin_results.fid or "fid" in results.unavailable else ["frechet"]
    rows = [
        [
            row["method"] + (" *" if row["possible_overlap"] else ""),
            *(
                "unavailable" if metric in results.unavailable else _format_cell(metric, row)
                for metric in metrics
            ),
        ]
        for row in results.iter_rows(bin_results)
    ]
    if paper := results.published:
        cells = {"psnr": str(paper["psnr"]), "ssim": str(paper["ssim"]), "lpips": f"{paper['lpips']} (Alex)"}
        rows.append(["paper (published, not measured)", *(cells.get(metric, "") for metric in metrics)])
    protocol = results.protocol
    size = f"{protocol['size']} px" if protocol["size"] else "full resolution"
    ratio = f" at {bin_results.ratio_bin.label}" if bin_results.ratio_bin.ratio else ""
    masks = f"{protocol['masks']['kind']} masks{ratio}"
    sample_count = "1 sample" if len(bin_results.samples) == 1 else f"{len(bin_results.samples)} samples"
    title = f"{protocol['data']['name']}, {sample_count}, {size}, {masks}"
    return Table(title, ["Method", *(get_metric_title(metric, results) for metric in metrics)], rows)


def _format_cell(metric: str, row: dict[str, Any]) -> str:
    if row[metric] is None:
        return "undefined"
    mean, interval = format_metric(metric, row[metric]), row.get(f"{metric}_ci")
    if not interval:
        return mean
    low, high = interval
    if metric == "detail":  # The interval of a geometric mean is asymmetric.
        return f"{mean} ({format_metric(metric, low)}-{format_metric(metric, high)})"
    return f"{mean} ±{format_metric(metric, (high - low) / 2)}"


def _build_speed_table(results: Results) -> Table:
    header = ["Method", "Size", "Median ms", "p95 ms", "Runs", "Images/s", "Batch size", "Peak MB"]
    header += ["GPU MB"] if any(row.peak_gpu_mb for row in results.speed) else []
    rows = [(_format_speed_cells(row) + [""] * len(header))[: len(header)] for row in results.speed]
    return Table(f"Latency and throughput on {results.protocol['hardware']}", header, rows)


def _format_speed_cells(row: SpeedResult) -> list[str]:
    if row.error:
        return [row.method, str(row.size), "failed"]
    return [
        row.method,
        str(row.size),
        f"{row.median_ms:.1f}",
        f"{row.p95_ms:.1f}",
        str(row.run_count),
        f"{row.images_per_second:.2f}",
        str(row.batch_size),
        f"{row.peak_mb:.0f}",
        f"{row.peak_gpu_mb or 0:.0f}",
    ]
