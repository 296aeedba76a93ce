"""The `edit` process: its output, its signals and how it starts the browser."""

import os
import signal
import socket
import stat
import subprocess
import sys
import webbrowser
from contextlib import contextmanager
from pathlib import Path
from urllib.request import url2pathname

import pytest
from editor.editor_helpers import RED_POINT, TIMEOUT_SECONDS, EditorClient, wait_until

from pgdg_inpaint.editor.listener import open_browser

COMMAND = [sys.executable, "-m", "pgdg_inpaint", "edit", "--no-browser"]


@contextmanager
def start_process(*arguments, **options):
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A background shell job ignores SIGINT, but uvicorn installs its own handler.
    with subprocess.Popen([*COMMAND, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_first_interrupt_with_unsaved_edits_only_warns(photo_path, tmp_path):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    with start_process(photo_path, env=os.environ | {"TMPDIR": str(temporary_directory)}) as process:
        editor = EditorClient(process.stdout.readline().strip())
        assert editor.url.startswith("http://127.0.0.1:") and "running" in process.stderr.readline()
        editor.paint_stroke(RED_POINT)
        (spool_directory,) = temporary_directory.glob("pgdg-inpaint-*")
        assert stat.S_IMODE(spool_directory.stat().st_mode) == 0o700
        process.send_signal(signal.SIGINT)
        assert "unsaved edits in photo.png" in process.stderr.readline()
        assert editor.send_request("api/documents/0").json["hasUnsavedWork"]
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == 0 and not spool_directory.exists()


def test_interrupt_without_unsaved_edits_exits():
    with start_process() as process:
        assert EditorClient(process.stdout.readline().strip()).send_request("").status == 200
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == 0 and "unsaved" not in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["missing.jpg"], "missing.jpg does not exist."),
        (["notes.jpg"], "notes.jpg is not an image"),
        (["truncated.png"], "truncated.png is"),
        (["empty"], "empty has no images"),
        (["--model", "missing"], "There is no model missing."),
        (["--port", "BUSY"], "Address already in use. Choose another --port."),
    ],
)
def test_invalid_argument_prints_one_line(photo_path, tmp_path, arguments, expected):
    (tmp_path / "notes.jpg").write_text("text")
    (tmp_path / "truncated.png").write_bytes(photo_path.read_bytes()[:500])
    (tmp_path / "empty").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as busy_socket:
        arguments = [busy_socket.getsockname()[1] if value == "BUSY" else value for value in arguments]
        with start_process(*arguments, cwd=tmp_path) as process:
            _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 1 and expected in errors and errors.count("\n") == 1


def test_browser_command_line_does_not_contain_the_token(monkeypatch):
    opened_urls = []
    monkeypatch.setattr(webbrowser, "open", opened_urls.append)
    with open_browser("http://127.0.0.1:1/token/"):
        wait_until(lambda: opened_urls)
        path = Path(url2pathname(opened_urls[0].removeprefix("file://")))
        assert "/token/" not in opened_urls[0] and "/token/" in path.read_text()
        assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert not path.exists()
