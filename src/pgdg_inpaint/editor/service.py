"""The operations that the page requests, independent of HTTP. They block, and return JSON values."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.editor import saving
from pgdg_inpaint.editor.canvas import Canvas
from pgdg_inpaint.editor.document import Document
from pgdg_inpaint.editor.editing import Editing
from pgdg_inpaint.editor.fill_command import format_fill_command
from pgdg_inpaint.editor.history import has_mixed_models, list_removals
from pgdg_inpaint.editor.model_cache import ModelCache
from pgdg_inpaint.editor.object_selection import ObjectSelection
from pgdg_inpaint.editor.packed_mask import pack_mask
from pgdg_inpaint.editor.parameters import Parameters
from pgdg_inpaint.editor.selection_process import SelectionProcess
from pgdg_inpaint.editor.selection_worker import ModelsFactory
from pgdg_inpaint.editor.sources import Sources
from pgdg_inpaint.editor.spool import Spool
from pgdg_inpaint.editor.tiles import render_mask
from pgdg_inpaint.editor.workspace import Workspace, replace_path_in_errors
from pgdg_inpaint.image_io.files import read_image
from pgdg_inpaint.jobs.mask_building import extract_visible_rgb
from pgdg_inpaint.jobs.mask_models import MaskModels
from pgdg_inpaint.masks import ParseOptions, parse_mask

type Json = dict[str, Any]

_MAX_TILE_SIZE = 1024
_MAX_LEVEL = 28


def _paint_stroke(editing: Editing, parameters: Parameters) -> None:
    options = parameters.get_fill_options() if parameters.get_flag("removeOnRelease") else None
    editing.paint_stroke(parameters.get_stroke(), options)


def _detect_defects(editing: Editing, parameters: Parameters) -> None:
    from pgdg_inpaint.masks.defects import DEFECT_KINDS

    if (kind := parameters.get_text("kind")) not in DEFECT_KINDS:
        raise InpaintError(f"Expected kind to be one of {', '.join(DEFECT_KINDS)}, got {kind!r}.")
    mask = MaskModels().find_defects(extract_visible_rgb(editing.canvas.image), [kind], None)
    if not mask.any():
        raise InpaintError(f"Found no {kind} in this image.")
    editing.add_mask(pack_mask(mask))


EDIT_ACTIONS: dict[str, Callable[[Editing, Parameters], None]] = {
    "paint": _paint_stroke,
    "erase": lambda editing, parameters: editing.erase_stroke(parameters.get_stroke()),
    "detect": _detect_defects,
    "clear": lambda editing, _: editing.clear_mask(),
    "invert": lambda editing, _: editing.invert_mask(),
    "remove": lambda editing, parameters: editing.remove_pending_mask(parameters.get_fill_options()),
    "retry": lambda editing, parameters: editing.retry_removal(parameters.get_fill_options()),
    "merge": lambda editing, _: editing.merge_removals(),
    "undo": lambda editing, _: editing.move_in_history(-1),
    "redo": lambda editing, _: editing.move_in_history(1),
}


class EditorService:
    def __init__(self, workspace: Workspace, models: ModelCache, selection: ObjectSelection) -> None:
        self.workspace, self.models, self.selection = workspace, models, selection

    def describe_workspace(self) -> Json:
        return {
            "documents": list(map(_summarize_document, self.workspace.documents)),
            "models": self.models.names,
        }

    def describe_document(self, document: Document) -> Json:
        with self.workspace.lock_canvas(document) as canvas:
            return _describe_document(document, canvas)

    def describe_progress(self) -> Json:
        progress = self.selection.process.download_progress
        return dict(zip(("description", "completed", "total"), progress, strict=True)) if progress else {}

    def describe_commands(self, document: Document, parameters: Parameters) -> Json:
        """`isExact` is true if `imageCommand` writes the same bytes as saving the image."""
        with self.workspace.lock_canvas(document) as canvas:
            step, mask_path = document.history.current_step, saving.get_mask_path(document)
            is_stale = saving.is_mask_file_stale(document, canvas)
        removal_count = len(list_removals(step.removal))
        is_applied = step.removal is not None and step.pending_record is None
        options = step.removal.options if step.removal and is_applied else parameters.get_fill_options()
        image_path = document.path or Path(document.name)
        directory = (
            (self.workspace.sources.directory or image_path.parent) if document.path else Path("photos")
        )
        return {
            "imageCommand": format_fill_command(image_path, mask_path, options, self.models.device),
            "directoryCommand": format_fill_command(directory, mask_path, options, self.models.device),
            "maskName": mask_path.name,
            "isMaskFileStale": is_stale,
            "hasMixedModels": has_mixed_models(step.removal),
            "removalCount": removal_count,
            "isExact": is_applied and removal_count == 1 and not is_stale,
        }

    def render_tile(self, document: Document, parameters: Parameters) -> bytes:
        """The rectangle is in pixels of its level. The result is empty if a mask tile has no marked pixel."""
        canvas, layer = self.workspace.get_canvas(document), parameters.get_text("layer")
        level = parameters.get_integer("level", 0, _MAX_LEVEL)
        spans = []
        for origin_name, size_name, image_size in zip(
            "xy", ("width", "height"), canvas.image.size, strict=True
        ):
            start = parameters.get_integer(origin_name, 0, (image_size - 1) >> level)
            stop = start + parameters.get_integer(size_name, 1, _MAX_TILE_SIZE)
            spans.append(slice(start << level, min(stop << level, image_size)))
        box = spans[1], spans[0]
        if layer == "mask":
            mask = canvas.pending_mask.extract_crop(box)
            return render_mask(mask, level) if mask.any() else b""
        if layer not in ("image", "original"):
            raise InpaintError(f"Expected layer to be image, original or mask, got {layer!r}.")
        samples = canvas.image.displayed[box] if layer == "image" else canvas.read_original(box)
        return canvas.renderer.render_samples(samples, level)

    def run_action(self, document: Document, name: str, parameters: Parameters) -> Json:
        with self.workspace.lock_canvas(document), self.selection.process.suspend_worker():
            return self._edit_document(document, lambda editing: EDIT_ACTIONS[name](editing, parameters))

    def load_mask(self, document: Document, name: str, spool_path: Path) -> Json:
        with replace_path_in_errors(spool_path, name):
            mask_image = read_image(spool_path)

        def add_mask(editing: Editing) -> None:
            def parse(options: ParseOptions) -> Mask:
                return parse_mask(mask_image, name, options, editing.canvas.image, document.name).mask

            try:
                mask = parse(ParseOptions())
            except InpaintError:
                # The page shows the mask before it is applied, and can invert an ambiguous one.
                mask = parse(ParseOptions("white"))
            if not mask.any():
                raise InpaintError(f"{name} is empty. Mark the region to fill in white on black.")
            editing.add_mask(pack_mask(mask))

        return self._edit_document(document, add_mask)

    def load_model(self, _: Document, parameters: Parameters) -> Json:
        self.models.warm_up(parameters.get_text("model"))
        return {}

    def prepare_selection(self, document: Document, parameters: Parameters) -> Json:
        """Start the embedding. With `allowDownload`, return only when a click can be answered."""
        canvas, allow_download = self.workspace.get_canvas(document), parameters.get_flag("allowDownload")
        self.selection.request_embedding(document, canvas, allow_download=allow_download)
        if allow_download:
            self.selection.wait_for_embedding(document, canvas)
        return {}

    def select_by_click(self, document: Document, parameters: Parameters) -> Json:
        with self.workspace.lock_canvas(document) as canvas:
            (width, height), revision = canvas.image.size, document.revision
            point = parameters.get_integer("x", 0, width - 1), parameters.get_integer("y", 0, height - 1)
            editing = self._create_editing(document, canvas)
            prompt, is_added = editing.plan_click(point, not parameters.get_flag("subtract"))
        object_mask = self.selection.select_by_prompt(document, canvas, prompt)
        if not object_mask and not prompt.negative_points:
            raise InpaintError("Found no object at that point. Click another part of it, or use the brush.")
        return self._edit_document(
            document, lambda editing: editing.apply_click(object_mask, prompt, is_added), revision
        )

    def select_by_text(self, document: Document, parameters: Parameters) -> Json:
        texts = [text.strip() for text in parameters.get_text("text").split(",") if text.strip()]
        if not texts:
            raise InpaintError("Type the name of an object, such as person.")
        canvas, revision = self.workspace.get_canvas(document), document.revision
        mask, notes = self.selection.select_by_text(canvas, texts)
        return self._edit_document(document, lambda editing: editing.add_mask(mask), revision) | {
            "notes": notes
        }

    def cancel_selection(self, document: Document, _: Parameters) -> Json:
        """Advance the revision, which discards the result of a running selection."""
        return self._edit_document(document, lambda _: None)

    def save_image(self, document: Document, _: Parameters) -> Json:
        with self.workspace.lock_canvas(document) as canvas:
            data, notes = saving.encode_output(canvas)
            path = _require_directory(document, saving.get_output_path(document, canvas))
            document.output_file, document.saved_removal = saving.write_file(path, data), canvas.removal
            return _describe_document(document, canvas) | {"savedPath": str(path), "notes": notes}

    def save_mask(self, document: Document, _: Parameters) -> Json:
        with self.workspace.lock_canvas(document) as canvas:
            path = _require_directory(document, saving.get_mask_path(document))
            document.mask_file = saving.write_file(path, saving.encode_mask(document, canvas))
            document.saved_pending_record = document.history.current_step.pending_record
            return _describe_document(document, canvas) | {"savedPath": str(path), "notes": []}

    def export_image(self, document: Document) -> tuple[bytes, Json]:
        """Return the contents, the name and the notes of a download."""
        with self.workspace.lock_canvas(document) as canvas:
            data, notes = saving.encode_output(canvas)
            document.saved_removal = canvas.removal
            return data, {"name": saving.get_output_path(document, canvas).name, "notes": notes}

    def export_mask(self, document: Document) -> tuple[bytes, Json]:
        with self.workspace.lock_canvas(document) as canvas:
            data = saving.encode_mask(document, canvas)
            document.saved_pending_record = document.history.current_step.pending_record
            return data, {"name": saving.get_mask_path(document).name, "notes": []}

    def _create_editing(self, document: Document, canvas: Canvas) -> Editing:
        return Editing(document.history, canvas, self.models, self.workspace.spool)

    def _edit_document(
        self, document: Document, edit: Callable[[Editing], None], expected_revision: int | None = None
    ) -> Json:
        with self.workspace.lock_canvas(document) as canvas:
            if expected_revision not in (None, document.revision):
                raise InpaintError("The image changed during the selection. Select again.")
            edit(self._create_editing(document, canvas))
            document.revision += 1
            changes = {
                layer: [[x.start, y.start, x.stop, y.stop] for y, x in boxes]
                for layer, boxes in canvas.pop_changes().items()
            }
            return _describe_document(document, canvas) | {"changes": changes}


@contextmanager
def create_service(
    sources: Sources, models: ModelCache, models_factory: ModelsFactory = MaskModels
) -> Iterator[EditorService]:
    with (
        tempfile.TemporaryDirectory(prefix="pgdg-inpaint-", ignore_cleanup_errors=True) as directory,
        closing(SelectionProcess(models_factory, models.device)) as process,
    ):
        spool = Spool(Path(directory))
        yield EditorService(Workspace(sources, spool), models, ObjectSelection(process, spool))


def _require_directory(document: Document, path: Path) -> Path:
    if document.path is None:
        raise InpaintError(f"{document.name} was uploaded, so it has no directory. Download it instead.")
    return path


def _summarize_document(document: Document) -> Json:
    return {
        "index": document.index,
        "name": document.name,
        "revision": document.revision,
        "isEdited": document.history.current_step.removal is not None,
        "hasUnsavedWork": document.has_unsaved_work,
    }


def _describe_document(document: Document, canvas: Canvas) -> Json:
    image, prompt = canvas.image, document.history.current_step.prompt
    return _summarize_document(document) | {
        "width": image.size[0],
        "height": image.size[1],
        "format": image.format,
        "bits": image.bits,
        "color": image.color,
        "hasAlpha": image.alpha or image.palette is not None,
        "isUpload": document.path is None,
        "hasUnsavedPixels": document.has_unsaved_pixels,
        "hasPendingMask": bool(canvas.pending_mask),
        "canUndo": document.history.can_move(-1),
        "canRedo": document.history.can_move(1),
        "positivePoints": prompt.positive_points if prompt else [],
        "negativePoints": prompt.negative_points if prompt else [],
    }
