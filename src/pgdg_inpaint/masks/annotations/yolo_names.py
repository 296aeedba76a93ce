"""Find the class names of a directory of YOLO labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.masks.annotations.annotation_files import get_absolute_path, read_lines, read_utf8
from pgdg_inpaint.masks.class_names import Category

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
# From `labels/train` or `train/labels` to the root of the dataset.
_MAX_PARENT_COUNT = 2


@dataclass(frozen=True)
class DatasetConfig:
    path: Path | None = None
    categories: tuple[Category, ...] = ()
    keypoint_value_count: int | None = None


def find_dataset_config(label_directory: Path) -> DatasetConfig:
    """Return the nearest list of names or dataset YAML, in `label_directory` or above it."""
    label_directory = get_absolute_path(label_directory)
    directories = [label_directory, *label_directory.parents]
    labels_index = next((index for index, path in enumerate(directories) if path.name == "labels"), 0)
    for directory in directories[: labels_index + _MAX_PARENT_COUNT + 1]:
        for name in ("data.yaml", "dataset.yaml"):
            if (directory / name).is_file() and (config := _read_yaml(directory / name)):
                return config
        for path in (directory / name for name in NAME_LISTS):
            if path.is_file():
                names = [line for line in read_lines(path) if line]
                return DatasetConfig(
                    path, tuple(Category(str(index), name) for index, name in enumerate(names))
                )
        if config := _find_other_yaml(directory):
            return config
    return DatasetConfig()


def _find_other_yaml(directory: Path) -> DatasetConfig | None:
    """Return the config of YAML files with other names, such as `coco8.yaml`, if they all agree."""
    configs = {}
    for path in sorted([*directory.glob("*.yaml"), *directory.glob("*.yml")]):
        try:
            if path.is_file() and (config := _read_yaml(path)):
                configs[config.categories] = config
        except InpaintError:
            continue
    return configs.popitem()[1] if len(configs) == 1 else None


def _read_yaml(path: Path) -> DatasetConfig | None:
    import yaml

    try:
        # BaseLoader keeps every scalar a string, so a class named "no" does not become false.
        document: Any = yaml.load(read_utf8(path).decode(errors="replace"), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InpaintError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict) or not isinstance(names := document.get("names"), list | dict):
        return None
    items = names.items() if isinstance(names, dict) else enumerate(names)
    categories = tuple(Category(str(index), name) for index, name in items if isinstance(name, str))
    match document.get("kpt_shape"):
        case [str(count), str(dimension)] if count.isdecimal() and dimension.isdecimal():
            return DatasetConfig(path, categories, int(count) * int(dimension))
    return DatasetConfig(path, categories)
