"""A compact form of a mask. Its operations take time proportional to the marked area, not to the image."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import find_bounding_box
from pgdg_inpaint.core.types import Box, Mask


@dataclass(frozen=True, eq=False)
class PackedMask:
    """The bounding box of a mask, and its pixels with one bit each. An empty mask is false."""

    box: Box
    bits: NDArray[np.uint8]

    def __bool__(self) -> bool:
        return self.bits.size > 0

    def contains_point(self, x: int, y: int) -> bool:
        return bool(self.extract_crop((slice(y, y + 1), slice(x, x + 1))).any())

    def extract_crop(self, box: Box) -> Mask:
        """Return the pixels in `box` of the image as a new array."""
        crop = np.zeros([span.stop - span.start for span in box], bool)
        y, x = self.box[0].start - box[0].start, self.box[1].start - box[1].start
        height, width = (span.stop - span.start for span in self.box)
        target = crop[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
        if target.size:
            rows = self.bits[max(-y, 0) :][: len(target)]
            target[:] = np.unpackbits(rows, axis=1, count=max(-x, 0) + target.shape[1])[:, max(-x, 0) :]
        return crop

    def add_to(self, mask: Mask) -> Mask:
        """Set these pixels in `mask`, in place, and return it."""
        mask[self.box] |= self.extract_crop(self.box)
        return mask

    def __or__(self, other: "PackedMask") -> "PackedMask":
        return self._combine(other, np.logical_or) if self and other else self or other

    def __xor__(self, other: "PackedMask") -> "PackedMask":
        return self._combine(other, np.logical_xor) if self and other else self or other

    def __sub__(self, other: "PackedMask") -> "PackedMask":
        return self._combine(other, np.greater) if self and other else self

    def _combine(self, other: "PackedMask", operation: Callable[[Mask, Mask], Mask]) -> "PackedMask":
        box = enclose_boxes([self.box, other.box])
        return pack_mask(operation(self.extract_crop(box), other.extract_crop(box)), box)


EMPTY_MASK = PackedMask((slice(0, 0), slice(0, 0)), np.zeros((0, 0), np.uint8))


def pack_mask(mask: Mask, box: Box = EMPTY_MASK.box) -> PackedMask:
    """Pack a mask of the whole image, or of its `box`."""
    if not mask.any():
        return EMPTY_MASK
    inner_box = find_bounding_box(mask)
    rows, columns = (
        slice(outer.start + inner.start, outer.start + inner.stop)
        for outer, inner in zip(box, inner_box, strict=True)
    )
    return PackedMask((rows, columns), np.packbits(mask[inner_box], axis=1))


def enclose_boxes(boxes: Iterable[Box]) -> Box:
    rows, columns = (
        slice(min(span.start for span in spans), max(span.stop for span in spans))
        for spans in zip(*boxes, strict=True)
    )
    return rows, columns
