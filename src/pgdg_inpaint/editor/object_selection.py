"""Selection by click and by text, with image embeddings that are computed in the background."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.editor.canvas import Canvas
from pgdg_inpaint.editor.document import Document
from pgdg_inpaint.editor.history import Point, Prompt, Removal, diff_removals
from pgdg_inpaint.editor.packed_mask import PackedMask
from pgdg_inpaint.editor.selection_process import SelectionProcess
from pgdg_inpaint.editor.spool import Spool
from pgdg_inpaint.jobs.mask_building import extract_visible_rgb


@dataclass(frozen=True)
class _Embedding:
    """A reference to the embedding of `document` after `removal`, which the worker holds."""

    document: Document
    removal: Removal | None
    key: Path
    exit_count: int
    """`SelectionProcess.exit_count` when it was requested."""
    future: Future[bool]

    @property
    def has_failed(self) -> bool:
        return self.future.done() and (self.future.exception() is not None or not self.future.result())


class ObjectSelection:
    def __init__(self, process: SelectionProcess, spool: Spool) -> None:
        self.process, self._spool = process, spool
        self._requested: _Embedding | None = None
        self._completed: _Embedding | None = None
        self._lock = threading.Lock()

    def request_embedding(self, document: Document, canvas: Canvas, *, allow_download: bool) -> _Embedding:
        """Start computing the embedding of the current pixels, unless that has been requested already."""
        with self._lock:
            if (embedding := self._requested) and self._is_current(embedding, document, canvas):
                return embedding
            removal, key = canvas.removal, self._write_image(canvas)
            future = self.process.submit_request("encode_image", key, allow_download)
            embedding = self._requested = _Embedding(document, removal, key, self.process.exit_count, future)
        future.add_done_callback(lambda _: self._record_completion(embedding))
        return embedding

    def wait_for_embedding(
        self, document: Document, canvas: Canvas, points: Sequence[Point] = ()
    ) -> _Embedding:
        embedding = self._completed
        while not (embedding and self._can_answer(embedding, document, canvas, points)):
            embedding = self.request_embedding(document, canvas, allow_download=True)
            if not embedding.future.result() and self._requested and self._requested.document is not document:
                raise InpaintError("Another image was opened during the selection. Select again.")
        return embedding

    def select_by_prompt(self, document: Document, canvas: Canvas, prompt: Prompt) -> PackedMask:
        embedding = self.wait_for_embedding(document, canvas, prompt.positive_points + prompt.negative_points)
        return self.process.submit_request("select_by_prompt", embedding.key, prompt).result()

    def select_by_text(self, canvas: Canvas, texts: list[str]) -> tuple[PackedMask, list[str]]:
        """Return the mask that `fill --select` would, and a note for each text that matches nothing."""
        return self.process.submit_request("select_by_text", self._write_image(canvas), texts).result()

    def _record_completion(self, embedding: _Embedding) -> None:
        if not embedding.has_failed:
            self._completed = embedding

    def _is_valid(self, embedding: _Embedding, document: Document) -> bool:
        is_in_worker = embedding.exit_count == self.process.exit_count and not embedding.has_failed
        return is_in_worker and embedding.document is document

    def _is_current(self, embedding: _Embedding, document: Document, canvas: Canvas) -> bool:
        return self._is_valid(embedding, document) and embedding.removal is canvas.removal

    def _can_answer(
        self, embedding: _Embedding, document: Document, canvas: Canvas, points: Sequence[Point]
    ) -> bool:
        """An outdated embedding still answers clicks outside the removals that were made since."""
        if not self._is_valid(embedding, document):
            return False
        reverted_removals, applied_removals = diff_removals(embedding.removal, canvas.removal)
        return not any(
            rows.start <= y < rows.stop and columns.start <= x < columns.stop
            for rows, columns in (removal.bounding_box for removal in reverted_removals + applied_removals)
            for x, y in points
        )

    def _write_image(self, canvas: Canvas) -> Path:
        path = self._spool.create_path(".npy")
        np.save(path, extract_visible_rgb(canvas.image))
        return path
