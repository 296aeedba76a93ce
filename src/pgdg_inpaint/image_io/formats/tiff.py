"""TIFF. tifffile decodes and encodes the pixels, and this module merges the other tags into its IFD."""

import io
import math
import struct
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from pgdg_inpaint.image_io.decoded_image import ColorSpace, DecodedImage, Samples, from_depth
from pgdg_inpaint.image_io.limits import (
    MULTI_PAGE_MESSAGE,
    RAW_MESSAGE,
    TRUNCATED_MESSAGE,
    ImageRejectedError,
    UnsupportedVariantError,
    check_size,
)
from pgdg_inpaint.image_io.metadata import exif, photoshop

_COLOR_SPACES: dict[int, ColorSpace] = {
    PHOTOMETRIC.MINISBLACK: "gray",
    PHOTOMETRIC.MINISWHITE: "gray",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
}
_PRESERVED_COMPRESSIONS = {COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.ZSTD}
_BYTE_STREAM_COMPRESSIONS = _PRESERVED_COMPRESSIONS | {COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE}
_XMP, _IPTC, _RESOURCES, _ICC, _DNG_VERSION = 700, 33723, 34377, 34675, 50706
_SUB_IFDS, _LAYERS = 330, 37724
# Tags that describe the sample layout of the input file.
_LAYOUT_TAGS = {254, 255, *range(256, 267), 273, *range(277, 282), 284, 288, 289, 292, 293, 317, 320}
_LAYOUT_TAGS |= {*range(322, 326), *range(338, 342), 347, *range(512, 522), *range(529, 533), 32997, 32998}


def decode(data: bytes) -> DecodedImage:
    tags = exif.parse_tags(data)
    if not tags.entries:
        raise ImageRejectedError(TRUNCATED_MESSAGE)
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        is_mosaic = page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
        if is_mosaic or _DNG_VERSION in page.tags or (page.is_reduced and page.subifds):
            raise ImageRejectedError(RAW_MESSAGE)
        other_pages = (other_page.aspage() for other_page in file.pages[1:])
        is_stack = page.imagedepth > 1 or (file.imagej_metadata or {}).get("images", 1) > 1
        if is_stack or any(not (other_page.is_reduced or other_page.is_mask) for other_page in other_pages):
            raise ImageRejectedError(MULTI_PAGE_MESSAGE)
        check_size(page.imagewidth, page.imagelength)
        if any(sum(span) > len(data) for span in zip(page.dataoffsets, page.databytecounts, strict=False)):
            raise ImageRejectedError(TRUNCATED_MESSAGE)
        image = _read_pixels(page)
    _read_tags(tags, image)
    return image


def _read_pixels(page: tifffile.TiffPage) -> DecodedImage:
    photometric = page.photometric
    if photometric == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        photometric = PHOTOMETRIC.RGB
    bits = page.bitspersample
    color = _COLOR_SPACES.get(photometric)
    if color is None or not isinstance(bits, int) or (color == "palette" and bits > 8):
        photometric_name = getattr(photometric, "name", photometric)
        raise UnsupportedVariantError("TIFF", f"{bits}-bit {photometric_name} samples")
    planes = _decode_planes(page)
    pixels = planes[0] if len(planes) == 1 else np.concatenate(list(planes), axis=2)
    if pixels.dtype.kind in "bu" and bits <= 16:
        pixels = pixels.astype(np.uint8 if bits <= 8 else np.uint16, copy=False)
        pixels = pixels if color == "palette" else from_depth(pixels, bits)
    image = DecodedImage(pixels, color, bits=8 if color == "palette" else bits)
    if pixels.shape[2] < image.color_channel_count:
        raise ValueError(f"expected {image.color_channel_count} samples per pixel, got {pixels.shape[2]}")
    extra_samples = list(page.extrasamples)
    if not extra_samples and pixels.shape[2] == image.color_channel_count + 1:
        extra_samples = [EXTRASAMPLE.UNASSALPHA]
    image.alpha = bool(extra_samples) and extra_samples[0] != EXTRASAMPLE.UNSPECIFIED
    image.premultiplied = image.alpha and extra_samples[0] == EXTRASAMPLE.ASSOCALPHA
    image.encoding = {"photometric": photometric, "compression": page.compression, "planes": len(planes)}
    if color == "palette" and page.colormap is not None:
        table = page.colormap if page.colormap.max() < 256 else page.colormap >> 8
        image.palette = np.vstack([table, np.full(table.shape[1], 255)]).T.astype(np.uint8)
    if photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = ~pixels[..., 0]
    return image


def _decode_planes(page: tifffile.TiffPage) -> Samples:
    compression = getattr(page.compression, "name", page.compression)
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise UnsupportedVariantError("TIFF", f"compression {compression}")
    if page.predictor not in tifffile.TIFF.UNPREDICTORS:
        raise UnsupportedVariantError("TIFF", f"predictor {page.predictor}")
    if page.dtype is None:
        raise UnsupportedVariantError(
            "TIFF", f"{page.bitspersample}-bit samples of format {page.sampleformat}"
        )
    if page.compression in _BYTE_STREAM_COMPRESSIONS and len(page.dataoffsets) < math.prod(page.chunked):
        raise ImageRejectedError(TRUNCATED_MESSAGE)
    try:
        planes = page.asarray(squeeze=False)[:, 0]
    except (NotImplementedError, ImportError) as error:
        raise UnsupportedVariantError("TIFF", f"this layout of compression {compression}") from error
    except (ValueError, RuntimeError) as error:
        # Only the old-style files whose strips are complete JPEG streams can be decoded.
        if page.compression == COMPRESSION.OJPEG:
            raise UnsupportedVariantError("TIFF", "old-style JPEG compression") from error
        raise
    if _has_short_strip(page, planes):
        raise ImageRejectedError(TRUNCATED_MESSAGE)
    return planes


def _has_short_strip(page: tifffile.TiffPage, planes: Samples) -> bool:
    """tifffile pads a short strip silently, so strips that may end in padding are decompressed again."""
    if page.compression not in _BYTE_STREAM_COMPRESSIONS:
        return False
    segment_count = math.prod(page.chunked)
    # A single uncompressed strip is read regardless of its byte count, which some writers set incorrectly.
    if page.is_tiled or page.fillorder != 1 or (segment_count == 1 and page.compression == COMPRESSION.NONE):
        return False
    plane_count, _, height, width, channel_count = page.shaped
    row_size = math.ceil(width * channel_count * page.bitspersample / 8)
    row_counts = [min(page.rowsperstrip, height - top) for top in range(0, height, page.rowsperstrip)]
    # Padding decodes to 0, or to the previous pixel with the horizontal predictor.
    last_samples = planes[:, np.cumsum(row_counts) - 1, -2:, -1]
    may_be_padded = last_samples[..., -1] == (last_samples[..., 0] if page.predictor == 2 else 0)
    may_be_padded |= bool(page.nodata) or page.predictor > 2 or page.bitspersample not in (8, 16)
    file, decompress = page.parent.filehandle, tifffile.TIFF.DECOMPRESSORS[page.compression]
    for offset, size, row_count, needs_check in zip(
        page.dataoffsets, page.databytecounts, row_counts * plane_count, may_be_padded.flat, strict=False
    ):
        # An offset of 0 marks an empty strip of a sparse file.
        if offset and needs_check:
            file.seek(offset)
            if (
                not size
                or len(decompress(file.read(size), out=page.rowsperstrip * row_size)) < row_count * row_size
            ):
                return True
    return False


def _read_tags(tags: exif.Tags, image: DecodedImage) -> None:
    metadata = image.metadata

    def pop_tag(tag: int) -> bytes:
        return tags.entries.pop(tag).value if tag in tags.entries else b""

    metadata.icc = pop_tag(_ICC)
    metadata.load_xmp(pop_tag(_XMP))
    metadata.load_resources(pop_tag(_RESOURCES))
    metadata.load_resources(pop_tag(_IPTC))
    if pop_tag(_LAYERS):
        metadata.dropped.add("layers")
    if pop_tag(_SUB_IFDS) or tags.has_next_directory:
        metadata.dropped.add("thumbnail")
    tags.entries = {tag: entry for tag, entry in tags.entries.items() if tag not in _LAYOUT_TAGS}
    image.orientation = metadata.load_exif(tags.serialize_block(), "TIFF tags")


def encode(image: DecodedImage, notes: list[str]) -> bytes:
    metadata = image.metadata
    source_tags = exif.parse_tags(metadata.exif)
    file = io.BytesIO()
    options = _build_write_options(image)
    tifffile.imwrite(
        file, byteorder=source_tags.order, bigtiff=False, metadata=None, software=False, **options
    )

    tags = exif.parse_tags(file.getvalue())
    tags.children = source_tags.children
    tags.entries |= {tag: entry for tag, entry in source_tags.entries.items() if tag not in _LAYOUT_TAGS}
    if metadata.dpi and metadata.dpi != tags.get_dpi():
        tags.set_dpi(metadata.dpi)
    blocks = {
        _XMP: (1, metadata.xmp),
        _IPTC: (7, photoshop.extract_iptc(metadata.resources)),
        _RESOURCES: (1, photoshop.pack_resources(metadata.resources)),
        _ICC: (7, metadata.icc),
    }
    tags.entries |= {
        tag: exif.Entry(value_type, len(data), data) for tag, (value_type, data) in blocks.items() if data
    }
    # tifffile cannot write EXIF subdirectories, so append a complete IFD and point the header to it.
    file.write(bytes(file.seek(0, io.SEEK_END) % 2))
    start = file.tell()
    file.write(tags.serialize_directory(start))
    file.seek(4)
    file.write(struct.pack(f"{source_tags.order}I", start))
    return file.getvalue()


def _build_write_options(image: DecodedImage) -> dict[str, Any]:
    pixels = image.pixels
    default = next(photometric for photometric, color in _COLOR_SPACES.items() if color == image.color)
    photometric = image.encoding.get("photometric", default)
    if photometric == PHOTOMETRIC.MINISWHITE:
        pixels = np.dstack([~pixels[..., :1], pixels[..., 1:]])
    options: dict[str, Any] = {
        "photometric": photometric,
        "data": pixels > 127 if image.bits == 1 else pixels,
    }
    if pixels.shape[2] == 1:
        options["data"] = options["data"][..., 0]
    else:
        extra_samples = [EXTRASAMPLE.UNSPECIFIED] * (pixels.shape[2] - image.color_channel_count)
        if image.alpha:
            extra_samples[0] = EXTRASAMPLE.ASSOCALPHA if image.premultiplied else EXTRASAMPLE.UNASSALPHA
        options |= {"planarconfig": "contig", "extrasamples": extra_samples}
        if image.encoding.get("planes", 1) > 1:
            options |= {"planarconfig": "separate", "data": np.moveaxis(options["data"], 2, 0)}
    if image.palette is not None:
        options["colormap"] = np.zeros((3, 256), np.uint16)
        options["colormap"][:, : len(image.palette)] = image.palette[:, :3].T * np.uint16(257)
    compression = image.encoding.get("compression")
    if compression not in _PRESERVED_COMPRESSIONS:
        compression = COMPRESSION.ADOBE_DEFLATE
        options["compressionargs"] = {"level": 1}
    supports_predictor = compression not in (COMPRESSION.NONE, COMPRESSION.PACKBITS)
    return options | {
        "compression": compression,
        "predictor": supports_predictor and image.bits > 1 and image.palette is None,
    }
