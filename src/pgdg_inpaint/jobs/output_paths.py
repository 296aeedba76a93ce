"""Resolve output paths, and prevent an output from overwriting an input through any path or link."""

from collections.abc import Iterable
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError


class InputGuard:
    def __init__(self, input_paths: Iterable[Path | None]) -> None:
        self._file_ids = {_get_file_id(path) for path in input_paths if path is not None} - {None}

    def check_not_input(self, output_path: Path, option: str = "-o") -> None:
        """Raise `InpaintError` if `output_path`, the value of `option`, is an input file or a directory."""
        if _get_file_id(output_path) in self._file_ids:
            raise InpaintError(
                f"{output_path} is an input, and inputs are never overwritten. Choose another {option}."
            )
        if output_path.is_dir():
            raise InpaintError(f"{output_path} is a directory, but the output must be a file.")


def resolve_output_path(path: Path) -> Path:
    """Resolve `..` after a missing directory: `new/../a.png` cannot be checked until `new` exists."""
    return path.resolve() if ".." in path.parts and not path.exists() else path


def _get_file_id(path: Path) -> tuple[int, int] | Path | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    # Some network file systems report inode 0 for every file.
    return (stat.st_dev, stat.st_ino) if stat.st_ino else path.resolve()
