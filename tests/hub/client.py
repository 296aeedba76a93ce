"""A subprocess that uses the mock Hub. The Hub libraries read their endpoint once, at import time."""

import importlib
import io
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


class Client:
    def __init__(self, url: str, home: Path, *, xet: bool = True) -> None:
        self.home = home
        self.pool = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _configure_process, (url, home, xet)
        )

    def open_dataset(self, data: str, split: str, **repositories: str):
        """The dataset, and the logged lines."""
        return self.pool.submit(_open_dataset, data, split, repositories).result()

    def run_cli(self, *arguments: object, token: str = "") -> CliResult:
        return self.pool.submit(_run_cli, [str(argument) for argument in arguments], token).result()


def _configure_process(url: str, home: Path, xet: bool) -> None:
    assert "huggingface_hub.constants" not in sys.modules
    assert "pgdg_inpaint" not in sys.modules, "its telemetry opt-outs must be set after this reset"
    for key in [key for key in os.environ if key.startswith(("HF_", "HUGGING"))]:
        del os.environ[key]
    os.environ.update(HF_ENDPOINT=url, HF_HOME=str(home), HF_HUB_DISABLE_XET=str(not xet), no_proxy="*")
    os.environ.update(
        NO_PROXY="127.0.0.1", HF_XET_CLIENT_RETRY_MAX_ATTEMPTS="1", HF_XET_CLIENT_RETRY_BASE_DELAY="1ms"
    )
    importlib.import_module("pgdg_inpaint")
    os.chdir(home)
    # The libraries wait up to 23 seconds between retries of a dropped connection.
    time.sleep = lambda seconds, sleep=time.sleep: sleep(min(seconds, 0.01))


def _open_dataset(data: str, split: str, repositories: dict[str, str]):
    from pgdg_inpaint.datasets.loading import open_dataset

    lines: list[str] = []
    return open_dataset(data, split, log=lines.append, repositories=repositories), lines


def _run_cli(arguments: list[str], token: str) -> CliResult:
    from pgdg_inpaint.cli import main

    stdout, stderr, exit_code = io.StringIO(), io.StringIO(), 0
    with (
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        patch.object(sys, "argv", ["pgdg-inpaint", *arguments]),
        patch.dict(os.environ, HF_TOKEN=token),
    ):
        try:
            main()
        except SystemExit as system_exit:
            exit_code = system_exit.code
    return CliResult(exit_code, stdout.getvalue(), stderr.getvalue())
