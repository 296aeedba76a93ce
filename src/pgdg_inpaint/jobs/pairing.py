"""Pair mask files with images by file name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError

_MASK_NAME_PATTERN = re.compile(r"(.+)_mask(\d*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class _Candidate:
    path: Path
    image_name: str
    """The part of the mask's file name that identifies its image."""
    number: str


class MaskIndex:
    """Mask paths indexed by image name. Each path is relative to its image or mask directory.

    With `require_mask_suffix`, only files named `NAME_mask` or `NAME_mask001` are masks.
    """

    def __init__(
        self, mask_paths: Iterable[Path], image_paths: Iterable[Path], *, require_mask_suffix: bool
    ) -> None:
        image_keys = {key for path in image_paths for key in _get_lookup_keys(path)}
        self._candidates: dict[str, list[_Candidate]] = defaultdict(list)
        for path in mask_paths:
            for image_name, number in _parse_mask_name(path, require_mask_suffix):
                if (key := normalize_path(path.parent / image_name)) in image_keys:
                    self._candidates[key].append(_Candidate(path, image_name, number))
                    break

    def get_paired_masks(self) -> set[Path]:
        """Return the paths that match at least one image."""
        return {candidate.path for candidates in self._candidates.values() for candidate in candidates}

    def find_masks(self, image_path: Path) -> dict[str, Path]:
        """Return an image's masks by number. The key of an unnumbered mask is the empty string."""
        keys = _get_lookup_keys(image_path)
        candidates = next((self._candidates[key] for key in keys if key in self._candidates), [])
        return {
            number: _select_mask([item for item in candidates if item.number == number], image_path)
            for number in sorted({candidate.number for candidate in candidates})
        }


def _select_mask(candidates: list[_Candidate], image_path: Path) -> Path:
    """Break ties by the exact image name, then the exact directory, then the file suffix."""
    exact_names = (image_path.name, image_path.stem)
    candidates = [item for item in candidates if item.image_name in exact_names] or candidates
    paths = [candidate.path for candidate in candidates]
    paths = [path for path in paths if path.parent == image_path.parent] or paths
    if len({path.stem for path in paths}) == 1:
        paths = [path for path in paths if path.suffix.lower() == image_path.suffix.lower()] or paths
    if len(paths) > 1:
        names = " and ".join(path.name for path in paths)
        raise InpaintError(f"The mask of {image_path} is ambiguous: {names} match. Remove all but one.")
    return paths[0]


def _parse_mask_name(mask_path: Path, require_mask_suffix: bool) -> Iterator[tuple[str, str]]:
    """Yield each possible (image name, mask number), in order of precedence."""
    if not require_mask_suffix:
        yield mask_path.stem, ""
    if match := _MASK_NAME_PATTERN.fullmatch(mask_path.stem):
        yield match[1], match[2]


def _get_lookup_keys(image_path: Path) -> tuple[str, str]:
    # As the mask of `a.jpg`, `a.jpg.png` takes precedence over `a.png`.
    return normalize_path(image_path), normalize_path(image_path.parent / image_path.stem)


def normalize_path(path: Path) -> str:
    """Ignore case and Unicode form: macOS stores file names in NFD, and other systems usually in NFC."""
    return unicodedata.normalize("NFC", path.as_posix()).casefold()
