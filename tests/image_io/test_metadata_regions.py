"""Regions that overlap the mask are dropped with their names, and the others stay."""

import struct

import numpy as np
import pytest
from image_io.helpers import create_scene, encode_with_pillow, inpaint_file, open_image
from image_io.metadata_builders import (
    EXIF_IFD,
    build_array,
    build_exif,
    build_iptc,
    build_jpeg,
    build_photoshop_segment,
    build_resource,
    build_xmp,
)
from PIL import Image

from pgdg_inpaint.image_io.decoded_image import apply_exif_orientation
from pgdg_inpaint.image_io.metadata.pillow_info import filter_info

# Left, top, width and height in the stored 96x64 image.
BOX, OTHER_BOX = (12, 8, 12, 8), (48, 32, 12, 8)


def create_mask(box, orientation=1):
    """The center of `box`, as displayed."""
    left, top, width, height = box
    mask = np.zeros((64, 96), bool)
    mask[top + 3 : top + height - 3, left + 4 : left + width - 4] = True
    return apply_exif_orientation(mask, orientation)


def build_mwg_region(name, x, y, w, h):
    area = f'stArea:x="{x + w / 2}" stArea:y="{y + h / 2}" stArea:w="{w}" stArea:h="{h}"'
    return f'<rdf:Description mwg-rs:Name="{name}"><mwg-rs:Area {area}/></rdf:Description>'


def build_microsoft_region(name, x, y, w, h):
    return f'<rdf:Description MPReg:Rectangle="{x}, {y}, {w}, {h}" MPReg:PersonDisplayName="{name}"/>'


def build_iptc_region(name, vertices="", **fields):
    boundary = "".join(f"<Iptc4xmpExt:rb{key}>{value}</Iptc4xmpExt:rb{key}>" for key, value in fields.items())
    boundary = f"<Iptc4xmpExt:RegionBoundary>{boundary}{vertices}</Iptc4xmpExt:RegionBoundary>"
    return boundary + build_array("Iptc4xmpExt:PersonInImage", name)


def build_iptc_polygon(name, x, y, w, h):
    corners = ((x, y), (x + w, y), (x + w, y + h), (x, y + h))
    items = (f'<rdf:Description Iptc4xmpExt:rbX="{a}" Iptc4xmpExt:rbY="{b}"/>' for a, b in corners)
    return build_iptc_region(name, build_array("Iptc4xmpExt:rbVertices", *items))


SCHEMES = {
    "mwg": build_mwg_region,
    "microsoft": build_microsoft_region,
    "iptc rectangle": lambda name, x, y, w, h: build_iptc_region(name, X=x, Y=y, W=w, H=h),
    "iptc pixels": lambda name, x, y, w, h: build_iptc_region(
        name, Unit="pixel", X=96 * x, Y=64 * y, W=96 * w, H=64 * h
    ),
    "iptc circle": lambda name, x, y, w, h: build_iptc_region(name, X=x + w / 2, Y=y + h / 2, Rx=w / 2),
    "iptc polygon": build_iptc_polygon,
}


def build_regions(scheme="mwg", names=("Ann", "Ann Lee"), header=""):
    items = [
        SCHEMES[scheme](name, *np.divide(box, (96, 64, 96, 64)).tolist())
        for name, box in zip(names, (BOX, OTHER_BOX), strict=True)
    ]
    if scheme == "mwg":
        return f"<mwg-rs:Regions>{header}{build_array('mwg-rs:RegionList', *items)}</mwg-rs:Regions>"
    if scheme == "microsoft":
        return f"<MP:RegionInfo>{build_array('MPRI:Regions', *items)}</MP:RegionInfo>"
    return build_array("Iptc4xmpExt:ImageRegion", *items)


def build_path(*corners):
    records = [struct.pack(">H24x", 6), struct.pack(">HH22x", 0, len(corners))]
    records += [struct.pack(">H6i", 2, *[y * 2**24 // 64, x * 2**24 // 96] * 3) for x, y in corners]
    return b"".join(records)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("is_converted", [False, True])
def test_fill_drops_only_overlapping_region(scheme, orientation, is_converted):
    packet = build_xmp(build_regions(scheme, ("Removed Person", "Kept Person")))
    data = build_jpeg(xmp=packet, exif=build_exif({}, orientation=orientation))
    if is_converted:
        data, notes = inpaint_file(data, create_mask((72, 8, 12, 8), orientation), "PNG")
        assert notes == []
    result, notes = inpaint_file(data, create_mask(BOX, orientation))
    assert b"Removed Person" not in result and b"Kept Person" in result
    assert notes == ["dropped from the metadata: named region"]


def test_fill_reads_region_applied_to_displayed_size():
    header = '<mwg-rs:AppliedToDimensions stDim:w="64" stDim:h="96"/>'
    packet = build_xmp(build_regions(names=("Removed Person", "Kept Person"), header=header))
    mask = np.zeros((96, 64), bool)
    mask[14:20, 10:14] = True
    result, _ = inpaint_file(build_jpeg(xmp=packet, exif=build_exif({}, orientation=6)), mask)
    assert b"Removed Person" not in result and b"Kept Person" in result


def test_fill_drops_removed_name_from_other_fields():
    elements = build_regions() + build_array("dc:subject", "Ann", "Ann Lee", "Annecy")
    elements += build_array("lr:hierarchicalSubject", "People|ann") + build_array("dc:creator", "Ann")
    data = build_jpeg(
        xmp=build_xmp(elements),
        exif=build_exif({40094: "Ann;beach\0".encode("utf-16-le")}),
        comment="Ann at the beach",
        extra=build_photoshop_segment(build_iptc(25, b"Ann", b"beach")),
    )
    result, notes = inpaint_file(data, create_mask(BOX))
    image = open_image(result)
    assert build_array("dc:subject", "Ann Lee", "Annecy").encode() in result and b"People" not in result
    assert build_array("dc:creator", "Ann").encode() in result
    assert image.getexif().get_ifd(EXIF_IFD)[40094] == "beach\0".encode("utf-16-le")
    assert build_iptc(25, b"beach") in result and "comment" not in image.info
    assert notes == ["dropped from the metadata: fields that name the removed subject, named region"]


@pytest.mark.parametrize("coordinate", ["nan", "left", "1e999"])
def test_fill_drops_region_with_malformed_coordinates(coordinate):
    regions = build_array("MPRI:Regions", build_microsoft_region("Some Person", coordinate, 0, 0.1, 0.1))
    assert b"Some Person" not in inpaint_file(build_jpeg(xmp=build_xmp(regions)))[0]


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("area", [(18, 12), (18, 12, 8), (18, 12, 12, 8)])
@pytest.mark.parametrize("output_format", ["JPEG", "PNG"])
def test_fill_drops_only_overlapping_subject_area_and_path(orientation, area, output_format):
    data = build_jpeg(
        exif=build_exif({37396: area}, orientation=orientation),
        xmp=build_xmp(build_array("exif:SubjectArea", *area)),
        extra=build_photoshop_segment(build_resource(2000, build_path((12, 8), (24, 8), (24, 16), (12, 16)))),
    )
    data, notes = inpaint_file(data, create_mask(OTHER_BOX, orientation), output_format)
    assert 37396 in open_image(data).getexif().get_ifd(EXIF_IFD) and notes == []
    result, notes = inpaint_file(data, create_mask(BOX, orientation), "JPEG")
    assert 37396 not in open_image(result).getexif().get_ifd(EXIF_IFD)
    assert b"SubjectArea" not in result and b"8BIM" not in result
    assert notes == ["dropped from the metadata: Photoshop path, subject area"]


def test_fill_keeps_path_whose_bounding_box_alone_overlaps():
    path = build_path((0, 63), (95, 0), (95, 63))
    result, notes = inpaint_file(
        build_jpeg(extra=build_photoshop_segment(build_resource(2000, path))), create_mask(BOX)
    )
    assert path in result and notes == []


def test_filter_info_drops_overlapping_region():
    info = filter_info({"xmp": build_xmp(build_regions()), "Title": "Ann"}, create_mask(BOX))
    assert info.keys() == {"xmp"} and b'"Ann"' not in info["xmp"] and b'"Ann Lee"' in info["xmp"]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("source_format", ["JPEG", "WEBP"])
def test_conversion_writes_displayed_dimensions(orientation, source_format):
    exif = build_exif({40962: 96, 40963: 64}, orientation=orientation)
    packet = build_xmp("<exif:PixelYDimension>64</exif:PixelYDimension>", 'exif:PixelXDimension="96"')
    image = open_image(
        inpaint_file(
            encode_with_pillow(create_scene(), source_format, exif=exif, xmp=packet), image_format="PNG"
        )[0]
    )
    tags = image.getexif().get_ifd(EXIF_IFD)
    assert (tags[40962], tags[40963]) == image.size and image.getexif()[274] == 1
    assert b'PixelXDimension="%d"' % image.width in image.info["xmp"]


@pytest.mark.parametrize(
    ("name", "dropped_texts", "kept_texts"),
    [
        ("José García", ["Jose\u0301 Garci\u0301a", "jose garcia"], ["Josephine"]),
        ("Alice Smith", ["Smith, Alice", "AliceSmith", "alice_smith", "Alice and Bob"], ["Bob Smith"]),
        ("Smith, Alice", ["by alice\xa0smith", "by alice\nsmith", "AliceSmith2020"], ["Malice"]),
        ("May", ["May at the lake", "People/may", "lake, may"], ["No part may be reproduced"]),
        ("Bob Jones", ["Bob Jones", "Bob waves"], ["Bob Smith", "Smith, Bob"]),
    ],
)
def test_fill_drops_spelling_variants_of_removed_name(name, dropped_texts, kept_texts):
    elements = build_regions(names=(name, "Bob Smith")) + build_array(
        "dc:subject", *dropped_texts, *kept_texts
    )
    result, _ = inpaint_file(build_jpeg(xmp=build_xmp(elements)), create_mask(BOX))
    assert build_array("dc:subject", *kept_texts).encode() in result


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Иван Петров", "cp1251"), ("Łukasz Żak", "cp1250"), ("Jürgen Müller", "mac_roman")],
)
def test_fill_drops_removed_name_in_legacy_code_page(name, encoding):
    encoded_name, exif = name.encode(encoding), Image.Exif()
    exif[270] = encoded_name
    data = build_jpeg(
        xmp=build_xmp(build_regions(names=(name, "Bob"))),
        exif=exif,
        comment=encoded_name,
        extra=build_photoshop_segment(build_iptc(25, encoded_name, b"beach")),
    )
    result, _ = inpaint_file(data, create_mask(BOX))
    assert encoded_name not in result and build_iptc(25, b"beach") in result
    assert inpaint_file(data, create_mask((72, 8, 12, 8)))[0].count(encoded_name) == 3
