"""The documents of one `edit` process, and the few of them that are decoded."""

import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.editor.canvas import Canvas
from pgdg_inpaint.editor.document import Document
from pgdg_inpaint.editor.sources import Sources
from pgdg_inpaint.editor.spool import Spool
from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.image_io.files import read_integer_image

MAX_CANVAS_COUNT = 2


class Workspace:
    def __init__(self, sources: Sources, spool: Spool) -> None:
        self.sources, self.spool = sources, spool
        self.documents = [
            Document(index, str(path.relative_to(sources.directory or path.parent)), path)
            for index, path in enumerate(sources.paths)
        ]
        self._canvases: dict[Document, Canvas] = {}
        """From the least to the most recently locked."""
        self._lock = threading.RLock()
        self._thumbnail_lock = threading.Lock()

    @contextmanager
    def lock_canvas(self, document: Document) -> Iterator[Canvas]:
        """Yield the canvas of `document` at its current step, and exclude every other writer."""
        with self._lock:
            if document not in self._canvases:
                self._add_canvas(document, self._read_source(document))
            canvas = self._canvases[document]
            self._canvases = {key: value for key, value in self._canvases.items() if key is not document} | {
                document: canvas
            }
            yield canvas

    def get_canvas(self, document: Document) -> Canvas:
        """Return the canvas of `document` for reading, without waiting for a writer."""
        if canvas := self._canvases.get(document):
            return canvas
        with self.lock_canvas(document) as canvas:
            return canvas

    def add_upload(self, name: str, spool_path: Path) -> Document:
        with replace_path_in_errors(spool_path, name):
            image = read_integer_image(spool_path)
        with self._lock:
            document = Document(len(self.documents), name, None, spool_path)
            self._add_canvas(document, image)
            self.documents.append(document)
        return document

    def render_thumbnail(self, document: Document) -> bytes:
        if canvas := self._canvases.get(document):
            return canvas.renderer.render_thumbnail()
        with self._thumbnail_lock:  # limits memory to one more decoded image
            with self._lock:  # lets a running edit finish first
                path = document.source_copy or self._get_allowed_path(document)
            canvas = Canvas(read_integer_image(path))
            with self._lock:
                canvas.restore_removal(document.history.current_step.removal)
            return canvas.renderer.render_thumbnail()

    def list_unsaved_documents(self) -> list[Document]:
        return [document for document in self.documents if document.has_unsaved_work]

    def _get_allowed_path(self, document: Document) -> Path:
        assert document.path is not None
        if not self.sources.is_allowed(document.path):
            raise InpaintError(f"{document.name} is a link to a file outside the opened directory.")
        return document.path

    def _read_source(self, document: Document) -> DecodedImage:
        if document.source_copy:
            return read_integer_image(document.source_copy)
        path = self._get_allowed_path(document)
        image = read_integer_image(path)
        document.source_copy = shutil.copyfile(path, self.spool.create_path())
        return image

    def _add_canvas(self, document: Document, image: DecodedImage) -> None:
        canvas = Canvas(image)
        canvas.restore_step(document.history.current_step)
        canvas.pop_changes()
        if len(self._canvases) == MAX_CANVAS_COUNT:
            evicted = next(iter(self._canvases))
            del self._canvases[evicted]
            if evicted.path and evicted.source_copy and len(evicted.history) == 1:
                evicted.source_copy.unlink()
                evicted.source_copy = None
        self._canvases[document] = canvas


def get_safe_suffix(name: str) -> str:
    """Return the suffix of an uploaded file's `name`, by which the reader recognizes camera RAW files."""
    match = re.search(r"\.[A-Za-z0-9]{1,8}\Z", name)
    return match[0] if match else ""


@contextmanager
def replace_path_in_errors(spool_path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except InpaintError as error:
        raise InpaintError(str(error).replace(str(spool_path), name)) from error
