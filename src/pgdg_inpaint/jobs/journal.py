"""The journal of an output directory: an append-only log of outputs and their inputs, used to resume."""

import hashlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pgdg_inpaint.core.filesystem import acquire_file_lock, atomic_write, remove_temporary_files
from pgdg_inpaint.image_io.files import read_integer_image
from pgdg_inpaint.jobs.perceptual_hash import are_hashes_similar, compute_perceptual_hash

JOURNAL_FILE_NAME = ".pgdg-inpaint.jsonl"
_LOCK_FILE_NAME = ".pgdg-inpaint.lock"
_DIGEST_LENGTH = 32


class OutputState(Enum):
    MISSING = auto()
    CURRENT = auto()
    STALE = auto()
    INPAINTED = auto()
    """An inpainted image at the output path of a preview or of a saved mask."""
    MODIFIED = auto()
    UNTRACKED = auto()
    OTHER_INPUT = auto()
    """An unmodified output that is not recorded for this input."""


class MaskOutcome(NamedTuple):
    """What a rerun reports about an up-to-date output without building its mask."""

    ratio: float | None = None
    is_unmatched: bool = False
    """Whether the selection matched nothing."""


class CacheKey:
    """Identifies an output's input files, options and model.

    Create it before reading the files, so that a later modification is detected. `input_paths` starts with
    the image. `run_key` is from `serialize_run_key`, and `legacy_run_keys` from `build_legacy_run_keys`.
    """

    def __init__(
        self, run_key: str, input_paths: Sequence[Path], preview: bool, legacy_run_keys: Mapping[str, bool]
    ) -> None:
        self.preview = preview
        self._run_key, self._input_paths, self._legacy_run_keys = run_key, input_paths, legacy_run_keys
        file_stats = [
            (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
            for stat in map(Path.stat, input_paths)
        ]
        # Hashed, because the journal is distributed with the outputs and a path can be private.
        self.input_path_digest = _hash_bytes(os.fsencode(input_paths[0].resolve()))
        self.stat_signature = _hash_bytes(repr((run_key, file_stats, self.input_path_digest)).encode())
        """Computed without reading the files. Changes whenever their contents may have changed."""
        self.capture_digest = ""
        """The digest of the image's capture time. Empty until the image is decoded, or if it has none."""
        self.perceptual_hash: int | None = None
        """None until the image is decoded."""

    @cached_property
    def file_digests(self) -> list[str]:
        return [_hash_file(path) for path in self._input_paths]

    @cached_property
    def digest(self) -> str:
        """Changes only when the files' contents or the run key change."""
        return self._compute_digest(self._run_key)

    @cached_property
    def legacy_digests(self) -> dict[str, bool]:
        """Digests that version 0.1.0 may have recorded for these files, and whether each is up to date."""
        return {self._compute_digest(key): is_current for key, is_current in self._legacy_run_keys.items()}

    def set_capture_time(self, capture_time: str) -> None:
        self.capture_digest = capture_time and _hash_bytes(capture_time.encode())

    def _compute_digest(self, run_key: str) -> str:
        return _hash_bytes(repr((run_key, self.file_digests)).encode())


@dataclass(frozen=True, slots=True)
class _Record:
    """One journal line, stored as a JSON array: the field order is part of the file format."""

    relative_path: str
    key_signature: str
    key_digest: str
    output_signature: str
    output_digest: str
    preview: bool = False
    # Records of version 0.1.0 lack the remaining fields.
    input_path_digest: str = ""
    input_digest: str = ""
    capture_digest: str = ""
    perceptual_hash: int | None = None
    mask_ratio: float | None = None
    is_unmatched: bool = False

    @property
    def outcome(self) -> MaskOutcome:
        is_copy = self.mask_ratio is None and self.output_digest == self.input_digest
        return MaskOutcome(0.0 if is_copy else self.mask_ratio, self.is_unmatched)

    def is_current(self, key: CacheKey) -> bool:
        if not self.input_digest:
            return key.legacy_digests.get(self.key_digest, False)
        return self.key_digest == key.digest

    def has_same_input(self, key: CacheKey, output_path: Path) -> bool:
        """Whether the input has the same contents (it was moved), or is an edited version at the same path.

        Until the image is decoded, the same path is sufficient.
        """
        if not self.input_digest:
            return self.key_digest in key.legacy_digests
        if self.input_digest == key.file_digests[0]:
            return True
        if self.input_path_digest != key.input_path_digest:
            return False
        if key.perceptual_hash is None:
            return True
        # Different memory cards reuse a mount point and file names, whereas an edit keeps the capture time.
        if self.capture_digest and key.capture_digest:
            return self.capture_digest == key.capture_digest
        # A record migrated from version 0.1.0 has no hash, but its output approximates its input.
        if (recorded_hash := self.perceptual_hash) is None:
            recorded_hash = compute_perceptual_hash(read_integer_image(output_path))
        return are_hashes_similar(recorded_hash, key.perceptual_hash)


class Journal:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._path = directory / JOURNAL_FILE_NAME
        self._write_lock = threading.Lock()
        self._records: dict[str, list[_Record]] = defaultdict(list)
        self._path.touch()
        for record in _read_records(self._path):
            self._records[record.relative_path].append(record)

    def check_output(self, output_path: Path, key: CacheKey) -> tuple[OutputState, MaskOutcome]:
        """Return the state of `output_path`, and its outcome if it is current.

        If it is current but its input has moved, record the move.
        """
        if not output_path.exists():
            return OutputState.MISSING, MaskOutcome()
        records = self._records.get(self._get_relative_path(output_path))
        if not records or not output_path.is_file():
            return OutputState.UNTRACKED, MaskOutcome()
        signature = _read_stat_signature(output_path)
        if (records[-1].key_signature, records[-1].output_signature) == (key.stat_signature, signature):
            return OutputState.CURRENT, records[-1].outcome
        digest = _hash_file(output_path)
        if not (matches := [record for record in records if record.output_digest == digest]):
            return OutputState.MODIFIED, MaskOutcome()
        if current := next((record for record in reversed(matches) if record.is_current(key)), None):
            record = replace(
                self._build_record(output_path, key, signature, digest, current.outcome),
                capture_digest=current.capture_digest,
                perceptual_hash=current.perceptual_hash,
            )
            if current.input_path_digest != key.input_path_digest:
                self._append_record(record)
            return OutputState.CURRENT, record.outcome
        if not any(record.has_same_input(key, output_path) for record in matches):
            return OutputState.OTHER_INPUT, MaskOutcome()
        is_inpainted = key.preview and not matches[-1].preview
        return OutputState.INPAINTED if is_inpainted else OutputState.STALE, MaskOutcome()

    def write_output(self, output_path: Path, data: bytes, key: CacheKey, outcome: MaskOutcome) -> None:
        """Append the record before the rename, so that a killed process leaves no untracked output."""
        with atomic_write(output_path) as temporary_path:
            temporary_path.write_bytes(data)
            signature = _read_stat_signature(temporary_path)
            self._append_record(self._build_record(output_path, key, signature, _hash_bytes(data), outcome))

    def _build_record(
        self,
        output_path: Path,
        key: CacheKey,
        output_signature: str,
        output_digest: str,
        outcome: MaskOutcome,
    ) -> _Record:
        return _Record(
            self._get_relative_path(output_path),
            key.stat_signature,
            key.digest,
            output_signature,
            output_digest,
            key.preview,
            key.input_path_digest,
            key.file_digests[0],
            key.capture_digest,
            key.perceptual_hash,
            *outcome,
        )

    def _append_record(self, record: _Record) -> None:
        with self._write_lock, self._path.open("ab") as file:
            file.write(b"\n" + json.dumps(astuple(record)).encode())

    def _get_relative_path(self, output_path: Path) -> str:
        return output_path.relative_to(self.directory).as_posix()


def list_outputs(directory: Path) -> list[Path]:
    """Return the paths in the journal of `directory`, or an empty list if it has no readable journal."""
    try:
        return [directory / record.relative_path for record in _read_records(directory / JOURNAL_FILE_NAME)]
    except OSError:
        return []


def _read_records(path: Path) -> Iterator[_Record]:
    with path.open("rb") as file:
        for line in file:
            # SIGKILL or a full disk can truncate a line. Its output was then never renamed to its final path.
            with suppress(ValueError, TypeError):
                yield _Record(*json.loads(line))


@contextmanager
def open_journal(directory: Path, option: str = "-o") -> Iterator[Journal]:
    """Lock `directory`, remove the temporary files of a killed run, and load the journal."""
    message = f"Another run is writing to {directory}. Wait for it to finish, or choose another {option}."
    with acquire_file_lock(directory / _LOCK_FILE_NAME, message):
        remove_temporary_files(directory, recursive=True)
        yield Journal(directory)


def _read_stat_signature(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_size}:{stat.st_mtime_ns}"


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]
