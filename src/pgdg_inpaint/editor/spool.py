"""Temporary storage for the undo history, uploads and copies of the opened files."""

import itertools
import pickle
from pathlib import Path
from typing import Any


class Spool:
    """Files in `directory`, which only the current user may access."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._counter = itertools.count()

    def create_path(self, suffix: str = "") -> Path:
        return self._directory / f"{next(self._counter)}{suffix}"

    def write_record(self, value: object) -> Path:
        path = self.create_path()
        with path.open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        return path


def read_record(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)
