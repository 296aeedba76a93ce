"""Shards: encoded images concatenated in large files, with an index for random access in one read.

Parquet can only be read one row group at a time, which is too slow for shuffled training.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.filesystem import atomic_write
from pgdg_inpaint.datasets.image_dataset import DatasetInfo, ImageDataset
from pgdg_inpaint.datasets.validation_split import compute_key
from pgdg_inpaint.image_io import read_rgb

# `key` is a hash of the image's bytes, and `label` is a hash of its class.
_ENTRY_DTYPE = np.dtype(
    [("shard", "<u4"), ("row", "<u4"), ("offset", "<u8"), ("size", "<u4"), ("key", "<u8"), ("label", "<u8")]
)
Entries = NDArray[np.void]
"""Index entries of `_ENTRY_DTYPE`, one per image."""


class EncodedImage(NamedTuple):
    content: bytes
    label: str


class ShardStore:
    """The shards in one directory. Each has a data file and an index file, named by its ID."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def _get_data_path(self, shard_id: int) -> Path:
        return self._directory / f"{shard_id:05d}.photos"  # Existing caches have this suffix.

    def _get_index_path(self, shard_id: int) -> Path:
        return self._directory / f"{shard_id:05d}.npy"

    def has_shard(self, shard_id: int) -> bool:
        return self._get_index_path(shard_id).exists() and self._get_data_path(shard_id).exists()

    def write_shard(self, shard_id: int, images: Iterable[EncodedImage]) -> None:
        entries = []
        with atomic_write(self._get_data_path(shard_id), durable=True) as path, path.open("wb") as file:
            for row, (content, label) in enumerate(images):
                key, label_key = compute_key(content), compute_key(label.encode())
                entries.append((shard_id, row, file.tell(), len(content), key, label_key))
                file.write(content)
        with atomic_write(self._get_index_path(shard_id), durable=True) as path:
            np.save(path, np.array(entries, _ENTRY_DTYPE))

    def read_entries(self, shard_ids: Iterable[int]) -> Entries:
        # The view matches fields by offset, so their stored names do not matter.
        indexes = (np.load(self._get_index_path(shard_id)).view(_ENTRY_DTYPE) for shard_id in shard_ids)
        return np.concatenate([np.empty(0, _ENTRY_DTYPE), *indexes])

    def read_bytes(self, entry: np.void) -> bytes:
        with self._get_data_path(int(entry["shard"])).open("rb", buffering=0) as file:
            file.seek(int(entry["offset"]))
            return file.read(int(entry["size"]))


class ShardedDataset(ImageDataset):
    def __init__(self, store: ShardStore, entries: Entries, name: str, revision: str, split: str) -> None:
        self._store = store
        self._entries = entries
        content_hash = hashlib.sha256(entries["key"].tobytes()).hexdigest()[:16]
        self.info = DatasetInfo(name, revision, split, content_hash, len(entries))

    def read(self, index: int) -> NDArray[np.uint8]:
        content = self._store.read_bytes(self._entries[index])
        try:
            return read_rgb(content)
        except InpaintError as error:
            raise InpaintError(f"{self.get_name(index)} of {self.info.name}: {error}") from error

    def get_name(self, index: int) -> str:
        entry = self._entries[index]
        return f"{entry['shard']:05d}-{entry['row']:06d}"
