"""Padding keeps the pixels, the encoding and the regions of the metadata."""

import numpy as np
import pytest
from image_io.helpers import (
    build_orientation_exif,
    compute_psnr,
    create_constant_regions,
    create_scene,
    encode_heic,
    encode_with_pillow,
    open_image,
)
from image_io.metadata_builders import (
    EXIF_IFD,
    build_array,
    build_exif,
    build_jpeg,
    build_photoshop_segment,
    build_resource,
    build_xmp,
)
from image_io.test_metadata_regions import SCHEMES, build_path, build_regions
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io.compositing import composite_regions
from pgdg_inpaint.image_io.decoded_image import get_max_value
from pgdg_inpaint.image_io.files import encode_image, read_image
from pgdg_inpaint.image_io.formats import FORMATS_BY_NAME
from pgdg_inpaint.image_io.metadata.geometry import orient_points
from pgdg_inpaint.image_io.metadata.region_editor import RegionEditor
from pgdg_inpaint.image_io.padding import pad_image

SCENE = create_scene()
RGBA = np.dstack([SCENE, np.broadcast_to(np.uint8(255) * (np.arange(96) > 20), (64, 96))])
MARGINS = (3, 41, 10, 7)
INTERIOR = np.s_[41:-7, 3:-10]
FILES = {
    "gray": encode_with_pillow(SCENE[..., 0]),
    "1-bit": encode_with_pillow(SCENE[..., 0] > 128),
    "16-bit": encode_with_pillow(SCENE[..., 0] * np.uint16(250)),
    "alpha": encode_with_pillow(RGBA),
    "gray alpha": encode_with_pillow(RGBA[..., 2:]),
    "color key": encode_with_pillow(SCENE, transparency=tuple(SCENE[0, 0].tolist())),
    "palette alpha": encode_with_pillow(Image.fromarray(RGBA).quantize()),
    "GIF": encode_with_pillow(Image.fromarray(RGBA).quantize(), "GIF"),
    "BMP": encode_with_pillow(SCENE, "BMP"),
    "CMYK TIFF": encode_with_pillow(Image.fromarray(SCENE).convert("CMYK"), "TIFF"),
    "lossless WebP": encode_with_pillow(SCENE, "WEBP", lossless=True),
    "WebP": encode_with_pillow(SCENE, "WEBP"),
    "AVIF": encode_with_pillow(SCENE, "AVIF", exif=build_orientation_exif(6)),
    "HEIC": encode_heic(SCENE),
    "gray JPEG": encode_with_pillow(SCENE[..., 0], "JPEG"),
    "CMYK JPEG": encode_with_pillow(Image.fromarray(SCENE).convert("CMYK"), "JPEG"),
    **{
        f"{name} orientation {value}": encode_with_pillow(SCENE, name, exif=build_orientation_exif(value))
        for name in ("JPEG", "PNG")
        for value in range(1, 9)
    },
}


def pad_file(data):
    image = read_image(data)
    padded = pad_image(image, *MARGINS)
    if not image.lossless:
        # The lossy encoders choose their quality by the error outside the inpainted pixels.
        border = np.ones(padded.size[::-1], bool)
        border[INTERIOR] = False
        composite_regions(padded, create_constant_regions(border))
    return encode_image(padded, FORMATS_BY_NAME[image.format])[0]


def read_displayed_regions(data):
    """Return the vertices of every region, in pixels of the image as displayed."""
    image = read_image(data)
    regions = RegionEditor(image.metadata, image.pixels.shape[1::-1], image.orientation).regions
    polygons = [polygon for region in regions for polygon in region.polygons]
    return orient_points(np.concatenate(polygons), image.orientation) * image.size


@pytest.mark.parametrize("name", FILES)
def test_pad_image_preserves_interior_and_adds_opaque_border(name):
    source, padded = read_image(FILES[name]), read_image(pad_file(FILES[name]))
    assert padded.size == (source.size[0] + 13, source.size[1] + 48)
    assert (padded.color, padded.bits, padded.orientation) == (source.color, source.bits, source.orientation)
    if source.lossless:
        np.testing.assert_array_equal(padded.to_rgb()[INTERIOR], source.to_rgb())
    else:
        assert compute_psnr(padded.to_rgb()[INTERIOR], source.to_rgb()) >= (
            44 if source.format == "JPEG" else 40
        )
    if (alpha := source.get_alpha()) is not None:
        expected = np.pad(alpha, [(41, 7), (3, 10)], constant_values=get_max_value(alpha))
        np.testing.assert_array_equal(padded.get_alpha(), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("scheme", SCHEMES)
def test_pad_image_moves_regions_with_content(scheme, orientation):
    header = '<mwg-rs:AppliedToDimensions stDim:w="96" stDim:h="64"/>'
    data = build_jpeg(
        exif=build_exif({37396: (18, 12, 12, 8)}, orientation=orientation),
        xmp=build_xmp(build_regions(scheme, header=header) + build_array("exif:SubjectArea", 18, 12, 8)),
        extra=build_photoshop_segment(build_resource(2000, build_path((12, 8), (24, 8), (24, 16)))),
    )
    expected = read_displayed_regions(data) + MARGINS[:2]
    np.testing.assert_allclose(read_displayed_regions(pad_file(data)), expected, atol=0.01)


def test_pad_image_moves_regions_defined_on_displayed_image():
    header = '<mwg-rs:AppliedToDimensions stDim:w="64" stDim:h="96"/>'
    data = build_jpeg(xmp=build_xmp(build_regions(header=header)), exif=build_exif({}, orientation=6))
    expected = read_displayed_regions(data) + MARGINS[:2]
    np.testing.assert_allclose(read_displayed_regions(pad_file(data)), expected, atol=0.01)


def test_pad_image_updates_size_fields_of_copy():
    packet = build_xmp(attributes='exif:PixelXDimension="96" exif:PixelYDimension="64"')
    data = build_jpeg(exif=build_exif({40962: 96, 40963: 64}, orientation=6), xmp=packet)
    result = pad_file(data)
    tags = open_image(result).getexif().get_ifd(EXIF_IFD)
    assert (tags[40962], tags[40963]) == open_image(result).size == (144, 77)
    assert b'PixelXDimension="144"' in result and b'PixelYDimension="77"' in result
    image = read_image(data)
    pad_image(image, *MARGINS)
    assert image.metadata == read_image(data).metadata


def test_pad_image_rejects_size_over_limit():
    with pytest.raises(InpaintError, match="would be 200096x200064, which exceeds"):
        pad_image(read_image(FILES["gray"]), *[100_000] * 4)
