"""The inputs and the result of one image's job."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pgdg_inpaint.masks import MaskKind
    from pgdg_inpaint.masks.annotations import Record

JobStatus = Literal["filled", "previewed", "unchanged", "no_match", "up_to_date", "skipped", "failed"]


@dataclass(frozen=True)
class FillRequest:
    """The paths that the user gave. Each may be a file or a directory."""

    image_path: Path
    mask_path: Path | None = None
    output_path: Path | None = None
    keep_path: Path | None = None
    saved_mask_path: Path | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class Job:
    """The files of one image."""

    image_path: Path
    mask_path: Path | None
    """A mask image, or the annotations that `record` is from."""
    output_path: Path
    keep_path: Path | None = None
    saved_mask_path: Path | None = None
    record: "Record | None" = None


@dataclass(frozen=True)
class MaskReport:
    """How a job's mask was built."""

    kinds: tuple["MaskKind", ...]
    """One for each type of source."""
    ratio: float
    """The fraction of the output that is inpainted."""
    halo_width: int = 0
    """The largest dilation radius that `--grow auto` applied, in pixels."""
    empty_reason: str = ""
    """Why `ratio` is 0, as a sentence, if that is an error for a single image."""
    no_match_reason: str = ""
    """Why a selection found nothing, as a sentence."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobResult:
    input_path: Path | None
    """None for a directory entry that cannot be read."""
    output_path: Path | None
    """None if there is no output."""
    status: JobStatus
    mask_ratio: float | None = None
    """The fraction of the output that is inpainted, if it is known."""
    message: str = ""
    """The reason for the status `no_match`, `skipped` or `failed`."""
    notes: list[str] = field(default_factory=list)
    saved_mask_path: Path | None = None
    mask_report: MaskReport | None = field(default=None, repr=False)
    """None unless this run built the mask."""
