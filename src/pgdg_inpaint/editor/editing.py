"""The editing operations. Each one adds one step to the history of a document, or changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.editor.canvas import Canvas, read_mask_record
from pgdg_inpaint.editor.history import (
    FillOptions,
    History,
    Point,
    Prompt,
    Removal,
    Step,
    has_mixed_models,
    list_removals,
)
from pgdg_inpaint.editor.model_cache import ModelCache
from pgdg_inpaint.editor.packed_mask import EMPTY_MASK, PackedMask, pack_mask
from pgdg_inpaint.editor.spool import Spool
from pgdg_inpaint.image_io.compositing import extract_source_rgb
from pgdg_inpaint.masks.mask_growth import grow_mask

_FRACTION_BITS = 4  # of the coordinates that OpenCV draws with


@dataclass(frozen=True)
class Stroke:
    points: NDArray[np.float64]
    """(N, 2) x and y, where the center of the first pixel is (0.5, 0.5)."""
    diameter: int

    def draw(self, mask: Mask) -> Mask:
        points = np.rint((self.points - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
        # The repeated point makes a single click a segment.
        polyline = np.vstack([points, points[-1:]])
        cv2.polylines(mask.view(np.uint8), [polyline], False, 1, self.diameter, shift=_FRACTION_BITS)
        return mask


@dataclass(frozen=True)
class Editing:
    """The caller holds the lock of `canvas`."""

    history: History
    canvas: Canvas
    models: ModelCache
    spool: Spool

    def move_in_history(self, offset: int) -> None:
        self.history.move_index(offset)
        self.canvas.restore_step(self.history.current_step)

    def paint_stroke(self, stroke: Stroke, options: FillOptions | None) -> None:
        """Remove `stroke` at once if there are `options` and no pending mask. Otherwise add it to that."""
        mask = stroke.draw(self.canvas.create_mask())
        if not mask.any():
            return
        if options is None or self.canvas.pending_mask:
            self.add_mask(pack_mask(mask))
        else:
            self._inpaint_mask(mask, options, self.canvas.removal, None)

    def erase_stroke(self, stroke: Stroke) -> None:
        if not self.canvas.pending_mask:
            raise InpaintError("The eraser takes away from a mask, and nothing is marked yet.")
        self._set_pending_mask(self.canvas.pending_mask - pack_mask(stroke.draw(self.canvas.create_mask())))

    def add_mask(self, mask: PackedMask) -> None:
        self._set_pending_mask(self.canvas.pending_mask | mask)

    def clear_mask(self) -> None:
        self._set_pending_mask(EMPTY_MASK)

    def invert_mask(self) -> None:
        self._set_pending_mask(pack_mask(~self._unpack_pending_mask()))

    def plan_click(self, point: Point, is_positive: bool) -> tuple[Prompt, bool]:
        """Return the prompt of a click, and whether its object is added to the mask or subtracted.

        A click on the latest object refines it. Any other click adds or subtracts the object under it.
        """
        step, is_marked = self.history.current_step, self.canvas.pending_mask.contains_point(*point)
        prompt = step.prompt
        if is_marked and prompt and not read_mask_record(prompt.base_record).contains_point(*point):
            if is_positive:
                return replace(prompt, positive_points=(*prompt.positive_points, point)), True
            return replace(prompt, negative_points=(*prompt.negative_points, point)), True
        if not is_positive and not is_marked:
            raise InpaintError("To subtract from the selection, click inside it.")
        return Prompt(step.pending_record, (point,)), is_positive

    def apply_click(self, object_mask: PackedMask, prompt: Prompt, is_added: bool) -> None:
        base_mask = read_mask_record(prompt.base_record)
        if is_added:
            self._set_pending_mask(base_mask | object_mask, prompt)
        else:
            self._set_pending_mask(base_mask - object_mask)

    def remove_pending_mask(self, options: FillOptions) -> None:
        if self.canvas.pending_mask:
            self._inpaint_mask(self._unpack_pending_mask(), options, self.canvas.removal, None)

    def retry_removal(self, options: FillOptions) -> None:
        """Replace the latest removal with one whose seed no attempt in the history has."""
        if removal := self.canvas.removal:
            seed = self.history.find_max_seed(removal.parent) + 1
            self._replace_removals([removal], replace(options, seed=seed))

    def merge_removals(self) -> None:
        """Replace all removals with one pass over the original, which is what `fill` computes."""
        if has_mixed_models(self.canvas.removal):
            raise InpaintError("The removals used different models, and one pass can use only one.")
        if len(removals := list_removals(self.canvas.removal)) > 1:
            self._replace_removals(removals, removals[-1].options)

    def _replace_removals(self, removals: Sequence[Removal], options: FillOptions) -> None:
        mask = self.canvas.create_mask(*(removal.mask_record for removal in removals))
        self._inpaint_mask(mask, options, removals[0].parent, self.history.current_step.pending_record)

    def _inpaint_mask(
        self, mask: Mask, options: FillOptions, parent: Removal | None, pending_record: Path | None
    ) -> None:
        inpainter, image = self.models.load_inpainter(options.model), self.canvas.image
        try:
            self.canvas.restore_removal(parent)
            grown_mask, _ = grow_mask(image, mask, options.grow)
            if grown_mask.all():
                raise InpaintError("The mask covers the whole image. Leave some of it unmarked.")
            rgb = extract_source_rgb(image, grown_mask)
            regions = inpainter.predict_regions(rgb, grown_mask, seed=options.seed)
            removal = self.canvas.apply_regions(regions, mask, options, self.spool)
            records = removal.mask_record, removal.patches_record
            self.history.append_step(Step(removal, pending_record, owned_records=records))
        finally:
            self.canvas.restore_step(self.history.current_step)

    def _unpack_pending_mask(self) -> Mask:
        return self.canvas.pending_mask.add_to(self.canvas.create_mask())

    def _set_pending_mask(self, mask: PackedMask, prompt: Prompt | None = None) -> None:
        record = self.spool.write_record(mask) if mask else None
        if mask or self.canvas.pending_mask:
            self.history.append_step(Step(self.canvas.removal, record, prompt, (record,) if record else ()))
            self.canvas.restore_step(self.history.current_step)
