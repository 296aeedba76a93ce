"""One image of the editor: its source, its history and what has been saved."""

from dataclasses import dataclass, field
from pathlib import Path

from pgdg_inpaint.editor.history import History, Removal


@dataclass(frozen=True)
class SavedFile:
    """A file that the editor wrote. The editor replaces it only while `signature` is unchanged."""

    path: Path
    signature: tuple[int, ...]


@dataclass(eq=False)
class Document:
    index: int
    name: str
    path: Path | None
    """The opened file, or None for an upload."""
    source_copy: Path | None = None
    """The file in the spool that `history` applies to, even if `path` is changed or deleted."""
    history: History = field(default_factory=History)
    revision: int = 0
    """Incremented by each action, so that a page detects changes that another page made."""
    saved_removal: Removal | None = None
    saved_pending_record: Path | None = None
    output_file: SavedFile | None = None
    mask_file: SavedFile | None = None

    @property
    def has_unsaved_pixels(self) -> bool:
        return self.history.current_step.removal not in (None, self.saved_removal)

    @property
    def has_unsaved_work(self) -> bool:
        has_unsaved_mask = self.history.current_step.pending_record not in (None, self.saved_pending_record)
        return self.has_unsaved_pixels or has_unsaved_mask
