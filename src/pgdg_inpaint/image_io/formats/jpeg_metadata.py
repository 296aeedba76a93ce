"""The metadata segments of a JPEG."""

import hashlib
import struct
from collections.abc import Sequence

from PIL.JpegImagePlugin import JpegImageFile

from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.image_io.formats.jpeg_frame import find_color_segments
from pgdg_inpaint.image_io.formats.jpeg_scans import APP0, APP1, APP2, APP13, APP14, COM, Layout, pack_segment
from pgdg_inpaint.image_io.metadata import Metadata, TextField, photoshop
from pgdg_inpaint.image_io.metadata.values import decode_text

XMP_SIGNATURE = b"http://ns.adobe.com/xap/1.0/\0"
ICC_SIGNATURE = b"ICC_PROFILE\0"
MPF_SIGNATURE = b"MPF\0"
_EXIF_SIGNATURE = b"Exif\0\0"
_EXTENDED_XMP_SIGNATURE = b"http://ns.adobe.com/xmp/extension/\0"
_PHOTOSHOP_SIGNATURE = b"Photoshop 3.0\0"
_KNOWN_SIGNATURES = (_EXIF_SIGNATURE, XMP_SIGNATURE, ICC_SIGNATURE, b"JFIF\0", b"Adobe")
_MAX_SEGMENT_SIZE = 65533


def load_segments(
    header: JpegImageFile,
    image: DecodedImage,
    packet: bytes | None,
    skipped_signatures: tuple[bytes, ...] = (),
) -> None:
    """Load the XMP `packet` and the segments of `header` into `image`, except `skipped_signatures`."""
    metadata = image.metadata
    metadata.icc = header.info.get("icc_profile") or b""
    if header.info.get("jfif_unit") in (1, 2):
        metadata.dpi = header.info.get("dpi")
    image.orientation = metadata.load_exif(header.info.get("exif"))
    metadata.load_xmp(packet)
    extended_xmp_parts, resources = [], []
    for marker, content in header.applist:
        if marker == "COM":
            metadata.load_text(TextField("comment", "", decode_text(content), content))
        elif content.startswith(skipped_signatures):
            continue
        elif content.startswith(_PHOTOSHOP_SIGNATURE):
            resources.append(content.removeprefix(_PHOTOSHOP_SIGNATURE))
        elif content.startswith(_EXTENDED_XMP_SIGNATURE):
            extended_xmp_parts.append(content)
        elif content.startswith(b"JFXX") or (content.startswith(b"JFIF\0") and any(content[12:14])):
            metadata.dropped.add("thumbnail")
        elif content.startswith(MPF_SIGNATURE):
            metadata.dropped.add("extra images")
        elif not content.startswith(_KNOWN_SIGNATURES):
            metadata.dropped.add("vendor private data")
    metadata.load_resources(b"".join(resources))
    # Each part of an extended packet begins with a digest, the total length and the part's offset.
    metadata.load_extended_xmp(
        b"".join(part[len(_EXTENDED_XMP_SIGNATURE) + 40 :] for part in sorted(extended_xmp_parts))
    )


def pack_segments(
    metadata: Metadata, layout: Layout, notes: list[str], *, jfif_suffixes: Sequence[bytes] = ()
) -> bytes:
    """Return the segments for `metadata`, with the JFIF and Adobe segments of `layout`.

    The JFIF segment loses its thumbnail. It keeps a suffix that is in `jfif_suffixes`.
    """
    jfif, adobe = find_color_segments(layout)
    segments = []
    if jfif:
        suffix = jfif[14:] if jfif[14:] in jfif_suffixes else b""
        segments.append(pack_segment(APP0, jfif[:12] + b"\0\0" + suffix))
    packet, extension_segments = _split_extended_xmp(metadata)
    for name, prefix, content in (("EXIF", _EXIF_SIGNATURE, metadata.exif), ("XMP", XMP_SIGNATURE, packet)):
        if len(prefix + content) > _MAX_SEGMENT_SIZE:
            notes.append(f"{name} exceeds the JPEG segment size and was dropped")
        elif content:
            segments.append(pack_segment(APP1, prefix + content))
    segments.append(extension_segments)
    icc_parts = _split_content(metadata.icc, len(ICC_SIGNATURE) + 2)
    if len(icc_parts) > 255:
        notes.append("the color profile exceeds 255 JPEG segments and was dropped")
    else:
        for number, part in enumerate(icc_parts, 1):
            segments.append(pack_segment(APP2, ICC_SIGNATURE + bytes([number, len(icc_parts)]) + part))
    for part in _split_content(photoshop.pack_resources(metadata.resources), len(_PHOTOSHOP_SIGNATURE)):
        segments.append(pack_segment(APP13, _PHOTOSHOP_SIGNATURE + part))
    if adobe:
        segments.append(pack_segment(APP14, adobe))
    return b"".join(segments + [pack_segment(COM, comment.raw) for comment in metadata.texts])


def _split_content(content: bytes, prefix_size: int) -> list[bytes]:
    size = _MAX_SEGMENT_SIZE - prefix_size
    return [content[start : start + size] for start in range(0, len(content), size)]


def _split_extended_xmp(metadata: Metadata) -> tuple[bytes, bytes]:
    """Return the main XMP packet, and the segments of the extension that it references by MD5."""
    if b"HasExtendedXMP" not in metadata.xmp:
        return metadata.xmp, b""
    from pgdg_inpaint.image_io.metadata import xmp

    extension = metadata.extended_xmp
    if not extension or not xmp.has_properties(extension):
        return xmp.link_extension(metadata.xmp, None), b""
    digest = hashlib.md5(extension, usedforsecurity=False).hexdigest().upper().encode()
    prefix = _EXTENDED_XMP_SIGNATURE + digest + struct.pack(">I", len(extension))
    size = _MAX_SEGMENT_SIZE - len(prefix) - 4
    segments = (
        pack_segment(APP1, prefix + struct.pack(">I", start) + extension[start : start + size])
        for start in range(0, len(extension), size)
    )
    return xmp.link_extension(metadata.xmp, digest), b"".join(segments)
