"""The gain map of an HDR JPEG is inpainted, filtered and preserved."""

import io

import cv2
import imagecodecs
import numpy as np
import pytest
from image_io.helpers import (
    THUMBNAIL_PAYLOAD,
    build_orientation_exif,
    create_scene,
    encode_with_pillow,
    inpaint_file,
    open_image,
)
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from pgdg_inpaint.core.types import InpaintedRegion
from pgdg_inpaint.image_io import formats
from pgdg_inpaint.image_io.compositing import composite_regions
from pgdg_inpaint.image_io.decoded_image import apply_exif_orientation
from pgdg_inpaint.image_io.files import encode_image, read_integer_image
from pgdg_inpaint.image_io.formats.jpeg_scans import APP1, APP2, COM, SOI, pack_segment
from pgdg_inpaint.image_io.metadata import xmp
from pgdg_inpaint.image_io.padding import pad_image

JPEG = formats.FORMATS_BY_NAME["JPEG"]
WIDTH, HEIGHT = 320, 240
SCENE = create_scene(WIDTH, HEIGHT)
MASK = np.zeros((HEIGHT, WIDTH), bool)
MASK[41:103, 61:150] = True
BASE = np.where(MASK[..., None], np.uint8([250, 240, 30]), SCENE)
ISO_SIGNATURE = b"urn:iso:std:iso:ts:21496:-1\0"
HDRGM = b'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"'


def build_xmp_segment(attributes, children=b""):
    packet = (
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        b"<rdf:Description %s>%s</rdf:Description></rdf:RDF></x:xmpmeta>" % (attributes, children)
    )
    return pack_segment(APP1, b"http://ns.adobe.com/xap/1.0/\0" + packet)


ULTRA_HDR = build_xmp_segment(HDRGM + b' hdrgm:GainMapMax="2" hdrgm:HDRCapacityMax="2"')
APPLE = build_xmp_segment(
    b'xmlns:apdi="http://ns.apple.com/pixeldatainfo/1.0/" xmlns:HDRGainMap="http://ns.apple.com/HDRGainMap/1.0/"',
    b"<apdi:AuxiliaryImageType>urn:com:apple:photo:2020:aux:hdrgainmap</apdi:AuxiliaryImageType>"
    b"<HDRGainMap:HDRGainMapVersion>131072</HDRGainMap:HDRGainMapVersion>"
    b"<HDRGainMap:HDRGainMapHeadroom>4.5</HDRGainMap:HDRGainMapHeadroom>",
)


def compute_gains(rgb, size=(80, 60), channel_count=1):
    """Return a gain map that is a curve of `rgb` plus a horizontal gradient."""
    colors = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA) / 255
    values = colors if channel_count == 3 else colors @ [[0.299], [0.587], [0.114]]
    return np.rint(200 * values**2 + np.linspace(0, 40, size[0])[:, None]).astype(np.uint8).squeeze()


def build_hdr_jpeg(gains=None, segments=ULTRA_HDR, *, other_images=b"", **options):
    """Return BASE with `gains`. The MPF index is empty, like a stale one."""
    gain_map = encode_with_pillow(
        compute_gains(BASE) if gains is None else gains, "JPEG", quality=95, extra=segments
    )
    extra = build_xmp_segment(HDRGM + b' xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"')
    extra += pack_segment(APP2, b"MPF\0")
    return encode_with_pillow(BASE, "JPEG", quality=95, extra=extra, **options) + other_images + gain_map


def restore_scene(data):
    """Inpaint MASK with the pixels of SCENE. Return the encoded file and its notes."""
    image = read_integer_image(data)
    mask, scene = (apply_exif_orientation(array, image.orientation) for array in (MASK, SCENE))
    composite_regions(image, [InpaintedRegion(np.s_[:, :], mask, scene / np.float32(255))])
    return encode_image(image, JPEG)


def extract_gain_map(data):
    """Return the second image by the MPF index as Pillow parses it, which must cover all of `data`."""
    header = JpegImageFile(io.BytesIO(data))
    primary, secondary = header._getmp()[0xB002]
    start = header.info["mpoffset"] + secondary["DataOffset"]
    assert (primary["Size"], start + secondary["Size"]) == (start, len(data))
    return data[start:]


@pytest.mark.parametrize(
    ("orientation", "size", "channel_count"),
    [
        *((orientation, (80, 60), 1) for orientation in range(1, 9)),
        (1, (320, 240), 3),
        (6, (107, 80), 3),
        (1, (512, 384), 1),
    ],
)
def test_gain_map_matches_inpainted_base(orientation, size, channel_count):
    data = build_hdr_jpeg(compute_gains(BASE, size, channel_count), exif=build_orientation_exif(orientation))
    result, notes = restore_scene(data)
    errors = np.abs(
        np.array(open_image(extract_gain_map(result)), int) - compute_gains(SCENE, size, channel_count)
    )
    hole_mask = cv2.resize(MASK.view(np.uint8), size) > 0
    assert notes == [] and errors[hole_mask].mean() < 4 and np.percentile(errors, 99.9) < 25


def test_gain_map_does_not_depend_on_object_and_is_exact_elsewhere():
    gains, results = compute_gains(SCENE), []
    for value in (0, 255):
        gains[10:26, 15:38] = value
        data = build_hdr_jpeg(gains)
        results.append(np.array(open_image(extract_gain_map(restore_scene(data)[0])), int))
        source = np.array(open_image(data[data.rindex(SOI + b"\xff") :]))
        np.testing.assert_array_equal(results[-1][40:], source[40:])
    assert np.abs(results[0] - results[1])[10:26, 15:38].mean() < 1.5


@pytest.mark.parametrize("multichannel", [False, True])
def test_libultrahdr_renders_inpainted_hdr(multichannel):
    def encode_hdr(rgb):
        linear = (rgb / 255) ** 2.2
        alpha = np.ones((HEIGHT, WIDTH, 1))
        hdr = np.dstack([linear * (1 + 4 * linear.mean(axis=2, keepdims=True)), alpha]).astype(np.float16)
        sdr = np.dstack([rgb, 255 * alpha]).astype(np.uint8)
        return bytes(imagecodecs.ultrahdr_encode(hdr, 95, sdr=sdr, scale=2, multichannel=multichannel))

    data = encode_hdr(BASE)
    result, notes = restore_scene(data)
    actual, expected, source = (
        imagecodecs.ultrahdr_decode(file)[..., :3].astype(float) for file in (result, encode_hdr(SCENE), data)
    )
    assert notes == [] and result.count(ISO_SIGNATURE) == data.count(ISO_SIGNATURE) == 2
    np.testing.assert_array_equal(actual[160:], source[160:])
    assert np.abs(np.log((actual[MASK] + 0.05) / (expected[MASK] + 0.05))).mean() < 0.06


def test_ultra_hdr_directory_has_gain_map_length():
    result = data = build_hdr_jpeg()
    for _ in range(2):
        result, notes = restore_scene(result)
        root = xmp.parse_packet(open_image(result).info["xmp"]).root
        values = [field.value for field in xmp.find_fields(root, "Version", "Rating", "Semantic", "Length")]
        assert sorted(values) == sorted(
            ["1.0", "4", "Primary", "GainMap", str(len(extract_gain_map(result)))]
        )
        assert notes == [] and result != data
    assert imagecodecs.ultrahdr_decode(result).shape[:2] == (HEIGHT, WIDTH)


@pytest.mark.parametrize(
    ("segments", "expected_values"),
    [
        (APPLE, [b">urn:com:apple:photo:2020:aux:hdrgainmap<", b">131072<", b"Headroom>4.5<"]),
        (ULTRA_HDR.replace(b"hdrgm", b"other"), [b'other:GainMapMax="2"', b'other:HDRCapacityMax="2"']),
        (
            build_xmp_segment(
                HDRGM,
                b"<hdrgm:GainMapMax><rdf:Seq><rdf:li>2.1</rdf:li><rdf:li>2.2</rdf:li><rdf:li>2.3</rdf:li>"
                b"</rdf:Seq></hdrgm:GainMapMax>",
            ),
            [b"<rdf:li>2.1</rdf:li><rdf:li>2.2</rdf:li><rdf:li>2.3</rdf:li>"],
        ),
    ],
    ids=["apple", "other prefix", "per channel"],
)
def test_gain_map_parameters_are_preserved(segments, expected_values):
    gain_map = extract_gain_map(restore_scene(build_hdr_jpeg(segments=segments))[0])
    assert all(value in gain_map for value in expected_values)


def test_gain_map_metadata_and_other_images_are_dropped():
    segments = build_xmp_segment(
        HDRGM + b' hdrgm:GainMapMax="2" hdrgm:Gamma="Alice" hdrgm:Note="a b" dc:title="Alice"'
    )
    segments += pack_segment(APP1, b"Exif\0\0" + THUMBNAIL_PAYLOAD) + pack_segment(COM, b"Alice")
    depth_map = encode_with_pillow(Image.fromarray(BASE).convert("L"), "JPEG")
    result, notes = restore_scene(build_hdr_jpeg(segments=segments, other_images=depth_map))
    assert result.count(SOI + b"\xff") == 2 and "extra images" in notes[0]
    assert open_image(extract_gain_map(result)).size == (80, 60)
    assert not any(value in result for value in (b"Alice", b"hdrgm:Note", THUMBNAIL_PAYLOAD))


def test_motion_clip_after_gain_map_is_dropped():
    result, notes = restore_scene(build_hdr_jpeg() + b"\0\0\0\x18ftypmp42" + b"frames" * 20)
    assert b"ftyp" not in extract_gain_map(result) and "motion clip" in notes[0]


@pytest.mark.parametrize(
    ("data", "expected_note"),
    [(build_hdr_jpeg()[:-300], "damaged"), (build_hdr_jpeg(compute_gains(BASE).T.copy()), "aspect ratio")],
    ids=["truncated", "rotated"],
)
def test_unusable_gain_map_is_dropped_with_note(data, expected_note):
    result, notes = restore_scene(data)
    assert result.count(SOI + b"\xff") == 1 and expected_note in notes[0]
    assert b"MPF\0" not in result and b"hdrgm:Version" not in result


def test_padding_and_conversion_drop_gain_map_with_note():
    padded = pad_image(read_integer_image(build_hdr_jpeg()), 16, 0, 0, 0)
    for result, notes in (encode_image(padded, JPEG), inpaint_file(build_hdr_jpeg(), MASK, "PNG")):
        assert b"hdrgm:Version" not in result and b"MPF\0" not in result and "HDR gain map" in notes[0]


@pytest.mark.parametrize("box", [np.s_[:1, :1], np.s_[-1:, :], np.s_[1:, :], np.s_[::40, ::40]], ids=str)
def test_gain_map_is_preserved_for_extreme_masks(box):
    mask = np.zeros_like(MASK)
    mask[box] = True
    assert open_image(extract_gain_map(inpaint_file(build_hdr_jpeg(), mask)[0])).size == (80, 60)
