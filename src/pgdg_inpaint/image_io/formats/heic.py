"""HEIC: HEVC images in a HEIF container."""

import io
import struct
from typing import Any

import numpy as np
import pillow_heif

from pgdg_inpaint.image_io.decoded_image import DecodedImage, from_depth, from_samples, to_depth
from pgdg_inpaint.image_io.formats.bitstream import Nclx, is_hevc_lossless, read_hevc_nclx
from pgdg_inpaint.image_io.formats.container import Container
from pgdg_inpaint.image_io.formats.fidelity import encode_with_min_psnr
from pgdg_inpaint.image_io.limits import (
    ANIMATED_MESSAGE,
    MULTI_PAGE_MESSAGE,
    ImageRejectedError,
    UnsupportedVariantError,
    check_size,
)
from pgdg_inpaint.image_io.metadata import photoshop

_LIGHT_LEVEL_KEYS = ("content_light_level", "mastering_display_colour_volume", "ambient_viewing_environment")
# Of the H.273 matrices, only the identity round-trips RGB exactly.
_IDENTITY_MATRIX = 0
_HDR_TRANSFERS = (16, 18)  # PQ and HLG


def decode(data: bytes) -> DecodedImage:
    if pillow_heif.get_file_mimetype(data).endswith("-sequence"):
        raise ImageRejectedError(ANIMATED_MESSAGE)
    container = Container(data)
    config = container.find_property(b"hvcC")
    if config is None:
        raise UnsupportedVariantError("HEIF", "not compressed with HEVC")
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    info = file.info
    # A stereo view or an HDR alternative shares an entity group with the primary image. Pages do not.
    groups = [group["images"] for group in info.get("entity_groups", []) if group["type"] in ("ster", "altr")]
    if set(range(len(file))) - {file.primary_index}.union(*groups):
        raise ImageRejectedError(MULTI_PAGE_MESSAGE)
    check_size(*file.size)
    bits = info["bit_depth"]
    samples = from_depth(np.array(file)[:, : file.size[0]], bits)
    image = from_samples(samples, bits=bits, premultiplied=file.premultiplied_alpha)
    image.lossless = is_hevc_lossless(config)
    image.encoding = {
        key: info[key] for key in (*_LIGHT_LEVEL_KEYS, "pixel_aspect_ratio", "tiling") if key in info
    }

    metadata = image.metadata
    metadata.icc = info.get("icc_profile", b"")
    metadata.load_exif(info["exif"])
    metadata.load_xmp(info.get("xmp"))
    # The decoder has already applied the orientation to the pixels.
    metadata.normalize_orientation(image.size, metadata.get_orientation())
    nclx = image.encoding["nclx"] = container.find_nclx() or _read_stream_nclx(config, bool(metadata.icc))
    metadata.load_cicp(nclx.primaries, nclx.transfer)
    for block in info["metadata"]:
        if block["type"] == "iptc":
            metadata.load_resources(block["data"])
        else:
            metadata.dropped.add("vendor private data")
    metadata.dropped |= container.list_extra_images()
    if len(file) > 1 or any("gainmap" not in auxiliary_type for auxiliary_type in info.get("aux", {})):
        metadata.dropped.add("extra images")
    return image


def _read_stream_nclx(config: bytes, has_icc: bool) -> Nclx:
    """The bitstream's code points. An ICC profile overrides its primaries and transfer, unless it is HDR."""
    nclx = read_hevc_nclx(config)
    return Nclx(matrix=nclx.matrix) if has_icc and nclx.transfer not in _HDR_TRANSFERS else nclx


def encode(image: DecodedImage, notes: list[str]) -> bytes:
    metadata = image.metadata
    mode = ("L" if image.color == "gray" else "RGB") + ("a" if image.premultiplied else "A") * image.alpha
    if image.bits > 8:
        mode += f";{image.bits}"
    samples = to_depth(image.pixels, image.bits).tobytes()
    encoding = dict(image.encoding)
    nclx = encoding.pop("nclx", None) or Nclx.from_metadata(metadata)
    iptc = photoshop.extract_iptc(metadata.resources)
    options: dict[str, Any] = encoding | {
        "exif": b"Exif\0\0" + metadata.exif if metadata.exif else None,
        "xmp": metadata.xmp or None,
        "icc_profile": metadata.icc or None,
        "metadata": [{"type": "iptc", "content_type": "", "data": iptc}] if iptc else [],
        "color_primaries": nclx.primaries,
        "transfer_characteristics": nclx.transfer,
        "full_range_flag": 1,
    }

    def encode_at_quality(quality: int | None) -> bytes:
        matrix = nclx.select_lossy_matrix() if quality or image.color == "gray" else _IDENTITY_MATRIX
        file = io.BytesIO()
        pillow_heif.encode(
            mode,
            image.pixels.shape[1::-1],
            samples,
            file,
            quality=quality or -1,
            chroma=420 if quality else 444,
            matrix_coefficients=matrix,
            enc_params={"preset": "veryfast"},
            **options,
        )
        # libheif omits the nclx property beside an ICC profile.
        container = Container(file.getvalue())
        if container.find_nclx():
            return file.getvalue()
        container.add_property(b"colr", struct.pack(">4sHHHB", b"nclx", *nclx[:2], matrix, 0x80))
        return container.serialize()

    return encode_with_min_psnr(image, (70, 90), encode_at_quality, decode)
