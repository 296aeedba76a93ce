"""A JPEG is rewritten only in the DCT blocks that overlap the mask."""

import re
from dataclasses import replace
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
from image_io.helpers import (
    FILL_COLOR,
    build_orientation_exif,
    compute_psnr,
    create_box_mask,
    create_constant_regions,
    create_scene,
    encode_with_pillow,
    inpaint_file,
    open_image,
    read_oriented,
)
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.core.types import InpaintedRegion
from pgdg_inpaint.image_io import formats
from pgdg_inpaint.image_io.compositing import composite_regions
from pgdg_inpaint.image_io.decoded_image import apply_exif_orientation
from pgdg_inpaint.image_io.files import encode_image, read_integer_image
from pgdg_inpaint.image_io.formats.jpeg_frame import read_frame
from pgdg_inpaint.image_io.formats.jpeg_huffman import UnsupportedStreamError
from pgdg_inpaint.image_io.formats.jpeg_scans import DHT, DRI, EOI, SOI, pack_segment, read_layout
from pgdg_inpaint.image_io.formats.jpeg_splicing import splice_scan
from pgdg_inpaint.image_io.formats.jpeg_transcoding import read_blocks, transcode_scans, write_blocks
from pgdg_inpaint.image_io.padding import pad_image

JPEG = formats.FORMATS_BY_NAME["JPEG"]
WIDTH, HEIGHT = 131, 101
SCENE = create_scene(WIDTH, HEIGHT)
MASK = create_box_mask(WIDTH, HEIGHT)
CMYK = np.dstack([SCENE, create_scene(WIDTH, HEIGHT, 1)[..., 0] // 2 + 127])


def encode_jpeg(pixels=SCENE, **options):
    return encode_with_pillow(pixels, "JPEG", **{"quality": 90} | options)


def remove_huffman_tables(data):
    for content in read_layout(data).find_contents(DHT):
        data = data.replace(pack_segment(DHT, content), b"")
    return data


VARIANTS = {
    **{
        name: imagecodecs.jpeg_encode(SCENE, 90, subsampling=name)
        for name in ("444", "422", "420", "440", "411")
    },
    "optimized": encode_jpeg(optimize=True),
    "progressive": encode_jpeg(progressive=True),
    "progressive 422 restart": encode_jpeg(progressive=True, subsampling=1, restart_marker_blocks=5),
    "restart rows": encode_jpeg(restart_marker_rows=1),
    "restart blocks": encode_jpeg(restart_marker_blocks=2),
    "optimized restart": encode_jpeg(restart_marker_blocks=7, optimize=True),
    "implicit tables": remove_huffman_tables(encode_jpeg()),
    "quality 100": encode_jpeg(quality=100),
    "16-bit tables": encode_jpeg(quality=-1, qtables=[[3] * 63 + [300]] * 2),
    "gray": encode_jpeg(SCENE[..., 0]),
    "gray 2x2": encode_jpeg(SCENE[..., 0], subsampling=2),
    "progressive gray": encode_jpeg(SCENE[..., 0], progressive=True),
    "rgb": encode_jpeg(keep_rgb=True),
    "cmyk": encode_jpeg(Image.fromarray(SCENE).convert("CMYK")),
    "progressive cmyk": encode_jpeg(Image.fromarray(SCENE).convert("CMYK"), progressive=True),
    "ycck": imagecodecs.jpeg_encode(CMYK, 90, colorspace="CMYK", outcolorspace="YCCK", subsampling="420"),
}


def decode_components(data):
    """Return libjpeg's samples without color conversion or chroma interpolation."""
    color_space = read_frame(read_layout(data)).color_space
    return np.atleast_3d(
        imagecodecs.jpeg8_decode(
            data, colorspace=color_space, outcolorspace=color_space, fancyupsampling=False
        )
    )


def read_coefficients(data):
    layout = read_layout(data)
    return read_blocks(data, layout, read_frame(layout))


def assert_unmasked_blocks_equal(result, data, mask):
    actual, expected = decode_components(result), decode_components(data)
    layers = open_image(data).layer
    for index, (_, horizontal, vertical, _) in enumerate(layers):
        rows = np.arange(mask.shape[0]) // (8 * max(layer[2] for layer in layers) // vertical)
        columns = np.arange(mask.shape[1]) // (8 * max(layer[1] for layer in layers) // horizontal)
        labels = rows[:, None] * mask.shape[1] + columns
        is_unmasked = ~np.isin(labels, labels[mask])
        np.testing.assert_array_equal(actual[is_unmasked, index], expected[is_unmasked, index])


@pytest.mark.parametrize("variant", VARIANTS)
def test_jpeg_variant_changes_only_masked_blocks(variant):
    data = VARIANTS[variant]
    mask = MASK.copy()
    mask[-1, -1] = mask[0, 0] = mask[70, 100:] = True
    result, notes = inpaint_file(data, mask)
    assert notes == []
    assert_unmasked_blocks_equal(result, data, mask)
    source, output = open_image(data), open_image(result)
    assert (output.mode, output.quantization) == (source.mode, source.quantization)
    assert output.layer == source.layer or variant == "gray 2x2"
    for key in ("progressive", "adobe_transform", "jfif"):
        assert output.info.get(key) == source.info.get(key)
    assert read_layout(result).find_contents(DRI)[:1] == read_layout(data).find_contents(DRI)[:1]
    expected = FILL_COLOR @ [0.299, 0.587, 0.114] if "gray" in variant else FILL_COLOR
    assert np.median(np.abs(read_oriented(result)[MASK] - expected)) <= 3
    is_far = ~dilate_mask(mask, 4)
    assert compute_psnr(np.array(output)[is_far], np.array(source)[is_far]) > 42


@pytest.mark.parametrize("variant", VARIANTS)
def test_jpeg_without_mask_keeps_every_pixel(variant):
    result, _ = encode_image(read_integer_image(VARIANTS[variant]), JPEG)
    np.testing.assert_array_equal(open_image(result), open_image(VARIANTS[variant]))


def test_arithmetic_jpeg_is_converted_losslessly():
    data = (Path(__file__).parents[1] / "fixtures" / "arithmetic.jpg").read_bytes()
    mask = create_box_mask(*open_image(data).size)
    result, notes = inpaint_file(data, mask)
    assert_unmasked_blocks_equal(result, data, mask)
    assert read_layout(result).frame_marker == 0xC2 and "Huffman" in notes[0]


@pytest.mark.parametrize("quality", [5, 60, 99, 100])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_with_clipped_samples_changes_only_masked_blocks(quality, progressive):
    pixels = np.random.default_rng(0).integers(0, 2, (HEIGHT, WIDTH, 3), np.uint8) * 255
    pixels[:, 64:] = pixels[:, 64:, :1]
    data = encode_jpeg(pixels, quality=quality, progressive=progressive, subsampling=0)
    result, notes = inpaint_file(data)
    assert notes == []
    assert_unmasked_blocks_equal(result, data, MASK)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_oriented_jpeg_changes_only_masked_blocks(orientation):
    data = encode_jpeg(exif=build_orientation_exif(orientation))
    mask = apply_exif_orientation(MASK, orientation)
    result, _ = inpaint_file(data, mask)
    assert_unmasked_blocks_equal(result, data, MASK)
    assert np.median(np.abs(read_oriented(result)[mask] - FILL_COLOR)) <= 3


@pytest.mark.parametrize("variant", ["420", "progressive", "restart blocks"])
def test_repeated_edits_accumulate_no_loss(variant):
    result = data = VARIANTS[variant]
    union = np.zeros_like(MASK)
    for shift in range(0, 40, 5):
        union |= (mask := np.roll(MASK, shift, axis=1))
        result, _ = inpaint_file(result, mask)
    assert_unmasked_blocks_equal(result, data, union)


def test_encoding_leaves_image_unchanged():
    image = read_integer_image(VARIANTS["420"])
    composite_regions(image, create_constant_regions(MASK))
    pixels, result = image.pixels.copy(), encode_image(image, JPEG)
    assert encode_image(image, JPEG) == result
    np.testing.assert_array_equal(image.pixels, pixels)


@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 1}, {"subsampling": 0}, {"progressive": True}], ids=str
)
@pytest.mark.parametrize("box", [np.s_[21:44, 33:58], np.s_[85:, 117:], np.s_[96:, 5:40]], ids=str)
def test_rewritten_blocks_and_padding_do_not_depend_on_object(options, box):
    mask = np.zeros_like(MASK)
    mask[box] = True
    results = []
    for color in ((255, 0, 0), (0, 60, 255)):
        pixels = np.full_like(SCENE, 120)
        pixels[mask] = color
        results.append(read_all_samples(inpaint_file(encode_jpeg(pixels, quality=100, **options), mask)[0]))
    assert np.abs(results[0] - results[1]).max() <= 4


def read_all_samples(data):
    """Decode a sequential copy of the padding too, by declaring a size of whole MCUs."""
    layout = read_layout(data)
    frame = read_frame(layout)
    if layout.frame_marker == 0xC2:
        data = SOI + write_blocks(frame, read_coefficients(data), is_progressive=False) + EOI
    height, width = np.multiply(frame.grid_shape, frame.mcu_shape).tolist()
    size_start = data.index(b"\xff\xc0") + 5
    return decode_components(
        data[:size_start] + height.to_bytes(2) + width.to_bytes(2) + data[size_start + 4 :]
    ).astype(int)


@pytest.mark.parametrize("seed", range(12))
def test_splicing_matches_transcoding_on_large_scans(seed):
    generator = np.random.default_rng(seed)
    width, height = generator.integers(500, 800, 2).tolist()
    pixels = cv2.add(
        create_scene(width, height, seed), generator.integers(0, 40, (height, width, 3), np.uint8)
    )
    if seed % 2:
        pixels[100:400] = 255
    options = [
        {},
        {"subsampling": 0},
        {"keep_rgb": True},
        {"restart_marker_rows": 9},
        {"restart_marker_blocks": 1},
        {},
    ]
    data = encode_jpeg(pixels[..., 0] if seed % 6 == 5 else pixels, quality=95, **options[seed % 6])
    mask = generator.random((height, width)) < 1e-3
    mask[generator.integers(20, height) if seed < 9 else height :] = False
    layout = read_layout(data)
    arguments = (data, layout, read_frame(layout), ~read_integer_image(data).pixels, mask)
    spliced, transcoded = (SOI + rewrite(*arguments) + EOI for rewrite in (splice_scan, transcode_scans))
    np.testing.assert_array_equal(read_coefficients(spliced), read_coefficients(transcoded))
    assert_unmasked_blocks_equal(spliced, data, mask)
    unchanged = splice_scan(*arguments[:-1], np.zeros_like(mask))
    assert unchanged.endswith(data[layout.segments[-1].end : -2])


def test_splicing_codes_rare_symbols_with_optimized_tables():
    data = encode_jpeg(create_scene(640, 480), quality=95, optimize=True)
    image, layout = read_integer_image(data), read_layout(data)
    mask = create_box_mask(640, 480)
    image.pixels[mask] = np.roll(image.pixels, (5, 3), (0, 1))[mask]
    result = SOI + splice_scan(data, layout, read_frame(layout), image.pixels, mask) + EOI
    assert_unmasked_blocks_equal(result, data, mask)
    assert compute_psnr(read_oriented(result)[mask], image.pixels[mask]) > 38


def test_texture_in_flat_optimized_jpeg_gets_new_tables():
    data = encode_jpeg(np.full_like(SCENE, 200), optimize=True)
    image, layout = read_integer_image(data), read_layout(data)
    composite_regions(image, [InpaintedRegion(np.s_[:, :], MASK, SCENE / np.float32(255))])
    with pytest.raises(UnsupportedStreamError):
        splice_scan(data, layout, read_frame(layout), image.pixels, MASK)
    result, _ = encode_image(image, JPEG)
    assert_unmasked_blocks_equal(result, data, MASK)
    assert compute_psnr(read_oriented(result)[MASK], SCENE[MASK]) > 28


def test_frame_with_over_ten_blocks_per_mcu_has_one_scan_per_component():
    frame = read_frame(read_layout(VARIANTS["444"]))
    slots = (slice(0, 12), slice(12, 13), slice(13, 14))
    components = [
        component._replace(slots=span) for component, span in zip(frame.components, slots, strict=True)
    ]
    components[0] = components[0]._replace(horizontal_factor=4, vertical_factor=3)
    frame = replace(frame, components=tuple(components))
    blocks = np.random.default_rng(0).integers(-1, 2, (frame.mcu_count, 14, 64), np.int16)
    data = SOI + write_blocks(frame, blocks, is_progressive=False) + EOI
    result, notes = inpaint_file(data)
    assert notes == [] and len(read_layout(result).scan_ends) == 3
    assert_unmasked_blocks_equal(result, data, MASK)


@pytest.mark.parametrize("variant", ["420", "restart blocks", "progressive"])
def test_corrupt_scan_is_rejected_or_inpainted(variant):
    generator, inpainted_count = np.random.default_rng(0), 0
    start = re.search(b"\xff\xda", VARIANTS[variant]).end() + 12
    for _ in range(20):
        data = bytearray(VARIANTS[variant])
        data[generator.integers(start, len(data) - 2)] = generator.integers(256)
        try:
            result, _ = inpaint_file(bytes(data))
        except InpaintError:
            continue
        inpainted_count += 1
        assert np.median(np.abs(read_oriented(result)[MASK] - FILL_COLOR)) <= 3
    assert inpainted_count >= 10


def test_jpeg_of_maximum_width_is_compressed_again_with_note():
    data = encode_jpeg(np.tile(SCENE[:4, :, 0], 500), progressive=True)
    result, notes = encode_image(read_integer_image(data), JPEG)
    assert "compressed again" in notes[0] and compute_psnr(read_oriented(result), read_oriented(data)) >= 45


@pytest.mark.parametrize("variant", ["420", "gray", "cmyk"])
def test_padded_jpeg_reaches_45_db(variant):
    result, _ = encode_image(pad_image(read_integer_image(VARIANTS[variant]), 3, 5, 0, 0), JPEG)
    assert compute_psnr(np.array(open_image(result))[5:, 3:], np.array(open_image(VARIANTS[variant]))) >= 45
