"""Print the results of `fill`: as text, as JSON Lines, or only its errors."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pgdg_inpaint.cli.console import print_lines, print_warnings
from pgdg_inpaint.cli.mask_summary import describe_mask, summarize_masks
from pgdg_inpaint.jobs.job_types import JobResult

_COUNT_LABELS = {
    "unchanged": "copied unchanged (empty mask)",
    "no_match": "with no match",
    "up_to_date": "already up to date",
    "skipped": "skipped",
    "failed": "failed",
}


@dataclass(frozen=True)
class Reporter:
    use_json: bool
    is_quiet: bool

    def print_json(self, result: JobResult) -> None:
        if not self.use_json:
            return
        record = {
            "input": result.input_path,
            "output": result.output_path,
            "status": result.status,
            "mask_ratio": result.mask_ratio,
            "saved_mask": result.saved_mask_path,
            "message": result.message or None,
            "notes": result.notes,
        }
        print_lines(json.dumps(record, default=os.fspath))

    def print_file_result(self, result: JobResult, *, is_stdout_free: bool) -> None:
        """`is_stdout_free` is false if the image was written there."""
        self.print_json(result)
        if self.is_quiet:
            return
        if result.mask_report and result.mask_ratio:
            print_warnings(describe_mask(result.mask_report))
        name = "stdin" if result.input_path == Path("-") else result.input_path
        print_warnings(*(f"Note: {name}: {note}." for note in result.notes))
        if is_stdout_free and not self.use_json:
            ending = ", unchanged" if result.status == "unchanged" else ""
            print_lines(f"Wrote {result.output_path}{ending}")
            if result.saved_mask_path:
                print_lines(f"Wrote {result.saved_mask_path}")

    def print_notes(self, results: Sequence[JobResult]) -> None:
        """Print what a rerun cannot, since it skips finished images."""
        if self.is_quiet:
            return
        reports = {
            result.output_path: result.mask_report
            for result in results
            if result.output_path and result.mask_report and result.mask_ratio
        }
        print_warnings(*summarize_masks(reports))
        paths_by_note = defaultdict(list)
        for result in results:
            for note in result.notes:
                paths_by_note[note].append(str(result.input_path))
        for note, paths in sorted(paths_by_note.items()):
            remainder = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
            print_warnings(f"Note: {min(paths)}{remainder}: {note}.")
        for path in sorted(str(result.input_path) for result in results if result.status == "unchanged"):
            print_warnings(f"Copied: {path} has an empty mask, so its output is unchanged.")
        _print_messages("No match", "no_match", results)

    def print_totals(self, results: Sequence[JobResult], output_directory: Path, *, is_preview: bool) -> None:
        if not self.is_quiet:
            _print_messages("Skipped", "skipped", results)
        _print_messages("Failed", "failed", results)
        if self.is_quiet:
            return
        counts: Counter[str] = Counter(result.status for result in results)
        status = "previewed" if is_preview else "filled"
        totals = [f"{counts[status]} {status}"]
        totals += [f"{counts[status]} {label}" for status, label in _COUNT_LABELS.items() if counts[status]]
        (print_warnings if self.use_json else print_lines)(f"{', '.join(totals)}: {output_directory}")


def _print_messages(label: str, status: str, results: Sequence[JobResult]) -> None:
    print_warnings(*sorted(f"{label}: {result.message}" for result in results if result.status == status))
