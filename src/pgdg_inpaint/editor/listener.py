"""The listening socket and its URL. This module imports quickly, so that the browser can start early."""

import html
import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError


class Listener:
    """A loopback socket. Connections queue until the server starts. Port 0 selects a free port."""

    def __init__(self, port: int) -> None:
        try:
            self.socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise InpaintError(f"Cannot listen on port {port}: {reason}. Choose another --port.") from error
        # Accepted sockets inherit this. asyncio sets it only on sockets that it creates.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self.socket.getsockname()[1]
        self.token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.port}/{self.token}/"


@contextmanager
def open_browser(url: str) -> Iterator[None]:
    """Open `url` through a private file that redirects to it, because any user can read a command line."""
    # A browser from a snap package has its own /tmp, and reads no hidden directory in the home directory.
    snap_directory = Path.home() / "snap"
    parent = snap_directory if snap_directory.is_dir() else None
    with tempfile.TemporaryDirectory(prefix="pgdg-inpaint-", dir=parent) as directory:
        path = Path(directory) / "open.html"
        path.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">')
        # Some launchers return only when the browser exits.
        threading.Thread(target=webbrowser.open, args=(path.as_uri(),), daemon=True).start()
        yield
