"""JPEG. Encoding rewrites only the DCT blocks that overlap the mask, in the image and in its gain map."""

import io
import re
from copy import copy
from dataclasses import dataclass

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from pgdg_inpaint.image_io.decoded_image import ColorSpace, DecodedImage
from pgdg_inpaint.image_io.formats import jpeg_gain_map, jpeg_metadata, jpeg_scans
from pgdg_inpaint.image_io.formats.fidelity import compute_psnr
from pgdg_inpaint.image_io.formats.jpeg_frame import read_frame
from pgdg_inpaint.image_io.formats.jpeg_gain_map import GainMap
from pgdg_inpaint.image_io.formats.jpeg_scans import APP0, APP2, APP14, EOI, SOI, Layout
from pgdg_inpaint.image_io.limits import ImageRejectedError
from pgdg_inpaint.image_io.metadata import Metadata, icc
from pgdg_inpaint.image_io.pillow import encode_pillow_image, to_pillow

_COLOR_SPACES: dict[int, ColorSpace] = {1: "gray", 3: "rgb", 4: "cmyk"}
_GAIN_MAP = "HDR gain map"
_QUALITIES = (95, 98, 100)
_MIN_PSNR = 45.0
_MAX_ASPECT_RATIO_ERROR = 0.05


@dataclass(frozen=True)
class _Source:
    stream: bytes
    layout: Layout


def decode(data: bytes) -> DecodedImage:
    image, header, trailer = _decode_first_image(data)
    packet, skipped_signatures = header.info.get("xmp"), tuple[bytes, ...]()
    indexes = image.encoding["source"].layout.find_contents(APP2, jpeg_metadata.MPF_SIGNATURE)
    if indexes or b"GainMap" in (packet or b""):
        gain_map, trailer = jpeg_gain_map.find_gain_map(trailer)
        if gain_map:
            from pgdg_inpaint.image_io.metadata.gain_map_xmp import remove_directory

            image.encoding["gain_map"] = gain_map
            image.metadata.format_specific.add(_GAIN_MAP)
            packet = packet and remove_directory(packet)
            skipped_signatures = (jpeg_metadata.MPF_SIGNATURE, jpeg_gain_map.ISO_SIGNATURE)
    jpeg_metadata.load_segments(header, image, packet, skipped_signatures)
    if len(trailer.strip(b"\0\xff")) > 16 or data.endswith(b"SEFT"):
        is_clip = re.search(rb"ftyp(?:mp4|iso|qt)", trailer)
        name = "extra images" if b"\xff\xd8\xff" in trailer else "data after the image"
        image.metadata.dropped.add("motion clip" if is_clip else name)
    return image


def _decode_first_image(data: bytes) -> tuple[DecodedImage, JpegImageFile, bytes]:
    """Return the first image of `data` without metadata, its parsed header, and the data after it."""
    layout = jpeg_scans.read_layout(data)
    end = layout.scan_ends[-1]
    # Some cameras write their trailer directly after the scan, with no EOI.
    trailer = data[end:].removeprefix(EOI)
    stream = data if data[end:] == EOI else data[:end] + EOI
    header = JpegImageFile(io.BytesIO(stream))
    pixels = jpeg_scans.decode_complete_scans(stream, layout)[..., : layout.component_count]
    image = DecodedImage(pixels, _COLOR_SPACES[layout.component_count], lossless=False)
    image.encoding = {"source": _Source(stream, layout)}
    return image, header, trailer


def encode(image: DecodedImage, notes: list[str]) -> bytes:
    layout, scans = _encode_scans(image, notes)
    gain_map: GainMap | None = image.encoding.get("gain_map")
    if gain_map is None and _GAIN_MAP in image.metadata.format_specific:
        notes.append("dropped the HDR gain map, which does not cover the padded image")
    if gain_map is None or (gain_map_stream := _encode_gain_map(image, gain_map, notes)) is None:
        return b"".join([SOI, jpeg_metadata.pack_segments(image.metadata, layout, notes), scans, EOI])

    from pgdg_inpaint.image_io.metadata import gain_map_xmp

    metadata = copy(image.metadata)
    # Apple uses Ultra HDR's namespace too, but not this mandatory parameter.
    if b":HDRCapacityMax" in gain_map.xmp:
        metadata.xmp = gain_map_xmp.add_directory(metadata.xmp, len(gain_map_stream))
    segments = jpeg_metadata.pack_segments(
        metadata, layout, notes, jfif_suffixes=[jpeg_gain_map.APPLE_JFIF_SUFFIX]
    )
    segments += jpeg_gain_map.pack_iso_segment(gain_map, is_primary=True)
    return jpeg_gain_map.pack_container(segments, scans, gain_map_stream)


def _encode_scans(image: DecodedImage, notes: list[str]) -> tuple[Layout, bytes]:
    """Return the layout that declares the color space of `image`, and its tables, frame header and scans."""
    from pgdg_inpaint.image_io.formats.jpeg_huffman import UnsupportedStreamError
    from pgdg_inpaint.image_io.formats.jpeg_splicing import splice_scan

    source: _Source | None = image.encoding.get("source")
    if source is None:
        return _encode_all_blocks(image)
    mask = np.zeros(image.pixels.shape[:2], bool) if image.inpainted_mask is None else image.inpainted_mask
    arguments = (source.stream, source.layout, read_frame(source.layout), image.pixels, mask)
    try:
        return source.layout, splice_scan(*arguments)
    except UnsupportedStreamError:
        from pgdg_inpaint.image_io.formats.jpeg_transcoding import transcode_scans
    try:
        scans = transcode_scans(*arguments)
    except UnsupportedStreamError as error:
        notes.append(f"the whole JPEG was compressed again, because {error}")
        return _encode_all_blocks(image)
    if source.layout.frame_marker in jpeg_scans.ARITHMETIC_FRAMES:
        notes.append("arithmetic coding was converted losslessly to Huffman coding")
    return source.layout, scans


def _encode_all_blocks(image: DecodedImage) -> tuple[Layout, bytes]:
    """Compress every pixel. For a JPEG input, raise the quality until `_MIN_PSNR` holds outside the mask."""
    pillow_image, channel_count = to_pillow(image), image.color_channel_count
    dpi = tuple(min(value, 65535) for value in image.metadata.dpi or (0, 0))
    for quality in _QUALITIES:
        data = encode_pillow_image(pillow_image, "JPEG", quality=quality, subsampling="4:4:4", dpi=dpi)
        if image.format != "JPEG":
            break
        decoded = jpeg_scans.decode_samples(data, channel_count)[..., :channel_count]
        if compute_psnr(image.pixels, decoded, image.inpainted_mask) >= _MIN_PSNR:
            break
    layout = jpeg_scans.read_layout(data)
    start = max(segment.end for segment in layout.segments if segment.marker in (APP0, APP14))
    return layout, data[start : layout.scan_ends[-1]]


def _encode_gain_map(image: DecodedImage, gain_map: GainMap, notes: list[str]) -> bytes | None:
    """Return the JPEG of `gain_map`, inpainted under the mask of `image`, or None if it must be dropped."""
    from pgdg_inpaint.image_io.gain_map_inpainting import inpaint_gain_map

    try:
        gain_image, header, _ = _decode_first_image(gain_map.stream)
    except (ImageRejectedError, OSError, RuntimeError, SyntaxError, ValueError):
        notes.append("dropped the HDR gain map, which is damaged")
        return None
    (height, width, _), (gain_height, gain_width, _) = image.pixels.shape, gain_image.pixels.shape
    # Each side of the gain map may be rounded by a pixel.
    tolerance = _MAX_ASPECT_RATIO_ERROR + 1 / gain_height + 1 / gain_width
    if abs(np.log(gain_height / gain_width * width / height)) > tolerance:
        notes.append("dropped the HDR gain map, whose aspect ratio differs from the image's")
        return None
    if image.inpainted_mask is not None and image.inpainted_mask.any():
        inpaint_gain_map(gain_image, image)
    layout, scans = _encode_scans(gain_image, notes)
    # The profile of a gain map is the color space of the HDR rendition.
    metadata = Metadata(
        xmp=gain_map.xmp, icc=icc.filter_profile(header.info.get("icc_profile") or b"", set())
    )
    segments = jpeg_metadata.pack_segments(metadata, layout, notes)
    return b"".join([SOI, segments, jpeg_gain_map.pack_iso_segment(gain_map, is_primary=False), scans, EOI])
