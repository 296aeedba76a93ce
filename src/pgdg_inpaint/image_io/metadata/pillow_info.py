"""The metadata filter for a Pillow image's `info`, parts of which Pillow's writers save by default."""

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.image_io.metadata import XMP_KEYWORD, Metadata, TextField, photoshop
from pgdg_inpaint.image_io.metadata.values import decode_text

_BLOCK_KEYS = ("exif", "xmp", XMP_KEYWORD, "icc_profile", "photoshop")
# These describe images that are not part of the result.
_MEDIA_KEYS = ("mp", "mpoffset", "flashpix", "thumbnails", "depth_images", "aux", "metadata")


def filter_info(info: dict[Any, Any], mask: NDArray[np.bool_]) -> dict[Any, Any]:
    """Return the descriptive entries of `info`. `mask` marks the inpainted pixels, as stored."""
    metadata = Metadata(icc=_to_bytes(info.get("icc_profile")))
    metadata.load_exif(_to_bytes(info.get("exif")))
    metadata.load_xmp(_to_bytes(info.get("xmp") or info.get(XMP_KEYWORD)))
    resources = info["photoshop"] if isinstance(info.get("photoshop"), dict) else {}
    binary_resources = {number: value for number, value in resources.items() if isinstance(value, bytes)}
    metadata.load_resources(
        photoshop.pack_resources({n: bytes(2) + value for n, value in binary_resources.items()})
    )
    for key, value in info.items():
        if str(key).startswith("Raw profile type "):
            metadata.load_raw_profile(key, str(value))
        elif key not in _BLOCK_KEYS + _MEDIA_KEYS and (text := _format_value(value)) is not None:
            metadata.load_text(TextField("info", str(key), text))
    metadata.finalize(mask, metadata.get_orientation())

    kept_keys = {"transparency", *(text.keyword for text in metadata.texts)}
    result = {key: value for key, value in info.items() if str(key) in kept_keys}
    has_exif_prefix = _to_bytes(info.get("exif")).startswith(b"Exif") or "exif" not in info
    blocks = {
        "exif": metadata.exif and b"Exif\0\0" * has_exif_prefix + metadata.exif,
        "xmp": metadata.xmp,
        XMP_KEYWORD: XMP_KEYWORD in info and metadata.xmp.decode(errors="replace"),
        "icc_profile": metadata.icc,
        "photoshop": {number: value for number, value in resources.items() if number not in binary_resources}
        | {number: photoshop.split_name(value)[1] for number, value in metadata.resources.items()},
    }
    return result | {key: block for key, block in blocks.items() if block}


def _to_bytes(value: object) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    return bytes(value) if isinstance(value, bytes | bytearray) else b""


def _format_value(value: object) -> str | None:
    """Return `value` as text, or None for an arbitrary object such as an image or an array."""
    if isinstance(value, bytes | bytearray):
        return decode_text(bytes(value))
    if isinstance(value, tuple | list | dict):
        parts = [_format_value(item) for item in (value.items() if isinstance(value, dict) else value)]
        return None if None in parts else " ".join(map(str, parts))
    if isinstance(value, Number):
        return f"{value:.4g}" if isinstance(value, float) else str(value)
    return str(value) if isinstance(value, str | None) else None
