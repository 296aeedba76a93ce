"""EXIF and TIFF directories, copied as raw values.

Pillow's writer guesses each tag's type again and moves the maker note, which breaks the offsets in it.
"""

import struct
from dataclasses import dataclass, field
from typing import Literal

_ByteOrder = Literal["<", ">"]

ORIENTATION = 274
EXIF_IFD, GPS_IFD = 34665, 34853
MAKER_NOTE = 37500
SUBJECT_TAGS = (37396, 41492)  # SubjectArea, SubjectLocation
PIXEL_WIDTH, PIXEL_HEIGHT = 40962, 40963
_X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 282, 283, 296
_SUBDIRECTORIES = {EXIF_IFD, GPS_IFD, 40965}  # The last is Interoperability.
# Horizontal and vertical: image size, resolution, focal plane resolution, pixel dimensions.
_AXIS_PAIRS = ((256, 257), (_X_RESOLUTION, _Y_RESOLUTION), (41486, 41487), (PIXEL_WIDTH, PIXEL_HEIGHT))
TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 129: 1}
_BIGTIFF_TYPE_SIZES = TYPE_SIZES | {16: 8, 18: 8}


@dataclass
class Entry:
    type: int
    count: int
    value: bytes
    offset: int = 0


@dataclass
class Tags:
    order: _ByteOrder = "<"
    entries: dict[int, Entry] = field(default_factory=dict)
    children: dict[int, "Tags"] = field(default_factory=dict)
    has_next_directory: bool = False

    def get_number(self, tag: int) -> float | None:
        """Return the value of `tag` if it is a single integer or rational, else None."""
        entry = self.entries.get(tag)
        if entry is None or entry.count != 1 or entry.type not in (1, 3, 4, 5, 8, 9):
            return None
        if entry.type == 5:
            numerator, denominator = struct.unpack(f"{self.order}II", entry.value)
            return numerator / denominator if denominator else None
        return int.from_bytes(entry.value, "little" if self.order == "<" else "big")

    def get_orientation(self) -> int:
        value = int(self.get_number(ORIENTATION) or 1)
        return value if 1 <= value <= 8 else 1

    def get_dpi(self) -> tuple[float, float] | None:
        x, y = self.get_number(_X_RESOLUTION), self.get_number(_Y_RESOLUTION)
        scale = {2: 1, 3: 2.54}.get(int(self.get_number(_RESOLUTION_UNIT) or 2))
        return (x * scale, y * scale) if x and y and scale else None

    def set_dpi(self, dpi: tuple[float, float]) -> None:
        for tag, value in zip((_X_RESOLUTION, _Y_RESOLUTION), dpi, strict=True):
            hundredths = min(round(value * 100), 2**32 - 1)
            self.entries[tag] = Entry(5, 1, struct.pack(f"{self.order}II", hundredths, 100))
        self.entries[_RESOLUTION_UNIT] = Entry(3, 1, struct.pack(f"{self.order}H", 2))

    def serialize_directory(self, start: int, note_offset: int = 0) -> bytes:
        """Serialize this directory, its values and its subdirectories for the file offset `start`."""
        tags = sorted(self.entries.keys() | self.children.keys())
        table = bytearray(struct.pack(f"{self.order}H", len(tags)))
        values = bytearray()
        for tag in tags:
            offset = start + 6 + 12 * len(tags) + len(values)
            value_field = struct.pack(f"{self.order}I", offset)
            entry = self.entries.get(tag, Entry(4, 1, b""))
            if tag in self.children:
                values += self.children[tag].serialize_directory(offset, note_offset)
            elif len(entry.value) <= 4:
                value_field = entry.value.ljust(4, b"\0")
            elif tag == MAKER_NOTE and note_offset:
                value_field = struct.pack(f"{self.order}I", note_offset)
            else:
                values += _pad_to_even_length(entry.value)
            table += struct.pack(f"{self.order}HHI", tag, entry.type, entry.count) + value_field
        return bytes(table + bytes(4) + values)

    def serialize_block(self) -> bytes:
        """Serialize an EXIF block. The maker note keeps its offset, as its pointers are absolute."""
        note = next((t.entries[MAKER_NOTE] for t in self.children.values() if MAKER_NOTE in t.entries), None)
        if note is None or not 8 <= note.offset < 2**16:
            start, body = 8, self.serialize_directory(8)
        elif 8 + len(body := self.serialize_directory(8, note.offset)) <= note.offset:
            start, body = 8, body.ljust(note.offset - 8, b"\0") + note.value
        else:
            body = _pad_to_even_length(bytes(note.offset - 8) + note.value)
            start = 8 + len(body)
            body += self.serialize_directory(start, note.offset)
        return (b"II" if self.order == "<" else b"MM") + struct.pack(f"{self.order}HI", 42, start) + body

    def swap_entries(self, x_tag: int, y_tag: int) -> None:
        if x_tag in self.entries and y_tag in self.entries:
            self.entries[x_tag], self.entries[y_tag] = self.entries[y_tag], self.entries[x_tag]

    def normalize_orientation(self) -> None:
        """Set the orientation to 1, and swap the horizontal and vertical tags if it was transposing."""
        if self.get_orientation() >= 5:
            for directory in (self, self.children.get(EXIF_IFD, Tags())):
                for pair in _AXIS_PAIRS:
                    directory.swap_entries(*pair)
        self.entries[ORIENTATION] = Entry(3, 1, struct.pack(f"{self.order}H", 1))


def parse_tags(data: bytes) -> Tags:
    """Parse the first directory of an EXIF block or TIFF file. Skip entries that point outside `data`."""
    if len(data) < 16 or data[:2] not in (b"II", b"MM"):
        return Tags()
    order: _ByteOrder = "<" if data[:2] == b"II" else ">"
    is_bigtiff = data[2:4] in (b"+\0", b"\0+")
    (start,) = struct.unpack_from(order + ("Q" if is_bigtiff else "I"), data, 8 if is_bigtiff else 4)
    return _parse_directory(data, start, order, is_bigtiff, depth=0)


def _parse_directory(data: bytes, start: int, order: _ByteOrder, is_bigtiff: bool, depth: int) -> Tags:
    tags = Tags(order)
    count_struct, offset_struct = (struct.Struct(order + code) for code in ("QQ" if is_bigtiff else "HI"))
    entry_struct = struct.Struct(order + ("HHQQ" if is_bigtiff else "HHII"))
    if not 8 <= start <= len(data) - count_struct.size:
        return tags
    table_start = start + count_struct.size
    end = table_start + count_struct.unpack_from(data, start)[0] * entry_struct.size
    # Bounds the memory used by entries that all reference the same bytes.
    remaining_bytes = 2 * len(data)
    for position in range(table_start, min(end, len(data) - entry_struct.size + 1), entry_struct.size):
        tag, value_type, count, offset = entry_struct.unpack_from(data, position)
        size = count * (_BIGTIFF_TYPE_SIZES if is_bigtiff else TYPE_SIZES).get(value_type, 0)
        if size <= offset_struct.size:
            offset = position + entry_struct.size - offset_struct.size
        if not 0 < size <= min(len(data) - offset, remaining_bytes):
            continue
        remaining_bytes -= size
        value = data[offset : offset + size]
        if tag in _SUBDIRECTORIES:
            if depth < 2 and tag not in tags.children:
                child_offset = int.from_bytes(value, "little" if order == "<" else "big")
                tags.children[tag] = _parse_directory(data, child_offset, order, is_bigtiff, depth + 1)
        elif value_type in TYPE_SIZES:
            tags.entries[tag] = Entry(value_type, count, value, offset)
    tags.has_next_directory = any(data[end : end + offset_struct.size])
    return tags


def _pad_to_even_length(value: bytes) -> bytes:
    return value + bytes(len(value) % 2)
