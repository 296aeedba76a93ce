"""Builders of metadata blocks and of files that contain them."""

import struct

from image_io.helpers import create_scene, encode_with_pillow
from PIL import Image, PngImagePlugin

EXIF_IFD = 34665
_PREFIXES = "x rdf dc lr acme exif tiff xmpNote GPano mwg-rs stArea stDim MP MPRI MPReg Iptc4xmpExt"


def build_segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def build_resource(number, data):
    return b"8BIM" + struct.pack(">HHI", number, 0, len(data)) + data + bytes(len(data) % 2)


def build_photoshop_segment(*resources):
    return build_segment(0xED, b"Photoshop 3.0\0" + b"".join(resources))


def build_iptc(number, *values):
    return build_resource(1028, b"".join(struct.pack(">BBBH", 0x1C, 2, number, len(v)) + v for v in values))


def build_xmp(elements="", attributes=""):
    namespaces = " ".join(f'xmlns:{prefix}="urn:{prefix}"' for prefix in _PREFIXES.split())
    description = f"<rdf:Description {attributes}>{elements}</rdf:Description>"
    return f"<x:xmpmeta {namespaces}><rdf:RDF>{description}</rdf:RDF></x:xmpmeta>".encode()


def build_array(name, *items):
    return f"<{name}><rdf:Bag>{''.join(f'<rdf:li>{item}</rdf:li>' for item in items)}</rdf:Bag></{name}>"


def build_exif(tags, make="Acme", orientation=1):
    """`tags` go into the Exif subdirectory."""
    exif = Image.Exif()
    exif.update({271: make, 274: orientation})
    exif.get_ifd(EXIF_IFD).update(tags)
    return exif.tobytes()


def build_jpeg(**options):
    return encode_with_pillow(create_scene(), "JPEG", **options)


def build_png(texts):
    info = PngImagePlugin.PngInfo()
    for keyword, text in texts.items():
        info.add_text(keyword, text)
    return encode_with_pillow(create_scene(), pnginfo=info)
