"""Metrics against mask ratio, as an inline SVG for the report."""

import io
import warnings
from collections.abc import Mapping

import numpy as np

from pgdg_inpaint.benchmark.evaluation import BinResults
from pgdg_inpaint.metrics.pixels import estimate_mean

_MAX_BIN_COUNT = 8
_MIN_BIN_SIZE = 4
_COLORS = ["#0072b2", "#56b4e9", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"]


def compute_curve(bins: list[BinResults], method: str, metric: str) -> tuple[list[float], list[float]]:
    """Mean mask ratio in percent and mean `metric` (NaN if undefined), in equal-sized bins by mask ratio."""
    ratios = np.array([sample.mask_ratio for bin_results in bins for sample in bin_results.samples])
    values = np.concatenate([bin_results.metrics[method][metric] for bin_results in bins])
    bin_count = max(1, min(_MAX_BIN_COUNT, len(ratios) // _MIN_BIN_SIZE, len(np.unique(ratios))))
    index_groups = np.array_split(np.argsort(ratios, kind="stable"), bin_count)
    estimates = [estimate_mean(metric, values[indices].tolist()) for indices in index_groups]
    mean_ratios = [100 * float(ratios[indices].mean()) for indices in index_groups]
    return mean_ratios, [estimate.mean if estimate else np.nan for estimate in estimates]


def render_plot(bins: list[BinResults], metric_titles: Mapping[str, str]) -> str:
    """An `<svg>` element with one panel per metric and one curve per method. Its text is escaped."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    methods = list(bins[0].metrics)
    svg = io.StringIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        # The browser renders the text, so glyphs that matplotlib's font lacks are harmless.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "svg.fonttype": "none",
                "svg.hashsalt": "report",  # Deterministic element ids.
                "text.parse_math": False,  # A method name may contain "$".
                "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLORS),
            }
        )
        figure = Figure(figsize=(4 * len(metric_titles), 3), layout="constrained")
        panels = figure.subplots(1, len(metric_titles), squeeze=False)[0]
        for axes, (metric, title) in zip(panels, metric_titles.items(), strict=True):
            for method in methods:
                axes.plot(*compute_curve(bins, method, metric), marker="o", markersize=4)
            axes.set(title=title, xlabel="Mask ratio, %")
            axes.grid(color="#e4e6e9")
            axes.set_visible(any(np.isfinite(line.get_ydata()).any() for line in axes.lines))
        figure.legend(panels[0].lines, methods, loc="upper left", bbox_to_anchor=(1, 0.95), frameon=False)
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", bbox_inches="tight", metadata=metadata)
    document = svg.getvalue()
    return document[document.index("<svg") :]
