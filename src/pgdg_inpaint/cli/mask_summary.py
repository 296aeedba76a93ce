"""Format the mask kind, mask ratio and dilation that `fill` reports."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pgdg_inpaint.jobs.job_types import MaskReport


def describe_mask(report: "MaskReport") -> str:
    growth_text = f", grown by {report.halo_width} px to cover a halo" if report.halo_width else ""
    return f"Mask: {_join_kinds(report)}, {_format_ratio(report.ratio)} of the image{growth_text}"


def summarize_masks(reports: dict[Path, "MaskReport"]) -> list[str]:
    """Return one line for each mask kind, naming the output that has the highest mask ratio."""
    lines = []
    ordered_paths = sorted(reports, key=lambda path: (_join_kinds(reports[path]), reports[path].ratio, path))
    for kind, group in groupby(ordered_paths, lambda path: _join_kinds(reports[path])):
        paths = list(group)
        min_ratio, max_ratio = (_format_ratio(reports[path].ratio) for path in (paths[0], paths[-1]))
        ratio_range = min_ratio if min_ratio == max_ratio else f"{min_ratio} to {max_ratio}"
        largest_text = "" if min_ratio == max_ratio else f" (largest: {paths[-1].name})"
        halo_widths = [reports[path].halo_width for path in paths if reports[path].halo_width]
        growth_text = ""
        if halo_widths:
            growth_text = f", {len(halo_widths)} grown by up to {max(halo_widths)} px to cover a halo"
        lines.append(f"Masks: {len(paths)} {kind}, {ratio_range} of the image{largest_text}{growth_text}")
    return lines


def _join_kinds(report: "MaskReport") -> str:
    return " + ".join(report.kinds)


def _format_ratio(ratio: float) -> str:
    return f"{ratio:.1%}" if ratio >= 0.001 else "under 0.1%"
