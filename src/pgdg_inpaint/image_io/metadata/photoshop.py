"""Photoshop image resources, which also contain the IPTC records."""

import struct

from pgdg_inpaint.image_io.metadata.values import ValueFilter, count_nonzero_bytes

IPTC = 1028
CLIPPING_PATH_NAME = 2999
PATH_RECORD_SIZE = 26
PATHS = {1025, *range(2000, 2998)}
_THUMBNAILS = {1033, 1036}
# Second copies of the ICC profile, EXIF and XMP.
_DUPLICATES = {1039, 1058, 1059, 1060}
# Channel names, caption, URL, workflow URL.
_TEXTS = {1006, 1008, 1035, 1045, 1051, CLIPPING_PATH_NAME}
# Resolution, print and display settings, guides, the copyright flag, version, IPTC digest, aspect ratio.
_SETTINGS = {1005, 1007, 1010, 1011, *range(1012, 1018), 1030, 1032, 1034, 1037, 1041, 1044, 1049}
_SETTINGS |= {1053, 1057, 1061, 1062, 1064, 1077, 10000}
_MAX_SETTING_BYTES = 128
_MAX_PATH_BYTES = 2**20
_SIGNATURE = b"8BIM"
_IPTC_PREVIEWS = {(2, 200), (2, 201), (2, 202), (8, 10)}
# Dates and times, creator, location, credit, source, copyright, writer.
_IPTC_PROTECTED = {(2, number) for number in (55, 60, 62, 63, 80, 90, 92, 95, 101, 110, 115, 116, 122)}


def parse_resources(data: bytes) -> dict[int, bytes]:
    """Return the resources by ID. Each value begins with the padded name of its resource."""
    if data.startswith(b"\x1c"):
        return {IPTC: bytes(2) + data}
    resources = {}
    position = max(data.find(_SIGNATURE), 0)
    while data[position : position + 4] == _SIGNATURE and position + 12 <= len(data):
        number = int.from_bytes(data[position + 4 : position + 6])
        name_end = position + 6 + _get_padded_name_size(data[position + 6])
        size = int.from_bytes(data[name_end : name_end + 4])
        if name_end + 4 <= len(data):
            resources[number] = data[position + 6 : name_end] + data[name_end + 4 : name_end + 4 + size]
        position = name_end + 4 + size + size % 2
    return resources


def filter_resources(resources: dict[int, bytes], value_filter: ValueFilter) -> dict[int, bytes]:
    """Return the resources that are on the allowlist."""
    kept_resources = {}
    for number, resource in resources.items():
        name, value = split_name(resource)
        if not value_filter.accept_bytes(name[1:], "Photoshop resources"):
            name = bytes(2)
        if number == IPTC:
            kept_resources[number] = name + _filter_iptc(value, value_filter)
        elif number in _TEXTS:
            if value_filter.accept_bytes(value, "Photoshop resources"):
                kept_resources[number] = name + value
        elif _is_setting(number, value) or (number in PATHS and _is_path(value)):
            kept_resources[number] = name + value
        elif number in _THUMBNAILS:
            value_filter.dropped.add("thumbnail")
        elif number not in _DUPLICATES:
            value_filter.dropped.add("opaque data in Photoshop resources")
    return kept_resources


def pack_resources(resources: dict[int, bytes]) -> bytes:
    parts = []
    for number, resource in resources.items():
        name, value = split_name(resource)
        size = struct.pack(">I", len(value))
        parts += [_SIGNATURE, struct.pack(">H", number), name, size, value, bytes(len(value) % 2)]
    return b"".join(parts)


def extract_iptc(resources: dict[int, bytes]) -> bytes:
    """Return the IPTC records in `resources`, without the resource name."""
    return split_name(resources[IPTC])[1] if IPTC in resources else b""


def _get_padded_name_size(name_length: int) -> int:
    return (name_length + 2) // 2 * 2


def split_name(resource: bytes) -> tuple[bytes, bytes]:
    size = _get_padded_name_size(resource[0])
    return resource[:size], resource[size:]


def _is_setting(number: int, value: bytes) -> bool:
    return number in _SETTINGS and count_nonzero_bytes(value) <= _MAX_SETTING_BYTES


def _is_path(value: bytes) -> bool:
    """Whether every record begins with a 16-bit selector from 0 to 8."""
    if len(value) % PATH_RECORD_SIZE or len(value) > _MAX_PATH_BYTES:
        return False
    high_bytes, low_bytes = value[::PATH_RECORD_SIZE], value[1::PATH_RECORD_SIZE]
    return not any(high_bytes) and max(low_bytes, default=0) <= 8


def _filter_iptc(data: bytes, value_filter: ValueFilter) -> bytes:
    kept_records, position = [], 0
    seen_numbers: set[int] = set()
    while position + 5 <= len(data) and data[position] == 0x1C:
        record, number, size = struct.unpack_from(">BBH", data, position + 1)
        start = position + 5
        if size & 0x8000:  # Extended dataset: the low 15 bits are the size of the length field.
            start += size & 0x7FFF
            size = int.from_bytes(data[position + 5 : start])
        value, is_protected = data[start : start + size], (record, number) in _IPTC_PROTECTED
        if (record, number) in _IPTC_PREVIEWS:
            value_filter.dropped.add("thumbnail")
        elif record not in (1, 2) or start > position + 9 or start + size > len(data):
            value_filter.dropped.add("opaque data in IPTC")
        # The number of repeats is unlimited, so only a dataset's first occurrence is protected.
        elif value_filter.accept_bytes(
            value, "IPTC", is_protected=is_protected and number not in seen_numbers
        ):
            seen_numbers.add(number)
            kept_records.append(data[position : start + size])
        position = start + size
    return b"".join(kept_records)
