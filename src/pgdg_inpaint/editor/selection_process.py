"""Starts the selection worker on first use, and exchanges messages with it."""

import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.editor.selection_worker import ModelsFactory, run_worker

_EXIT_MESSAGE = "The selection process exited, possibly for lack of memory. Try again."


class SelectionProcess:
    def __init__(self, models_factory: ModelsFactory, device: str) -> None:
        self.download_progress: tuple[str, int, int | None] | None = None
        """The description, the completed bytes and the total bytes of a running download."""
        self.exit_count = 0
        self._worker_arguments = models_factory, device
        self._worker: tuple[BaseProcess, Connection] | None = None
        self._futures: dict[int, Future[Any]] = {}
        self._request_ids = itertools.count()
        self._lock = threading.Lock()
        self._is_closed = False

    def submit_request(self, method_name: str, *arguments: Any) -> Future[Any]:
        with self._lock:
            if self._is_closed:
                raise InpaintError("The editor is shutting down.")
            self._worker = self._worker or self._start_worker()
            request_id = next(self._request_ids)
            future = self._futures[request_id] = Future()
            with suppress(OSError):  # `_receive_messages` fails the future
                self._worker[1].send((request_id, method_name, arguments))
        return future

    @contextmanager
    def suspend_worker(self) -> Iterator[None]:
        """Give the caller all cores, on platforms that can suspend a process."""
        self._send_signal("SIGSTOP")
        try:
            yield
        finally:
            self._send_signal("SIGCONT")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._worker:
                self._worker[0].kill()

    def _send_signal(self, name: str) -> None:
        worker = self._worker
        if worker and worker[0].pid and hasattr(signal, name):
            with suppress(ProcessLookupError):
                os.kill(worker[0].pid, getattr(signal, name))

    def _start_worker(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        connection, worker_connection = context.Pipe()
        process = context.Process(
            target=run_worker, args=(worker_connection, *self._worker_arguments), daemon=True
        )
        if hasattr(signal, "pthread_sigmask"):
            # The worker inherits this thread's mask, so Ctrl-C does not interrupt its imports.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        process.start()
        worker_connection.close()
        threading.Thread(target=self._receive_messages, args=(process, connection), daemon=True).start()
        return process, connection

    def _receive_messages(self, process: BaseProcess, connection: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                kind, request_id, value = connection.recv()
                if kind == "progress":
                    self.download_progress = value if value[1] != value[2] else None
                    continue
                future = self._futures.pop(request_id)
                if not self._futures:  # Another request may still be downloading.
                    self.download_progress = None
                if kind == "result":
                    future.set_result(value)
                else:
                    future.set_exception(InpaintError(value))
        with self._lock:
            futures, self._futures = self._futures, {}
            self._worker = self.download_progress = None
            self.exit_count += 1
        connection.close()
        process.join()
        for future in futures.values():
            future.set_exception(InpaintError(_EXIT_MESSAGE))
