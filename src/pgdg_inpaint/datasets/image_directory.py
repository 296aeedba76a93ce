"""A directory of images as a dataset."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.image_dataset import DatasetInfo, ImageDataset, Split
from pgdg_inpaint.datasets.validation_split import compute_key, select_validation_keys
from pgdg_inpaint.image_io import find_images, read_rgb

RUN_RECORD_FILE_NAME, RUN_SAMPLE_DIRECTORY_NAME = "settings.json", "samples"
"""Names in a run directory, whose sample grids must be excluded from a dataset that contains it."""


def _compile_directory_pattern(name_pattern: str) -> re.Pattern[str]:
    """Matches relative paths that are, at any depth, under a directory whose name matches `name_pattern`."""
    return re.compile(rf"(^|/)({name_pattern})/", re.IGNORECASE)


# The suffixes are those of Places2 (`val_256`, `data_large`) and COCO (`val2017`). A looser pattern would
# match Places2's own classes, such as `train_station` and `valley`.
_NAME_SUFFIX = r"([_-]?(\d+|large|standard))*"
_TRAIN_PATTERN = _compile_directory_pattern(rf"(train|training|data_256|data_large){_NAME_SUFFIX}")
_VALIDATION_PATTERN = _compile_directory_pattern(rf"(val|valid|validation){_NAME_SUFFIX}")
_TEST_PATTERN = _compile_directory_pattern(rf"(test|testing){_NAME_SUFFIX}")
# CelebA-HQ's archive has its segmentation maps beside the images.
_ANNOTATION_PATTERN = _compile_directory_pattern("CelebAMask-HQ-mask-anno")


class DirectoryDataset(ImageDataset):
    def __init__(self, directory: Path, names: list[str], split: Split) -> None:
        self._directory = directory
        # One buffer: forked workers would each copy a list of strings, by updating their reference counts.
        self._names = pa.array(map(os.fsencode, names), pa.large_binary())
        self.info = DatasetInfo(directory.name, None, split, hash_file_list(directory, names), len(names))

    def read(self, index: int) -> NDArray[np.uint8]:
        return read_rgb(self._directory / self.get_name(index))

    def get_name(self, index: int) -> str:
        return os.fsdecode(self._names[index].as_py())


def open_directory(directory: Path, split: Split, log: Callable[[str], None]) -> DirectoryDataset:
    """One split of a directory. Only the validation split of a single image is ever empty."""
    root = directory.resolve()
    depth = len(root.parts)
    relative_paths = (
        "/".join(path.parts[depth:]) for path in find_images(root, skip=_is_run_sample_directory)
    )
    names = sorted(name for name in relative_paths if not _ANNOTATION_PATTERN.search(name))
    if not names:
        raise InpaintError(f"{directory} contains no images. Pass a directory of JPEG, PNG or other images.")
    if split == "all":
        return DirectoryDataset(root, names, split)

    train_names, validation_names = _split_names(names)
    if split == "validation":
        return DirectoryDataset(root, validation_names, split)
    if not train_names:
        raise InpaintError(
            f"{directory} contains only validation and test images. Put training images in a train directory."
        )
    if unused_count := len(names) - len(train_names) - len(validation_names):
        log(
            f"Not using {unused_count:,} of the images in {directory}: "
            "they are outside its train and val directories."
        )
    return DirectoryDataset(root, train_names, split)


def _split_names(names: list[str]) -> tuple[list[str], list[str]]:
    """The names of the training images and of the validation images."""
    validation_names = [name for name in names if _VALIDATION_PATTERN.search(name)]
    train_names = [
        name for name in names if not (_VALIDATION_PATTERN.search(name) or _TEST_PATTERN.search(name))
    ]
    # Without a val or test directory beside it, `train` may be a class name.
    if len(train_names) < len(names):
        train_names = [name for name in train_names if _TRAIN_PATTERN.search(name)] or train_names
    if validation_names:
        return train_names, validation_names

    # Without the suffix, so that a image stored in two formats is in one split.
    keys = np.fromiter((compute_key(os.fsencode(name.rpartition(".")[0])) for name in train_names), np.uint64)
    is_validation = select_validation_keys(keys)
    return list(compress(train_names, ~is_validation)), list(compress(train_names, is_validation))


def hash_file_list(directory: Path, names: Iterable[str]) -> str:
    """A hash of the files' relative names and sizes, independent of the location of `directory`."""
    digest = hashlib.sha256()
    for name in names:
        size = _get_file_size(f"{directory}/{name}")
        digest.update(os.fsencode(f"{name}\0{size}\0"))
    return digest.hexdigest()[:16]


def _get_file_size(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116 (making a Path costs more than the call)
    except OSError:  # A broken link is reported when it is read, like any unreadable image.
        return 0


def _is_run_sample_directory(directory: Path) -> bool:
    """Whether `directory` is the sample grid directory of a training run."""
    return directory.name == RUN_SAMPLE_DIRECTORY_NAME and (directory.parent / RUN_RECORD_FILE_NAME).exists()
