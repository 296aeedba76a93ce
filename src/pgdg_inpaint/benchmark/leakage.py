"""Detection of possible train/test leakage from a model's training metadata."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pgdg_inpaint.core.dataset_names import REPOSITORIES, normalize_dataset_name
from pgdg_inpaint.datasets.image_dataset import DatasetInfo

# (training dataset, evaluation dataset). A repository's splits differ from the paper's: the validation split
# of `celeba-hq` is part of its repository's training split, and that of `places2` is in a second repository.
_DISJOINT_SPLITS = {
    ("celeba-hq", "celeba-hq"),
    ("celeba-hq", REPOSITORIES["celeba-hq"].lower()),
    ("places2", "places2"),
    ("places2", REPOSITORIES["places2-validation"].lower()),
    (REPOSITORIES["places2"].lower(), "places2"),
}


def detect_leakage(
    training_sources: Iterable[Mapping[str, Any]], dataset: DatasetInfo, directory: Path | None
) -> str | None:
    """Describe the possible leakage, or return None. `dataset` is evaluated, from `directory` if local."""
    dataset_name = normalize_dataset_name(dataset.name)
    for source in training_sources:
        name, parent = source["name"], source.get("derived_from")
        if source.get("pictures_hash") == dataset.pictures_hash:
            return f"it was trained on the same images ({name})"
        if parent and normalize_dataset_name(str(parent)) == dataset_name:
            return f"it was trained on images derived from {dataset.name}"
        if normalize_dataset_name(name) == dataset_name and not _is_disjoint_split(source, dataset):
            return f"it was trained on images from {name}"
        if directory and name and _is_nested_directory(name, directory.resolve()):
            return f"it was trained on a directory named {name}, as is an ancestor or child of this one"
    return None


def _is_disjoint_split(source: Mapping[str, Any], dataset: DatasetInfo) -> bool:
    """Whether the arguments are known to be the training and validation splits of one Hub dataset."""
    if not (source.get("revision") and dataset.revision):
        return False
    if (source.get("split"), dataset.split) != ("train", "validation"):
        return False
    names = tuple(name.partition("@")[0].lower() for name in (source["name"], dataset.name))
    return names in _DISJOINT_SPLITS or (names[0] == names[1] and source["revision"] == dataset.revision)


def _is_nested_directory(training_name: str, directory: Path) -> bool:
    # Training excludes the validation and test subdirectories of its data directory.
    is_excluded = directory.name.lower().startswith(("val", "test"))
    is_ancestor = not is_excluded and training_name in (parent.name for parent in directory.parents)
    return is_ancestor or any(child.name == training_name and child.is_dir() for child in directory.iterdir())
