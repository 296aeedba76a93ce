"""XMP packets: parsing, and the allowlist of properties. Names keep their prefixes, as in `dc:title`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from pgdg_inpaint.image_io.metadata.values import ValueFilter

# Properties that hold an image or a clip, or that describe one which is no longer in the file.
_EMBEDDED_MEDIA = {
    "thumbnail": r"(?:xmp|xap):Thumbnails|(?:xmp|xap)GImg:\w+|\w+:(?i:blurhash|thumbhash|lqip)",
    "extra images": r"GImage:\w+|G?Container:Directory",
    "depth map": r"GDepth:\w+",
    "gain map": r"(?:hdrgm|HDRGainMap):\w+",
    "motion clip": r"G?Camera:(?:MotionPhoto|MicroVideo)\w*|GAudio:\w+",
    "maker note": r"\w+:(?i:\w{0,20}maker_?note)",
}
_MEDIA_PATTERN = re.compile("|".join(f"({pattern})" for pattern in _EMBEDDED_MEDIA.values()))
# Identifiers, equipment, coordinates, edit settings, credits and locations.
_PROTECTED_PATTERN = re.compile(
    r"^(?:xmlns|xml:lang|rdf:about|exif:GPS)|(?:ID|Digest|Ancestors|HasExtendedXMP|SerialNumber|Firmware|Version"
    r"|:Make|Model|:Lens|LensInfo|:Rectangle|:Dabs|:creator|:rights|:Artist|:Copyright|:Credit|OwnerName|:City"
    r"|:State|:Country|:Location)$|^crs:ToneCurve|:(?:identifier|ICCProfile|parseType|Type|unit)$"
)
# Standard values that are longer than other codes: Photoshop's tag digest and a PLUS license summary.
_LONG_CODE_PATTERN = re.compile(r"(?:\d{1,5},){1,99}\d{1,5};[0-9A-F]{32}|\|PLUS\|[0-9A-Z|\s]{1,1024}")
_ARRAYS = ("Bag", "Seq", "Alt")
_MAX_NODE_COUNT = 200_000
_MAX_DEPTH = 64
_WRAPPER = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{}<?xpacket end="w"?>'


@dataclass
class Packet:
    root: Element
    is_wrapped: bool
    comments: list[str]
    """Comments and processing instructions, which `serialize` leaves out."""

    def serialize(self) -> bytes:
        text = ElementTree.tostring(self.root, encoding="unicode")
        return (_WRAPPER.format(text) if self.is_wrapped else text).encode()


def parse_packet(data: bytes) -> Packet:
    """Parse `data`. Raise ValueError if it is malformed, exceeds the size limits, or has a DTD."""
    if data.count(b"<") + data.count(b'="') + data.count(b"='") > _MAX_NODE_COUNT:
        raise ValueError(f"more than {_MAX_NODE_COUNT} nodes")
    encoding = (
        "utf-16-be" if data[:1] in b"\0\xfe" else "utf-16-le" if data[:2] in b"<\0\xff\xfe" else "utf-8"
    )
    # Replace control characters, so that a binary value drops only its property, not the whole packet.
    text = re.sub("[\0-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", data.decode(encoding, "replace").strip("\0 \t\r\n"))
    if "<!DOCTYPE" in text:
        raise ValueError("a DTD can expand entities")
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    comments: list[str] = []
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.CommentHandler = builder.data, comments.append
    parser.ProcessingInstructionHandler = lambda target, content: comments.append(f"{target} {content}")
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from error
    level = [root := builder.close()]
    for _ in range(_MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise ValueError(f"more than {_MAX_DEPTH} levels")
    return Packet(root, "<?xpacket" in text, comments)


def filter_packet(data: bytes, value_filter: ValueFilter) -> bytes:
    """Return `data` with only descriptive properties. With nothing to drop, it is unchanged."""
    try:
        packet = parse_packet(data)
    except ValueError:
        value_filter.dropped.add("unreadable XMP")
        return b""
    original = packet.serialize()
    if not _prune_element(packet.root, value_filter, is_protected=False):
        return b""
    comments = (comment.replace("W5M0MpCehiHzreSzNTczkc9d", "") for comment in packet.comments)
    are_comments_accepted = all(value_filter.accept_text(comment, "XMP") for comment in comments)
    filtered = packet.serialize()
    return data if filtered == original and are_comments_accepted else filtered


def _prune_element(element: Element, value_filter: ValueFilter, is_protected: bool) -> bool:
    """Remove the descendants that are not descriptive, and return whether to keep `element`."""
    if not _accept_name(element.tag, value_filter):
        return False
    is_array = get_local_name(element.tag) in _ARRAYS
    if not is_array and get_local_name(element.tag) != "li":
        is_protected = bool(_PROTECTED_PATTERN.search(element.tag))
    if is_array:
        # Items that are exempt one by one, or too short to score, are also scored together.
        items = [item.text or "" for item in element]
        is_protected = is_protected or all(re.fullmatch(r"[-+\d.,/\s]*", item) for item in items)
        if is_protected and not value_filter.accept_text(" ".join(items), "XMP", is_protected=True):
            return False
    element.attrib = {
        name: value
        for name, value in element.items()
        if _accept_name(name, value_filter)
        and _accept_value(name, value, value_filter, bool(_PROTECTED_PATTERN.search(name)))
    }
    if not len(element):
        return _accept_value(element.tag, element.text or "", value_filter, is_protected)
    if not value_filter.accept_text(element.text or "", "XMP"):
        element.text = None
    element[:] = [child for child in element if _prune_element(child, value_filter, is_protected)]
    for child in element:
        if not value_filter.accept_text(child.tail or "", "XMP"):
            child.tail = None
    return bool(len(element) or element.attrib)


def _accept_value(name: str, value: str, value_filter: ValueFilter, is_protected: bool) -> bool:
    if name.endswith((":NativeDigest", ":MediaSummaryCode")) and _LONG_CODE_PATTERN.fullmatch(value):
        return True
    return value_filter.accept_text(value, "XMP", is_protected=is_protected)


def _accept_name(name: str, value_filter: ValueFilter) -> bool:
    if len(name) > 128:
        value_filter.dropped.add("opaque data in XMP")
        return False
    if match := _MEDIA_PATTERN.fullmatch(name):
        value_filter.dropped.add(list(_EMBEDDED_MEDIA)[(match.lastindex or 1) - 1])
    return match is None


def get_local_name(name: str) -> str:
    return name.rpartition(":")[2]


@dataclass
class Field:
    """A simple value, which XMP writes as an element's text or as one of its attributes."""

    element: Element
    attribute: str | None = None

    @property
    def value(self) -> str:
        return (self.element.get(self.attribute) if self.attribute else self.element.text) or ""

    @value.setter
    def value(self, value: str) -> None:
        if self.attribute:
            self.element.set(self.attribute, value)
        else:
            self.element.text = value


def find_elements(root: Element, *local_names: str) -> list[Element]:
    return [element for element in root.iter() if get_local_name(element.tag) in local_names]


def find_fields(root: Element, *local_names: str) -> Iterator[Field]:
    for element in root.iter():
        if get_local_name(element.tag) in local_names:
            yield Field(element)
        yield from (Field(element, name) for name in element.attrib if get_local_name(name) in local_names)


def swap_fields(root: Element, x_name: str, y_name: str) -> None:
    for x, y in zip(find_fields(root, x_name), find_fields(root, y_name), strict=False):
        x.value, y.value = y.value, x.value


def normalize_orientation(root: Element, orientation: int) -> None:
    """Update orientation, size and resolution properties after `orientation` was applied to the pixels."""
    for field in find_fields(root, "Orientation"):
        if re.fullmatch("[2-8]", field.value.strip()):
            field.value = "1"
    if orientation >= 5:
        swap_fields(root, "ImageWidth", "ImageLength")
        for name in ("Pixel{}Dimension", "{}Resolution", "FocalPlane{}Resolution"):
            swap_fields(root, name.format("X"), name.format("Y"))


def has_properties(data: bytes) -> bool:
    return any(
        not name.startswith(("x:", "rdf:", "xmlns"))
        for element in parse_packet(data).root.iter()
        for name in (element.tag, *element.attrib)
    )


def link_extension(data: bytes, digest: bytes | None) -> bytes:
    """Point `xmpNote:HasExtendedXMP` to the extension with this MD5 `digest`, or remove the property."""
    packet = parse_packet(data)
    fields = list(find_fields(packet.root, "HasExtendedXMP"))
    if digest and all(field.value == digest.decode() for field in fields):
        return data
    for field in fields:
        if digest:
            field.value = digest.decode()
        elif field.attribute:
            del field.element.attrib[field.attribute]
    if not digest:
        remove_elements(packet.root, {field.element for field in fields if not field.attribute})
    return packet.serialize()


def remove_elements(root: Element, elements: set[Element]) -> None:
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child not in elements]
