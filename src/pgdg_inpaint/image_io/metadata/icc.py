"""The allowlist of ICC profile tags."""

import struct

from pgdg_inpaint.image_io.metadata.values import ValueFilter, count_nonzero_bytes, decode_text

# The tags that define colors, and the display calibration tags of Apple and Microsoft.
_COLOR_TAGS = frozenset(
    b"A2B0 A2B1 A2B2 B2A0 B2A1 B2A2 D2B0 D2B1 D2B2 D2B3 B2D0 B2D1 B2D2 B2D3 rTRC gTRC bTRC kTRC gamt pre0 "
    b"pre1 pre2 clrt clot ncl2 resp pseq psid vcgt ndin MHC2".split()
)
_HEADER_SIZE = 128
_MAX_TAG_COUNT = 256
_CONTAINER = "ICC profile"


def filter_profile(profile: bytes, dropped: set[str]) -> bytes:
    """Remove opaque private tags and unreferenced bytes. A `profile` with neither is returned unchanged."""
    value_filter = ValueFilter(dropped)
    tag_count = int.from_bytes(profile[_HEADER_SIZE : _HEADER_SIZE + 4])
    table_end = _HEADER_SIZE + 4 + 12 * tag_count
    if profile[36:40] != b"acsp" or tag_count > _MAX_TAG_COUNT or table_end > len(profile):
        if profile:
            dropped.add("invalid ICC profile")
        return b""
    entries = list(struct.iter_unpack(">4sII", profile[_HEADER_SIZE + 4 : table_end]))
    if any(not table_end <= offset <= len(profile) - size for _, offset, size in entries if size):
        dropped.add("invalid ICC profile")
        return b""

    def filter_entries(entry_filter: ValueFilter) -> list[tuple[bytes, int, int]]:
        return [entry for entry in entries if _accept_tag(profile, entry_filter, *entry)]

    kept_entries = filter_entries(value_filter)
    if second_pass := value_filter.create_second_pass(None):
        kept_entries = filter_entries(second_pass)
    output = bytearray(
        max([table_end, *(-(-(offset + size) // 4) * 4 for _, offset, size in kept_entries if size)])
    )
    for _, offset, size in kept_entries:
        output[offset : offset + size] = profile[offset : offset + size]
    table = struct.pack(">I", len(kept_entries)) + b"".join(struct.pack(">4sII", *e) for e in kept_entries)
    output[: _HEADER_SIZE + len(table)] = profile[:_HEADER_SIZE] + table
    if kept_entries == entries and count_nonzero_bytes(profile) - count_nonzero_bytes(output) <= 64:
        return profile
    dropped.add(f"opaque data in {_CONTAINER}")
    # The profile ID is a digest of the old contents, and zero means "not computed".
    output[:4], output[84:100] = struct.pack(">I", len(output)), bytes(16)
    return bytes(output)


def _accept_tag(profile: bytes, value_filter: ValueFilter, name: bytes, offset: int, size: int) -> bool:
    # A printer profile's `targ` is the table of measurements that it was built from.
    if name in _COLOR_TAGS or (name == b"targ" and profile[12:16] == b"prtr"):
        return True
    value = profile[offset : offset + size]
    value_type, length = value[:4], int.from_bytes(value[8:12])
    if value_type == b"mluc":
        text = value[16 + 12 * min(length, 64) :].decode("utf-16-be", "replace")
    elif value_type == b"desc" and size <= 3 * length + 256:
        text = decode_text(value[12 : 12 + length])
    elif value_type == b"text":
        text = decode_text(value[8:])
    else:
        is_standard = value_type in (b"XYZ ", b"sf32", b"sig ", b"meas", b"view", b"chrm", b"cicp", b"para")
        return value_filter.accept_binary(value, _CONTAINER, is_protected=is_standard)
    return value_filter.accept_text(text, _CONTAINER, is_protected=name in (b"desc", b"cprt"))
