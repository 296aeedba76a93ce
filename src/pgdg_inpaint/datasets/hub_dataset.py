"""The local cache of a Hub dataset, downloaded shard by shard on demand."""

import json
import shutil
import tarfile
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from filelock import FileLock
from huggingface_hub import cached_assets_path, hf_hub_download
from huggingface_hub.utils import disable_progress_bars
from rich.filesize import decimal

from pgdg_inpaint.checkpoints.migrations import migrate_dataset_manifest
from pgdg_inpaint.core.dataset_names import TERMS
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.filesystem import atomic_write, remove_temporary_files
from pgdg_inpaint.core.hub import HubName, get_first_line, wrap_hub_errors
from pgdg_inpaint.datasets.hub_formats import iter_encoded_images
from pgdg_inpaint.datasets.hub_manifest import Manifest, fetch_manifest
from pgdg_inpaint.datasets.shards import Entries, ShardStore

_OFFLINE_HINT = (
    "Run the same command again to resume the download, or pass a directory of images: --data DIRECTORY."
)
_MANIFEST_FILE_NAME = "listing.json"  # Existing caches have this name.
_DOWNLOAD_THREAD_COUNT = 8


class HubDataset:
    """Pinned to the commit of its first use, so that downloaded shards never need the network again."""

    def __init__(self, name: HubName, alias: str | None, log: Callable[[str], None]) -> None:
        self.name = name
        self._alias = alias
        self._terms = TERMS.get(alias or "")
        self._log = log
        # Windows forbids `:` in a file name.
        self._directory = cached_assets_path("pgdg-inpaint", "datasets", str(name).replace(":", "+"))
        self._lock = FileLock(self._directory / "lock")
        self.store = ShardStore(self._directory)
        self.manifest = self._load_manifest()

    def list_splits(self) -> list[str]:
        return list(dict.fromkeys(shard.split for shard in self.manifest.shards))

    def get_shard_ids(self, *splits: str) -> list[int]:
        """The indices in the manifest of the shards of `splits`."""
        for split in splits:
            if split not in self.list_splits():
                raise InpaintError(f"{self.name} has no split {split}, only {', '.join(self.list_splits())}.")
        return [shard_id for shard_id, shard in enumerate(self.manifest.shards) if shard.split in splits]

    def load_entries(self, shard_ids: list[int]) -> Entries:
        """The index entries of the shards, which are downloaded if they are missing."""
        self.download_shards(shard_ids)
        return self.store.read_entries(shard_ids)

    def download_shards(self, shard_ids: list[int]) -> None:
        # Also checked before taking the lock, because a complete cache may be mounted read-only.
        if all(map(self.store.has_shard, shard_ids)):
            return
        with self._lock:
            remove_temporary_files(self._directory)
            if missing_ids := [shard_id for shard_id in shard_ids if not self.store.has_shard(shard_id)]:
                sizes = [self.manifest.shards[shard_id].size for shard_id in missing_ids]
                self._log_download(sum(sizes))
                self._check_free_space(sum(sizes) + max(sizes))  # A shard exists twice during its conversion.
            for completed_count, shard_id in enumerate(missing_ids, 1):
                self._download_shard(shard_id)
                self._log(f"Downloaded shard {completed_count} of {len(missing_ids)}.")

    def _load_manifest(self) -> Manifest:
        path = self._directory / _MANIFEST_FILE_NAME
        if not path.exists():
            with self._lock:
                if not path.exists():
                    with (
                        wrap_hub_errors(self.name, offline_hint=_OFFLINE_HINT, alias=self._alias),
                        disable_progress_bars(),
                    ):
                        manifest = fetch_manifest(self.name)
                    with atomic_write(path, durable=True) as temporary_path:
                        temporary_path.write_text(manifest.model_dump_json(), encoding="utf-8")
        return Manifest.model_validate(migrate_dataset_manifest(json.loads(path.read_bytes())))

    def _log_download(self, byte_count: int) -> None:
        self._log(f"Downloading {decimal(byte_count)} of {self.name} into {self._directory}")
        license_line = f"License on its Hub page: {self.manifest.license or 'none stated'}."
        self._log(f"{self._terms} {license_line}" if self._terms else license_line)

    def _check_free_space(self, required_bytes: int) -> None:
        if (free_bytes := shutil.disk_usage(self._directory).free) < required_bytes:
            raise InpaintError(
                f"{self.name} needs {decimal(required_bytes)}, but {self._directory} has "
                f"{decimal(free_bytes)} free. Set HF_HOME to a directory on a larger disk."
            )

    def _download_shard(self, shard_id: int) -> None:
        """Download outside the Hub's cache, convert and delete, so that each image is stored once."""
        staging_directory = self._directory / "download"
        names = self.manifest.shards[shard_id].files

        def download_file(name: str) -> Path:
            repository, commit = self.name.repository, self.manifest.commit
            return Path(
                hf_hub_download(
                    repository, name, repo_type="dataset", revision=commit, local_dir=staging_directory
                )
            )

        with wrap_hub_errors(self.name, offline_hint=_OFFLINE_HINT, alias=self._alias):
            if len(names) == 1:  # In the main thread, because Ctrl-C would wait for a worker thread.
                paths = [download_file(names[0])]
            else:
                with disable_progress_bars(), ThreadPoolExecutor(_DOWNLOAD_THREAD_COUNT) as pool:
                    paths = list(pool.map(download_file, names))
        try:
            images = (image for path in paths for image in iter_encoded_images(path, self.manifest.format))
            self.store.write_shard(shard_id, images)
        except (ValueError, pa.ArrowException, zipfile.BadZipFile, tarfile.TarError) as error:
            shutil.rmtree(staging_directory)  # The download may have been corrupted in transit.
            raise InpaintError(
                f"{names[0]} of {self.name} cannot be used: {get_first_line(error)}."
            ) from error
        shutil.rmtree(staging_directory)
