"""Unsupported files are rejected with a message that gives the path and the cause."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from image_io.helpers import create_scene, encode_with_pillow, inpaint_file
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io import limits
from pgdg_inpaint.image_io.files import read_integer_image


def get_rejection_message(tmp_path, data, name="image.png"):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InpaintError) as error_info:
        read_integer_image(tmp_path / name)
    assert str(error_info.value).startswith(str(tmp_path / name)) and "\n" not in str(error_info.value)
    return str(error_info.value).removeprefix(str(tmp_path / name))


@pytest.mark.parametrize("image_format", ["PNG", "GIF", "WEBP", "AVIF", "TIFF"])
def test_multi_frame_file_is_rejected(tmp_path, image_format):
    data = encode_with_pillow(
        create_scene(), image_format, save_all=True, append_images=[Image.fromarray(create_scene(seed=1))]
    )
    assert ("several pages" if image_format == "TIFF" else "animation") in get_rejection_message(
        tmp_path, data
    )


def test_multi_image_heic_is_rejected(tmp_path):
    file, heif_file = io.BytesIO(), pillow_heif.from_pillow(Image.fromarray(create_scene()))
    heif_file.add_from_pillow(Image.fromarray(create_scene(seed=1)))
    heif_file.save(file)
    assert "several pages" in get_rejection_message(tmp_path, file.getvalue())


def test_raw_file_is_rejected_by_suffix_or_contents(tmp_path):
    assert "RAW" in get_rejection_message(tmp_path, encode_with_pillow(create_scene(), "TIFF"), "image.NEF")
    assert "RAW" in get_rejection_message(
        tmp_path, encode_with_pillow(create_scene(), "TIFF", tiffinfo={50706: b"\1\4\0\0"}), "image.tif"
    )
    assert "RAW" in get_rejection_message(tmp_path, b"FUJIFILMCCD-RAW 0201", "image.jpg")


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WebP", "TIFF", "BMP", "GIF", "AVIF", "HEIC"])
def test_truncated_file_is_rejected(tmp_path, image_format):
    data, _ = inpaint_file(encode_with_pillow(create_scene()), image_format=image_format)
    for fraction in (0.02, 0.5, 0.9):
        assert "truncated" in get_rejection_message(tmp_path, data[: int(len(data) * fraction)])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "BMP", "TIFF"])
@pytest.mark.parametrize("side_length", [17000, 60000])
def test_oversized_image_is_rejected_from_header(tmp_path, monkeypatch, image_format, side_length):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limits.MAX_PIXELS)
    data = encode_with_pillow(create_scene(), image_format)
    layout = {"JPEG": ">HH", "PNG": ">II", "BMP": "<II", "TIFF": "<I8xI"}[image_format]
    if image_format == "TIFF":
        data = (
            data[:18]
            + struct.pack("<I", side_length)
            + data[22:30]
            + struct.pack("<I", side_length)
            + data[34:]
        )
    else:
        size_field = struct.pack(layout, *((64, 96) if image_format == "JPEG" else (96, 64)))
        data = data.replace(size_field, struct.pack(layout, side_length, side_length), 1)
    assert "limit of 268 megapixels" in get_rejection_message(tmp_path, data)


def test_float_empty_and_non_image_files_are_rejected(tmp_path):
    float_tiff = io.BytesIO()
    tifffile.imwrite(float_tiff, np.zeros((8, 8), np.float32))
    assert "float32" in get_rejection_message(tmp_path, float_tiff.getvalue())
    assert "empty" in get_rejection_message(tmp_path, b"")
    assert "not an image" in get_rejection_message(tmp_path, b"<html>Not found</html>")


def test_format_is_detected_from_contents(tmp_path):
    (tmp_path / "image.jpg").write_bytes(encode_with_pillow(create_scene(), "WEBP"))
    assert read_integer_image(tmp_path / "image.jpg").format == "WebP"


@pytest.mark.parametrize(("bits", "compression"), [(2, 0), (64, 0), (0, 4), (0, 5), (24, 4), (32, 6)])
def test_valid_bmp_variant_is_unsupported_and_not_damaged(tmp_path, bits, compression):
    header = struct.pack("<IiiHHIIiiII", 40, 4, 4, 1, bits, compression, 128, 2835, 2835, 4, 0)
    message = get_rejection_message(tmp_path, b"BM" + struct.pack("<I4xI", 198, 70) + header + bytes(144))
    assert "unsupported variant of BMP" in message and "damaged" not in message


@pytest.mark.parametrize("mode", ["RGB", "P"])
@pytest.mark.parametrize("missing_byte_count", [1, 4, 12])
def test_png_without_iend_is_accepted(mode, missing_byte_count):
    data = encode_with_pillow(Image.fromarray(create_scene()).convert(mode))
    assert inpaint_file(data[:-missing_byte_count]) == inpaint_file(data)


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_png_truncated_between_idat_chunks_is_rejected(tmp_path, mode):
    data = encode_with_pillow(Image.fromarray(create_scene(640, 480)).convert(mode), compress_level=0)
    assert data.count(b"IDAT") > 1
    assert "truncated" in get_rejection_message(tmp_path, data[: data.rindex(b"IDAT") - 4])


@pytest.mark.parametrize("has_predictor", [False, True])
@pytest.mark.parametrize("missing_byte_count", [1, 2, 600])
def test_tiff_with_short_compressed_strip_is_rejected(tmp_path, has_predictor, missing_byte_count):
    strip = (create_scene()[:32] * np.uint16(257)).tobytes()
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        iter([zlib.compress(strip[:-missing_byte_count]), zlib.compress(strip)]),
        shape=(64, 96, 3),
        dtype=np.uint16,
        rowsperstrip=32,
        compression="zlib",
        predictor=has_predictor,
    )
    assert "truncated" in get_rejection_message(tmp_path, file.getvalue())
