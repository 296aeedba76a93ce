"""Terminal output for all commands: messages and progress."""

import math
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Protocol, TextIO

if TYPE_CHECKING:
    from rich.console import Console

_LOG_INTERVAL_SECONDS = 10.0
# Control characters and line separators could inject escape sequences or lines; surrogates cannot be encoded.
_ESCAPED_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}


def escape_control_characters(text: str) -> str:
    """Replace control characters and line separators in `text` with backslash escapes."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _ESCAPED_CATEGORIES else char for char in text
    )


def describe_error(error: Exception) -> str:
    """Format `error` as a sentence, without the `[Errno N]` prefix."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error) or type(error).__name__


def print_lines(*lines: str) -> None:
    """Print results to stdout, one line for each argument."""
    _write_lines(sys.stdout, lines or ("",))


def print_warnings(*lines: str) -> None:
    """Print warnings and errors to stderr, one line for each argument."""
    _write_lines(sys.stderr, lines)


def _write_lines(stream: TextIO, lines: tuple[str, ...]) -> None:
    text = "".join(f"{escape_control_characters(line)}\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


class ProgressCallback(Protocol):
    def __call__(self, steps: float = 1, status: str = "") -> None:
        """Advance the progress by `steps`, and display `status` after the count."""


@contextmanager
def show_progress(label: str, total: float, completed: float = 0) -> Iterator[ProgressCallback]:
    """Show progress on stderr: a bar with the remaining time on a terminal, otherwise periodic log lines.

    `completed` is the count from a previous run. It is excluded from the rate estimate.
    """
    display = _show_progress_bar if sys.stderr.isatty() else _log_progress
    with display(escape_control_characters(label), total, completed) as advance:
        yield advance


@contextmanager
def show_downloads() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yield a callback of (description, completed bytes, total bytes). Downloads must not overlap."""
    advance: ProgressCallback | None = None
    current_description, shown_megabytes = "", 0

    def report_bytes(description: str, completed_bytes: int, total_bytes: int | None) -> None:
        nonlocal advance, current_description, shown_megabytes
        if not total_bytes:
            return
        if description != current_description:
            stack.close()
            advance = stack.enter_context(show_progress(f"{description} (MB)", math.ceil(total_bytes / 1e6)))
            current_description, shown_megabytes = description, 0
        if advance and (steps := math.ceil(completed_bytes / 1e6) - shown_megabytes):
            advance(steps)
            shown_megabytes += steps
        if completed_bytes >= total_bytes:
            stack.close()

    with ExitStack() as stack:
        yield report_bytes


@cache
def _get_console() -> "Console":
    """Progress bars can be nested only on one console."""
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False)


@contextmanager
def _show_progress_bar(label: str, total: float, completed: float) -> Iterator[ProgressCallback]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[status]}", markup=False),
        console=_get_console(),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
    )
    task = bar.add_task(label, total=total, completed=int(completed), status="")

    def advance(steps: float = 1, status: str = "") -> None:
        bar.update(task, advance=steps, status=escape_control_characters(status))

    with bar:
        yield advance


@contextmanager
def _log_progress(label: str, total: float, completed: float) -> Iterator[ProgressCallback]:
    start_time = time.monotonic()
    last_log_time = start_time - _LOG_INTERVAL_SECONDS
    count = completed

    def advance(steps: float = 1, status: str = "") -> None:
        nonlocal count, last_log_time
        count += steps
        now = time.monotonic()
        if count <= completed or (count < total and now - last_log_time < _LOG_INTERVAL_SECONDS):
            return
        last_log_time = now
        remaining_time = timedelta(
            seconds=round((now - start_time) * max(total - count, 0) / (count - completed))
        )
        print_warnings(f"{label} {count:.0f}/{total:.0f}, {remaining_time} left  {status}".rstrip())

    yield advance
