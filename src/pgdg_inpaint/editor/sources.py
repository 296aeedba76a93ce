"""Finds the files that the path on the command line opens."""

from dataclasses import dataclass
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io import find_images, formats
from pgdg_inpaint.image_io.files import read_image
from pgdg_inpaint.jobs.pairing import MaskIndex

_HEADER_SIZE = 64


@dataclass(frozen=True)
class Sources:
    paths: tuple[Path, ...] = ()
    """Absolute paths."""
    directory: Path | None = None
    """The resolved directory, if one was opened."""

    def is_allowed(self, path: Path) -> bool:
        """Whether `path` is not a symbolic link out of `directory`."""
        return self.directory is None or path.resolve().is_relative_to(self.directory)


def find_sources(path: Path | None) -> Sources:
    """Raise `InpaintError` or `OSError` if `path` is neither an image nor a directory with images."""
    if path is None:
        return Sources()
    if not path.exists():
        raise InpaintError(f"{path} does not exist.")
    if path.is_dir():
        return _scan_directory(path)
    if not path.is_file():
        raise InpaintError(f"{path} is not a regular file.")
    with path.open("rb") as file:
        if not formats.detect_format(file.read(_HEADER_SIZE)) or path.suffix.lower() in formats.RAW_SUFFIXES:
            read_image(path)  # raises the reader's message
    return Sources((path.parent.resolve() / path.name,))


def _scan_directory(path: Path) -> Sources:
    directory = path.resolve()
    is_allowed = Sources(directory=directory).is_allowed
    paths = find_images(directory, skip=lambda subdirectory: not is_allowed(subdirectory))
    relative_paths = [p.relative_to(directory) for p in paths if not p.is_symlink() or is_allowed(p)]
    masks = MaskIndex(relative_paths, relative_paths, require_mask_suffix=True).get_paired_masks()
    if not relative_paths:
        raise InpaintError(f"{path} has no images to edit.")
    return Sources(tuple(directory / p for p in relative_paths if p not in masks), directory)
