"""Parses the text of a selection into a subject and the conditions on it."""

import re
from dataclasses import dataclass

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.segmentation.vocabulary import CLASSES_BY_NAME, COLORS

_MAX_TEXT_LENGTH = 200
_DETERMINERS = re.compile(r"^((a|an|the|all|of|every|each|any|both|some|this|that|these|those) )+")
_ACCESSORY_SEPARATOR = re.compile(r" (?:with|in|wearing|holding|carrying|riding|on) ")
_SIDE = re.compile(r" (?:on|at|to) (?:the )?(?:far )?(left|right)(?: side)?$|^(left|right)(?:most)? ")
_COLOR_NAMES = {color: color for color in COLORS} | {"grey": "gray", "silver": "gray"}
_COLOR = f"(?:{'|'.join(_COLOR_NAMES)})"
_COLOR_LIST = re.compile(rf"{_COLOR}(?:(?: and| or)? {_COLOR})*\b")
# The first group is a separator between two colors, as in "black and white cat". It does not end an item.
_LIST_SEPARATOR = re.compile(rf"(\b{_COLOR}(?:,? and|,) (?={_COLOR}\b))|,(?: and )?| and ", re.IGNORECASE)


@dataclass(frozen=True)
class Query:
    """`red car with a ladder` has the subject `car`, the color `red` and the accessory `ladder`."""

    subject: str
    classes: frozenset[str] = frozenset()
    """The closed-set classes that `subject` names. Empty if it needs the open-vocabulary detector."""
    colors: tuple[str, ...] = ()
    """A match has any of these, if there are any."""
    accessory: "Query | None" = None
    side: str | None = None
    """`left` or `right`: only the outermost match on that side."""


def split_text(text: str) -> list[str]:
    """Split a list such as `people, cars and dogs`. A phrase such as `man in a hat and coat` stays whole."""
    if len(text) > _MAX_TEXT_LENGTH:
        raise InpaintError(
            f"The text to select has {len(text)} characters, and the limit is {_MAX_TEXT_LENGTH}."
        )
    parts, start = [], 0
    for separator in _LIST_SEPARATOR.finditer(text):
        part = text[start : separator.start()]
        has_accessory = _ACCESSORY_SEPARATOR.search(_SIDE.sub("", part.casefold()))
        if not separator[1] and not (has_accessory and separator[0].casefold() == " and "):
            parts.append(part)
            start = separator.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()] or [text]


def parse_query(text: str) -> Query:
    phrase = _DETERMINERS.sub("", " ".join(re.findall(r"[^\W_]+", text.casefold())))
    if not phrase:
        raise InpaintError(
            f"The text to select, {text!r}, contains no word. Name an object, such as 'person'."
        )

    side = None
    if side_match := _SIDE.search(phrase):
        side, phrase = side_match[1] or side_match[2], _SIDE.sub("", phrase)
    subject, *remainder = _ACCESSORY_SEPARATOR.split(phrase, maxsplit=1)
    colors, accessory = "", None
    if (match := _COLOR_LIST.match(subject)) and match.end() < len(subject):
        colors, subject = match[0], subject[match.end() + 1 :]
    if remainder and _COLOR_LIST.fullmatch(remainder[0]):  # "woman in red"
        colors = remainder[0]
    elif remainder:
        accessory = parse_query(remainder[0])
    color_names = tuple(_COLOR_NAMES[word] for word in re.findall(_COLOR, colors))
    return Query(subject, _find_classes(subject), color_names, accessory, side)


def _find_classes(name: str) -> frozenset[str]:
    singular_forms = [re.sub(r"ies$", "y", name), re.sub(r"(?<=[sxh])es$", "", name), name.removesuffix("s")]
    known_names = (form for form in (name, *singular_forms) if form in CLASSES_BY_NAME)
    return next((CLASSES_BY_NAME[form] for form in known_names), frozenset())
