"""The HEIF container (ISO/IEC 23008-12) of HEIC and AVIF files: what the codec libraries do not expose."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from pgdg_inpaint.image_io.formats.bitstream import BitReader, Nclx
from pgdg_inpaint.image_io.limits import TRUNCATED_MESSAGE, ImageRejectedError

_ESSENTIAL = 0x8000
_TRANSFORMS = (b"clap", b"irot", b"imir")
_EXTRA_IMAGES = {b"thmb": "thumbnail", b"tmap": "gain map", b"gainmap": "gain map", b"auxid:2": "depth map"}


class _Location(NamedTuple):
    in_idat: bool
    extents: list[tuple[int, int]]
    """Offset and length."""


class Container:
    """A file's items and their properties. Only files that this package encoded are edited."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._boxes = dict(reversed(list(_iter_boxes(data))))
        if b"meta" not in self._boxes:
            raise ImageRejectedError(TRUNCATED_MESSAGE)
        self._meta = dict(_split_boxes(data[self._boxes[b"meta"]][4:]))
        if missing := {b"pitm", b"iloc", b"iprp"} - self._meta.keys():
            raise ValueError(f"no {min(missing).decode()} box")
        self._primary_id = int.from_bytes(self._meta[b"pitm"][4:])
        self._locations = _parse_locations(self._meta[b"iloc"])
        self._prepended_data = b""
        self._properties: list[tuple[bytes, bytes]] = []
        self._associations: dict[int, list[int]] = {}
        for name, payload in _split_boxes(self._meta[b"iprp"]):
            if name == b"ipco":
                self._properties = _split_boxes(payload)
            elif name == b"ipma":
                self._associations |= _parse_associations(payload)

    def _list_source_ids(self) -> list[int]:
        """The primary item, then the items that it is derived from, such as a grid's tiles."""
        references = self._meta.get(b"iref", b"\0")
        id_bits, sources = 32 if references[0] else 16, {}
        for name, payload in _split_boxes(references[4:]):
            if name == b"dimg":
                reader = BitReader(payload)
                item_id = reader.read(id_bits)
                sources[item_id] = [reader.read(id_bits) for _ in range(reader.read(16))]
        item_ids = [self._primary_id]
        for item_id in item_ids:
            item_ids += sources.pop(item_id, [])
        return item_ids

    def _iter_properties(self, name: bytes) -> Iterator[tuple[int, bytes]]:
        for item_id in self._list_source_ids():
            for association in self._associations.get(item_id, []):
                if (index := association & ~_ESSENTIAL) and self._properties[index - 1][0] == name:
                    yield item_id, self._properties[index - 1][1]

    def find_property(self, name: bytes) -> bytes | None:
        """The payload of a property of the primary image or its tiles."""
        return next((payload for _, payload in self._iter_properties(name)), None)

    def find_nclx(self) -> Nclx | None:
        payloads = (payload for _, payload in self._iter_properties(b"colr") if payload[:4] == b"nclx")
        return next((Nclx(*struct.unpack_from(">HHH", payload, 4)) for payload in payloads), None)

    def read_coded_item(self, config_name: bytes) -> bytes:
        """The bitstream of the primary image or its first tile, whichever has the codec's configuration."""
        location = self._locations[next(self._iter_properties(config_name))[0]]
        source = self._meta[b"idat"] if location.in_idat else self._data
        return b"".join(source[start : start + size if size else None] for start, size in location.extents)

    def list_extra_images(self) -> set[str]:
        """Return the names of the auxiliary images and clips, which are not written to the output."""
        names = {name for marker, name in _EXTRA_IMAGES.items() if marker in self._data[self._boxes[b"meta"]]}
        return names | ({"motion clip"} if self._boxes.keys() & {b"mpvd", b"moov"} else set())

    def add_property(self, name: bytes, payload: bytes) -> None:
        """Add a property to the primary image. A transform applies to its alpha too."""
        self._properties.append((name, payload))
        index = len(self._properties)
        if name in _TRANSFORMS:
            for associations in self._associations.values():
                associations.append(index | _ESSENTIAL)
        else:
            for item_id in self._list_source_ids():
                # Descriptive properties must precede transforms, and the codec's configuration is first.
                self._associations[item_id].insert(1, index)

    def add_metadata_item(self, item_type: bytes, payload: bytes, content_type: bytes = b"") -> None:
        """Add an item before the others' data: OpenCV rejects a file whose metadata is at its end."""
        item_id = max(self._locations) + 1
        self._prepended_data = payload + self._prepended_data
        offset = self._boxes[b"mdat"].start - len(self._prepended_data)
        self._locations[item_id] = _Location(False, [(offset, len(payload))])
        entry = struct.pack(">B3xH2x4sx", 2, item_id, item_type) + (content_type and content_type + b"\0")
        entries = self._meta[b"iinf"][6:] + _pack_box(b"infe", entry)
        self._meta[b"iinf"] = struct.pack(">4xH", len(self._locations)) + entries
        reference = _pack_box(b"cdsc", struct.pack(">HHH", item_id, 1, self._primary_id))
        self._meta[b"iref"] = self._meta.get(b"iref", bytes(4)) + reference

    def serialize(self) -> bytes:
        """The edited file. Both encoders write `ftyp`, `meta` and `mdat`, in that order."""
        file_type, media = _pack_box(b"ftyp", self._data[self._boxes[b"ftyp"]]), self._boxes[b"mdat"]
        # The offsets of prepended items can be negative until they are shifted by at least this size.
        prepended_size = len(self._prepended_data)
        meta_size = len(self._pack_meta(prepended_size))
        offset_shift = len(file_type) + meta_size + 8 + prepended_size - media.start
        return (
            file_type
            + self._pack_meta(offset_shift)
            + _pack_box(b"mdat", self._prepended_data + self._data[media])
        )

    def _pack_meta(self, offset_shift: int) -> bytes:
        locations = struct.pack(">B3xBxH", 1, 0x44, len(self._locations))
        for item_id, (in_idat, extents) in self._locations.items():
            locations += struct.pack(">HH2xH", item_id, in_idat, len(extents))
            for offset, size in extents:
                locations += struct.pack(">II", offset if in_idat else offset + offset_shift, size)
        associations = struct.pack(">II", 0, len(self._associations))
        for item_id, indices in self._associations.items():
            associations += struct.pack(">HB", item_id, len(indices))
            associations += bytes(index >> 8 | index & 0x7F for index in indices)
        properties = b"".join(_pack_box(*box) for box in self._properties)
        item_properties = _pack_box(b"ipco", properties) + _pack_box(b"ipma", associations)
        boxes = self._meta | {b"iloc": locations, b"iprp": item_properties}
        return _pack_box(b"meta", bytes(4) + b"".join(_pack_box(*box) for box in boxes.items()))


def _iter_boxes(data: bytes) -> Iterator[tuple[bytes, slice]]:
    """Yield the name and payload range of each box. Reject a truncated `meta` or `mdat` box."""
    position = 0
    while position + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, position)
        start = position + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        position = position + size if size >= 8 else len(data)
        if position > len(data) and name in (b"meta", b"mdat"):
            raise ImageRejectedError(TRUNCATED_MESSAGE)
        yield name, slice(start, position)


def _split_boxes(data: bytes) -> list[tuple[bytes, bytes]]:
    return [(name, data[span]) for name, span in _iter_boxes(data)]


def _pack_box(name: bytes, payload: bytes) -> bytes:
    return struct.pack(">I4s", len(payload) + 8, name) + payload


def _parse_locations(payload: bytes) -> dict[int, _Location]:
    version, read = payload[0], BitReader(payload[4:]).read
    offset_bits, length_bits, base_bits, index_bits = (8 * read(4) for _ in range(4))
    id_bits, locations = 32 if version == 2 else 16, {}
    for _ in range(read(id_bits)):
        item_id, method = read(id_bits), read(16 if version else 0)
        read(16)  # data_reference_index
        base, extents = read(base_bits), []
        # Extents without offset and length fields are identical, so one is enough.
        extent_count = read(16)
        for _ in range(extent_count if offset_bits or length_bits else 1):
            read(index_bits if version else 0)
            extents.append((base + read(offset_bits), read(length_bits)))
        locations[item_id] = _Location(method == 1, extents)
    return locations


def _parse_associations(payload: bytes) -> dict[int, list[int]]:
    """Each item's property indices, counted from 1, with `_ESSENTIAL` set on the essential ones."""
    read = BitReader(payload[4:]).read
    id_bits, index_bits = 32 if payload[0] else 16, 15 if payload[3] & 1 else 7
    return {
        read(id_bits): [read(1) * _ESSENTIAL | read(index_bits) for _ in range(read(8))]
        for _ in range(read(32))
    }
