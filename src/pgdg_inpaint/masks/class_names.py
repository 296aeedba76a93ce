"""Match `--class` values to the classes of an annotation source."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from pgdg_inpaint.core.errors import InpaintError

_MAX_LISTED_COUNT = 100


@dataclass(frozen=True)
class Category:
    id: str = ""
    name: str = ""
    supercategory: str = ""

    def __str__(self) -> str:
        name = " ".join(self.name.split())
        return f"{name} ({self.id})" if name and self.id else name or self.id


def select_categories(
    categories: Iterable[Category], classes: Sequence[str], source_name: str, hint: str = ""
) -> set[Category]:
    """Match each of `classes` by name, else by ID, else by supercategory. Raise if one has no match."""
    known = list(dict.fromkeys(categories))
    selected: set[Category] = set()
    for value in classes:
        key = _normalize_name(value)
        matches = (
            [category for category in known if _normalize_name(category.name) == key]
            or [category for category in known if _normalize_name(category.id) == key]
            or [category for category in known if _normalize_name(category.supercategory) == key]
        )
        if not key or not matches:
            names = {_normalize_name(category.name): category.name for category in known}
            suggestion = "".join(
                f" Did you mean {names[name]}?" for name in get_close_matches(key, names, 1, 0.75)
            )
            raise InpaintError(
                f"--class {value} is not in {source_name}.{suggestion} "
                f"Its classes are: {format_list(known)}.{hint}"
            )
        selected.update(matches)
    return selected


def format_list(items: Sequence[object]) -> str:
    text = ", ".join(map(str, items[:_MAX_LISTED_COUNT])) or "none"
    return f"{text} and {len(items) - _MAX_LISTED_COUNT} more" if len(items) > _MAX_LISTED_COUNT else text


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())
