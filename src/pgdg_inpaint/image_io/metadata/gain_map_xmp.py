"""The XMP properties of a gain map, and those that announce it in the primary image."""

import re
from xml.etree.ElementTree import Element, SubElement

from pgdg_inpaint.image_io.metadata import xmp

_ULTRA_HDR_NAMESPACE = "http://ns.adobe.com/hdr-gain-map/1.0/"
_CONTAINER_NAMESPACE = "http://ns.google.com/photos/1.0/container/"
_APPLE_IMAGE_TYPE = "urn:com:apple:photo:2020:aux:hdrgainmap"
_PARAMETER_NAMESPACES = (
    _ULTRA_HDR_NAMESPACE,
    "http://ns.apple.com/HDRGainMap/1.0/",
    "http://ns.apple.com/HDRToneMap/1.0/",
    "http://ns.apple.com/pixeldatainfo/1.0/",
)
_STRUCTURE_NAMESPACES = ("adobe:ns:meta/", "http://www.w3.org/1999/02/22-rdf-syntax-ns#")
_VALUE_PATTERN = re.compile(rf"[-+\d.eE]{{0,32}}|(?i:true|false)|Resource|{_APPLE_IMAGE_TYPE}")
# Three channels of every parameter take about half of this, and a thumbnail written as numbers takes more.
_MAX_PARAMETERS_SIZE = 4096
_EMPTY_PACKET = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about=""/></rdf:RDF></x:xmpmeta>'
)


def extract_parameters(data: bytes) -> bytes:
    """Return the packet `data` with only the parameters of a gain map, or b"" if it has none."""
    try:
        packet = xmp.parse_packet(data)
    except ValueError:
        return b""
    namespaces = (*_PARAMETER_NAMESPACES, *_STRUCTURE_NAMESPACES)
    prefixes = _find_prefixes(packet.root, *namespaces)

    def is_parameter(name: str, value: str) -> bool:
        if name.startswith("xmlns:"):
            return value in namespaces
        return name.startswith(prefixes) and bool(_VALUE_PATTERN.fullmatch(value.strip()))

    for element in list(packet.root.iter()):
        element[:] = [child for child in element if is_parameter(child.tag, child.text or "")]
        element.attrib = {name: value for name, value in element.items() if is_parameter(name, value)}
        element.text, element.tail = (element.text or "").strip(), None
    packet.root.text = None
    filtered = packet.serialize()
    is_gain_map = b":GainMapMax" in filtered or _APPLE_IMAGE_TYPE.encode() in filtered
    return filtered if is_gain_map and len(filtered) <= _MAX_PARAMETERS_SIZE else b""


def _find_prefixes(root: Element, *namespaces: str) -> tuple[str, ...]:
    """Return the prefixes of `namespaces`, each with its colon."""
    return tuple(
        {
            f"{xmp.get_local_name(name)}:"
            for element in root.iter()
            for name, value in element.items()
            if name.startswith("xmlns:") and value in namespaces
        }
    )


def remove_directory(data: bytes) -> bytes:
    """Return the primary image's packet `data` without the properties that `add_directory` writes."""
    try:
        packet = xmp.parse_packet(data)
    except ValueError:
        return data
    names = _find_prefixes(packet.root, *_PARAMETER_NAMESPACES[:2])
    names += tuple(f"{prefix}Directory" for prefix in _find_prefixes(packet.root, _CONTAINER_NAMESPACE))
    original = packet.serialize()
    for element in list(packet.root.iter()):
        element[:] = [child for child in element if not child.tag.startswith(names)]
        element.attrib = {name: value for name, value in element.items() if not name.startswith(names)}
    return data if packet.serialize() == original else packet.serialize()


def add_directory(data: bytes, gain_map_size: int) -> bytes:
    """Return the primary image's packet `data` with the Ultra HDR version and container directory."""
    packet, description = _open_description(data)
    namespaces = {
        "hdrgm": _ULTRA_HDR_NAMESPACE,
        "Container": _CONTAINER_NAMESPACE,
        "Item": f"{_CONTAINER_NAMESPACE}item/",
    }
    description.attrib |= {f"xmlns:{prefix}": namespace for prefix, namespace in namespaces.items()}
    description.set("hdrgm:Version", "1.0")
    sequence = SubElement(SubElement(description, "Container:Directory"), "rdf:Seq")
    for semantic, attributes in (("Primary", {}), ("GainMap", {"Item:Length": str(gain_map_size)})):
        item = SubElement(sequence, "rdf:li", {"rdf:parseType": "Resource"})
        SubElement(
            item, "Container:Item", {"Item:Semantic": semantic, "Item:Mime": "image/jpeg", **attributes}
        )
    return packet.serialize()


def _open_description(data: bytes) -> tuple[xmp.Packet, Element]:
    """Parse `data` and return it with its first description. Without one, return an empty packet."""
    packet = xmp.parse_packet(data or _EMPTY_PACKET)
    descriptions = xmp.find_elements(packet.root, "Description")
    return (packet, descriptions[0]) if descriptions else _open_description(_EMPTY_PACKET)
