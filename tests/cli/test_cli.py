"""Startup imports, help, usage errors and console output."""

import io
import subprocess
import sys

import pytest

from pgdg_inpaint import __version__
from pgdg_inpaint.cli import console

_PRINT_SLOW_IMPORTS = """
import atexit, sys
from pgdg_inpaint.cli import main
slow_modules = {"numpy", "PIL", "pydantic", "rich", "torch"}
atexit.register(lambda: print("slow:", sorted(slow_modules & {*sys.modules})))
main()
"""


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "expected_words"),
    [
        (["--help"], 0, "fill train bench models export publish"),
        (["--version"], 0, __version__),
        (["fill", "--help"], 0, "--box Examples:"),
        ([], 2, "Commands:"),
        (["fill", "--unknown"], 2, "--unknown"),
        (["fill", "", "mask.png"], 2, "empty"),
        (["fill", "a.png", "--box", "1"], 1, "X,Y,W,H"),
        (["fill", "a.png", "--box", "0.7,0.9,0.3,0.1"], 1, "percentages"),
    ],
)
def test_help_and_usage_errors_import_no_slow_modules(arguments, expected_exit_code, expected_words):
    command = [sys.executable, "-c", _PRINT_SLOW_IMPORTS, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (
        result.returncode == expected_exit_code
        and "slow: []" in result.stdout
        and "Traceback" not in result.stderr
    )
    assert all(word in result.stdout + result.stderr for word in expected_words.split())


def test_command_succeeds_with_closed_stdout():
    command = ["sh", "-c", '"$0" -m pgdg_inpaint models scenes >&-', sys.executable]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_print_lines_escapes_unencodable_characters(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    console.print_lines("é\udcff\x07.png")
    assert stream.buffer.getvalue().strip() == rb"\xe9\udcff\x07.png"


def test_progress_bar_does_not_parse_markup(monkeypatch):
    terminal = io.StringIO()
    monkeypatch.setattr(terminal, "isatty", lambda: True, raising=False)
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with console.show_progress("[bold]Filling", 4) as advance:
        advance(status="[/invalid]")
    assert all(part in terminal.getvalue() for part in ("[bold]Filling", "1/4", "left", "[/invalid]"))


def test_download_progress_counts_megabytes_for_each_file(capsys):
    with console.show_downloads() as report_bytes:
        for description in ("First", "Second"):
            for completed_bytes in (0, 10, 1_500_000, 2_500_000):
                report_bytes(description, completed_bytes, 2_500_000)
    lines = [line.split(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["First (MB) 1/3", "First (MB) 3/3", "Second (MB) 1/3", "Second (MB) 3/3"]
