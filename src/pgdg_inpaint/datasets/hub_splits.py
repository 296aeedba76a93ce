"""The training and validation splits of Hub datasets."""

from collections.abc import Callable, Mapping

import numpy as np

from pgdg_inpaint.core.dataset_names import REPOSITORIES, TERMS
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import HubName
from pgdg_inpaint.datasets.hub_dataset import HubDataset
from pgdg_inpaint.datasets.shards import Entries, ShardedDataset
from pgdg_inpaint.datasets.validation_split import select_validation_keys

_CELEBA_VALIDATION_COUNT = 3000
# Moved to validation from the repository's 28,000 training images, which leaves the paper's 27,000.
_CELEBA_MOVED_COUNT = 1000
_PLACES2_VALIDATION_COUNT = 10_000
_VALIDATION_SPLIT_NAMES = ("validation", "valid", "val", "test")


class HubSplitLoader:
    """Opens the training or the validation split. Only the training split downloads both."""

    def __init__(
        self, name: str, is_training: bool, log: Callable[[str], None], repositories: Mapping[str, str]
    ) -> None:
        if unknown_keys := repositories.keys() - REPOSITORIES.keys():
            raise InpaintError(
                f"{min(unknown_keys)} is not a key of repositories. Use {', '.join(REPOSITORIES)}."
            )
        self._name = name
        self._is_training = is_training
        self._log = log
        self._repositories = {**REPOSITORIES, **repositories}

    def open_split(self) -> ShardedDataset:
        match self._name:
            case "celeba-hq":
                return self._open_celeba()
            case "places2":
                return self._open_places2()
            case _:
                return self._open_generic()

    def _open_celeba(self) -> ShardedDataset:
        dataset = self._open_repository("celeba-hq")
        train_ids, validation_ids = dataset.get_shard_ids("train"), dataset.get_shard_ids("validation")
        dataset.download_shards(validation_ids + (train_ids if self._is_training else train_ids[:1]))
        # The first training images move to validation, so that evaluation downloads few training shards.
        # At most half of them move, so that a reduced copy of the repository still has a training split.
        for shard_count in range(1, len(train_ids) + 1):
            if len(first_entries := dataset.load_entries(train_ids[:shard_count])) >= 2 * _CELEBA_MOVED_COUNT:
                break
        moved_entries = first_entries[: min(_CELEBA_MOVED_COUNT, len(first_entries) // 2)]
        validation_entries = np.concatenate([dataset.load_entries(validation_ids), moved_entries])
        if self._is_training:
            return self._create_train_split(dataset, train_ids, validation_entries)
        self._log_count_mismatch(validation_entries, _CELEBA_VALIDATION_COUNT)
        return self._create_validation_split(dataset, _sort_by_key(validation_entries))

    def _open_places2(self) -> ShardedDataset:
        validation_dataset = self._open_repository("places2-validation")
        split = "validation" if "validation" in validation_dataset.list_splits() else "train"
        entries = validation_dataset.load_entries(validation_dataset.get_shard_ids(split))
        if self._is_training:
            dataset = self._open_repository("places2")
            return self._create_train_split(dataset, dataset.get_shard_ids("train"), entries)
        validation_entries = _interleave_classes(_deduplicate_entries(entries))[:_PLACES2_VALIDATION_COUNT]
        self._log_count_mismatch(validation_entries, _PLACES2_VALIDATION_COUNT)
        return self._create_validation_split(validation_dataset, validation_entries)

    def _open_generic(self) -> ShardedDataset:
        dataset = self._open_repository(self._name)
        splits = dataset.list_splits()
        validation_split = next((split for split in _VALIDATION_SPLIT_NAMES if split in splits), None)
        other_splits = [split for split in splits if split not in (validation_split, "test")]
        train_ids = dataset.get_shard_ids(*(["train"] if "train" in splits else other_splits))
        if validation_split is None:
            entries = dataset.load_entries(train_ids)
            validation_entries = entries[select_validation_keys(entries["key"])]
        else:
            validation_ids = dataset.get_shard_ids(validation_split)
            dataset.download_shards(validation_ids + (train_ids if self._is_training else []))
            validation_entries = dataset.load_entries(validation_ids)
        if self._is_training:
            return self._create_train_split(dataset, train_ids, validation_entries)
        return self._create_validation_split(dataset, _deduplicate_entries(validation_entries))

    def _open_repository(self, key: str) -> HubDataset:
        repository = self._repositories.get(key, key)
        if (hub_name := HubName.parse(repository)) is None:
            raise InpaintError(
                f"The repository of {key} is set to {repository}. Expected owner/name or owner/name@revision."
            )
        return HubDataset(hub_name, self._name if self._name in TERMS else None, self._log)

    def _create_train_split(
        self, dataset: HubDataset, shard_ids: list[int], validation_entries: Entries
    ) -> ShardedDataset:
        entries = dataset.load_entries(shard_ids)
        entries = entries[~np.isin(entries["key"], validation_entries["key"])]
        if len(entries) == 0:
            raise InpaintError(f"{dataset.name} has no images to train on outside its validation split.")
        return ShardedDataset(dataset.store, entries, self._name, dataset.manifest.commit, "train")

    def _create_validation_split(self, dataset: HubDataset, entries: Entries) -> ShardedDataset:
        return ShardedDataset(dataset.store, entries, self._name, dataset.manifest.commit, "validation")

    def _log_count_mismatch(self, entries: Entries, expected_count: int) -> None:
        if len(entries) != expected_count:
            self._log(
                f"This copy of {self._name} has {len(entries):,} validation images, "
                f"not the paper's {expected_count:,}."
            )


def _sort_by_key(entries: Entries) -> Entries:
    """A deterministic shuffle, so that any prefix is an unbiased sample of a repository sorted by class."""
    return entries[np.argsort(entries["key"], kind="stable")]


def _deduplicate_entries(entries: Entries) -> Entries:
    """The first entry of each key, sorted by key."""
    return entries[np.unique(entries["key"], return_index=True)[1]]


def _interleave_classes(entries: Entries) -> Entries:
    """Round-robin order: the first image of every class, then the second of every class, and so on."""
    entries = entries[np.argsort(entries["label"], kind="stable")]
    index_in_class = np.arange(len(entries)) - np.searchsorted(entries["label"], entries["label"])
    return entries[np.argsort(index_in_class, kind="stable")]
