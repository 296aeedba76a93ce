"""The undo history of one image. Pixels and masks are in spool records, so that it takes little memory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pgdg_inpaint.core.types import Box

type Point = tuple[int, int]
"""x and y in pixels of the image as displayed."""


@dataclass(frozen=True)
class FillOptions:
    """The `fill` options that the page can set."""

    model: str
    grow: int | Literal["auto"] = "auto"
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Removal:
    """One inpainting pass over the result of `parent`, or over the original if that is None."""

    parent: "Removal | None" = field(repr=False)
    options: FillOptions
    mask_record: Path
    """The `PackedMask` before `options.grow`."""
    patches_record: Path
    """A list of `Patch`."""
    bounding_box: Box
    """Encloses every changed pixel."""


@dataclass(frozen=True)
class Prompt:
    """The clicks that select one object, which was added to the pending mask in `base_record`."""

    base_record: Path | None
    positive_points: tuple[Point, ...]
    negative_points: tuple[Point, ...] = ()


@dataclass(frozen=True)
class Step:
    """One state of the editor."""

    removal: Removal | None = None
    pending_record: Path | None = None
    """The `PackedMask` that has been marked and not yet removed."""
    prompt: Prompt | None = None
    owned_records: tuple[Path, ...] = ()
    """The records that this step created. No earlier step refers to them."""


class History:
    def __init__(self) -> None:
        self._steps = [Step()]
        self._index = 0

    def __len__(self) -> int:
        return len(self._steps)

    @property
    def current_step(self) -> Step:
        return self._steps[self._index]

    def can_move(self, offset: int) -> bool:
        return 0 <= self._index + offset < len(self._steps)

    def move_index(self, offset: int) -> None:
        """Undo with -1, or redo with 1. Does nothing at either end."""
        if self.can_move(offset):
            self._index += offset

    def find_max_seed(self, parent: Removal | None) -> int:
        """Return the largest seed of the removals applied to `parent`, including undone ones."""
        removals = (step.removal for step in self._steps)
        return max((r.options.seed for r in removals if r and r.parent is parent), default=0)

    def append_step(self, step: Step) -> None:
        """Make `step` current, and delete the steps that had been undone."""
        self._index += 1
        for discarded_step in self._steps[self._index :]:
            for path in discarded_step.owned_records:
                path.unlink(missing_ok=True)
        self._steps[self._index :] = [step]


def list_removals(removal: Removal | None) -> list[Removal]:
    """Return the ancestors of `removal` and itself, oldest first."""
    removals = []
    while removal is not None:
        removals.append(removal)
        removal = removal.parent
    return removals[::-1]


def has_mixed_models(removal: Removal | None) -> bool:
    """Whether `removal` and its ancestors used several models, which one `fill` pass cannot."""
    return len({ancestor.options.model for ancestor in list_removals(removal)}) > 1


def diff_removals(source: Removal | None, target: Removal | None) -> tuple[list[Removal], list[Removal]]:
    """Return the removals to revert and then those to apply, in order, to get from `source` to `target`."""
    source_removals, target_removals = list_removals(source), list_removals(target)
    common_count = sum(a is b for a, b in zip(source_removals, target_removals, strict=False))
    return source_removals[common_count:][::-1], target_removals[common_count:]
