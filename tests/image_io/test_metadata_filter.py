"""Opaque payloads are dropped from every container, and descriptive values are kept."""

import base64
import hashlib
import json
import struct
import textwrap
import time
import uuid
import zlib
from urllib.parse import quote
from xml.sax.saxutils import escape

import numpy as np
import pytest
from image_io.helpers import create_box_mask, create_scene, encode_with_pillow, inpaint_file, open_image
from image_io.metadata_builders import (
    EXIF_IFD,
    build_array,
    build_exif,
    build_iptc,
    build_jpeg,
    build_photoshop_segment,
    build_png,
    build_resource,
    build_segment,
    build_xmp,
)
from PIL import Image, ImageCms

from pgdg_inpaint.image_io.metadata.pillow_info import filter_info
from pgdg_inpaint.image_io.metadata.values import ValueFilter

RAW_THUMBNAIL = create_scene(24, 16, seed=3).tobytes()
# Compressed pixels have no image signature.
PAYLOAD = zlib.compress(RAW_THUMBNAIL)
BASE64 = base64.b64encode(PAYLOAD).decode()
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
EXTENSION_SIGNATURE = b"http://ns.adobe.com/xmp/extension/\0"

ENCODERS = {
    "base64": lambda data: base64.b64encode(data).decode(),
    "base64url": lambda data: base64.urlsafe_b64encode(data).decode(),
    "base32": lambda data: base64.b32encode(data).decode(),
    "base85": lambda data: base64.b85encode(data).decode(),
    "hex": bytes.hex,
    "percent": quote,
    "escapes": repr,
    "decimal": lambda data: json.dumps(list(data)),
    "latin-1": lambda data: data.decode("latin-1"),
}
DESCRIPTIONS = [
    "© 2024 Zoë O'Brien-Müller, all rights reserved. https://example.com/photos/2024?id=8841",
    "浜辺で夕日を見ている家族の写真です。" * 40,
    "Закат над озером, август 2019 года. " * 40,
    "غروب الشمس على البحيرة " * 40,
    "พระอาทิตย์ตกที่ทะเลสาบ" * 40,
    "झील पर सूर्यास्त 🌅 " * 40,
    "Hoàng hôn trên hồ Tây, Hà Nội. " * 40,
    "(masterpiece:1.2), 1girl, 8k, <lora:add_detail:0.7>, " * 40
    + "\nSteps: 30, Sampler: DPM++ 2M Karras, CFG scale: 7, Seed: 3928174650, Size: 1024x1024, "
    + f"Model hash: {hashlib.sha256().hexdigest()}, Version: v1.10.1",
    json.dumps(
        {
            n: {"class_type": "KSampler", "inputs": {"seed": 7**17 + n, "model": [str(n), 0]}}
            for n in range(99)
        }
    ),
]


def build_extended_xmp(packet):
    digest = hashlib.md5(packet).hexdigest().upper()
    header = EXTENSION_SIGNATURE + digest.encode() + struct.pack(">II", len(packet), 0)
    main_packet = build_xmp(attributes=f'xmpNote:HasExtendedXMP="{digest}"')
    return build_jpeg(xmp=main_packet, extra=build_segment(0xE1, header + packet))


def build_icc(tags):
    """An sRGB profile with more tags."""
    count = int.from_bytes(ICC[128:132])
    table = [
        (n, o + 12 * len(tags), s) for n, o, s in struct.iter_unpack(">4sII", ICC[132 : 132 + 12 * count])
    ]
    values = ICC[132 + 12 * count :]
    for name, value in tags.items():
        table.append((name, 132 + 12 * (count + len(tags)) + len(values), len(value)))
        values += value + bytes(-len(value) % 4)
    body = struct.pack(">I", len(table)) + b"".join(struct.pack(">4sII", *row) for row in table) + values
    return struct.pack(">I", 128 + len(body)) + ICC[4:128] + body


def build_nikon_note(values):
    table, data = struct.pack("<H", len(values)), b""
    for tag, value in enumerate(values, 1):
        table += struct.pack("<HHII", tag, 7, len(value), 14 + 12 * len(values) + len(data))
        data += value
    return b"Nikon\0\2\x10\0\0II*\0\x08\0\0\0" + table + bytes(4) + data


BYTE_CONTAINERS = {
    "user comment": lambda data: build_jpeg(exif=build_exif({37510: b"ASCII\0\0\0" + data})),
    "maker note": lambda data: build_jpeg(exif=build_exif({37500: data})),
    "private tag": lambda data: build_jpeg(exif=build_exif({65001: data})),
    "webp exif": lambda data: encode_with_pillow(
        create_scene(), "WEBP", exif=build_exif({37510: bytes(8) + data})
    ),
    "jpeg comment": lambda data: build_jpeg(comment=data),
    "iptc": lambda data: build_jpeg(extra=build_photoshop_segment(build_iptc(120, data))),
    "photoshop caption": lambda data: build_jpeg(extra=build_photoshop_segment(build_resource(1008, data))),
    "png text": lambda data: build_png({"Comment": data}),
    "tiff description": lambda data: encode_with_pillow(create_scene(), "TIFF", description=data),
    "gif comment": lambda data: encode_with_pillow(create_scene(), "GIF", comment=data),
}
TEXT_CONTAINERS = {
    **{name: lambda text, build=build: build(text.encode()) for name, build in BYTE_CONTAINERS.items()},
    "xmp": lambda text: build_jpeg(xmp=build_xmp(build_array("dc:description", escape(text)))),
    "xmp comment": lambda text: build_jpeg(xmp=build_xmp(f"<!-- {text} -->")),
    "extended xmp": lambda text: build_extended_xmp(build_xmp(f"<acme:Text>{escape(text)}</acme:Text>")),
}


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("seed", range(12))
def test_filter_rejects_any_encoding_at_any_line_width(encoding, seed):
    generator = np.random.default_rng(seed)
    text = ENCODERS[encoding](generator.bytes(generator.integers(400, 2000)))
    width = int(generator.choice([4, 8, 16, 64, 76, 10_000]))
    lines = (text[start : start + width] for start in range(0, len(text), width))
    prose = "A long caption that dilutes the payload. " * 200
    assert not ValueFilter().accept_text(prose + generator.choice(["\n", " ", '", "']).join(lines), "text")


@pytest.mark.parametrize("container", TEXT_CONTAINERS)
def test_fill_drops_encoded_payload(container):
    data = TEXT_CONTAINERS[container](f'{{"image": "{BASE64}"}}')
    result, notes = inpaint_file(data)
    assert BASE64[20:60].encode() in data and BASE64[20:60].encode() not in result
    assert "opaque data" in notes[0]


@pytest.mark.parametrize("container", BYTE_CONTAINERS)
@pytest.mark.parametrize(
    "payload", [PAYLOAD, RAW_THUMBNAIL, bytes(160 + value // 3 for value in RAW_THUMBNAIL)], ids=range(3)
)
def test_fill_drops_binary_payload(container, payload):
    data = BYTE_CONTAINERS[container](payload)
    result, notes = inpaint_file(data)
    assert payload[20:60] in data and payload[20:60] not in result and "opaque data" in notes[0]


@pytest.mark.parametrize("container", TEXT_CONTAINERS)
@pytest.mark.parametrize("text", DESCRIPTIONS, ids=range(len(DESCRIPTIONS)))
def test_fill_keeps_description(container, text):
    result, notes = inpaint_file(TEXT_CONTAINERS[container](text))
    contents = open_image(result).info["comment"] if container == "gif comment" else result
    assert (text.encode() in contents or escape(text).encode() in contents) and notes == []


@pytest.mark.parametrize(
    "value",
    [
        DESCRIPTIONS[1].encode("shift_jis"),
        DESCRIPTIONS[2].encode("cp1251"),
        ("湖边的日落和家人。" * 40).encode("gb2312"),
        ("Été à Besançon, près du château. " * 40).encode("latin-1"),
        *(b"UNICODE\0" + text.encode(f"utf-16-{order}") for text in DESCRIPTIONS for order in ("le", "be")),
    ],
    ids=len,
)
def test_fill_keeps_user_comment_in_any_charset(value):
    result, notes = inpaint_file(build_jpeg(exif=build_exif({37510: value})))
    assert value in result and notes == []


SPLIT_CONTAINERS = {
    "png text": lambda parts: build_png({f"part{n}": part for n, part in enumerate(parts)}),
    "comments": lambda parts: build_jpeg(extra=b"".join(build_segment(0xFE, p.encode()) for p in parts)),
    "exif": lambda parts: build_jpeg(exif=build_exif(dict(enumerate(parts, 60_000)))),
    "iptc": lambda parts: build_jpeg(extra=build_photoshop_segment(build_iptc(25, *map(str.encode, parts)))),
    "xmp keywords": lambda parts: build_jpeg(xmp=build_xmp(build_array("dc:subject", *parts))),
    "xmp creators": lambda parts: build_jpeg(xmp=build_xmp(build_array("dc:creator", *parts))),
    "xmp attributes": lambda parts: build_jpeg(
        xmp=build_xmp(attributes=" ".join(f'acme:p{n}="{part}"' for n, part in enumerate(parts)))
    ),
    "icc": lambda parts: build_jpeg(
        icc_profile=build_icc({b"p%03d" % n: b"text\0\0\0\0" + p.encode() for n, p in enumerate(parts)})
    ),
}


@pytest.mark.parametrize("container", SPLIT_CONTAINERS)
@pytest.mark.parametrize("width", [16, 60, 190, 700])
@pytest.mark.parametrize("text", [BASE64, PAYLOAD.hex()], ids=["base64", "hex"])
def test_fill_drops_payload_split_over_fields(container, width, text):
    parts = [part for part in textwrap.wrap(text, width) if len(part) >= 16]
    result, notes = inpaint_file(SPLIT_CONTAINERS[container](parts))
    assert not [part for part in parts if part.encode() in result]
    assert "opaque data" in " ".join(notes)


def test_fill_drops_payload_in_png_keywords():
    result, _ = inpaint_file(
        build_png(dict.fromkeys(textwrap.wrap(BASE64, 64)[:-1], "part") | {"Title": "Lake"})
    )
    assert open_image(result).text == {"Title": "Lake"}


def test_fill_keeps_descriptive_xmp_beside_payload():
    identifiers = [uuid.UUID(bytes=hashlib.md5(bytes([n])).digest()) for n in range(60)]
    events = [f'<rdf:Description acme:instanceID="xmp.iid:{identifier}"/>' for identifier in identifiers]
    attributes = 'exif:LensModel="EF24-70mm f/2.8L" GPano:CroppedAreaLeftPixels="4096" acme:Rating="5"'
    elements = build_array("acme:History", *events) + build_array("dc:subject", "beach", "B747")
    packet = build_xmp(elements, attributes)
    result, notes = inpaint_file(build_jpeg(xmp=packet))
    assert packet in result and notes == []

    result, _ = inpaint_file(
        build_jpeg(xmp=packet.replace(b"<rdf:li>beach", f"<rdf:li>{BASE64}</rdf:li><rdf:li>beach".encode()))
    )
    assert BASE64[:40].encode() not in result
    assert all(text.encode() in result for text in (attributes, "beach", "B747", *map(str, identifiers)))


def test_fill_links_filtered_extended_xmp_by_its_new_digest():
    result, _ = inpaint_file(
        build_extended_xmp(build_xmp(attributes=f'acme:Data="{BASE64}" acme:Title="Lake"'))
    )
    image = open_image(result)
    (segment,) = (data for _, data in image.applist if data.startswith(EXTENSION_SIGNATURE))
    packet = segment[len(EXTENSION_SIGNATURE) + 40 :]
    assert b"Lake" in packet and b"acme:Data" not in packet
    assert hashlib.md5(packet).hexdigest().upper().encode() in image.info["xmp"]

    result, notes = inpaint_file(build_extended_xmp(build_xmp(attributes=f'acme:hdrp_makernote="{BASE64}"')))
    assert b"HasExtendedXMP" not in result and EXTENSION_SIGNATURE not in result and "maker note" in notes[0]


def test_fill_keeps_maker_note_settings_at_their_offsets():
    exif = build_exif({37500: build_nikon_note([b"before", RAW_THUMBNAIL, b"after it"])})
    result, notes = inpaint_file(build_jpeg(exif=exif))
    cleaned = open_image(result).info["exif"]
    assert cleaned[exif.index(b"before") :].startswith(b"before" + bytes(len(RAW_THUMBNAIL)) + b"after it")
    assert "maker note" in notes[0]


def test_fill_drops_bytes_that_no_tag_references():
    result, notes = inpaint_file(build_jpeg(exif=build_exif({}) + PAYLOAD, icc_profile=ICC + PAYLOAD))
    assert PAYLOAD[:40] not in result and open_image(result).getexif()[271] == "Acme"
    assert "EXIF" in notes[0] and "ICC" in notes[1]


def test_fill_drops_private_icc_tag_and_keeps_profile_usable():
    result, notes = inpaint_file(build_jpeg(icc_profile=build_icc({b"priv": PAYLOAD})))
    converted = ImageCms.profileToProfile(
        Image.fromarray(create_scene()),
        ImageCms.core.profile_frombytes(open_image(result).info["icc_profile"]),
        ImageCms.createProfile("sRGB"),
    )
    assert np.abs(np.asarray(converted) - create_scene().astype(int)).max() <= 1
    assert PAYLOAD[:40] not in result and notes == ["dropped from the metadata: opaque data in ICC profile"]


def test_fill_keeps_geotiff_tags():
    tags = {33550: (0.5, 0.5, 0.0), 34735: (1, 1, 0, 20, *range(1024, 1104)), 34737: "WGS 84 / UTM zone 33N|"}
    result, notes = inpaint_file(encode_with_pillow(create_scene(), "TIFF", tiffinfo=tags))
    assert {tag: open_image(result).tag_v2[tag] for tag in tags} == tags and notes == []


@pytest.mark.parametrize(
    "packet",
    [
        b'<!DOCTYPE x [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><x>&b;</x>',
        b"<a>" * 5000 + b"</a>" * 5000,
        b"<x>" + b"<a/>" * 300_000 + b"</x>",
        b"<xmp:Thumbnails " * 100_000,
    ],
    ids=["entities", "depth", "node count", "unclosed"],
)
def test_fill_drops_unreadable_xmp_quickly(packet):
    data, start = build_png({"XML:com.adobe.xmp": packet}), time.process_time()
    result, notes = inpaint_file(data)
    assert time.process_time() - start < 2
    assert "xmp" not in open_image(result).info and "unreadable XMP" in notes[0]


def test_filter_info_drops_payloads_and_keeps_descriptive_entries():
    kept = {
        "dpi": (300.0, 300.0),
        "Title": "Lake",
        "transparency": PAYLOAD[:256],
        "icc_profile": ICC,
        "loop": 0,
    }
    dropped = {"comment": PAYLOAD, "source": BASE64, "pixels": list(PAYLOAD), "preview": create_scene()}
    blocks = {
        "exif": build_exif({37510: bytes(8) + BASE64.encode()}),
        "XML:com.adobe.xmp": build_xmp(attributes=f'acme:Data="{BASE64}" acme:Title="Lake"').decode(),
        "photoshop": {1036: PAYLOAD, 1034: b"\1"},
    }
    info = filter_info(kept | dropped | blocks, create_box_mask())
    assert kept.items() <= info.items() and not dropped.keys() & info.keys()
    assert BASE64[:40] not in repr(info) and info["photoshop"] == {1034: b"\1"}
    assert "Lake" in info["XML:com.adobe.xmp"]
    (exif := Image.Exif()).load(info["exif"])
    assert exif[271] == "Acme" and not exif.get_ifd(EXIF_IFD)
