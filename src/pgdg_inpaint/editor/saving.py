"""Encodes and writes the edited image and its mask."""

from dataclasses import replace
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.filesystem import atomic_write
from pgdg_inpaint.editor.canvas import Canvas
from pgdg_inpaint.editor.document import Document, SavedFile
from pgdg_inpaint.editor.history import list_removals
from pgdg_inpaint.image_io.files import encode_image
from pgdg_inpaint.image_io.formats import FORMATS_BY_NAME, Format
from pgdg_inpaint.jobs import processing
from pgdg_inpaint.jobs.file_job import find_unused_path
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions

_MASK_FORMAT = FORMATS_BY_NAME["PNG"]


def encode_output(canvas: Canvas) -> tuple[bytes, list[str]]:
    """Return the file in the original's format, and a note for each loss of data or metadata."""
    if canvas.removal is None:
        raise InpaintError("There is nothing to save: nothing has been removed from this image.")
    image = replace(canvas.image, inpainted_mask=canvas.build_inpainted_mask())
    data, notes = encode_image(image, FORMATS_BY_NAME[image.format])
    if canvas.pending_mask:
        notes.append("the marked area has not been removed yet")
    return data, notes


def encode_mask(document: Document, canvas: Canvas) -> bytes:
    """Return a PNG that is white where the image has been removed or is marked, before `--grow`."""
    step = document.history.current_step
    if step.removal is None and step.pending_record is None:
        raise InpaintError("There is no mask to save: nothing has been marked in this image.")
    records = (removal.mask_record for removal in list_removals(step.removal))
    return processing.encode_mask(canvas.create_mask(step.pending_record, *records))


def is_mask_file_stale(document: Document, canvas: Canvas) -> bool:
    """Whether the file at `get_mask_path` holds a mask other than the current, non-empty one."""
    if document.mask_file is None or not (canvas.removal or canvas.pending_mask):
        return False
    path = get_mask_path(document)
    return path.exists() and path.read_bytes() != encode_mask(document, canvas)


def get_output_path(document: Document, canvas: Canvas) -> Path:
    """For an upload, only the name is meaningful."""
    suffix, image_format = InpaintOptions().output_suffix, FORMATS_BY_NAME[canvas.image.format]
    return _choose_path(document, document.output_file, suffix, image_format)


def get_mask_path(document: Document) -> Path:
    return _choose_path(document, document.mask_file, "_mask", _MASK_FORMAT)


def write_file(path: Path, data: bytes) -> SavedFile:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(data)
    return SavedFile(path, _read_signature(path))


def _choose_path(document: Document, saved_file: SavedFile | None, suffix: str, file_format: Format) -> Path:
    if saved_file and _read_signature(saved_file.path) == saved_file.signature:
        return saved_file.path
    if document.path:
        return find_unused_path(document.path, suffix, file_format)
    # Nothing exists below a regular file, so an upload's name never gets a number.
    assert document.source_copy is not None
    return Path(find_unused_path(document.source_copy / document.name, suffix, file_format).name)


def _read_signature(path: Path) -> tuple[int, ...]:
    try:
        stat = path.lstat()
    except OSError:
        return ()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
