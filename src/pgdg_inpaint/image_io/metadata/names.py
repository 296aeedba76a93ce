"""Find the name of a removed subject in text, in its common spellings."""

import re
import unicodedata
from collections.abc import Iterable

_MAX_NAME_COUNT = 200
_SEPARATOR = r"[\s_,.+\-\u2010-\u2015]"
_LETTER = r"[A-Za-z\xc0-\u052f]"
# Not inside a word or a number. Scripts that are written without spaces have no word boundary.
_BOUNDARY = rf"(?!(?<={_LETTER}){_LETTER}|(?<=\d)\d)"


class NameMatcher:
    """Matches `removed_names` as whole words. "Ann" does not match inside a kept "Ann Lee"."""

    def __init__(self, removed_names: set[str], kept_names: set[str]) -> None:
        if len(removed_names) > _MAX_NAME_COUNT:
            # Every word counts as a name, which bounds the search time.
            self._prose_pattern = self._keyword_pattern = re.compile(r"([^\W\d])")
            return
        removed = {_split_name(name) for name in removed_names} - {()}
        given_names = {words[0] for words in removed if len(words) == 1 or len(words[0]) > 1}
        kept = {
            words
            for words in map(_split_name, kept_names)
            if words not in removed and not given_names.isdisjoint(words)
        }
        given_names -= {words[0] for words in kept if len(words) == 1}
        full_names = _join_spellings(words for words in removed if len(words) > 1)
        spellings = given_names | {name[0].upper() + name[1:] for name in given_names}
        single_words = "|".join(map(re.escape, spellings)) or "(?!)"
        kept_full_names = _join_spellings(words for words in kept if len(words) > 1)
        # Group 1 is a removed name. A kept name is consumed before its words can match.
        pattern = (
            f"{_BOUNDARY}(?:(?i:{kept_full_names}){_BOUNDARY}|((?i:{full_names})|{single_words}){_BOUNDARY})"
        )
        self._prose_pattern, self._keyword_pattern = re.compile(pattern), re.compile(pattern, re.IGNORECASE)

    def search_text(self, text: str) -> bool:
        """A single word is case-sensitive in prose ("May", "may"), but not in a list item without spaces."""
        text = _normalize_text(text)
        if any(match[1] for match in self._prose_pattern.finditer(text)):
            return True
        # A kept name can contain a comma, so kept names are removed before the text is split.
        items = re.split("[|;,<>]", self._prose_pattern.sub("|", text))
        keywords = (item for item in items if len(item.split(maxsplit=1)) == 1)
        return any(match[1] for item in keywords for match in self._keyword_pattern.finditer(item))


def _normalize_text(text: str) -> str:
    """Apply NFKC, and remove diacritics, soft hyphens and zero-width spaces."""
    decomposed = unicodedata.normalize("NFKD", text).replace("\u2019", "'")
    return unicodedata.normalize("NFC", re.sub(r"[\u0300-\u036f\xad\u200b]", "", decomposed))


def _split_name(name: str) -> tuple[str, ...]:
    """Return the words of `name`. "Smith, Alice" is reordered to start with the given name."""
    ordered_name = " ".join(reversed(_normalize_text(name).split(",", 1)))
    return tuple(filter(None, re.split(_SEPARATOR, ordered_name)))


def _join_spellings(names: Iterable[tuple[str, ...]]) -> str:
    """Return a pattern for `names` with any separators, and with the family name first or last."""
    orders = (order for words in names for order in (words, words[-1:] + words[:-1], words[1:] + words[:1]))
    patterns = {f"{_SEPARATOR}*+".join(map(re.escape, order)) for order in orders}
    return "|".join(sorted(patterns, key=len, reverse=True)) or "(?!)"
