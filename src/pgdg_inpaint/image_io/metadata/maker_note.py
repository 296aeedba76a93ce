"""Maker notes: the camera settings in a known layout are kept at their offsets, and the rest is zeroed."""

import struct

from pgdg_inpaint.image_io.metadata.exif import TYPE_SIZES
from pgdg_inpaint.image_io.metadata.values import ValueFilter, count_nonzero_bytes, decode_text

# Signature: the directory's offset in the note, and the origin of value offsets (None: the EXIF header).
_LAYOUTS: dict[bytes, tuple[int, int | None]] = {
    b"Apple iOS\0": (14, 0),
    b"FUJIFILM": (12, 0),
    b"Nikon\0\2": (18, 10),
    b"Nikon\0\1": (8, None),
    b"OLYMPUS\0": (12, 0),
    b"OM SYSTEM\0": (16, 0),
    b"OLYMP\0": (8, None),
    b"Panasonic\0": (12, None),
    b"PENTAX \0": (10, 0),
    b"AOC\0": (6, None),
    b"SONY DSC ": (12, None),
    b"SONY CAM ": (12, None),
}
_HEADERLESS_MAKES = (b"canon", b"nikon", b"sony", b"minolta", b"konica minolta", b"samsung", b"casio")
# Face recognition records, which hold names.
_FACE_TAGS = {(b"Panasoni", 0x61), (b"FUJIFILM", 0x4282)}
_MAX_VALUE_BYTES = 128
_MAX_TOTAL_BYTES = 2048
_CONTAINER = "maker note"


def filter_note(note: bytes, note_offset: int, make: bytes, value_filter: ValueFilter) -> bytes | None:
    """Filter `note`, which is at `note_offset` in the EXIF block. Return None if nothing is descriptive."""
    layout = next((layout for signature, layout in _LAYOUTS.items() if note.startswith(signature)), None)
    if layout is None and make.lower().startswith(_HEADERLESS_MAKES) and 0 in note[:2]:
        layout = (0, None)
    if layout is None or len(note) < layout[0] + 18:
        return note if value_filter.accept_bytes(note, _CONTAINER) else None
    start, origin = layout
    filtered_note = _copy_settings(note, start, -note_offset if origin is None else origin, value_filter)
    if filtered_note != note:
        value_filter.dropped.add(f"opaque data in {_CONTAINER}")
    return filtered_note


def _copy_settings(note: bytes, start: int, origin: int, value_filter: ValueFilter) -> bytes | None:
    order = "<" if note[start] else ">"
    (entry_count,) = struct.unpack_from(f"{order}H", note, start)
    table_end = start + 2 + 12 * entry_count
    if table_end > len(note):
        return None
    output, entries, total_bytes = bytearray(len(note)), [], 0
    for position in range(start + 2, table_end, 12):
        tag, value_type, count, offset = struct.unpack_from(f"{order}HHII", note, position)
        size = count * TYPE_SIZES.get(value_type, 0)
        # Type 13 points to a subdirectory, which is not copied.
        if value_type not in TYPE_SIZES or value_type == 13 or (note[:8], tag) in _FACE_TAGS:
            continue
        if size > 4:
            offset += origin
            value = note[offset : offset + size] if table_end <= offset <= len(note) - size else b""
            if not value or not _is_setting(value, value_type, value_filter):
                continue
            output[offset : offset + size] = value
            total_bytes += count_nonzero_bytes(value)
        entries.append(note[position : position + 12])
    if not entries or total_bytes > _MAX_TOTAL_BYTES or len(entries) > 256:
        return None
    header = note[:start] + struct.pack(f"{order}H", len(entries)) + b"".join(entries)
    output[: len(header)] = header
    if note[-8:-4] in (b"II*\0", b"MM\0*"):  # Canon's footer, which records the note's original offset.
        output[-8:] = note[-8:]
    return bytes(output)


def _is_setting(value: bytes, value_type: int, value_filter: ValueFilter) -> bool:
    if len(value) > 4 * _MAX_VALUE_BYTES or count_nonzero_bytes(value) > _MAX_VALUE_BYTES:
        return False
    if value_filter.contains_name(value.decode(errors="replace")):
        return False
    return value_type != 2 or value_filter.accept_text(decode_text(value), _CONTAINER, is_protected=True)
