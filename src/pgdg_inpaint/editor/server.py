"""Runs the editor until it is interrupted."""

import signal
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future
from types import FrameType

import uvicorn

from pgdg_inpaint.editor.access_control import AccessControl
from pgdg_inpaint.editor.listener import Listener
from pgdg_inpaint.editor.routes import create_app
from pgdg_inpaint.editor.service import EditorService

_CONFIRMATION_TIMEOUT_SECONDS = 10
_SHUTDOWN_TIMEOUT_SECONDS = 30
_MAX_LISTED_NAME_COUNT = 3


class EditorServer(uvicorn.Server):
    """With unsaved work, the first Ctrl-C only calls `warn`."""

    def __init__(self, service: EditorService, listener: Listener, warn: Callable[[str], None]) -> None:
        config = uvicorn.Config(
            AccessControl(create_app(service), listener.port, listener.token),
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            workers=1,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        self._service, self._listener, self._warn = service, listener, warn
        self._confirmation_deadline = 0.0

    def serve_until_stopped(self, loading: Future[None]) -> None:
        """Serve while `loading` is still running. If it fails, stop and raise its error."""
        loading.add_done_callback(self._handle_loading_result)
        self.run([self._listener.socket])
        loading.result()

    def _handle_loading_result(self, loading: Future[None]) -> None:
        if loading.exception():
            self.should_exit = True
        else:
            self._warn("The editor is running. Press Ctrl-C to stop it.")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit:
            self.force_exit = True
            return
        names = [document.name for document in self._service.workspace.list_unsaved_documents()]
        summary = ", ".join(names[:_MAX_LISTED_NAME_COUNT])
        if len(names) > _MAX_LISTED_NAME_COUNT:
            summary += f" and {len(names) - _MAX_LISTED_NAME_COUNT} more"
        if names and sig == signal.SIGINT and time.monotonic() > self._confirmation_deadline:
            self._confirmation_deadline = time.monotonic() + _CONFIRMATION_TIMEOUT_SECONDS
            self._warn(
                f"Warning: unsaved edits in {summary}. Save them in the browser, or press Ctrl-C again "
                f"within {_CONFIRMATION_TIMEOUT_SECONDS} seconds to discard them."
            )
            return
        self.should_exit = True
        if names and sig in (signal.SIGINT, signal.SIGTERM):  # after SIGHUP there is no terminal
            self._warn(f"Discarded the unsaved edits in {summary}.")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.selection.process.close()  # ends the requests that wait for a selection
        await super().shutdown(sockets)
