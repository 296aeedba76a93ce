"""Staged replacement of a run's output files. Files that the benchmark did not write are never deleted."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.filesystem import TEMPORARY_PREFIX, atomic_write

_MANIFEST_NAME = ".pgdg-bench.json"


@contextmanager
def stage_output_directory(
    directory: Path, entries: Iterable[str], input_directories: Iterable[Path]
) -> Iterator[Path]:
    """Yield an empty staging directory. On success, its contents replace the previous run in `directory`.

    `entries` are the top-level names that the run will write. Other files in `directory` are preserved.
    """
    if directory.exists() and not directory.is_dir():
        raise InpaintError(f"{directory} is a file. Expected an output directory.")
    previous_digests = _read_manifest(directory)
    reserved_names = {*entries, *(name.split("/")[0] for name in previous_digests)}
    for input_directory in input_directories:
        if directory.resolve().is_relative_to(input_directory.resolve()) or any(
            input_directory.resolve().is_relative_to((directory / entry).resolve())
            for entry in reserved_names
        ):
            raise InpaintError(
                f"The output directory {directory} overlaps the input {input_directory}. "
                "Choose another directory."
            )
    _validate_previous_outputs(directory, reserved_names, previous_digests)

    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=directory) as temporary_name:
            staging_directory = Path(temporary_name)
            yield staging_directory
            for path in _validate_previous_outputs(directory, reserved_names, previous_digests):
                path.unlink()
            for entry in reserved_names:
                _remove_empty_directories(directory / entry)
            digests = {
                path.relative_to(staging_directory).as_posix(): _compute_digest(path)
                for path in _iter_files(staging_directory)
            }
            with atomic_write(directory / _MANIFEST_NAME) as manifest_path:
                manifest_path.write_text(json.dumps(digests))
            for path in list(staging_directory.iterdir()):
                path.rename(directory / path.name)
    finally:
        if is_new:
            with suppress(OSError):
                directory.rmdir()


def _read_manifest(directory: Path) -> dict[str, str]:
    """Digests by relative path. Empty if the manifest is missing or corrupt, so that no file is replaced."""
    try:
        digests = dict(json.loads((directory / _MANIFEST_NAME).read_text()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
    return {name: digest for name, digest in digests.items() if not name.startswith((".", "/"))}


def _validate_previous_outputs(
    directory: Path, reserved_names: set[str], previous_digests: dict[str, str]
) -> list[Path]:
    """Return the files under `reserved_names`. Raise if one does not match `previous_digests`."""
    files = [path for entry in sorted(reserved_names) for path in _iter_files(directory / entry)]
    for path in files:
        name = path.relative_to(directory).as_posix()
        if (
            path.is_symlink()
            or name not in previous_digests
            or previous_digests[name] != _compute_digest(path)
        ):
            raise InpaintError(
                f"{path} would be overwritten, and is not an unmodified output of bench. "
                "Move it, or choose another directory."
            )
    return files


def _iter_files(path: Path) -> Iterator[Path]:
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _iter_files(child)


def _remove_empty_directories(path: Path) -> None:
    if path.is_dir():
        for child in path.iterdir():
            _remove_empty_directories(child)
        path.rmdir()


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
