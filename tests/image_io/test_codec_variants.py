"""Unusual JPEG, PNG and TIFF files are read, or rejected as truncated or unsupported."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from image_io.helpers import create_scene, encode_with_pillow, inpaint_file, open_image
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io.files import read_integer_image

EOI = b"\xff\xd9"
TRAILER = b"\0\0\x01\x02\x10\0\0\0Panorama_Info\xff\xc4\x7f" + bytes(60) + b"SEFT"
IMAGE = Image.fromarray(create_scene(200, 129))
JPEGS = {
    "baseline": encode_with_pillow(IMAGE, "JPEG", quality=90),
    "progressive": encode_with_pillow(IMAGE, "JPEG", quality=90, progressive=True),
    "restart markers": encode_with_pillow(IMAGE, "JPEG", restart_marker_rows=1),
    "progressive restart markers": encode_with_pillow(IMAGE, "JPEG", restart_marker_rows=1, progressive=True),
    "gray": encode_with_pillow(IMAGE.convert("L"), "JPEG"),
    "cmyk": encode_with_pillow(IMAGE.convert("CMYK"), "JPEG"),
}


@pytest.mark.parametrize("variant", JPEGS)
@pytest.mark.parametrize("trailer", [b"", TRAILER, bytes(5000)], ids=["none", "vendor", "zeros"])
def test_jpeg_without_eoi_is_read(variant, trailer):
    data = JPEGS[variant][:-2] + trailer
    np.testing.assert_array_equal(read_integer_image(data).pixels, np.atleast_3d(open_image(JPEGS[variant])))
    result, _ = inpaint_file(data)
    assert result.endswith(EOI) and b"Panorama" not in result


@pytest.mark.parametrize("variant", JPEGS)
@pytest.mark.parametrize("suffix", [b"", EOI, TRAILER], ids=["none", "eoi", "trailer"])
def test_jpeg_truncated_in_scan_is_rejected(variant, suffix):
    data = JPEGS[variant]
    for fraction in np.random.default_rng(0).uniform(0.1, 0.9, 25):
        with pytest.raises(InpaintError, match="is truncated"):
            read_integer_image(data[: int(len(data) * fraction)] + suffix)


@pytest.mark.parametrize("variant", ["baseline", "progressive"])
def test_jpeg_with_zeroed_half_is_rejected(variant):
    data = JPEGS[variant]
    with pytest.raises(InpaintError, match="is truncated"):
        read_integer_image(data[: len(data) // 2] + bytes(10 * len(data)))


def test_progressive_jpeg_without_last_scans_is_rejected():
    data = JPEGS["progressive"]
    with pytest.raises(InpaintError, match="is truncated"):
        read_integer_image(data[: data.rindex(b"\xff\xda")] + EOI)


@pytest.mark.parametrize("level", [0, 128])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_with_flat_bottom_is_read(level, progressive):
    for seed in range(12):
        pixels = np.pad(create_scene(512, 16, seed), ((0, 496), (0, 0), (0, 0)), constant_values=level)
        data = encode_with_pillow(pixels, "JPEG", optimize=True, progressive=progressive)
        np.testing.assert_array_equal(read_integer_image(data).pixels, open_image(data))


def build_tiff(tag, value):
    tifffile.imwrite(file := io.BytesIO(), create_scene(), compression="zlib", predictor=True)
    file.seek(0)
    tifffile.TiffFile(file).pages.first.tags[tag].overwrite(value)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "variant"),
    [
        (
            imagecodecs.jpeg_encode(create_scene().astype(np.uint16) * 16, 90, bitspersample=12),
            "12-bit samples",
        ),
        (imagecodecs.jpeg_encode(create_scene(), lossless=True), "lossless coding"),
        (JPEGS["baseline"].replace(b"\xff\xc0", b"\xff\xc5", 1), "hierarchical coding"),
        (build_tiff("Compression", 6), "old-style JPEG"),
        (build_tiff("Compression", 32809), "compression THUNDERSCAN"),
        (build_tiff("PhotometricInterpretation", 8), "CIELAB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_variant_is_not_reported_as_damaged(data, variant):
    with pytest.raises(InpaintError, match=f"unsupported.*{variant}") as error_info:
        read_integer_image(data)
    assert "damaged" not in str(error_info.value)


def test_tiff_with_too_few_channels_is_rejected():
    with pytest.raises(InpaintError, match="expected 4 samples per pixel, got 3"):
        read_integer_image(build_tiff("PhotometricInterpretation", 5))


@pytest.mark.parametrize("compression", [None, "lzw", "packbits"])
@pytest.mark.parametrize("strip_index", [1, 3])
def test_tiff_with_short_strip_is_rejected(compression, strip_index):
    tifffile.imwrite(file := io.BytesIO(), create_scene(), compression=compression, rowsperstrip=20)
    np.testing.assert_array_equal(read_integer_image(file.getvalue()).pixels, create_scene())
    file.seek(0)
    tag = tifffile.TiffFile(file).pages.first.tags["StripByteCounts"]
    tag.overwrite([size // 2 if index == strip_index else size for index, size in enumerate(tag.value)])
    with pytest.raises(InpaintError, match="truncated"):
        read_integer_image(file.getvalue())


def test_tiff_with_missing_strip_is_rejected():
    with pytest.raises(InpaintError, match="is truncated"):
        read_integer_image(build_tiff("ImageLength", 128))


@pytest.mark.parametrize("mode", ["RGB", "P"])
@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"icc\0\0not zlib",
        b"icc\0\0" + zlib.compress(bytes(300))[:-6],
        b"icc\0\0" + zlib.compress(b"junk"),
    ],
)
def test_png_with_invalid_icc_chunk_is_inpainted_without_it(mode, content):
    data = encode_with_pillow(IMAGE.convert(mode))
    chunk = (
        struct.pack(">I", len(content)) + b"iCCP" + content + struct.pack(">I", zlib.crc32(b"iCCP" + content))
    )
    result, notes = inpaint_file(data[:33] + chunk + data[33:])
    assert result == inpaint_file(data)[0] and "invalid ICC profile" in notes[0]
