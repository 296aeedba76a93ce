"""The mask parser: classification and parsing of every mask kind."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from image_io.helpers import (
    build_orientation_exif,
    create_box_mask,
    create_scene,
    encode_with_pillow,
    open_image,
    write_image,
)
from PIL import Image, ImageDraw, ImageFont, ImageOps

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.image_io.files import read_image, read_integer_image
from pgdg_inpaint.masks import (
    MaskKind,
    ParseOptions,
    convert_to_mask,
    parse_erased_image,
    parse_mask,
    read_mask,
)

IMAGE = create_scene(192, 128)
MASK = create_box_mask(192, 128)
WHITE_MASK = MASK * np.uint8(255)


def parse_encoded_mask(mask, polarity=None, image=IMAGE):
    data = mask if isinstance(mask, bytes) else encode_with_pillow(mask)
    return parse_mask(
        read_image(data),
        "mask.png",
        ParseOptions(polarity),
        read_integer_image(encode_with_pillow(image)),
        "image.png",
    )


def parse_to_array(mask, polarity=None, image=IMAGE):
    return parse_encoded_mask(mask, polarity, image).mask


def paint_mask(color, background=0):
    return np.where(MASK[..., None], color, background).astype(np.uint8)


def compute_iou(actual, expected=MASK):
    return (actual & expected).sum() / (actual | expected).sum()


def encode_tiff(samples):
    file = io.BytesIO()
    tifffile.imwrite(file, samples)
    return file.getvalue()


LOSSLESS_MASKS = {
    "one bit": MASK,
    "eight bits": WHITE_MASK,
    "sixteen bits": MASK * np.uint16(65535),
    "255 in sixteen bits": MASK * np.uint16(255),
    "0 and 1": MASK * np.uint8(1),
    "0 and 1 in sixteen bits": MASK * np.uint16(1),
    "floats": encode_tiff(MASK * np.float32(1)),
    "thirty-two bits": encode_tiff(MASK * np.int32(1)),
    "palette": encode_with_pillow(Image.fromarray(paint_mask((128, 0, 0))).quantize(2)),
    "grays": paint_mask((200, 200, 200), 30),
    "dim blue": paint_mask((0, 0, 12)),
    "opaque alpha": paint_mask((255, 255, 255, 255), (0, 0, 0, 255)),
    "nearly opaque alpha": np.dstack([paint_mask((255, 0, 0)), 255 - IMAGE[..., 0] // 64]),
    "transparent margin": np.dstack([paint_mask((255, 0, 0)), np.pad(np.full((124, 188), 255, np.uint8), 2)]),
    "black on transparent layer": paint_mask((0, 0, 0, 255)),
    "white on transparent layer": paint_mask((255, 255, 255, 255), (255, 255, 255, 0)),
    "faint red on transparent layer": paint_mask((255, 0, 0, 60)),
    "black layer erased": paint_mask(0, (0, 0, 0, 255)),
    "image erased": np.dstack([paint_mask(0, IMAGE), ~WHITE_MASK]),
    "image erased, colors kept": np.dstack([IMAGE, ~WHITE_MASK]),
    "image scribbled red": paint_mask((255, 0, 0), IMAGE),
    "image scribbled white": paint_mask(255, IMAGE),
    "image scribbled black": paint_mask(0, IMAGE),
    "twice the size": WHITE_MASK.repeat(2, 0).repeat(2, 1),
}


@pytest.mark.parametrize("name", LOSSLESS_MASKS)
def test_parse_mask_is_exact_for_lossless_encodings(name):
    np.testing.assert_array_equal(parse_to_array(LOSSLESS_MASKS[name]), MASK, strict=True)


LOSSY_MASKS = {
    "JPEG noise": encode_with_pillow(WHITE_MASK, "JPEG", quality=30),
    "dim JPEG": encode_with_pillow(paint_mask((50, 0, 0)), "JPEG", quality=85),
    "half the size": WHITE_MASK[::2, ::2],
    "scribbled JPEG": encode_with_pillow(paint_mask((255, 0, 0), IMAGE), "JPEG", quality=80),
    "scribbled and reduced": cv2.resize(
        paint_mask((255, 0, 0), IMAGE), (144, 96), interpolation=cv2.INTER_AREA
    ),
    "highlighter": encode_with_pillow(paint_mask(IMAGE * 0.6 + (102, 102, 0), IMAGE), "JPEG", quality=90),
    "scribbled in another color space": paint_mask((0, 0, 255), np.clip(IMAGE * (1.1, 1, 0.9), 0, 255)),
}


@pytest.mark.parametrize("name", LOSSY_MASKS)
def test_parse_mask_has_high_iou_for_lossy_encodings(name):
    assert compute_iou(parse_to_array(LOSSY_MASKS[name])) > 0.88


@pytest.mark.parametrize("second_color", [(255, 0, 0), (60, 0, 0)])
def test_parse_mask_includes_second_stroke_color(second_color):
    mask, expected = paint_mask((255, 255, 255)), MASK.copy()
    mask[90:110, 120:160], expected[90:110, 120:160] = second_color, True
    np.testing.assert_array_equal(parse_to_array(mask), expected)


def test_parse_mask_keeps_thin_line_when_downscaling():
    mask = np.zeros((512, 768), np.uint8)
    mask[201, 100:600] = 255
    assert parse_to_array(mask)[50, 25:150].all()


def test_parse_mask_does_not_classify_mask_of_dark_image_as_copy():
    dark_image = IMAGE // 40
    dark_image[30:50, 50:80] = 255
    assert (
        compute_iou(parse_to_array(encode_with_pillow(WHITE_MASK, "JPEG", quality=60), image=dark_image))
        > 0.97
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_mask_applies_exif_orientation(tmp_path, orientation):
    path = write_image(tmp_path / "mask.png", WHITE_MASK, exif=build_orientation_exif(orientation))
    np.testing.assert_array_equal(read_mask(path), np.array(ImageOps.exif_transpose(open_image(path))) > 0)


def test_parse_mask_rejects_different_aspect_ratio():
    with pytest.raises(InpaintError, match=r"mask.png is 128x192 but image.png is 192x128"):
        parse_to_array(WHITE_MASK.T.copy())


@pytest.mark.parametrize(
    "mask",
    [
        ~WHITE_MASK,
        paint_mask((255, 0, 0), 255),
        paint_mask(0, (255, 255, 255, 255)),
        np.dstack([IMAGE, WHITE_MASK]),
    ],
)
def test_parse_mask_requires_polarity_for_ambiguous_mask(mask):
    with pytest.raises(InpaintError, match=r"mask.png .* --hole"):
        parse_to_array(mask)
    black, white = parse_to_array(mask, "black"), parse_to_array(mask, "white")
    np.testing.assert_array_equal(black, ~white)
    np.testing.assert_array_equal(white, MASK if mask[0, 0].size == 4 and not mask[0, 0, 3] else ~MASK)


def test_parse_mask_accepts_large_hole_without_polarity():
    mask = np.zeros((128, 192), np.uint8)
    mask[:75] = 255
    np.testing.assert_array_equal(parse_to_array(mask), mask > 0)
    np.testing.assert_array_equal(parse_to_array(mask, "black"), mask == 0)


@pytest.mark.parametrize(
    ("mask", "reason"),
    [
        (IMAGE, "no marks"),
        (encode_with_pillow(IMAGE, "JPEG", quality=70), "no marks"),
        (create_scene(192, 128, seed=5), "unrelated image"),
        (create_scene(192, 128, seed=5)[..., 0], "unrelated image"),
        (np.dstack([create_scene(192, 128, seed=5), ~WHITE_MASK]), "unrelated image"),
    ],
    ids=range(5),
)
def test_parse_mask_rejects_natural_image(mask, reason):
    with pytest.raises(InpaintError, match=f"mask.png .*{reason}"):
        parse_to_array(mask)


def test_parse_mask_returns_empty_mask_for_faint_noise():
    assert not parse_to_array(np.random.default_rng(0).integers(0, 4, (128, 192), np.uint8)).any()
    assert not parse_to_array(np.zeros((128, 192, 4), np.uint8)).any()


def test_parse_erased_image_selects_transparent_pixels_and_rejects_cutout():
    erased = read_integer_image(encode_with_pillow(np.dstack([IMAGE, ~WHITE_MASK])))
    np.testing.assert_array_equal(parse_erased_image(erased, "a.png", None).mask, MASK)
    with pytest.raises(InpaintError, match=r"a.png .*cutout"):
        parse_erased_image(
            read_integer_image(encode_with_pillow(np.dstack([IMAGE, WHITE_MASK]))), "a.png", None
        )


@pytest.mark.parametrize(
    "mask",
    [MASK, WHITE_MASK, MASK * 1, MASK * 1.0, MASK * 255.0, WHITE_MASK[..., None], Image.fromarray(MASK)],
)
def test_convert_to_mask_accepts_arrays_and_pillow_images(mask):
    np.testing.assert_array_equal(convert_to_mask(mask), MASK, strict=True)


def test_convert_to_mask_accepts_inverted_mask_only_as_boolean():
    np.testing.assert_array_equal(convert_to_mask(~MASK), ~MASK)
    with pytest.raises(InpaintError, match="boolean array"):
        convert_to_mask(~WHITE_MASK)


@pytest.mark.parametrize("mask", ["mask.png", np.zeros(5), np.zeros((3, 8, 8)), np.full((4, 4), np.nan)])
def test_convert_to_mask_rejects_invalid_input(mask):
    with pytest.raises(InpaintError):
        convert_to_mask(mask)


@pytest.mark.parametrize("sigma", [1, 2, 3])
def test_convert_to_mask_keeps_feathered_line_beside_solid_area(sigma):
    mask = np.zeros((200, 400), np.uint8)
    mask[60:140, 20:100] = mask[99:101] = 255
    actual = convert_to_mask(cv2.GaussianBlur(mask, None, sigma))
    assert actual[99:101, 20:].all()
    assert not actual[:90, 120:].any()


def draw_line(start, end, thickness):
    return cv2.line(np.zeros_like(WHITE_MASK), start, end, 1, thickness) > 0


def draw_text(size, line_count, font_size=12):
    canvas = Image.new("L", size)
    text = "The quick brown fox jumps over the dog\n" * line_count
    ImageDraw.Draw(canvas).text((4, 4), text, 255, ImageFont.load_default(font_size))
    return np.array(canvas)


def draw_ring(end_angle=360, thickness=3, center=(96, 64)):
    return cv2.ellipse(np.zeros_like(WHITE_MASK), center, (45, 32), 0, 0, end_angle, 1, thickness) > 0


def paint_strokes(strokes, color=(255, 0, 0), image=IMAGE):
    return np.where(strokes[..., None], color, image).astype(np.uint8)


def add_sensor_noise(image, seed):
    return (image + np.random.default_rng(seed).normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("one bit", MaskKind.BINARY),
        ("palette", MaskKind.BINARY),
        ("dim JPEG", MaskKind.SOFT),
        ("faint red on transparent layer", MaskKind.STROKE_LAYER),
        ("black layer erased", MaskKind.ERASED_LAYER),
        ("image erased", MaskKind.ERASED_COPY),
        ("scribbled JPEG", MaskKind.SCRIBBLED_COPY),
    ],
)
def test_parse_mask_returns_kind(name, kind):
    assert parse_encoded_mask((LOSSLESS_MASKS | LOSSY_MASKS)[name]).kind is kind


@pytest.mark.parametrize("quality", [50, 75, 90, 100])
@pytest.mark.parametrize("is_resaved", [False, True])
def test_jpeg_mask_equals_clean_mask(quality, is_resaved):
    expected = draw_ring(thickness=-1) | draw_line((10, 120), (180, 105), 3)
    data = encode_with_pillow(expected * np.uint8(255), "JPEG", quality=quality)
    np.testing.assert_array_equal(
        parse_to_array(encode_with_pillow(open_image(data)) if is_resaved else data), expected
    )


@pytest.mark.parametrize("sigma", [0.7, 2, 5])
@pytest.mark.parametrize("encoding", ["white", "black", "layer", "16-bit"])
def test_soft_mask_covers_clearly_marked_pixels(sigma, encoding):
    soft = cv2.GaussianBlur(WHITE_MASK, None, sigma)
    masks = {
        "white": soft,
        "black": ~soft,
        "layer": np.dstack([IMAGE * 0, soft]),
        "16-bit": soft * np.uint16(257),
    }
    mask = parse_to_array(masks[encoding], "black" if encoding == "black" else None)
    assert mask[soft > 26].all() and not mask[soft < 3].any()


@pytest.mark.parametrize("font_size", [9, 14, 30])
def test_antialiased_caption_mask_covers_faint_pixels(font_size):
    caption = draw_text((192, 128), 2, font_size)
    mask = parse_to_array(caption)
    assert mask[caption > 26].all() and not mask[caption == 0].any()
    assert mask[caption > 5].mean() > 0.97


def test_read_mask_preserves_ratio_of_soft_mask(tmp_path):
    assert (
        compute_iou(read_mask(write_image(tmp_path / "mask.png", cv2.GaussianBlur(WHITE_MASK, None, 3))))
        > 0.97
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("dtype", "max_id"), [(np.uint8, 20), (np.uint8, 255), (np.uint16, 65535), (np.int32, 10**6)]
)
def test_label_map_includes_every_id(seed, dtype, max_id):
    rng = np.random.default_rng(seed)
    labels = np.zeros(MASK.shape, dtype)
    for label in [*rng.integers(2, max_id, seed), max_id]:
        top, left = rng.integers(20, 100), rng.integers(170)
        labels[top : top + rng.integers(6, 30), left : left + rng.integers(6, 30)] = label
    labels[2:16, 2:30] = 1
    kind, mask = parse_encoded_mask(encode_tiff(labels) if dtype is np.int32 else labels)
    assert kind is MaskKind.LABEL_MAP
    np.testing.assert_array_equal(mask, labels > 0)


def test_label_map_includes_thin_labels():
    labels = draw_line((5, 5), (180, 20), 1) * np.uint8(1) + draw_line((5, 60), (180, 90), 1) * np.uint8(15)
    np.testing.assert_array_equal(parse_to_array(labels), labels > 0)


@pytest.mark.parametrize("mode", ["indices", "P", "RGB", "colorless"])
def test_voc_map_includes_objects_and_their_border(mode):
    labels = dilate_mask(MASK, 2) * np.uint8(255)
    labels[MASK], labels[40:64, 32:96] = 1, 15
    mask_image, palette = Image.fromarray(labels), np.zeros((256, 3), np.uint8)
    if mode != "colorless":
        palette[[1, 15, 255]] = (128, 0, 0), (192, 128, 128), (224, 224, 192)
    if mode != "indices":
        mask_image.putpalette(palette.tobytes())
    np.testing.assert_array_equal(
        parse_to_array(encode_with_pillow(mask_image.convert("RGB") if mode == "RGB" else mask_image)),
        labels > 0,
    )


def test_label_map_without_background_is_rejected():
    with pytest.raises(InpaintError, match=r"mask.png .*no background.*--hole"):
        parse_to_array((np.indices(MASK.shape)[1] // 64 + 1).astype(np.uint8))


@pytest.mark.parametrize("color", [(255, 0, 0), (0, 0, 0), (255, 255, 255)])
@pytest.mark.parametrize("width", [2, 8, 22])
def test_border_strokes_on_transparent_layer_are_never_inverted(color, width):
    frame = np.pad(np.zeros(np.subtract(MASK.shape, 2 * width), bool), width, constant_values=True)
    layer = frame[..., None] * np.uint8([*color, 255])
    if frame.mean() < 0.35:
        np.testing.assert_array_equal(parse_to_array(layer), frame)
    else:
        with pytest.raises(InpaintError, match="--hole"):
            parse_to_array(layer)
    np.testing.assert_array_equal(parse_to_array(layer, "white"), frame)


@pytest.mark.parametrize(
    "padding", [((0, 15), (0, 0)), ((12, 12), (0, 0)), ((0, 12), (20, 0)), ((5, 5), (5, 5))]
)
@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_inverted_mask_with_bars_is_rejected(padding, image_format):
    bars = np.pad(np.zeros(MASK.shape - np.sum(padding, axis=1), bool), padding, constant_values=True)
    data = encode_with_pillow(~bars * np.uint8(255), image_format)
    with pytest.raises(InpaintError, match=r"looks inverted.*--hole"):
        parse_to_array(data)
    np.testing.assert_array_equal(parse_to_array(data, "black"), bars)


def test_convert_to_mask_accepts_large_interior_mask():
    mask = np.pad(np.full((118, 182), 255, np.uint8), 5)
    np.testing.assert_array_equal(convert_to_mask(mask), mask > 0)


@pytest.mark.parametrize("opacity", [40, 128, 153, 235])
@pytest.mark.parametrize("colors", [IMAGE, IMAGE * 0, IMAGE * 0 + 255], ids=["copy", "black", "white"])
def test_parse_mask_selects_partly_erased_pixels(opacity, colors):
    np.testing.assert_array_equal(parse_to_array(np.dstack([colors, paint_mask(opacity, 255)])), MASK)


@pytest.mark.parametrize(("shift", "angle"), [(0, 0), (1, 0), (2, 0), (4, 0), (12, 0), (0, 1.5)])
@pytest.mark.parametrize("seed", range(3))
def test_second_shot_is_rejected(shift, angle, seed):
    image = create_scene(192, 128, seed)
    image[MASK] //= 2
    transform = cv2.getRotationMatrix2D((96, 64), angle, 1) + np.array([[0, 0, shift], [0, 0, 0]])
    second_shot = cv2.warpAffine(image, transform, (192, 128), borderMode=cv2.BORDER_REFLECT)
    with pytest.raises(InpaintError, match=r"mask.png .*(another shot|no marks|unrelated)"):
        parse_to_array(add_sensor_noise(second_shot, 1), image=add_sensor_noise(image, 2))


def test_aligned_second_shot_with_new_object_is_rejected():
    subject = np.random.default_rng(0).integers(0, 60, IMAGE.shape)
    with pytest.raises(InpaintError, match="another shot"):
        parse_to_array(add_sensor_noise(paint_mask(subject, IMAGE), 1))


@pytest.mark.parametrize(("end_angle", "center"), [(360, (96, 64)), (335, (96, 64)), (360, (96, 110))])
@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_ring_on_copy_selects_its_interior(end_angle, center, image_format):
    disk = draw_ring(thickness=-1, center=center)
    mask = parse_to_array(
        encode_with_pillow(paint_strokes(draw_ring(end_angle, center=center)), image_format)
    )
    assert mask[disk].mean() > 0.97 and not mask[~dilate_mask(disk, 8)].any()


@pytest.mark.parametrize(
    "strokes",
    [
        draw_ring(end_angle=180),
        np.logical_or.reduce(
            [draw_line((5, y), (186, y), 2) | draw_line((y, 5), (y, 122), 2) for y in (40, 80)]
        ),
        np.pad(np.zeros((120, 184), bool), 4, constant_values=True),
    ],
    ids=["arc", "lattice", "frame"],
)
def test_strokes_that_are_not_rings_select_only_themselves(strokes):
    mask = parse_to_array(paint_strokes(strokes))
    assert mask[strokes].all() and not mask[~dilate_mask(strokes, 3)].any()


@pytest.mark.parametrize("variant", ["binary", "layer", "thick layer", "erased layer", "erased copy"])
def test_ambiguous_ring_is_rejected_until_polarity_is_given(variant):
    ring = draw_ring(thickness=9 if variant == "thick layer" else 3)
    inverse_alpha = ~ring * np.uint8(255)
    mask = {
        "binary": ring,
        "erased layer": np.dstack([np.zeros_like(IMAGE), inverse_alpha]),
        "erased copy": np.dstack([IMAGE, inverse_alpha]),
    }.get(variant, ring[..., None] * np.uint8([255, 0, 0, 255]))
    with pytest.raises(InpaintError, match=r"ring.*--hole white"):
        parse_to_array(mask)
    np.testing.assert_array_equal(parse_to_array(mask, "white"), ring)


def test_binary_ring_is_exact_in_python_api():
    np.testing.assert_array_equal(convert_to_mask(draw_ring() * np.uint8(255)), draw_ring())


def test_ring_broken_into_arcs_selects_its_interior():
    arcs, disk = draw_ring(), draw_ring(thickness=-1)
    arcs[:, 93:99] = False
    mask = parse_to_array(paint_strokes(arcs))
    assert mask[disk].mean() > 0.95 and not mask[~dilate_mask(disk, 8)].any()


def test_white_on_partly_transparent_black_never_selects_black():
    canvas = np.dstack([WHITE_MASK] * 3 + [dilate_mask(MASK, 10) * np.uint8(255)])
    with pytest.raises(InpaintError, match=r"white on black.*--hole white"):
        parse_to_array(canvas)
    np.testing.assert_array_equal(parse_to_array(canvas, "white"), MASK)


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_resized_label_map_on_colored_background_keeps_every_label(image_format):
    labels = MASK.astype(np.uint8)
    labels[5:25, 150:185] = 2
    colors = np.uint8([(31, 119, 180), (255, 127, 14), (44, 160, 44)])[labels]
    mask = parse_to_array(encode_with_pillow(cv2.resize(colors, (288, 192)), image_format))
    margin = 11 if image_format == "JPEG" else 3  # Chroma bleeds through a 16 px block of the larger mask.
    assert mask[labels > 0].all() and not mask[~dilate_mask(labels > 0, margin)].any()


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    ("background", "stroke_color"), [(255, 0), (255, (255, 0, 0)), (255, 255), (0, 255), (0, (0, 0, 255))]
)
def test_scribble_on_bilevel_page_selects_only_the_scribble(image_format, background, stroke_color):
    is_text = draw_text((192, 128), 8) > 100
    page = paint_strokes(is_text, 255 - background, np.full_like(IMAGE, background))
    strokes = draw_line((40, 60), (110, 62), 14)
    kind, mask = parse_encoded_mask(
        encode_with_pillow(paint_strokes(strokes, stroke_color, page), image_format), image=page
    )
    assert kind is MaskKind.SCRIBBLED_COPY
    assert mask[strokes & is_text].mean() > 0.9 and not mask[~dilate_mask(strokes, 8)].any()


@pytest.mark.parametrize("background", [0, 255])
def test_plain_mask_of_bilevel_page_is_not_a_copy(background):
    page = np.where(draw_text((192, 128), 8) > 100, 255 - background, background).astype(np.uint8)
    np.testing.assert_array_equal(parse_to_array(MASK, image=page), MASK)


def test_exact_mask_of_white_shape_on_black_is_not_a_copy():
    np.testing.assert_array_equal(parse_to_array(MASK, image=WHITE_MASK), MASK)
