"""The allowlist of metadata values: prose in any script, short codes and small numeric arrays.

A text is scored by its longest run of tokens that are not words, so the score does not depend on which
encoding hides a payload or on how it is wrapped. One point is about one base64 character.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from pgdg_inpaint.image_io.metadata.names import NameMatcher

_MAX_BINARY_BYTES = 64
_MAX_FIELD_SCORE = 200
_MAX_IDENTIFIER_SCORE = 48
_MAX_TOTAL_SCORE = 512
_MAX_TOTAL_LENGTH = 2**22
_MAX_WORD_LENGTH = 40
_LEGACY_ENCODINGS = ("utf-8", "shift_jis", "gb2312", "euc_kr", "big5")

# Patterns are compiled on first use: most images have no text, and these take milliseconds.
_TOKEN = r"([0-9A-Za-z\xa1-\u024f]+)|([^\0-\u024f]+)|[!-/:-@\[-`{-~]{8,}"
_CAMEL_CASE = r"[A-Z]{0,5}[a-z]{2,}+(?:[A-Z][a-z]{2,}+)*+[A-Z]{0,4}"
_NONPRINTABLE = r"[\x01-\x08\x0b\x0e-\x1a\x1c-\x1f\x7f-\x9f\ud800-\uf8ff\ufffd]"
_SCALAR = r"[-+]?\d{1,12}(?:[./]\d{1,20})?|\d{4}[-:]?\d\d[-:]?\d\d(?:[T ][-+:.\dZ]{4,24})?"
# An image that is too small to reach _MAX_FIELD_SCORE, or the first fragment of one.
_ENCODED_SIGNATURE = r"data:image/|/9j/[24]|iVBORw0K|UklGR|R0lGOD|(?i:ffd8ff[de]|89504e47)"


@dataclass
class ValueFilter:
    """Accepts or rejects the values of one file, and records what was rejected."""

    dropped: set[str] = field(default_factory=set)
    name_matcher: NameMatcher | None = None
    max_fragment_scores: dict[str | None, float] = field(default_factory=dict)
    """Lower limits for a second pass, by container. The key None applies to all."""
    total_score: float = 0
    total_length: int = 0
    payload_containers: set[str] = field(default_factory=set)

    def accept_text(self, text: str, container: str, *, is_protected: bool = False) -> bool:
        """A protected field (equipment, identifier, credit, location) may hold a name or a short code."""
        text = text.replace("\0", "").strip()
        if not is_protected and self.contains_name(text):
            self.dropped.add("fields that name the removed subject")
            return False
        if not text or re.fullmatch(_SCALAR, text):
            return True
        if self.total_length + len(text) > _MAX_TOTAL_LENGTH:
            self.dropped.add(f"oversized {container}")
            return False
        self.total_length += len(text)
        score, is_fragment = _score_text(text)
        if score > _MAX_FIELD_SCORE:
            self.payload_containers.add(container)
            return self._reject_value(container)
        is_identifier = is_protected and score <= _MAX_IDENTIFIER_SCORE
        return is_identifier or not is_fragment or self._accept_fragment(score, container)

    def accept_binary(self, data: bytes, container: str, *, is_protected: bool = False) -> bool:
        byte_count = count_nonzero_bytes(data)
        if byte_count > _MAX_BINARY_BYTES:
            return self._reject_value(container)
        return is_protected or self._accept_fragment(byte_count, container)

    def accept_bytes(self, data: bytes, container: str, *, is_protected: bool = False) -> bool:
        """Filter a value that may be text or binary."""
        is_text = len(data) <= _MAX_TOTAL_LENGTH and not _is_binary(text := decode_text(data))
        # Text in a legacy code page can be classified as binary, but IPTC datasets are text.
        may_be_legacy = not is_protected and (is_text or container == "IPTC")
        if may_be_legacy and not self.accept_encoding(data):
            return False
        if is_text:
            return self.accept_text(text, container, is_protected=is_protected)
        return self.accept_binary(data, container, is_protected=is_protected)

    def accept_encoding(self, data: bytes) -> bool:
        return self.name_matcher is None or _is_unicode(data) or self.accept_legacy_text()

    def accept_legacy_text(self) -> bool:
        """Text in an unknown code page cannot be searched, so it is rejected if a name was removed."""
        if self.name_matcher:
            self.dropped.add("non-Unicode text that may name the removed subject")
        return not self.name_matcher

    def contains_name(self, text: str) -> bool:
        return self.name_matcher is not None and self.name_matcher.search_text(text)

    def create_second_pass(self, name_matcher: NameMatcher | None) -> "ValueFilter | None":
        """Return a filter for removed names and for payloads split over fields, or None if not needed."""
        if self.total_score > _MAX_TOTAL_SCORE:
            return ValueFilter(self.dropped, name_matcher, {None: 2})
        if self.payload_containers and self.total_score:
            # The last fragment of a payload can be much shorter than those that were rejected.
            return ValueFilter(self.dropped, name_matcher, dict.fromkeys(self.payload_containers, 12))
        return ValueFilter(self.dropped, name_matcher) if name_matcher else None

    def _accept_fragment(self, score: float, container: str) -> bool:
        self.total_score += score
        limits = self.max_fragment_scores
        return score <= limits.get(container, limits.get(None, _MAX_FIELD_SCORE)) or self._reject_value(
            container
        )

    def _reject_value(self, container: str) -> bool:
        self.dropped.add(f"opaque data in {container}")
        return False


def decode_text(data: bytes) -> str:
    """Decode text of unknown encoding. A single-byte encoding may give wrong letters, but still letters."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    for encoding in _LEGACY_ENCODINGS:
        with suppress(UnicodeDecodeError):
            text = data.decode(encoding)
            # Any run of high bytes is valid half-width katakana, and accented Latin is often valid CJK.
            if encoding == "utf-8" or (
                not re.search("[\uff61-\uff9f]{8}", text) and len(text) < 0.8 * len(data)
            ):
                return text
    return data.decode("cp1252", "replace")


def count_nonzero_bytes(data: bytes | bytearray) -> int:
    return len(data) - data.count(0)


def _is_unicode(data: bytes) -> bool:
    return data.startswith((b"\xff\xfe", b"\xfe\xff")) or data.decode("utf-8", "ignore").encode() == data


def _is_binary(text: str) -> bool:
    count = 0 if text.isprintable() else re.subn(_NONPRINTABLE, "", text, count=17)[1]
    return count > 16 or count > max(1, len(text) / 50)


def _score_text(text: str) -> tuple[float, bool]:
    """The maximum subarray sum of the token scores, and whether codes outweigh words in `text`."""
    if _is_binary(text) or re.search(_ENCODED_SIGNATURE, text):
        return float("inf"), True
    score = running_score = balance = 0.0
    for match in re.finditer(_TOKEN, text):
        token = match[0]
        if match[2] or (match[1] and _is_word(token)):
            token_score = -2.0 * len(token)
        elif not match[1] and len(set(token)) <= 3:  # A ruled line, or nested brackets.
            continue
        else:
            is_hexadecimal = not token.strip("0123456789abcdefABCDEF")
            token_score = (len(token) + 1) / 2 if is_hexadecimal else len(token)
        balance += max(token_score, token_score / 2)
        running_score = max(running_score + token_score, 0)
        score = max(score, running_score)
        if score > _MAX_FIELD_SCORE:
            break
    return score, balance > 0


def _is_word(token: str) -> bool:
    if not 2 <= len(token) <= _MAX_WORD_LENGTH:
        return False
    if not token.isascii():
        return token[1:].islower() or token.isupper()
    if token.isupper():
        return token.isalpha() and (len(token) < 4 or not set(token).isdisjoint("AEIOUY"))
    return token.isalpha() and (
        token[1:].islower() or bool(len(token) > 6 and re.fullmatch(_CAMEL_CASE, token))
    )
