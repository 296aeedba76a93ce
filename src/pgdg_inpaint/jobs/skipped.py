"""Describe the images that a directory job skips, for its summary."""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pgdg_inpaint.image_io import formats
from pgdg_inpaint.image_io.discovery import Listing, scan_directory
from pgdg_inpaint.jobs.journal import list_outputs

_HEADER_SIZE = 64
# The names from `find_unused_path`. Pairing finds the editor's first mask, `NAME_mask`.
_OUTPUT_NAME_PATTERN = re.compile(r"(.+)_(?:filled(?:_\d+)?|mask_\d+)", re.DOTALL)
_Description = tuple[Path | None, str]
"""The image's path, or None for an entry that cannot be read, and a message."""


def describe_skipped_files(
    listing: Listing, suffixes: Container[str], input_directories: Sequence[Path]
) -> Iterator[_Description]:
    """Describe each skipped file, excluding masks and outputs recorded in a journal."""
    yield from ((path, f"{path} is a broken link.") for path in listing.broken_links)
    yield from _describe_unsupported_images(listing)
    for directory in listing.skipped_directories:
        if not any(map(directory.samefile, input_directories)):
            yield from _describe_untracked_images(directory, suffixes)


def find_default_outputs(image_paths: Sequence[Path]) -> set[Path]:
    """Return the `image_paths` with a name that `fill` or the editor gives an output of another of them."""
    stems = {(path.parent, path.stem) for path in image_paths}
    return {
        path
        for path in image_paths
        if (match := _OUTPUT_NAME_PATTERN.fullmatch(path.stem)) and (path.parent, match[1]) in stems
    }


def _describe_unsupported_images(listing: Listing) -> Iterator[_Description]:
    for path in listing.other_files:
        if path.suffix.lower() in formats.UNSUPPORTED_SUFFIXES:
            yield path, f"{path} is in an unsupported format. Convert it to PNG or TIFF."
            continue
        with suppress(OSError), path.open("rb") as file:
            if detected := formats.detect_format(file.read(_HEADER_SIZE)):
                suffix = detected.suffixes.split()[0]
                yield path, f"{path} is a {detected.name} file. Rename it with the suffix {suffix}."


def _describe_untracked_images(output_directory: Path, suffixes: Container[str]) -> Iterator[_Description]:
    try:
        listing = scan_directory(output_directory, suffixes)
    except OSError as error:
        yield None, f"{output_directory} cannot be read: {error.strerror}."
        return
    # Output directories can be nested, each with its own journal.
    directories = {parent for path in listing.images for parent in path.parents}
    output_paths = {
        path
        for directory in directories
        if directory.is_relative_to(output_directory)
        for path in list_outputs(directory)
    }
    for path in listing.images:
        if path not in output_paths:
            yield path, f"{path} is inside the output directory {output_directory}. Move it out to fill it."
    yield from ((None, message) for message in listing.errors)
    yield from _describe_unsupported_images(listing)
