"""The results of a run, and their serialization to `results.json` and `scores.csv`."""

import csv
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from pgdg_inpaint.benchmark.evaluation import MIN_FRECHET_CELL_COUNT, BinResults
from pgdg_inpaint.benchmark.speed import SpeedResult
from pgdg_inpaint.metrics.pixels import MAX_PSNR, estimate_mean

METRICS = ("psnr", "ssim", "lpips", "features", "detail")

METRIC_DESCRIPTIONS = {
    "scored": "The composited 8-bit RGB image: the output inside the mask and the ground truth outside it.",
    "psnr": f"Mean of the per-image PSNR from scikit-image, capped at {MAX_PSNR:g} dB.",
    "ssim": "scikit-image's structural_similarity(channel_axis=2, data_range=255, gaussian_weights=True, "
    "use_sample_covariance=False): an 11 px Gaussian window, on RGB.",
    "lpips": "LPIPS 0.1 with its authors' linear heads, over the whole image.",
    "features": "Squared distance between unit-length features of timm/resnet50.a1_in1k inside the mask, "
    "averaged over its first three stages. Training never uses that network.",
    "detail": "Mean absolute high-pass (8-bit gray minus a Gaussian blur of sigma 1.5) plus 0.05, inside the "
    "mask eroded by 2 px, as a ratio to the ground truth's. Geometric mean; the ideal value is 1.",
    "frechet": "Frechet distance between the outputs' and the ground truth's raw layer3 features of "
    "timm/resnet50.a1_in1k, over all 16 px cells that are more than half masked. "
    f"Undefined with fewer than {MIN_FRECHET_CELL_COUNT} cells. Comparable only on the same samples.",
    "fid": "torch-fidelity's Inception, between the outputs and their ground truth.",
    "intervals": "95%, by Student's t over images.",
}

PUBLISHED_RESULT = {
    "psnr": 25.54,
    "ssim": 0.895,
    "lpips": 0.0753,
    "lpips_backbone": "alex",
    "note": "The paper's figure is published, not measured here: CelebA-HQ with irregular masks, ratio "
    "unstated. It compares with the network-only rows and LPIPS-Alex.",
}

# The `SpeedResult` fields whose keys in results.json differ.
_SPEED_KEYS = {
    "run_count": "runs",
    "batch_size": "batch",
    "images_per_second": "pictures_per_second",
    "error": "failed",
}


@dataclass
class Results:
    protocol: dict[str, Any]
    models: dict[str, dict[str, Any]]
    """For each method that has a model: its fingerprint, parameter count, training data and any leakage."""
    unavailable: dict[str, str]
    """The error message of each requested metric that could not be computed."""
    notes: list[str]
    bins: list[BinResults] = field(default_factory=list)
    speed: list[SpeedResult] = field(default_factory=list)

    @property
    def published(self) -> dict[str, Any] | None:
        data = self.protocol["data"]
        return PUBLISHED_RESULT if data["name"] == "celeba-hq" and data["revision"] else None

    def iter_rows(self, bin_results: BinResults) -> Iterator[dict[str, Any]]:
        """One `results` entry of results.json per method."""
        image_indices = [sample.image_index for sample in bin_results.samples]
        for method, metrics in bin_results.metrics.items():
            row: dict[str, Any] = {
                "method": method,
                "ratio": bin_results.ratio_bin.label,
                "count": len(image_indices),
                "mean_hole_ratio": fmean(sample.mask_ratio for sample in bin_results.samples),
            }
            for metric in METRICS:
                estimate = (
                    estimate_mean(metric, metrics[metric], image_indices) if metric in metrics else None
                )
                row[metric] = estimate.mean if estimate else None
                row[f"{metric}_ci"] = estimate.interval if estimate else None
            yield row | {
                "lpips_backbone": self.protocol["lpips_backbone"],
                "frechet": bin_results.frechet.get(method),
                "fid": bin_results.fid.get(method),
                "possible_overlap": self.models.get(method, {}).get("possible_overlap"),
            }

    def write_json(self, path: Path) -> None:
        document = {
            "results": [row for bin_results in self.bins for row in self.iter_rows(bin_results)],
            "speed": [
                {_SPEED_KEYS.get(name, name): value for name, value in asdict(result).items()}
                for result in self.speed
            ],
            "protocol": self.protocol,
            "models": self.models,
            "unavailable": self.unavailable,
            "notes": self.notes,
        } | ({"published": self.published} if self.published else {})
        path.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n")

    def write_csv(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
            writer = csv.writer(file)
            writer.writerow(["method", "ratio", "name", "photo", "hole_ratio", *METRICS, "lpips_backbone"])
            for bin_results in self.bins:
                writer.writerows(
                    [*row, self.protocol["lpips_backbone"]] for row in _iter_csv_rows(bin_results)
                )


def _iter_csv_rows(bin_results: BinResults) -> Iterator[list[str]]:
    for method, metrics in bin_results.metrics.items():
        for index, sample in enumerate(bin_results.samples):
            labels = [method, bin_results.ratio_bin.label, sample.file_name, sample.image_name]
            values = [metrics[metric][index] if metric in metrics else math.nan for metric in METRICS]
            yield [
                *_escape_formulas(labels),
                *("" if math.isnan(value) else f"{value:.6f}" for value in (sample.mask_ratio, *values)),
            ]


def _escape_formulas(cells: Iterable[str]) -> list[str]:
    """Prefix the cells that a spreadsheet would evaluate as formulas (CSV injection)."""
    return [f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell for cell in cells]
