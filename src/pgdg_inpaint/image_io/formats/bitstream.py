"""The HEVC and AV1 header fields that the decoders do not report. Comments use the standards' field names."""

from collections.abc import Iterator
from typing import NamedTuple

from pgdg_inpaint.image_io.metadata import Metadata

_SPS, _PPS = 33, 34
_SEQUENCE_HEADER, _FRAME_HEADER, _FRAME = 1, 3, 6


class Nclx(NamedTuple):
    """Color code points of ITU-T H.273, in which 2 is unspecified."""

    primaries: int = 2
    transfer: int = 2
    matrix: int = 2

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> "Nclx":
        """Use `metadata.cicp` if set, else unspecified if there is an ICC profile, else sRGB."""
        return cls(*(metadata.cicp or ((2, 2) if metadata.icc else (1, 13))))

    def select_lossy_matrix(self) -> int:
        """Return `matrix` if it is BT.709, BT.601 or BT.2020, which every encoder supports, else BT.601."""
        return self.matrix if self.matrix in (1, 5, 6, 9) else 6


class BitReader:
    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def read(self, bit_count: int = 1) -> int:
        start, self._position = self._position // 8, self._position + bit_count
        end = (self._position + 7) // 8
        if end > len(self._data):
            raise ValueError("truncated header")
        return int.from_bytes(self._data[start:end]) >> (-self._position % 8) & ((1 << bit_count) - 1)

    def read_golomb(self, count: int = 1) -> int:
        """Read `count` unsigned Exp-Golomb codes and return the last."""
        value = 0
        for _ in range(count):
            zero_count = 0
            while not self.read():
                zero_count += 1
            value = (1 << zero_count) - 1 + self.read(zero_count)
        return value


def is_hevc_lossless(config: bytes) -> bool:
    """transquant_bypass_enabled_flag, from an `hvcC` payload (H.265 7.3.2.3)."""
    reader = _find_nal_unit(config, _PPS)
    if reader is None:
        return False
    read, read_golomb = reader.read, reader.read_golomb
    read_golomb(2)
    read(7)
    read_golomb(3)
    read(2)
    read_golomb(read() + 2)  # diff_cu_qp_delta_depth if enabled, and the chroma QP offsets
    return bool(read(4) & 1)


def read_hevc_nclx(config: bytes) -> Nclx:
    """The color description in the VUI, from an `hvcC` payload (H.265 7.3.2.2 and E.2.1)."""
    reader = _find_nal_unit(config, _SPS)
    if reader is None:
        return Nclx()
    read, read_golomb = reader.read, reader.read_golomb
    sub_layer_count = read(8) >> 1 & 7
    read(96)  # profile_tier_level
    if sub_layer_count:
        read(sum([88 * read() + 8 * read() for _ in range(8)]))
    read(read_golomb(2) == 3)  # chroma_format_idc, separate_colour_plane_flag
    read_golomb(2)  # size
    read_golomb(4 * read())  # conformance window
    order_count_bits = read_golomb(3) + 4
    read_golomb(3 * (read() * sub_layer_count + 1) + 6)  # sub-layer ordering, block sizes
    if read() and read():  # scaling_list_data
        for size_id in range(4):
            for _ in range(2 if size_id == 3 else 6):
                read_golomb((16, 64, 65, 65)[size_id] if read() else 1)
    if read(3) & 1:  # pcm_enabled_flag
        read(8)
        read_golomb(2)
        read()
    delta_count = 0
    for index in range(read_golomb()):  # st_ref_pic_set
        if index and read():
            read()
            read_golomb()
            delta_count = sum(read() or read() for _ in range(delta_count + 1))
        else:
            delta_count = read_golomb() + read_golomb()
            for _ in range(delta_count):
                read_golomb()
                read()
    if read():  # long_term_ref_pics_present_flag
        read(read_golomb() * (order_count_bits + 1))
    if not read(3) & 1:  # vui_parameters_present_flag
        return Nclx()
    if read() and read(8) == 255:  # aspect_ratio_idc
        read(32)
    read(read())  # overscan
    return Nclx(read(8), read(8), read(8)) if read() and read(5) & 1 else Nclx()


def _find_nal_unit(config: bytes, expected_type: int) -> BitReader | None:
    reader = BitReader(config[22:])
    for _ in range(reader.read(8)):
        unit_type = reader.read(8) & 0x3F
        for _ in range(reader.read(16)):
            size = reader.read(16)
            unit = reader.read(8 * size).to_bytes(size)
            if unit_type == expected_type:
                return BitReader(unit[2:].replace(b"\0\0\3", b"\0\0"))
    return None


def read_av1_quantizer(data: bytes) -> int | None:
    """base_q_idx of a key frame: 0 if lossless, up to 255 (AV1 5.5, 5.9). None for video-only features."""
    units = dict(reversed(list(_iter_obus(data))))
    read = BitReader(units[_SEQUENCE_HEADER]).read
    is_full_header = not read(5) & 1
    if not is_full_header:
        read(5)
    elif read():  # timing_info_present_flag
        return None
    else:
        has_display_delay = read()
        for _ in range(read(5) + 1):  # operating points
            read(read(17) & 31 > 7)
            read(4 * read(has_display_delay))
    width_bits, height_bits = read(4) + 1, read(4) + 1
    width, height = read(width_bits) + 1, read(height_bits) + 1
    if read(is_full_header):  # frame_id_numbers_present_flag
        return None
    superblock_size = 128 if read(3) & 4 else 64
    screen_content, integer_mv, order_hint_bits = 2, 2, 0  # 2: selected per frame
    if is_full_header:
        has_order_hint = read(5) & 1
        read(2 * has_order_hint)
        screen_content = 2 if read() else read()
        integer_mv = 2 if not screen_content or read() else read()
        order_hint_bits = has_order_hint and read(3) + 1
    has_superres = read()

    read = BitReader(units.get(_FRAME) or units[_FRAME_HEADER]).read
    if is_full_header and read(4) != 1:  # not a shown key frame
        return None
    updates_cdf = not read()
    if screen_content == 2:
        screen_content = read()
    read(screen_content and integer_mv == 2)
    overrides_size = read(is_full_header)
    read(order_hint_bits)
    if overrides_size or read(has_superres):
        return None
    read(32 * read())  # render_size
    read(screen_content)  # allow_intrabc
    read(is_full_header and updates_cdf)
    if not read():  # uniform_tile_spacing_flag
        return None
    columns, rows = -(-width // superblock_size), -(-height // superblock_size)
    columns_log2 = _ceil_log2(columns * superblock_size, 4096)
    while columns_log2 < _ceil_log2(min(columns, 64)) and read():
        columns_log2 += 1
    rows_log2 = max(_ceil_log2(columns * rows * superblock_size**2, 4096 * 2304) - columns_log2, 0)
    while rows_log2 < _ceil_log2(min(rows, 64)) and read():
        rows_log2 += 1
    if columns_log2 + rows_log2:
        read(columns_log2 + rows_log2 + 2)
    return read(8)


def _iter_obus(data: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position < len(data):
        header = data[position]
        position += 2 if header & 4 else 1
        size = 0 if header & 2 else len(data)
        for shift in range(0, 56 if header & 2 else 0, 7):  # leb128
            size |= (data[position] & 0x7F) << shift
            position += 1
            if data[position - 1] < 0x80:
                break
        yield header >> 3 & 15, data[position : position + size]
        position += size


def _ceil_log2(value: int, unit: int = 1) -> int:
    return ((value - 1) // unit).bit_length()
