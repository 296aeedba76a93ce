"""The allowlist of EXIF and TIFF tags."""

from PIL import ExifTags

from pgdg_inpaint.image_io.metadata import exif, maker_note
from pgdg_inpaint.image_io.metadata.exif import Entry, Tags
from pgdg_inpaint.image_io.metadata.values import ValueFilter, count_nonzero_bytes, decode_text

# Offsets of strips, tiles, sub-images and a JPEG thumbnail.
_IMAGE_POINTERS = {273, 279, 324, 325, 330, 513, 514}
# XMP, IPTC and Photoshop resources, which are filtered only in their own containers.
_NESTED_BLOCKS = {700, 33723, 34377}
_XP_KEYWORDS = 40094
_UTF16_TAGS = range(40091, 40096)
# UserComment, GPSProcessingMethod and GPSAreaInformation begin with an 8-byte character set name.
_CHARSET_TAGS = {37510, 27, 28}
# Make, model, software, artist, copyright, unique ID, owner, serial numbers, lens, photographer.
_PROTECTED_TEXTS = {271, 272, 305, 315, 33432, 40093, 42016, 42032, 42033, 42035, 42036, 42037, 42039}
# GeoTIFF's scale, tie points, transformation, keys, parameters and RPC coefficients, by tag and type.
_GEOTIFF_ARRAYS = {(33550, 12), (33922, 12), (34264, 12), (34735, 3), (34736, 12), (50844, 12)}
_MAX_GEOTIFF_BYTES = 4096
_MAX_SCALAR_BYTES = 16
_PRINT_SETTINGS, _MAX_PRINT_SETTINGS_BYTES = 50341, 640


def filter_exif(data: bytes, value_filter: ValueFilter, container: str = "EXIF") -> tuple[bytes, Tags]:
    """Return the block with only descriptive tags, and those tags. With nothing to drop, it is unchanged."""
    start = 0
    while data.startswith(b"Exif\0\0", start):
        start += 6
    data = data[start:]
    tags = exif.parse_tags(data)
    original_block = tags.serialize_block()
    unreferenced_count = count_nonzero_bytes(data) - count_nonzero_bytes(original_block)
    if tags.has_next_directory:
        value_filter.dropped.add("thumbnail")
    elif unreferenced_count > 64:
        value_filter.dropped.add(f"opaque data in {container}")
    make = tags.entries[271].value if 271 in tags.entries else b""
    _filter_directory(tags, value_filter, container, make)
    block = tags.serialize_block()
    if tags.has_next_directory or block != original_block or unreferenced_count > 8:
        data = block
    return (data if tags.entries or tags.children else b""), tags


def _filter_directory(tags: Tags, value_filter: ValueFilter, container: str, make: bytes) -> None:
    for child in tags.children.values():
        _filter_directory(child, value_filter, container, make)
    for tag, entry in list(tags.entries.items()):
        value: bytes | None = None
        if tag in _IMAGE_POINTERS:
            value_filter.dropped.add("thumbnail")
        elif tag in _NESTED_BLOCKS:
            value_filter.dropped.add(f"nested metadata in {container}")
        elif tag == exif.MAKER_NOTE:
            value = maker_note.filter_note(entry.value, entry.offset, make, value_filter)
        else:
            value = _filter_value(tag, entry, value_filter, container)
        if not value:
            del tags.entries[tag]
        elif value != entry.value:
            tags.entries[tag] = Entry(
                entry.type, len(value) // exif.TYPE_SIZES[entry.type], value, entry.offset
            )


def _filter_value(tag: int, entry: Entry, value_filter: ValueFilter, container: str) -> bytes | None:
    value, is_protected = entry.value, tag in _PROTECTED_TEXTS
    is_byte_array = entry.type in (1, 2, 7, 129)
    if (tag, entry.type) in _GEOTIFF_ARRAYS and len(value) <= _MAX_GEOTIFF_BYTES:
        return value
    if tag == _PRINT_SETTINGS and value.startswith(b"PrintIM\0") and len(value) <= _MAX_PRINT_SETTINGS_BYTES:
        return value
    if is_byte_array and tag in _UTF16_TAGS:
        text = value.decode("utf-16-le", "replace")
        items = text.rstrip("\0").split(";") if tag == _XP_KEYWORDS else [text]
        accepted_items = [
            item for item in items if value_filter.accept_text(item, container, is_protected=is_protected)
        ]
        return (
            value
            if accepted_items == items
            else (";".join(accepted_items) + "\0").encode("utf-16-le")
            if accepted_items
            else None
        )
    if is_byte_array and tag in _CHARSET_TAGS:
        if not value.startswith(b"UNICODE\0") and not value_filter.accept_encoding(value):
            return None
        return value if value_filter.accept_text(_decode_comment(value), container) else None
    if entry.type in (2, 129):
        # Cameras leave uninitialized memory after a string's terminator.
        text_bytes, _, remainder = value.partition(b"\0")
        if not is_protected and not value_filter.accept_encoding(text_bytes):
            return None
        if not value_filter.accept_text(decode_text(text_bytes), container, is_protected=is_protected):
            return None
        is_searchable = value_filter.accept_encoding(remainder)
        is_accepted = is_searchable and value_filter.accept_text(decode_text(remainder), container)
        return value if is_accepted else text_bytes + b"\0"
    is_standard = tag in ExifTags.TAGS or tag in ExifTags.GPSTAGS
    if is_standard and count_nonzero_bytes(value) <= _MAX_SCALAR_BYTES:
        return value
    accept = value_filter.accept_bytes if is_byte_array else value_filter.accept_binary
    # Standard arrays of fractions: chromaticities, reference black and white, lens specification.
    return value if accept(value, container, is_protected=is_standard and entry.type in (5, 10)) else None


def _decode_comment(value: bytes) -> str:
    charset, text = value[:8], value[8:]
    if charset != b"UNICODE\0":
        return decode_text(value.removeprefix(b"ASCII\0\0\0").removeprefix(b"JIS\0\0\0\0\0"))
    if text.startswith((b"\xff\xfe", b"\xfe\xff")):
        return decode_text(text)
    # Writers disagree on the byte order. The high byte of a character varies less than the low byte.
    is_big_endian = len(set(text[::2])) <= len(set(text[1::2]))
    candidates = [text.decode(encoding, "replace") for encoding in ("utf-16-be", "utf-16-le")]
    if len(text) < 64:
        return max(candidates, key=lambda candidate: (candidate.isascii(), candidate.isprintable()))
    return candidates[not is_big_endian]
