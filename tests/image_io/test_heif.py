"""HEIC and AVIF keep their color description, losslessness, size and metadata."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from image_io.helpers import (
    compute_psnr,
    create_box_mask,
    create_scene,
    encode_heic,
    encode_with_pillow,
    inpaint_file,
    open_image,
)
from image_io.metadata_builders import EXIF_IFD, build_exif, build_xmp
from PIL import Image, ImageCms

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io.files import read_integer_image
from pgdg_inpaint.image_io.formats.bitstream import read_av1_quantizer
from pgdg_inpaint.image_io.formats.container import Container

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PQ = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9}


def open_heic(data):
    return pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)


def find_nclx(data):
    return struct.unpack_from(">HHH", data.partition(b"colrnclx")[2])


@pytest.mark.parametrize("icc", [None, ICC], ids=["plain", "icc"])
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"chroma": 444, "matrix_coefficients": 0}),
        ("RGB", {"chroma": 444, "matrix_coefficients": 0, "tile_size": 64}),
        ("RGBA", {"chroma": 444, "matrix_coefficients": 0}),
        ("RGB", {"chroma": 420}),
        ("L", {}),
    ],
)
def test_lossless_heic_stays_lossless(mode, options, icc):
    samples = np.dstack([create_scene(200, 136), create_scene(200, 136, 1)])[..., : len(mode)]
    data = encode_heic(samples, mode, quality=-1, icc_profile=icc, **options)
    expected, known_mask = np.array(open_heic(data)), ~create_box_mask(200, 136)
    # The second pass reads a file that has both kinds of color property.
    for _ in range(2):
        data, _ = inpaint_file(data)
        np.testing.assert_array_equal(np.array(open_heic(data))[known_mask], expected[known_mask])
        assert open_heic(data).info.get("icc_profile") == icc


@pytest.mark.parametrize(
    "options", [{}, {"tile_size": 64}, {"enc_params": {"x265:scaling-list": "default", "x265:sar": "5:7"}}]
)
def test_heic_with_icc_keeps_hdr_nclx(options):
    samples = create_scene(200, 136).astype(np.uint16) << 2
    data = encode_heic(samples, "RGB;10", quality=60, icc_profile=ICC, **PQ, **options)
    for _ in range(2):
        assert not read_integer_image(data).lossless
        data, _ = inpaint_file(data)
        assert (find_nclx(data), open_heic(data).info["icc_profile"]) == ((9, 16, 9), ICC)


@pytest.mark.parametrize("seed", range(24))
def test_avif_is_lossless_exactly_if_input_is(seed):
    generator = np.random.default_rng(seed)
    width, height = generator.integers(8, 300, 2).tolist()
    channel_count, bits, is_lossless = seed % 4 + 1, (8, 10, 12)[seed % 3], seed >= 12
    samples = np.dstack([create_scene(width, height), create_scene(width, height, 1)])[..., :channel_count]
    samples = samples.astype(np.uint16) << (bits - 8) if bits > 8 else samples
    quality, tiles = 100 if is_lossless else 70, tuple(generator.integers(0, 3, 2).tolist())
    data = imagecodecs.avif_encode(samples.copy(), quality, speed=10, bitspersample=bits, tilelog2=tiles)
    assert read_integer_image(data).lossless == is_lossless
    before, after = map(imagecodecs.avif_decode, (data, inpaint_file(data)[0]))
    known_mask = ~create_box_mask(width, height)
    assert (after.shape, after.dtype) == (before.shape, before.dtype)
    assert compute_psnr(after[known_mask], before[known_mask], 2**bits - 1) >= (120 if is_lossless else 40)


@pytest.mark.parametrize(("orientation", "expected"), [(3, (78, 52, 12, 8)), (6, (52, 18, 8, 12))])
def test_rotated_heic_without_exif_dimensions_rotates_subject_area(orientation, expected):
    exif = build_exif({37396: (18, 12, 12, 8)}, orientation=orientation)
    (actual := Image.Exif()).load(read_integer_image(encode_heic(create_scene(), exif=exif)).metadata.exif)
    assert (actual[274], actual.get_ifd(EXIF_IFD)[37396]) == (1, expected)


def test_lossy_gray_avif_stays_small():
    data = encode_with_pillow(create_scene(384, 256)[..., 0], "AVIF", quality=50, subsampling="4:0:0")
    assert len(inpaint_file(data)[0]) < 2 * len(data)


@pytest.mark.parametrize("expected", [(2, 2, 6), (1, 13, 1), (9, 16, 9)])
def test_avif_with_icc_keeps_nclx(expected):
    options = dict(zip(("primaries", "transfer", "matrix"), expected, strict=True))
    result, _ = inpaint_file(imagecodecs.avif_encode(create_scene(), 70, speed=10, iccprofile=ICC, **options))
    assert (find_nclx(result), open_image(result).info["icc_profile"]) == (expected, ICC)


def test_avif_keeps_light_level_and_exif():
    exif, light_level = Image.Exif(), struct.pack(">HH", 1000, 400)
    exif[271] = "Acme"
    container = Container(encode_with_pillow(create_scene(), "AVIF", exif=exif))
    container.add_property(b"clli", light_level)
    result, _ = inpaint_file(container.serialize())
    assert b"clli" + light_level in result and open_image(result).getexif()[271] == "Acme"
    if cv2.haveImageWriter(".avif"):
        assert cv2.imdecode(np.frombuffer(result, np.uint8), cv2.IMREAD_COLOR).shape == create_scene().shape


def test_heic_with_invalid_size_is_reported_as_damaged():
    data = encode_heic(create_scene(128, 128), tile_size=64)
    size = b"ispe" + struct.pack(">4xII", 64, 64)
    with pytest.raises(InpaintError, match="damaged"):
        read_integer_image(data.replace(size, b"ispe" + struct.pack(">4xII", 64, 2**30)))


@pytest.mark.parametrize(("item_type", "config_name"), [(b"unci", b"uncC"), (b"vvc1", b"vvcC")])
def test_heif_with_other_codec_is_unsupported(item_type, config_name):
    data = encode_heic(create_scene()).replace(b"hvc1", item_type).replace(b"hvcC", config_name)
    with pytest.raises(InpaintError, match="unsupported variant of HEIF"):
        read_integer_image(data)


@pytest.mark.parametrize("quality", [60, 100])
def test_av1_quantizer_is_read_from_full_sequence_header(quality):
    # Still images have a reduced header, and the first frame of an animation has the full one.
    data = encode_with_pillow(
        create_scene(),
        "AVIF",
        quality=quality,
        save_all=True,
        append_images=[Image.fromarray(create_scene())],
    )
    quantizer = read_av1_quantizer(Container(data).read_coded_item(b"av1C"))
    assert quantizer == 0 if quality == 100 else 10 < quantizer < 150


@pytest.mark.parametrize("word_count", [1, 100, 20000])
def test_avif_preserves_metadata_of_any_size(word_count):
    caption = "a lake " * word_count
    exif, packet = Image.Exif(), build_xmp(f"<dc:description>{caption}</dc:description>")
    exif[270] = caption
    image = open_image(inpaint_file(encode_with_pillow(create_scene(), "AVIF", exif=exif, xmp=packet))[0])
    image.load()
    assert (image.getexif()[270], image.info["xmp"]) == (caption, packet)
