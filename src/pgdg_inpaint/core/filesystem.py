"""Atomic file writes and interprocess file locks."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError

TEMPORARY_PREFIX = ".pgdg-partial-"
"""The name prefix of temporary files. The dot hides them from image discovery."""


@contextmanager
def atomic_write(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` unless the block raises.

    Creates missing parent directories. `durable` calls fsync, so that the file survives a power failure. A
    replaced file keeps its permissions.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}{path.suffix}")
    try:
        existing_stat = path.stat() if path.is_file() else None
        if existing_stat:
            # The contents may be private, so other users cannot open the file while it is written.
            temporary_path.touch(0o600)
        yield temporary_path
        if durable:
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        if existing_stat:
            _copy_permissions(existing_stat, temporary_path)
        temporary_path.replace(path)
    except OSError as error:
        # Report the final path instead of the temporary one.
        if error.errno and error.filename in (None, temporary_path, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: os.stat_result, target: Path) -> None:
    # Only root can set the owner, only a member can set the group, and FAT stores none of the three.
    if hasattr(os, "chown"):
        for owner, group in ((-1, source.st_gid), (source.st_uid, -1)):
            with suppress(OSError):
                os.chown(target, owner, group)
    with suppress(OSError):
        target.chmod(stat.S_IMODE(source.st_mode))


def remove_temporary_files(directory: Path, *, recursive: bool = False) -> None:
    """Delete the temporary files of a killed process. The caller must hold the lock on `directory`."""
    for temporary_path in (directory.rglob if recursive else directory.glob)(f"{TEMPORARY_PREFIX}*"):
        if temporary_path.is_file():
            temporary_path.unlink()


@contextmanager
def acquire_file_lock(lock_file: Path, error_message: str) -> Iterator[None]:
    """Lock without blocking, or raise InpaintError(`error_message`). Process exit releases the lock."""
    from filelock import FileLock, Timeout

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise InpaintError(error_message) from error
    try:
        yield
    finally:
        lock.release()
