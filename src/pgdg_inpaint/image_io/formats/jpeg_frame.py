"""The frame of a JPEG: its components, quantization tables and grid of MCUs (minimum coded units)."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.image_io.formats.jpeg_scans import APP0, APP14, DQT, DRI, SOS, Layout, pack_segment

Blocks = NDArray[np.int16]
"""(..., 64) quantized DCT coefficients in zigzag order."""
Indices = NDArray[np.intp]
StoredColorSpace = Literal["GRAY", "RGB", "YCbCr", "CMYK", "YCCK"]


class Component(NamedTuple):
    identifier: int
    horizontal_factor: int
    vertical_factor: int
    table_index: int
    table: tuple[int, ...]
    """The 64 quantization steps in zigzag order."""
    slots: slice
    """The positions of the component's blocks in an MCU."""


@dataclass(frozen=True)
class Frame:
    height: int
    width: int
    components: tuple[Component, ...]
    color_space: StoredColorSpace
    restart_interval: int
    """MCUs between the restart markers of the first scan, or 0."""

    @cached_property
    def mcu_shape(self) -> tuple[int, int]:
        """The height and width of an MCU in pixels."""
        return (
            8 * max(component.vertical_factor for component in self.components),
            8 * max(component.horizontal_factor for component in self.components),
        )

    @property
    def grid_shape(self) -> tuple[int, int]:
        """The number of rows and columns of MCUs."""
        return -(-self.height // self.mcu_shape[0]), -(-self.width // self.mcu_shape[1])

    @property
    def mcu_count(self) -> int:
        return self.grid_shape[0] * self.grid_shape[1]

    @property
    def slot_count(self) -> int:
        """The number of blocks in an MCU."""
        return int(self.components[-1].slots.stop)

    def get_subsampling(self, component: Component) -> tuple[int, int]:
        """Return the height and width in pixels of one sample of `component`."""
        height, width = self.mcu_shape
        return height // 8 // component.vertical_factor, width // 8 // component.horizontal_factor

    def get_block_shape(self, component: Component) -> tuple[int, int]:
        """Return the number of rows and columns of the blocks of `component` that overlap the image."""
        sample_height, sample_width = self.get_subsampling(component)
        return -(-self.height // (8 * sample_height)), -(-self.width // (8 * sample_width))

    def pack_header(self, *, is_progressive: bool = False) -> bytes:
        """Return the DQT, SOF and DRI segments of a Huffman-coded frame."""
        tables = {component.table_index: component.table for component in self.components}
        header, marker = b"", 0xC0
        for index, table in tables.items():
            if max(table) > 255:
                # A baseline frame allows only 8-bit tables.
                header, marker = header + pack_segment(DQT, struct.pack(">B64H", 16 + index, *table)), 0xC1
            else:
                header += pack_segment(DQT, bytes([index, *table]))
        content = struct.pack(">BHHB", 8, self.height, self.width, len(self.components))
        for identifier, horizontal_factor, vertical_factor, table_index, *_ in self.components:
            content += bytes([identifier, 16 * horizontal_factor + vertical_factor, table_index])
        header += pack_segment(0xC2 if is_progressive else marker, content)
        return header + (
            pack_segment(DRI, self.restart_interval.to_bytes(2)) if self.restart_interval else b""
        )


def read_frame(layout: Layout) -> Frame:
    """Parse the frame of a JPEG that libjpeg can decode."""
    content = layout.find_contents(layout.frame_marker)[0]
    height, width = struct.unpack_from(">HH", content, 1)
    identifiers, samplings, table_indices = (list(content[start::3]) for start in (6, 7, 8))
    defined_tables: dict[int, tuple[int, ...]] = {}
    tables: dict[int, tuple[int, ...]] = {}
    restart_interval = 0
    for segment in layout.segments:
        if segment.marker == DQT:
            defined_tables.update(_parse_quantization_tables(segment.content))
        elif segment.marker == DRI and not tables:
            restart_interval = int.from_bytes(segment.content)
        elif segment.marker == SOS:
            # A component uses the table that is defined at its first scan.
            for index, identifier in enumerate(identifiers):
                if identifier in segment.content[1:-3:2]:
                    tables.setdefault(index, defined_tables[table_indices[index]])
    if any(table != defined_tables[table_indices[index]] for index, table in tables.items()):
        table_indices = list(range(len(identifiers)))
    components, slot_count = [], 0
    for index, identifier in enumerate(identifiers):
        # The MCU of a single component is one block, whatever its sampling factors.
        horizontal, vertical = divmod(samplings[index], 16) if len(identifiers) > 1 else (1, 1)
        slots = slice(slot_count, slot_count := slot_count + horizontal * vertical)
        components.append(
            Component(identifier, horizontal, vertical, table_indices[index], tables[index], slots)
        )
    return Frame(height, width, tuple(components), _detect_color_space(layout, identifiers), restart_interval)


def _parse_quantization_tables(content: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    position = 0
    while position < len(content):
        is_16_bit, index = divmod(content[position], 16)
        yield index, struct.unpack_from(">64H" if is_16_bit else "64B", content, position + 1)
        position += 129 if is_16_bit else 65


def find_color_segments(layout: Layout) -> tuple[bytes, bytes]:
    """Return the JFIF and Adobe contents that libjpeg infers the color space from. Either may be empty."""
    header_end = next(segment.end for segment in layout.segments if segment.marker == SOS)
    jfif = adobe = b""
    for marker, content, end in layout.segments:
        if end < header_end and marker == APP0 and content.startswith(b"JFIF\0") and len(content) >= 14:
            jfif = content
        elif end < header_end and marker == APP14 and content.startswith(b"Adobe") and len(content) >= 12:
            adobe = content[:12]
    return jfif, adobe


def _detect_color_space(layout: Layout, identifiers: list[int]) -> StoredColorSpace:
    jfif, adobe = find_color_segments(layout)
    if len(identifiers) == 1:
        return "GRAY"
    if len(identifiers) == 4:
        return "YCCK" if adobe and adobe[11] else "CMYK"
    is_rgb = adobe[11] == 0 if adobe else bytes(identifiers) == b"RGB"
    return "RGB" if is_rgb and not jfif else "YCbCr"
