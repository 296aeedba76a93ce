"""Match image files to the paths that annotations give for them, which were often written elsewhere."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io.discovery import scan_directory
from pgdg_inpaint.image_io.formats import IMAGE_SUFFIXES
from pgdg_inpaint.masks.annotations.annotation_files import get_absolute_path

# These components differ between the image tree and the label tree of one dataset.
_IGNORED_DIRECTORIES = {"", ".", "..", "images", "labels", "annotations"}
# Label Studio prepends this to the name of an uploaded file. A date or a counter is part of the name.
_UPLOAD_PREFIX_PATTERN = re.compile(r"(?!(?:19|20|00)\d{6})[0-9a-f]{8}(?:-|__)")


@dataclass(frozen=True, slots=True)
class _ImageName:
    """A path in NFC and case-folded, since file systems differ in both."""

    directories: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def parse(cls, path: str) -> "_ImageName":
        *directories, name = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
        stem, dot, suffix = name.rpartition(".")
        stem, suffix = (stem, dot + suffix) if dot + suffix in IMAGE_SUFFIXES else (name, "")
        return cls(tuple(part for part in directories if part not in _IGNORED_DIRECTORIES), stem, suffix)


@dataclass(frozen=True, slots=True)
class _Entry[T]:
    path: str
    name: _ImageName
    value: T


class ImageIndex[T]:
    """Values indexed by image path. A path may have backslashes, and may lack directories or its suffix."""

    def __init__(self, items: Iterable[tuple[str, T]], source_name: str) -> None:
        self._source_name = source_name
        self._entries: dict[str, list[_Entry[T]]] = defaultdict(list)
        self._uploads: dict[str, list[_Entry[T]]] = defaultdict(list)
        self._parent_names: set[str] = set()
        for path, value in items:
            entry = _Entry(path, name := _ImageName.parse(path), value)
            self._entries[name.stem].append(entry)
            if prefix := _UPLOAD_PREFIX_PATTERN.match(name.stem):
                upload_name = _ImageName((), name.stem[prefix.end() :], name.suffix)
                self._uploads[upload_name.stem].append(_Entry(path, upload_name, value))
            self._parent_names.update(name.directories[-1:])
        self._list_images = cache(_list_images)

    def find_values(self, image_path: Path, relative_path: Path) -> list[T]:
        """Return the values of the one path that fits the image best, or none. Raise if that is ambiguous."""
        image_path = image_path.absolute()
        name = _ImageName.parse(get_absolute_path(image_path).as_posix())
        depth = len(_ImageName.parse(relative_path.as_posix()).directories)
        entries = self._entries.get(name.stem) or self._uploads.get(name.stem, [])
        entries = [entry for entry in entries if self._is_compatible(entry.name, name, depth)]
        if not entries:
            return []
        ranks = [_rank_entry(entry, name, image_path) for entry in entries]
        entries = [entry for entry, rank in zip(entries, ranks, strict=True) if rank == max(ranks)]
        if len(paths := list(dict.fromkeys(entry.path for entry in entries))) > 1:
            raise InpaintError(
                f"{self._source_name} is ambiguous for {relative_path}: {paths[0]} and {paths[1]} match. "
                "Keep the images in directories with the same names."
            )
        if self._has_better_image(entries[0], image_path, relative_path):
            return []
        return [entry.value for entry in entries]

    def _is_compatible(self, entry: _ImageName, image: _ImageName, depth: int) -> bool:
        """Whether the directories agree, as far as they are known: `depth` of them are in the image tree."""
        if image.directories and image.directories[-1] in self._parent_names:
            depth = max(depth, 1)
        return _count_common_directories(entry, image) >= min(depth, len(entry.directories))

    def _has_better_image(self, entry: _Entry[T], image_path: Path, relative_path: Path) -> bool:
        """Whether `entry` is for another image of the same stem: `a.png` or `b/a.jpg`, and not `a.jpg`."""
        name = _ImageName.parse(relative_path.as_posix())
        if entry.name.suffix not in ("", name.suffix):
            suffixes = (entry.name.suffix, entry.name.suffix.upper())
            if any(image_path.with_suffix(suffix).exists() for suffix in suffixes):
                return True
        if len(entry.name.directories) >= len(name.directories):
            return False
        root = image_path.parents[len(relative_path.parts) - 1]
        other_directories = [
            other.directories
            for other in self._list_images(root).get(name.stem, ())
            if other.directories != name.directories
            and _count_common_directories(entry.name, other) == len(entry.name.directories)
        ]
        if any(len(directories) < len(name.directories) for directories in other_directories):
            return True
        if any(len(directories) == len(name.directories) for directories in other_directories):
            raise InpaintError(
                f"{self._source_name} is ambiguous for {relative_path}: several directories have an image "
                f"named {entry.path}. Pass only the directory that was annotated."
            )
        return False


def _rank_entry[T](entry: _Entry[T], name: _ImageName, image_path: Path) -> tuple[int, ...]:
    """Prefer matching directories, then no other directories, then the same suffix, then the same case."""
    common_count = _count_common_directories(entry.name, name)
    is_suffix_of_path = common_count == len(entry.name.directories)
    return common_count, is_suffix_of_path, entry.name.suffix == name.suffix, image_path.stem in entry.path


def _count_common_directories(first: _ImageName, second: _ImageName) -> int:
    """Count from the file upward."""
    pairs = list(zip(reversed(first.directories), reversed(second.directories), strict=False))
    return next((index for index, pair in enumerate(pairs) if pair[0] != pair[1]), len(pairs))


def _list_images(root: Path) -> dict[str, list[_ImageName]]:
    names = defaultdict(list)
    for path in scan_directory(root).images:
        name = _ImageName.parse(path.relative_to(root).as_posix())
        names[name.stem].append(name)
    return names
