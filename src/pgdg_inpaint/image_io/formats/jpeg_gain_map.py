"""The container of a JPEG with a gain map: Ultra HDR, ISO 21496-1 and Apple's HDR JPEG.

In all three, the gain map is a second JPEG after the primary image, located by an MPF (CIPA DC-007) index.
"""

import re
import struct
from dataclasses import dataclass
from itertools import islice

from pgdg_inpaint.image_io.formats.jpeg_metadata import MPF_SIGNATURE, XMP_SIGNATURE
from pgdg_inpaint.image_io.formats.jpeg_scans import APP1, APP2, EOI, SOI, Layout, pack_segment, read_layout
from pgdg_inpaint.image_io.limits import ImageRejectedError

ISO_SIGNATURE = b"urn:iso:std:iso:ts:21496:-1\0"
# Apple marks a file that has an MPF index with this suffix of the JFIF segment.
APPLE_JFIF_SUFFIX = b"AMPF"
_ISO_VERSION_SIZE = 4
# The versions, flags, two headrooms, and five fractions for each of three channels.
_MAX_ISO_SIZE = 141
_MAX_CANDIDATE_COUNT = 16
_PRIMARY_IMAGE_TYPE = 0x030000


@dataclass(frozen=True)
class GainMap:
    stream: bytes
    """The gain map's JPEG, unfiltered."""
    xmp: bytes
    """A packet with only the parameters of the gain map. Empty if it has none."""
    iso_parameters: bytes
    """The content of the ISO 21496-1 segment after its signature. Empty if there is none."""


def find_gain_map(trailer: bytes) -> tuple[GainMap | None, bytes]:
    """Return the first gain map in `trailer`, the data after the primary image, and `trailer` without it.

    An image is recognized by its own parameters, because metadata editors often leave the MPF offsets stale.
    """
    end = 0
    for match in islice(re.finditer(SOI + b"\xff", trailer), _MAX_CANDIDATE_COUNT):
        if (start := match.start()) < end:
            continue
        try:
            layout = read_layout(trailer[start:])
        except (ImageRejectedError, LookupError, ValueError, struct.error):
            continue
        end = start + layout.scan_ends[-1]
        packet, iso_parameters = _read_parameters(layout)
        if packet or iso_parameters:
            remainder = trailer[:start] + trailer[end:].removeprefix(EOI)
            return GainMap(trailer[start:end] + EOI, packet, iso_parameters), remainder
    return None, trailer


def _read_parameters(layout: Layout) -> tuple[bytes, bytes]:
    from pgdg_inpaint.image_io.metadata.gain_map_xmp import extract_parameters

    packets = (content[len(XMP_SIGNATURE) :] for content in layout.find_contents(APP1, XMP_SIGNATURE))
    contents = (content[len(ISO_SIGNATURE) :] for content in layout.find_contents(APP2, ISO_SIGNATURE))
    # The segment of a primary image has only the versions.
    iso_parameters = next((content for content in contents if len(content) > _ISO_VERSION_SIZE), b"")
    return next(filter(None, map(extract_parameters, packets)), b""), iso_parameters[:_MAX_ISO_SIZE]


def pack_iso_segment(gain_map: GainMap, *, is_primary: bool) -> bytes:
    content = gain_map.iso_parameters[: _ISO_VERSION_SIZE if is_primary else None]
    return pack_segment(APP2, ISO_SIGNATURE + content) if content else b""


def pack_container(segments: bytes, scans: bytes, gain_map_stream: bytes) -> bytes:
    """Return the primary image of `segments` and `scans` with an MPF index, followed by `gain_map_stream`."""
    # A TIFF header and a directory with the version, the image count and the offset of the two entries.
    directory = struct.pack(">4sIH", b"MM\0*", 8, 3) + struct.pack(
        ">HHI4sHHIIHHIII", 0xB000, 7, 4, b"0100", 0xB001, 4, 1, 2, 0xB002, 7, 32, 50, 0
    )
    entry_format = struct.Struct(">IIIHH")
    # Offsets are relative to the TIFF header.
    origin = len(SOI + segments + pack_segment(APP2, MPF_SIGNATURE))
    gain_map_offset = len(directory) + 2 * entry_format.size + len(scans) + len(EOI)
    entries = entry_format.pack(_PRIMARY_IMAGE_TYPE, origin + gain_map_offset, 0, 0, 0)
    entries += entry_format.pack(0, len(gain_map_stream), gain_map_offset, 0, 0)
    index = pack_segment(APP2, MPF_SIGNATURE + directory + entries)
    return b"".join([SOI, segments, index, scans, EOI, gain_map_stream])
