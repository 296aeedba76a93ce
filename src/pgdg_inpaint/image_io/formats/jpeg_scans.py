"""JPEG scan decoding with truncation checks, because libjpeg silently pads a truncated scan."""

import re
import struct
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import imagecodecs
import numpy as np

from pgdg_inpaint.image_io.decoded_image import Samples
from pgdg_inpaint.image_io.limits import (
    TRUNCATED_MESSAGE,
    ImageRejectedError,
    UnsupportedVariantError,
    check_size,
)

SOI, EOI = b"\xff\xd8", b"\xff\xd9"
DHT, SOS, DQT, DRI = 0xC4, 0xDA, 0xDB, 0xDD
APP0, APP1, APP2, APP13, APP14, COM = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE
MAX_SIDE_LENGTH = 65500
_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xDE, 0xF7} - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_FRAMES, PROGRESSIVE_FRAMES, ARITHMETIC_FRAMES = {0xC0, 0xC1, 0xC9}, {0xC2, 0xCA}, {0xC9, 0xCA}
_UNSUPPORTED_FRAMES = {0xC3: "lossless coding", 0xCB: "lossless coding", 0xF7: "JPEG-LS"}
# Any marker but a restart marker. In a scan, 0xFF is followed by a stuffed zero.
_MARKER_PATTERN = re.compile(rb"\xff[^\0\x01\xd0-\xd7\xff]")
_COLOR_SPACES = {1: "GRAY", 3: "RGBA", 4: "CMYK"}
_MAX_SCAN_COUNT = 1000
_MIN_ZERO_RUN = 256
# Arbitrary entropy-coded data, with every restart marker. A decoder skips it after a complete scan.
_PROBE_DATA = (
    b"".join(bytes(n * 151 % 255 for n in range(510)) + bytes([0xFF, 0xD0 + n]) for n in range(8)) * 2
)


class Segment(NamedTuple):
    marker: int
    content: bytes
    end: int
    """The offset of the byte after the segment. The data of a scan starts there."""


@dataclass
class Layout:
    frame_marker: int
    component_count: int
    scan_ends: list[int]
    segments: list[Segment] = field(default_factory=list)

    def find_contents(self, marker: int, signature: bytes = b"") -> list[bytes]:
        """Return the contents of the segments that have `marker` and start with `signature`."""
        return [
            segment.content
            for segment in self.segments
            if segment.marker == marker and segment.content.startswith(signature)
        ]


def pack_segment(marker: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def read_layout(data: bytes) -> Layout:
    """Parse the markers until every coefficient of every component is fully coded."""
    layout, position = Layout(0, 0, []), 2
    missing_coefficients: dict[int, set[int]] = {}
    while not layout.scan_ends or any(missing_coefficients.values()):
        match = _MARKER_PATTERN.search(data, position)
        if match is None or match[0] == EOI:
            raise ImageRejectedError(TRUNCATED_MESSAGE)
        marker, start = match[0][1], match.end()
        position = start + int.from_bytes(data[start : start + 2])
        if position > len(data) or (marker == SOS and position < start + 8):
            raise ImageRejectedError(TRUNCATED_MESSAGE)
        content = data[start + 2 : position]
        layout.segments.append(Segment(marker, content, position))
        if marker in _FRAME_MARKERS:
            _check_frame(marker, content)
            layout.frame_marker, layout.component_count = marker, content[5]
            missing_coefficients = {component: set(range(64)) for component in content[6::3]}
        elif marker == SOS:
            first, last, approximation = (
                content[-3:] if layout.frame_marker in PROGRESSIVE_FRAMES else (0, 63, 0)
            )
            if approximation % 16 == 0:
                for component in content[1:-3:2]:
                    missing_coefficients[component] -= set(range(first, last + 1))
            match = _MARKER_PATTERN.search(data, position)
            position = match.start() if match else len(data)
            layout.scan_ends.append(position)
            if len(layout.scan_ends) > _MAX_SCAN_COUNT:
                raise ImageRejectedError(f"exceeds the limit of {_MAX_SCAN_COUNT} JPEG scans.")
    # An arithmetic-coded scan cannot be checked for completeness, so it needs its EOI.
    if layout.frame_marker in ARITHMETIC_FRAMES and not data.startswith(EOI, position):
        raise ImageRejectedError(TRUNCATED_MESSAGE)
    return layout


def _check_frame(marker: int, content: bytes) -> None:
    bits, height, width, component_count = struct.unpack_from(">BHHB", content)
    factors = [divmod(sampling, 16) for sampling in content[7::3]]
    if marker not in _SEQUENTIAL_FRAMES | PROGRESSIVE_FRAMES:
        variant = _UNSUPPORTED_FRAMES.get(marker, "hierarchical coding")
    elif bits == 12:
        variant = "12-bit samples"
    elif component_count and component_count not in _COLOR_SPACES:
        variant = f"{component_count} components"
    elif width and not height:
        variant = "height defined after the scan"
    elif any(max(axis) % factor for axis in zip(*factors, strict=True) for factor in axis if factor):
        variant = "fractional chroma subsampling"
    else:
        check_size(width, height)
        if max(width, height) <= MAX_SIDE_LENGTH:
            return
        variant = f"a side over {MAX_SIDE_LENGTH} px"
    raise UnsupportedVariantError("JPEG", variant)


def decode_samples(data: bytes, component_count: int) -> Samples:
    """(H, W, C) samples. RGB has a fourth byte, as in Pillow, which can then encode without a copy."""
    samples = np.atleast_3d(imagecodecs.jpeg_decode(data, outcolorspace=_COLOR_SPACES[component_count]))
    # CMYK is stored inverted.
    return np.invert(samples, out=samples) if component_count == 4 else samples


def decode_complete_scans(data: bytes, layout: Layout) -> Samples:
    """Decode `data`, which ends with its last scan and EOI. Reject a truncated scan."""

    def decode_with_probe_data(scan_ends: list[int]) -> Samples:
        parts = [data[start:end] + _PROBE_DATA for start, end in pairwise([0, *scan_ends])]
        return decode_samples(b"".join([*parts, EOI]), layout.component_count)

    def reads_past_offset(scan_end: int) -> bool:
        return not np.array_equal(samples, decode_with_probe_data([*layout.scan_ends[:-1], scan_end]))

    # An arithmetic decoder reads past the end of a complete scan too.
    if layout.frame_marker in ARITHMETIC_FRAMES:
        return decode_samples(data, layout.component_count)
    end = layout.scan_ends[-1]
    if len(layout.scan_ends) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            probe = pool.submit(decode_with_probe_data, layout.scan_ends)
            samples = decode_samples(data, layout.component_count)
            is_truncated = not np.array_equal(samples, probe.result())
    else:
        samples = decode_samples(data, layout.component_count)
        # Blocks without data are mid-gray, so any other last pixel proves that the scan is complete.
        is_truncated = set(samples[-1, -1, :3].tolist()) <= {127, 128} and reads_past_offset(end)
    if not is_truncated and data.endswith(bytes(_MIN_ZERO_RUN), 0, end):
        # An interrupted copy leaves zeros that are partly decoded. A flat area's zeros are all decoded.
        is_truncated = reads_past_offset(len(data[:end].rstrip(b"\0"))) and not reads_past_offset(end - 16)
    if is_truncated:
        raise ImageRejectedError(TRUNCATED_MESSAGE)
    return samples
