"""The process that runs object selection, so that loading and running its models never blocks the server."""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.memory import OUT_OF_MEMORY, is_out_of_memory
from pgdg_inpaint.editor.history import Prompt
from pgdg_inpaint.editor.packed_mask import PackedMask, pack_mask
from pgdg_inpaint.jobs.mask_models import MaskModels

type ModelsFactory = Callable[..., MaskModels]
"""Has the signature of `MaskModels`, and can be pickled."""

_NICE_INCREMENT = 5
_MAX_EMBEDDING_COUNT = 2


def run_worker(connection: Connection, models_factory: ModelsFactory, device: str) -> None:
    """Answer (request ID, method name, arguments) messages until the server closes `connection`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends Ctrl-C to this process too
    if hasattr(os, "nice"):
        os.nice(_NICE_INCREMENT)
    worker = _Worker(connection, models_factory, device)
    # A click uses the previous embedding while the next one is computed.
    encoder_pool, selection_pool = ThreadPoolExecutor(1), ThreadPoolExecutor(2)
    while True:
        try:
            request_id, method_name, arguments = connection.recv()
        except (EOFError, OSError):
            os._exit(0)
        if method_name == "encode_image":
            worker.latest_image_path = arguments[0]
        pool = encoder_pool if method_name == "encode_image" else selection_pool
        pool.submit(worker.handle_request, request_id, method_name, arguments)


class _Worker:
    """Each image is a `.npy` file, which is deleted here. Its path is also the key of its embedding."""

    def __init__(self, connection: Connection, models_factory: ModelsFactory, device: str) -> None:
        from huggingface_hub import constants
        from tqdm import tqdm

        # tqdm's default lock is a semaphore, which Python reports as leaked when this process is killed.
        tqdm.set_lock(threading.RLock())
        self.latest_image_path: Path | None = None
        self._connection, self._send_lock = connection, threading.Lock()
        self._models = models_factory(
            "cpu" if device == "auto" else device, on_progress=self._report_progress
        )
        self._embeddings: dict[Path, Any] = {}
        # Only cached models load until the user has chosen a selection tool.
        self._hub_constants, self._is_offline_requested = constants, constants.HF_HUB_OFFLINE
        constants.HF_HUB_OFFLINE = True

    def handle_request(self, request_id: int, method_name: str, arguments: tuple[Any, ...]) -> None:
        try:
            self._send_message("result", request_id, getattr(self, method_name)(*arguments))
        except InpaintError as error:
            self._send_message("error", request_id, str(error))
        except Exception as error:
            message = OUT_OF_MEMORY if is_out_of_memory(error) else f"Object selection failed: {error}"
            self._send_message("error", request_id, message)

    def encode_image(self, image_path: Path, allow_download: bool) -> bool:
        """Return False if a later image superseded this one, or if it fails without `allow_download`."""
        if allow_download:
            self._allow_downloads()
        try:
            if image_path != self.latest_image_path:
                return False
            self._embeddings[image_path] = self._models.get_selector().encode_image(np.load(image_path))
        except InpaintError:
            if allow_download:
                raise
            return False
        finally:
            image_path.unlink()
        if len(self._embeddings) > _MAX_EMBEDDING_COUNT:
            del self._embeddings[next(iter(self._embeddings))]
        return True

    def select_by_prompt(self, image_path: Path, prompt: Prompt) -> PackedMask:
        mask = self._models.get_selector().select_point_object(
            self._embeddings[image_path], prompt.positive_points, prompt.negative_points
        )
        return pack_mask(mask)

    def select_by_text(self, image_path: Path, texts: list[str]) -> tuple[PackedMask, list[str]]:
        self._allow_downloads()
        rgb = np.load(image_path)
        image_path.unlink()
        mask, notes = self._models.select_objects(rgb, texts, (), None)
        return pack_mask(mask), notes

    def _allow_downloads(self) -> None:
        self._hub_constants.HF_HUB_OFFLINE = self._is_offline_requested

    def _report_progress(self, description: str, completed_bytes: int, total_bytes: int | None) -> None:
        self._send_message("progress", None, (description, completed_bytes, total_bytes))

    def _send_message(self, *message: Any) -> None:
        with self._send_lock:
            self._connection.send(message)
