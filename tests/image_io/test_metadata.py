"""Descriptive metadata is preserved, and embedded copies of the image are dropped."""

import base64
import io
import struct
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from image_io.helpers import (
    THUMBNAIL_PAYLOAD,
    create_box_mask,
    create_scene,
    encode_with_pillow,
    inpaint_file,
    open_image,
    read_oriented,
)
from image_io.metadata_builders import build_photoshop_segment, build_resource, build_segment
from PIL import Image, ImageCms, IptcImagePlugin, PngImagePlugin

from pgdg_inpaint.image_io.files import read_integer_image
from pgdg_inpaint.image_io.metadata import Metadata

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
IPTC = b"\x1c\x02\x78\x00\x07A beach"
BASE64_THUMBNAIL = base64.b64encode(THUMBNAIL_PAYLOAD * 4)


def build_titled_xmp(attributes=b"", elements=b""):
    prefixes = b"x rdf dc xmp xmpGImg GDepth GCamera hdrgm other xmpNote".split()
    namespaces = b" ".join(b'xmlns:%b="urn:%b"' % (prefix, prefix) for prefix in prefixes)
    body = b"<rdf:Description %b><dc:title>Holiday</dc:title>%b</rdf:Description>" % (attributes, elements)
    return b"<x:xmpmeta %b>%b</x:xmpmeta>" % (namespaces, body)


def build_camera_exif(note=b"maker's own settings"):
    exif = Image.Exif()
    exif[315] = "Ada"
    exif.get_ifd(34665).update({36867: "2020:01:02 03:04:05", 37500: note})
    exif.get_ifd(34853)[1] = "N"
    return exif.tobytes()[6:]


def append_thumbnail(block):
    """Return the EXIF `block` with a second directory that points to a JPEG thumbnail."""
    end = 10 + 12 * int.from_bytes(block[8:10])
    second_directory = struct.pack(
        ">HHHIIHHIII", 2, 513, 4, 1, len(block) + 30, 514, 4, 1, len(THUMBNAIL_PAYLOAD), 0
    )
    return (
        block[:end] + struct.pack(">I", len(block)) + block[end + 4 :] + second_directory + THUMBNAIL_PAYLOAD
    )


def assert_camera_tags(exif):
    assert exif[315] == "Ada"
    assert exif.get_ifd(34665)[36867] == "2020:01:02 03:04:05"
    assert exif.get_ifd(34853)[1] == "N"


@pytest.mark.parametrize("target", ["JPEG", "PNG", "WebP", "TIFF", "AVIF", "HEIC"])
def test_fill_preserves_exif_xmp_icc_and_dpi(target):
    options = {
        "exif": b"Exif\0\0" + build_camera_exif(),
        "xmp": build_titled_xmp(),
        "icc_profile": ICC,
        "dpi": (300, 300),
    }
    converted, _ = inpaint_file(encode_with_pillow(create_scene(), "JPEG", **options), image_format=target)
    result, notes = inpaint_file(converted)
    image = pillow_heif.open_heif(io.BytesIO(result)).to_pillow() if target == "HEIC" else open_image(result)
    assert_camera_tags(image.getexif())
    assert (image.info["xmp"], image.info["icc_profile"], notes) == (build_titled_xmp(), ICC, [])
    assert float(image.info.get("dpi", [image.getexif().get(282)])[0]) == pytest.approx(300, abs=0.01)


@pytest.mark.parametrize("intermediate_format", ["JPEG", "PNG", "TIFF", "HEIC"])
def test_conversion_preserves_iptc(intermediate_format):
    data = encode_with_pillow(
        create_scene(), "JPEG", extra=build_photoshop_segment(build_resource(1028, IPTC))
    )
    result, _ = inpaint_file(inpaint_file(data, image_format=intermediate_format)[0], image_format="JPEG")
    assert IptcImagePlugin.getiptcinfo(open_image(result)) == {(2, 120): b"A beach"}


def test_conversion_reports_unsupported_metadata():
    data = encode_with_pillow(
        create_scene(),
        "JPEG",
        extra=build_photoshop_segment(build_resource(1028, IPTC)),
        comment="hello",
        xmp=build_titled_xmp(),
    )
    assert open_image(inpaint_file(data)[0]).info["comment"] == b"hello"
    assert inpaint_file(data, image_format="BMP")[1] == [
        "dropped metadata that is unsupported in BMP: comment, XMP, IPTC"
    ]


def test_png_preserves_text_and_gamma():
    info = PngImagePlugin.PngInfo()
    info.add_text("Author", "Ada")
    info.add_text("Comment", "long " * 50, zip=True)
    info.add_itxt("Title", "浜辺", lang="ja", zip=True)
    info.add(b"gAMA", struct.pack(">I", 100000))
    image = open_image(inpaint_file(encode_with_pillow(create_scene(), pnginfo=info))[0])
    assert image.text == {"Author": "Ada", "Comment": "long " * 50, "Title": "浜辺"}
    assert image.info["gamma"] == 1


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_fill_drops_exif_thumbnail_and_keeps_tags(image_format):
    data = encode_with_pillow(
        create_scene(), image_format, exif=b"Exif\0\0" + append_thumbnail(build_camera_exif())
    )
    assert THUMBNAIL_PAYLOAD in data
    result, notes = inpaint_file(data)
    assert THUMBNAIL_PAYLOAD not in result and "thumbnail" in notes[0]
    assert_camera_tags(open_image(result).getexif())


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.integers(0, 200), st.binary(max_size=4), st.integers(0, 300))
def test_load_exif_tolerates_corrupt_block(position, random_bytes, length):
    block = append_thumbnail(build_camera_exif())
    corrupt_block = (block[:position] + random_bytes + block[position + len(random_bytes) :])[:length]
    metadata = Metadata()
    assert 1 <= metadata.load_exif(corrupt_block) <= 8
    assert THUMBNAIL_PAYLOAD not in metadata.exif


@pytest.mark.parametrize(
    ("packet", "expected_note"),
    [
        (
            build_titled_xmp(
                elements=b"<xmp:Thumbnails><xmpGImg:image>%b</xmpGImg:image></xmp:Thumbnails>"
                % BASE64_THUMBNAIL
            ),
            "thumb",
        ),
        (build_titled_xmp(b'GDepth:Data="%b"' % BASE64_THUMBNAIL), "depth map"),
        (build_titled_xmp(b'GCamera:MotionPhoto="1" hdrgm:Version="1.0"'), "gain map, motion clip"),
        (build_titled_xmp(b'other:Original="%b"' % BASE64_THUMBNAIL), "opaque data in XMP"),
    ],
)
def test_xmp_drops_embedded_media_and_stays_well_formed(packet, expected_note):
    result, notes = inpaint_file(encode_with_pillow(create_scene(), "JPEG", xmp=packet))
    output_packet = open_image(result).info["xmp"]
    assert ElementTree.fromstring(output_packet).findtext(".//{urn:dc}title") == "Holiday"
    assert (
        BASE64_THUMBNAIL[:20] not in result
        and b'MotionPhoto="1"' not in output_packet
        and expected_note in notes[0]
    )


@pytest.mark.parametrize(
    ("extra", "trailer", "expected_note"),
    [
        (
            build_photoshop_segment(build_resource(1036, THUMBNAIL_PAYLOAD), build_resource(1028, IPTC)),
            b"",
            "thumbnail",
        ),
        (
            build_photoshop_segment(
                build_resource(
                    1028,
                    IPTC + b"\x1c\x02\xca" + struct.pack(">H", len(THUMBNAIL_PAYLOAD)) + THUMBNAIL_PAYLOAD,
                )
            ),
            b"",
            "thumb",
        ),
        (build_segment(0xE0, b"JFXX\0\x10" + THUMBNAIL_PAYLOAD), b"", "thumbnail"),
        (build_segment(0xE5, b"vendor" + THUMBNAIL_PAYLOAD), b"", "private data"),
        (
            build_segment(
                0xE1,
                b"http://ns.adobe.com/xmp/extension/\0"
                + bytes(40)
                + build_titled_xmp(b'GDepth:Data="%b"' % BASE64_THUMBNAIL),
            ),
            b"",
            "depth",
        ),
        (b"", b"\0\0\0\x18ftypmp42" + THUMBNAIL_PAYLOAD, "motion clip"),
        (b"", THUMBNAIL_PAYLOAD, "extra images"),
    ],
)
def test_jpeg_drops_embedded_images_and_trailers(extra, trailer, expected_note):
    result, notes = inpaint_file(encode_with_pillow(create_scene(), "JPEG", extra=extra) + trailer)
    assert (
        THUMBNAIL_PAYLOAD not in result and BASE64_THUMBNAIL[:20] not in result and expected_note in notes[0]
    )


def test_mpo_is_written_as_single_image_jpeg():
    data = encode_with_pillow(
        create_scene(), "MPO", save_all=True, append_images=[Image.fromarray(create_scene(48, 32))]
    )
    result, notes = inpaint_file(data)
    assert open_image(result).format == "JPEG" and result.count(b"\xff\xd8\xff") == 1
    assert "extra images" in notes[0]


def test_heic_drops_thumbnail():
    file = io.BytesIO()
    pillow_heif.encode("RGB", (192, 128), create_scene(192, 128).tobytes(), file, thumbnails=[64])
    result, notes = inpaint_file(file.getvalue())
    assert pillow_heif.open_heif(io.BytesIO(result)).info["thumbnails"] == [] and "thumbnail" in notes[0]


def test_tiff_drops_thumbnail_and_layers():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(
            create_scene(),
            description="A beach",
            metadata=None,
            extratags=[(37724, 7, None, THUMBNAIL_PAYLOAD, True)],
        )
        writer.write(create_scene()[::4, ::4], subfiletype=1)
    result, notes = inpaint_file(file.getvalue())
    pages = tifffile.TiffFile(io.BytesIO(result)).pages
    assert (len(pages), pages[0].description) == (1, "A beach")
    assert THUMBNAIL_PAYLOAD not in result and "layers, thumbnail" in notes[0]


def test_png_drops_images_in_text_private_chunks_and_trailer():
    info = PngImagePlugin.PngInfo()
    block = b"Exif\0\0" + append_thumbnail(build_camera_exif())
    info.add_text("Raw profile type exif", f"\nexif\n{len(block)}\n{block.hex()}\n")
    info.add_text("source", "data:image/jpeg;base64," + BASE64_THUMBNAIL.decode())
    info.add(b"mkBT", THUMBNAIL_PAYLOAD)
    result, _ = inpaint_file(encode_with_pillow(create_scene(), pnginfo=info) + THUMBNAIL_PAYLOAD)
    assert not any(
        payload in result
        for payload in (THUMBNAIL_PAYLOAD, BASE64_THUMBNAIL[:20], THUMBNAIL_PAYLOAD.hex().encode())
    )
    assert_camera_tags(open_image(result).getexif())


@pytest.mark.parametrize("palette", [False, True])
def test_fill_replaces_alpha_under_mask(palette):
    mask = create_box_mask()
    pixels = np.dstack([create_scene(), np.full(mask.shape, 200, np.uint8)])
    pixels[14:24, 20:40, 3] = 10
    image = Image.fromarray(pixels)
    result, _ = inpaint_file(encode_with_pillow(image.quantize(32) if palette else image), mask)
    assert (read_oriented(result, "RGBA")[mask][:, 3] == 200).all()


def test_exif_with_nothing_to_drop_is_unchanged():
    result, _ = inpaint_file(
        encode_with_pillow(create_scene(), "JPEG", exif=b"Exif\0\0" + build_camera_exif())
    )
    assert read_integer_image(result).metadata.exif == build_camera_exif()
