"""Each format preserves its pixels outside the mask, and its encoding parameters."""

import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from image_io.helpers import (
    FILL_COLOR,
    build_orientation_exif,
    compute_psnr,
    create_box_mask,
    create_scene,
    encode_heic,
    encode_with_pillow,
    inpaint_file,
    open_image,
    read_oriented,
)
from PIL import Image, ImageCms

from pgdg_inpaint.image_io import read_rgb, write_png
from pgdg_inpaint.image_io.files import read_integer_image

MASK = create_box_mask()
LOSSLESS_VARIANTS = [
    *(("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")),
    *(("TIFF", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16")),
    *(("BMP", mode) for mode in ("1", "L", "P", "RGB", "RGBA")),
    ("WEBP", "RGB"),
    ("WEBP", "RGBA"),
    ("GIF", "P"),
]


def encode_tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def decode_heic(data):
    return np.array(pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False))


def create_random_samples(channel_count, bits=16):
    return np.random.default_rng(0).integers(0, 2**bits, (64, 96, channel_count), np.uint16).squeeze()


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.sampled_from(LOSSLESS_VARIANTS),
    st.integers(1, 40),
    st.integers(2, 40),
    st.integers(1, 8),
    st.integers(0, 999),
)
def test_lossless_format_preserves_pixels_outside_mask(variant, width, height, orientation, seed):
    image_format, mode = variant
    generator = np.random.default_rng(seed)
    rgba = Image.fromarray(generator.integers(0, 256, (height, width, 4), np.uint8))
    image = rgba.convert(mode) if "A" in mode else rgba.convert("RGB").convert(mode.replace("I;16", "L"))
    if mode == "I;16":
        image = Image.fromarray(generator.integers(0, 2**16, (height, width), np.uint16))
    data = encode_with_pillow(
        image, image_format, exif=build_orientation_exif(orientation), lossless=True, exact=True
    )
    comparison_mode = "I" if mode == "I;16" else "CMYK" if mode == "CMYK" else "RGBA"
    before = read_oriented(data, comparison_mode)
    mask = generator.random(before.shape[:2]) < generator.random()
    mask.flat[0], mask.flat[-1] = True, False

    result, notes = inpaint_file(data, mask)

    assert (open_image(result).format, open_image(result).mode, notes) == (
        image_format,
        open_image(data).mode,
        [],
    )
    np.testing.assert_array_equal(read_oriented(result, comparison_mode)[~mask], before[~mask])
    if mode in ("RGB", "RGBA", "CMYK"):
        assert np.abs(read_oriented(result)[mask] - FILL_COLOR).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("image_format", ["JPEG", "AVIF"])
def test_mask_applies_to_displayed_orientation(image_format, orientation):
    data = encode_with_pillow(
        create_scene(), image_format, quality=95, exif=build_orientation_exif(orientation)
    )
    before = read_oriented(data)
    mask = create_box_mask(*before.shape[1::-1])
    assert compute_psnr(read_rgb(data), before) > 45
    for result in (
        inpaint_file(data, mask)[0],
        inpaint_file(data, mask, "PNG")[0],
        inpaint_file(data, mask, "BMP")[0],
    ):
        assert np.median(np.abs(read_oriented(result)[mask] - FILL_COLOR)) <= 3
        assert compute_psnr(read_oriented(result)[~mask], before[~mask]) > 38


@pytest.mark.parametrize("orientation", [3, 6])
def test_heic_orientation_is_applied_once(orientation):
    data = encode_heic(create_scene(), exif=build_orientation_exif(orientation).tobytes(), quality=80)
    before = decode_heic(data)
    mask = create_box_mask(*before.shape[1::-1])
    assert compute_psnr(decode_heic(inpaint_file(data, mask)[0])[~mask], before[~mask]) > 40
    assert compute_psnr(read_oriented(inpaint_file(data, mask, "JPEG")[0])[~mask], before[~mask]) > 38


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_16_bit_png_preserves_samples(channel_count):
    after = imagecodecs.png_decode(
        inpaint_file(imagecodecs.png_encode(create_random_samples(channel_count)))[0]
    )
    np.testing.assert_array_equal(after[~MASK], create_random_samples(channel_count)[~MASK], strict=True)
    if channel_count >= 3:
        assert (after[MASK][:, :3] == FILL_COLOR * 257).all()


@pytest.mark.parametrize(
    ("channel_count", "options"),
    [
        (3, {"photometric": "rgb", "compression": "lzw", "byteorder": ">"}),
        (3, {"photometric": "rgb", "tile": (16, 16), "compression": "zlib", "bigtiff": True}),
        (4, {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (5, {"photometric": "rgb", "extrasamples": ["unassalpha", "unspecified"], "planarconfig": "contig"}),
        (4, {"photometric": "separated"}),
        (1, {"photometric": "miniswhite", "compression": "packbits"}),
    ],
)
def test_16_bit_tiff_preserves_samples_and_layout(channel_count, options):
    data = encode_tiff(create_random_samples(channel_count), **options)
    source, output = (
        tifffile.TiffFile(io.BytesIO(file)).pages.first for file in (data, inpaint_file(data)[0])
    )
    np.testing.assert_array_equal(
        output.asarray()[~MASK], create_random_samples(channel_count)[~MASK], strict=True
    )
    for name in ("photometric", "extrasamples", "compression"):
        assert getattr(output, name) == getattr(source, name)


def test_planar_tiff_stays_planar():
    data = encode_tiff(np.moveaxis(create_scene(), 2, 0), photometric="rgb", planarconfig="separate")
    planes = tifffile.imread(io.BytesIO(inpaint_file(data)[0]))
    np.testing.assert_array_equal(np.moveaxis(planes, 0, 2)[~MASK], create_scene()[~MASK])


def test_tiled_heic_stays_tiled():
    data, known_mask = (
        encode_heic(create_scene(200, 136), tile_size=64, quality=70),
        ~create_box_mask(200, 136),
    )
    result, notes = inpaint_file(data)
    assert compute_psnr(decode_heic(result)[known_mask], decode_heic(data)[known_mask]) >= 40
    assert (pillow_heif.open_heif(io.BytesIO(result)).info["tiling"]["tile_width"], notes) == (64, [])


@pytest.mark.parametrize("bits", [2, 4])
def test_low_depth_gray_png_preserves_bit_depth(bits):
    levels = np.arange(64 * 96, dtype=np.uint8).reshape(64, 96) % 2**bits
    rows = np.packbits(np.unpackbits(levels[..., None], axis=2)[..., -bits:].reshape(64, -1), axis=1)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 96, 64, bits, 0, 0, 0, 0),
        b"IDAT": zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()),
        b"IEND": b"",
    }
    data = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks.items()
    )
    result, _ = inpaint_file(data)
    assert result[24:26] == bytes([bits, 0])
    np.testing.assert_array_equal(read_oriented(result)[~MASK], read_oriented(data)[~MASK])


def test_png_inpainted_with_key_color_stays_opaque():
    pixels = create_scene()
    pixels[-8:] = FILL_COLOR
    result, _ = inpaint_file(encode_with_pillow(pixels, transparency=tuple(FILL_COLOR.tolist())))
    alpha = read_oriented(result, "RGBA")[..., 3]
    assert open_image(result).mode == "RGB"
    assert (alpha[MASK] == 255).all() and (alpha[-8:] == 0).all()


def test_palette_png_preserves_palette_and_transparency():
    pixels = np.dstack([create_scene(), np.full((64, 96), 255, np.uint8)])
    pixels[-8:, :, 3] = 90
    data = encode_with_pillow(Image.fromarray(pixels).quantize(64))
    result, _ = inpaint_file(data)
    assert open_image(result).getpalette() == open_image(data).getpalette()
    np.testing.assert_array_equal(read_oriented(result, "RGBA")[~MASK], read_oriented(data, "RGBA")[~MASK])


def test_cmyk_compositing_matches_black_generation_of_context():
    without_black = Image.fromarray(create_scene()).convert("CMYK")
    assert not np.array(open_image(inpaint_file(encode_with_pillow(without_black, "TIFF"))[0]))[MASK][
        :, 3
    ].any()
    only_black = np.pad(create_scene()[..., :1], ((0, 0), (0, 0), (3, 0)))
    cmyk = np.array(open_image(inpaint_file(encode_tiff(only_black, photometric="separated"))[0]))
    assert np.abs(cmyk[MASK][:, 3] - (255 - FILL_COLOR.max())).max() <= 8


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("image_format", ["WEBP", "AVIF"])
def test_lossy_webp_and_avif_reach_40_db(image_format, mode):
    pixels = np.dstack([create_scene(192, 128), create_scene(192, 128, 1)[..., 0]])[..., : len(mode)]
    data, mask = encode_with_pillow(pixels, image_format, quality=80), create_box_mask(192, 128)
    result, _ = inpaint_file(data)
    assert (open_image(result).format, open_image(result).mode) == (image_format, mode)
    assert compute_psnr(read_oriented(result, mode)[~mask], read_oriented(data, mode)[~mask]) >= 40


def test_lossless_avif_and_heic_stay_lossless():
    result, _ = inpaint_file(imagecodecs.avif_encode(create_scene(), 100))
    np.testing.assert_array_equal(imagecodecs.avif_decode(result)[~MASK], create_scene()[~MASK])
    result, _ = inpaint_file(encode_heic(create_scene(), quality=-1, chroma=444, matrix_coefficients=0))
    np.testing.assert_array_equal(decode_heic(result)[~MASK], create_scene()[~MASK])


@pytest.mark.parametrize("bits", [10, 12])
def test_high_depth_avif_and_heic_preserve_depth_and_transfer(bits):
    samples = create_scene().astype(np.uint16) << (bits - 8)
    hdr = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9}
    avif = imagecodecs.avif_encode(samples, 85, bitspersample=bits, primaries=9, transfer=16, speed=9)
    for data, decode in (
        (avif, imagecodecs.avif_decode),
        (encode_heic(samples, f"RGB;{bits}", **hdr), decode_heic),
    ):
        result, notes = inpaint_file(data)
        assert compute_psnr(decode(result)[~MASK], decode(data)[~MASK], 2**bits - 1) >= 40
        assert (read_integer_image(result).bits, read_integer_image(result).metadata.cicp, notes) == (
            bits,
            (9, 16),
            [],
        )


@pytest.mark.parametrize("target", ["JPEG", "PNG", "WebP", "TIFF", "BMP", "GIF", "AVIF", "HEIC"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "I;16"])
def test_every_mode_converts_to_every_format(mode, target):
    image = Image.fromarray(create_scene(48, 32)).convert(mode.replace("I;16", "L"))
    source = Image.fromarray(np.array(image).astype(np.uint16) * 257) if mode == "I;16" else image
    result, _ = inpaint_file(encode_with_pillow(source, "TIFF"), image_format=target)
    known_mask = ~create_box_mask(48, 32)
    assert read_integer_image(result).format == target
    assert compute_psnr(read_rgb(result)[known_mask], np.array(image.convert("RGB"))[known_mask]) > 28


def test_conversion_reports_loss_of_alpha_and_depth():
    samples = create_random_samples(4)
    samples[-16:, :, 3] = 0
    result, notes = inpaint_file(imagecodecs.png_encode(samples), image_format="JPEG")
    assert "alpha" in notes[0] and "16-bit" in notes[1]
    assert read_oriented(result)[-8:].min() > 250


def test_conversion_drops_icc_profile_of_other_color_space():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    gray = encode_with_pillow(create_scene()[..., 0], icc_profile=profile[:16] + b"GRAY" + profile[20:])
    result, notes = inpaint_file(gray, image_format="WebP")
    assert "icc_profile" not in open_image(result).info and "color profile" in notes[0]


def test_read_rgb_returns_contiguous_uint8_for_16_bit_gray():
    rgb = read_rgb(cv2.imencode(".png", create_scene()[..., 0].astype(np.uint16) * 257)[1].tobytes())
    np.testing.assert_array_equal(rgb, create_scene()[..., [0, 0, 0]], strict=True)
    assert rgb.flags.c_contiguous and rgb.flags.writeable


def test_write_png_accepts_rgb_and_boolean_arrays(tmp_path):
    write_png(tmp_path / "new" / "a.png", create_scene()[::2])
    write_png(tmp_path / "b.png", MASK)
    np.testing.assert_array_equal(read_oriented(tmp_path / "new" / "a.png"), create_scene()[::2])
    np.testing.assert_array_equal(read_oriented(tmp_path / "b.png", "L"), MASK * 255)
