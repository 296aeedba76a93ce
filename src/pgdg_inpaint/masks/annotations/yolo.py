"""YOLO labels: one text file per image, read when its record is requested."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.masks.annotations.annotation_files import compute_digest, get_absolute_path, read_lines
from pgdg_inpaint.masks.annotations.canvas import Canvas
from pgdg_inpaint.masks.annotations.image_index import ImageIndex
from pgdg_inpaint.masks.annotations.records import Record
from pgdg_inpaint.masks.annotations.yolo_names import DatasetConfig, find_dataset_config
from pgdg_inpaint.masks.annotations.yolo_rows import parse_rows
from pgdg_inpaint.masks.class_names import Category, select_categories

_NO_NAMES_HINT = " To use names, put classes.txt or data.yaml beside the labels."


class YoloAnnotations:
    def __init__(self, root: Path, label_paths: Sequence[Path], classes: Sequence[str]) -> None:
        """`root` is a directory, or the one file."""
        self._root, self._label_paths = root, label_paths
        self._is_single_file = root.is_file()
        directories = dict.fromkeys(path.parent for path in label_paths) or [root]
        # Each directory that labelImg saved to has its own classes.txt.
        self._configs = {directory: find_dataset_config(directory) for directory in directories}
        config_paths = dict.fromkeys(config.path for config in self._configs.values() if config.path)
        self.source_paths = [*label_paths, *config_paths]
        self._selected = self._select_classes(classes) if classes else None
        base = root.parent if self._is_single_file else root
        # The name of `labels/train` distinguishes its images from those in `images/val`.
        absolute_base = get_absolute_path(base)
        prefix = f"{absolute_base.name}/" if absolute_base.parent.name == "labels" else ""
        start = 0 if base == Path() else len(base.parts)
        self._index = ImageIndex(
            ((prefix + "/".join(path.parts[start:])[: -len(".txt")], path) for path in label_paths), str(root)
        )

    def find_record(
        self, image_path: Path, relative_path: Path, *, in_directory: bool = False
    ) -> Record | None:
        is_explicit = self._is_single_file and not in_directory
        paths = [self._root] if is_explicit else self._index.find_values(image_path, relative_path)
        if not paths:
            # YOLO omits the label file of an image that has no objects.
            return None if self._is_single_file else Record(str(self._root), "", None, lambda _: None)
        config, lines = self._configs[paths[0].parent], read_lines(paths[0])
        class_ids = None
        if self._selected is not None:
            class_ids = sorted(
                item.id for item in self._selected if not item.name or item in config.categories
            )
        digest = compute_digest(lines, class_ids, config.keypoint_value_count)
        return Record(str(paths[0]), digest, None, partial(_draw_rows, lines, paths[0], config, class_ids))

    def _select_classes(self, classes: Sequence[str]) -> set[Category]:
        categories = [category for config in self._configs.values() for category in config.categories]
        if all(config.categories for config in self._configs.values()):
            with suppress(InpaintError):
                return select_categories(categories, classes, str(self._root))
        unnamed = [Category(str(class_id)) for class_id in sorted(set(self._iter_unnamed_ids()))]
        return select_categories(
            categories + unnamed, classes, str(self._root), "" if categories else _NO_NAMES_HINT
        )

    def _iter_unnamed_ids(self) -> Iterator[int]:
        named_ids = {key: {item.id for item in config.categories} for key, config in self._configs.items()}
        for path in self._label_paths:
            with suppress(InpaintError):
                matches = (re.match(r"\d{1,9}", line) for line in read_lines(path))
                yield from (
                    int(match[0]) for match in matches if match and match[0] not in named_ids[path.parent]
                )


def _draw_rows(
    lines: list[str], path: Path, config: DatasetConfig, class_ids: list[str] | None, canvas: Canvas
) -> None:
    for row in parse_rows(lines, path, config.keypoint_value_count):
        if class_ids is None or str(row.class_id) in class_ids:
            fill_shape = canvas.fill_box if len(row.points) == 2 else canvas.fill_polygon
            fill_shape(row.points * canvas.size)
