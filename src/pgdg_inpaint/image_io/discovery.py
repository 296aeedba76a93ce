"""List the images in a directory tree."""

import logging
import os
import stat
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io.formats import IMAGE_SUFFIXES

# Created by archivers and network drives. They contain thumbnails with the same names as the images.
_SYSTEM_DIRECTORIES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


@dataclass
class Listing:
    """The entries of a directory tree, sorted, without hidden and system entries."""

    images: list[Path] = field(default_factory=list)
    """Regular files with one of the requested suffixes."""
    other_files: list[Path] = field(default_factory=list)
    skipped_directories: list[Path] = field(default_factory=list)
    broken_links: list[Path] = field(default_factory=list)
    """Dangling symbolic links without an image suffix."""
    errors: list[str] = field(default_factory=list)
    """One line for each subdirectory or image that cannot be read."""


def scan_directory(
    root: Path, suffixes: Container[str] = IMAGE_SUFFIXES, skip: Callable[[Path], bool] = lambda _: False
) -> Listing:
    """List `root` recursively, following symbolic links, except the subdirectories that `skip` selects.

    An unreadable `root` raises an error. Errors below it are collected in `Listing.errors`.
    """
    if not root.is_dir():
        raise InpaintError(f"{root} is not a directory.")
    listing = Listing()

    def visit_directory(directory: Path, ancestors: tuple[Path, ...]) -> None:
        ancestors = (*ancestors, directory.resolve())
        with os.scandir(directory) as iterator:
            entries = sorted((e for e in iterator if not e.name.startswith(".")), key=lambda e: e.name)
        for entry in entries:
            path = directory / entry.name
            has_suffix = path.suffix.lower() in suffixes
            is_directory = False
            try:
                if entry.is_file():
                    (listing.images if has_suffix else listing.other_files).append(path)
                elif not (is_directory := stat.S_ISDIR(entry.stat().st_mode)):
                    if has_suffix:
                        listing.errors.append(f"{path} is not a regular file.")
                elif entry.name in _SYSTEM_DIRECTORIES or _is_cycle(path, ancestors):
                    continue
                elif skip(path):
                    listing.skipped_directories.append(path)
                else:
                    visit_directory(path, ancestors)
            except OSError as error:
                if is_directory or has_suffix or isinstance(error, PermissionError):
                    listing.errors.append(f"{path} cannot be read: {error.strerror}.")
                else:
                    listing.broken_links.append(path)

    visit_directory(root, ())
    return listing


def _is_cycle(directory: Path, ancestors: tuple[Path, ...]) -> bool:
    resolved = directory.resolve()
    return any(ancestor.is_relative_to(resolved) for ancestor in ancestors)


def find_images(
    directory: Path, suffixes: Container[str] = IMAGE_SUFFIXES, skip: Callable[[Path], bool] = lambda _: False
) -> list[Path]:
    """Return the images that `scan_directory` finds, and log a warning for each unreadable entry."""
    listing = scan_directory(directory, suffixes, skip)
    for error in listing.errors:
        logging.getLogger(__name__).warning("Skipped: %s", repr(error)[1:-1])
    return listing.images
