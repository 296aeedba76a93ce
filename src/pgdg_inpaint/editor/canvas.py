"""The decoded pixels and the pending mask of one image, at one step of its history."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pgdg_inpaint.core.types import Box, InpaintedRegion, Mask
from pgdg_inpaint.editor.history import FillOptions, Removal, Step, diff_removals, list_removals
from pgdg_inpaint.editor.packed_mask import EMPTY_MASK, PackedMask, enclose_boxes, pack_mask
from pgdg_inpaint.editor.spool import Spool, read_record
from pgdg_inpaint.editor.tiles import TileRenderer
from pgdg_inpaint.image_io.compositing import composite_regions
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples, apply_exif_orientation

_BLOCK_SIZE = 128


@dataclass(frozen=True)
class Patch:
    """The samples in `box` before and after a removal, at the file's depth and in its color space."""

    box: Box
    mask: PackedMask
    before: Samples
    after: Samples


class Canvas:
    """All coordinates are as displayed. One thread may write while others read."""

    def __init__(self, image: DecodedImage) -> None:
        self.image = image
        self.renderer = TileRenderer(image)
        self.removal: Removal | None = None
        self.pending_mask = EMPTY_MASK
        self._pending_record: Path | None = None
        self._original_blocks: dict[tuple[int, int], Samples] = {}
        """The original samples of each block that has been written, by its top and left coordinates."""
        self._changes: dict[str, list[Box]] = {"image": [], "mask": []}

    def create_mask(self, *records: Path | None) -> Mask:
        """Return the union of the `PackedMask` records as a new array."""
        mask = np.zeros(self.image.size[::-1], bool)
        for record in records:
            read_mask_record(record).add_to(mask)
        return mask

    def restore_step(self, step: Step) -> None:
        self.restore_removal(step.removal)
        if step.pending_record != self._pending_record:
            mask = read_mask_record(step.pending_record)
            if difference := mask ^ self.pending_mask:
                self._changes["mask"].append(difference.box)
            self.pending_mask, self._pending_record = mask, step.pending_record

    def restore_removal(self, removal: Removal | None) -> None:
        reverted_removals, applied_removals = diff_removals(self.removal, removal)
        for reverted in reverted_removals:
            for patch in read_record(reverted.patches_record):
                self._write_samples(patch.box, patch.before)
            self.removal = reverted.parent
        for applied in applied_removals:
            for patch in read_record(applied.patches_record):
                self._write_samples(patch.box, patch.after)
            self.removal = applied

    def apply_regions(
        self, regions: Sequence[InpaintedRegion], mask: Mask, options: FillOptions, spool: Spool
    ) -> Removal:
        """Composite the `regions` predicted for `mask`, and record them as a child of `self.removal`."""
        samples = self.image.displayed
        before_crops = [copy_samples(samples[region.box]) for region in regions]
        for region in regions:
            self._prepare_write(region.box)
        try:
            composite_regions(self.image, regions)
            patches = [
                Patch(
                    region.box, pack_mask(region.mask, region.box), before, copy_samples(samples[region.box])
                )
                for region, before in zip(regions, before_crops, strict=True)
            ]
            records = spool.write_record(pack_mask(mask)), spool.write_record(patches)
        except BaseException:
            for region, before in zip(regions, before_crops, strict=True):
                self._write_samples(region.box, before)
            raise
        finally:
            # The next removal treats these pixels as known, so it may copy their alpha.
            self.image.inpainted_mask = None
        self.removal = Removal(self.removal, options, *records, enclose_boxes(patch.box for patch in patches))
        return self.removal

    def build_inpainted_mask(self) -> Mask:
        """Return the pixels of all applied removals, in stored orientation."""
        mask = np.zeros(self.image.pixels.shape[:2], bool)
        for removal in list_removals(self.removal):
            for patch in read_record(removal.patches_record):
                patch.mask.add_to(apply_exif_orientation(mask, self.image.orientation))
        return mask

    def read_original(self, box: Box) -> Samples:
        """Return the samples in `box` as they were before any removal."""
        crop = copy_samples(self.image.displayed[box])
        for top, left in _iter_block_origins(box):
            if (block := self._original_blocks.get((top, left))) is not None:
                y, x = top - box[0].start, left - box[1].start
                target = crop[max(y, 0) : y + _BLOCK_SIZE, max(x, 0) : x + _BLOCK_SIZE]
                target[:] = block[max(-y, 0) :, max(-x, 0) :][: target.shape[0], : target.shape[1]]
        return crop

    def pop_changes(self) -> dict[str, list[Box]]:
        """Return the boxes in which the `image` and the `mask` have changed since the previous call."""
        changes, self._changes = self._changes, {"image": [], "mask": []}
        return changes

    def _write_samples(self, box: Box, samples: Samples) -> None:
        self._prepare_write(box)
        copy_samples(samples, self.image.displayed[box])

    def _prepare_write(self, box: Box) -> None:
        self._changes["image"].append(box)
        for top, left in _iter_block_origins(box):
            if (top, left) not in self._original_blocks:
                block = self.image.displayed[top : top + _BLOCK_SIZE, left : left + _BLOCK_SIZE]
                self._original_blocks[top, left] = copy_samples(block)


def read_mask_record(record: Path | None) -> PackedMask:
    return read_record(record) if record else EMPTY_MASK


def copy_samples(source: Samples, target: Samples | None = None) -> Samples:
    """Copy (H, W, C) samples by channel, which for a strided view is several times faster than by pixel."""
    target = np.empty(source.shape, source.dtype) if target is None else target
    for channel in range(source.shape[2]):
        target[..., channel] = source[..., channel]
    return target


def _iter_block_origins(box: Box) -> Iterator[tuple[int, int]]:
    tops, lefts = (range(span.start - span.start % _BLOCK_SIZE, span.stop, _BLOCK_SIZE) for span in box)
    return itertools.product(tops, lefts)
