"""Conversion of an image to the channels, bit depth and metadata that an output format supports."""

import io
from copy import deepcopy
from dataclasses import replace

import numpy as np
from PIL import Image

from pgdg_inpaint.image_io.decoded_image import (
    DecodedImage,
    Samples,
    apply_exif_orientation,
    from_depth,
    from_samples,
    to_depth,
)
from pgdg_inpaint.image_io.formats import Format
from pgdg_inpaint.image_io.metadata import Metadata, exif
from pgdg_inpaint.image_io.pillow import from_pillow, to_pillow

_METADATA_LABELS = {
    "exif": "EXIF",
    "xmp": "XMP",
    "resources": "IPTC",
    "icc": "color profile",
    "cicp": "HDR or wide-gamut label",
    "dpi": "DPI",
}
_ICC_COLOR_SPACES = {"gray": b"GRAY", "rgb": b"RGB ", "palette": b"RGB ", "cmyk": b"CMYK"}


def convert_for_format(image: DecodedImage, image_format: Format, notes: list[str]) -> DecodedImage:
    """Return `image` converted for `image_format`, and append a description of each loss to `notes`."""
    image = _finalize_metadata(image, notes)
    if image.format != image_format.name:
        image = _convert_channels(_apply_orientation(image), image_format, notes)
        _convert_metadata(image, image_format, notes)
    return _convert_depth(image, image_format, notes)


def to_rgb8(image: DecodedImage) -> Samples:
    """Return (H, W, 3) uint8 as displayed. CMYK is converted with its ICC profile, if there is one."""
    if image.color == "cmyk" and image.metadata.icc[16:20] == b"CMYK":
        from PIL import ImageCms

        cmyk_image = to_pillow(DecodedImage(to_depth(image.displayed[..., :4], 8), "cmyk"))
        srgb_profile = ImageCms.createProfile("sRGB")
        return np.array(
            ImageCms.profileToProfile(
                cmyk_image, io.BytesIO(image.metadata.icc), srgb_profile, outputMode="RGB"
            )
        )
    return to_depth(image.to_rgb(), 8)


def _finalize_metadata(image: DecodedImage, notes: list[str]) -> DecodedImage:
    """Return `image` with a copy of its metadata, without the fields that describe inpainted pixels."""
    metadata = deepcopy(image.metadata)
    metadata.finalize(image.inpainted_mask, image.orientation)
    if dropped := metadata.dropped - image.metadata.dropped:
        notes.append(f"dropped from the metadata: {', '.join(sorted(dropped))}")
    return replace(image, metadata=metadata)


def _apply_orientation(image: DecodedImage) -> DecodedImage:
    # Many viewers ignore the orientation tag in every format but JPEG.
    metadata = image.metadata
    metadata.normalize_orientation(image.size, image.orientation)
    if metadata.dpi and image.orientation >= 5:
        metadata.dpi = (metadata.dpi[1], metadata.dpi[0])
    inpainted_mask = (
        None
        if image.inpainted_mask is None
        else apply_exif_orientation(image.inpainted_mask, image.orientation)
    )
    return replace(
        image,
        pixels=image.displayed,
        orientation=1,
        metadata=metadata,
        encoding={},
        inpainted_mask=inpainted_mask,
    )


def _convert_channels(image: DecodedImage, image_format: Format, notes: list[str]) -> DecodedImage:
    opacity = image.get_alpha()
    if image.pixels.shape[2] > image.color_channel_count + image.alpha:
        notes.append(f"{image_format.name} does not support extra channels, so they were dropped")
    supports_color = image.color in image_format.colors.split()
    supports_palette = supports_color and (opacity is None or image_format.name in ("PNG", "GIF"))
    if image.color == "palette" and supports_palette and not image.alpha:
        return image
    if image.color == "cmyk" and supports_color and opacity is None:
        return replace(image, pixels=image.pixels[..., :4])
    if image.color == "cmyk":
        notes.append("CMYK was converted to RGB")
        colors, opacity = to_rgb8(image), None if opacity is None else to_depth(opacity, 8)
    else:
        colors = image.to_rgb()[..., : 1 if image.color == "gray" and supports_color else 3]
    if opacity is not None and image_format.alpha:
        colors = np.dstack([colors, opacity])
    elif opacity is not None and (opacity != np.iinfo(opacity.dtype).max).any():
        notes.append(f"{image_format.name} does not support alpha, so the image was composited over white")
        alpha_fraction = opacity[..., None] / np.float32(np.iinfo(opacity.dtype).max)
        colors = ~np.rint(~colors * alpha_fraction).astype(colors.dtype)
    # Depths under 8 exist only for gray without alpha.
    bits = image.bits if colors.shape[2] == 1 else max(image.bits, 8)
    fields = {"metadata": image.metadata, "lossless": image.lossless, "inpainted_mask": image.inpainted_mask}
    image = from_samples(colors, bits=min(bits, 8 * colors.itemsize), **fields)
    if image_format.colors == "palette":
        notes.append(f"{image_format.name} supports at most 256 colors, so the image was quantized")
        image = from_pillow(Image.fromarray(to_depth(image.pixels, 8)).quantize(), **fields)
    return image


def _convert_depth(image: DecodedImage, image_format: Format, notes: list[str]) -> DecodedImage:
    if image.bits in image_format.depths:
        return image
    bits = next((depth for depth in image_format.depths if depth > image.bits), image_format.depths[-1])
    if bits > image.bits:
        return replace(image, bits=bits)
    notes.append(f"{image_format.name} does not support {image.bits}-bit samples: rounded to {bits} bits")
    return replace(image, pixels=from_depth(to_depth(image.pixels, bits), bits), bits=bits)


def _convert_metadata(image: DecodedImage, image_format: Format, notes: list[str]) -> None:
    metadata = image.metadata
    unsupported_names = sorted(metadata.format_specific | {text.container for text in metadata.texts})
    metadata.texts = []
    if metadata.extended_xmp:
        from pgdg_inpaint.image_io.metadata import xmp

        unsupported_names += ["extended XMP"] * xmp.has_properties(metadata.extended_xmp)
        metadata.xmp = metadata.xmp and xmp.link_extension(metadata.xmp, None)
    if metadata.icc and metadata.icc[16:20] in set(_ICC_COLOR_SPACES.values()) - {
        _ICC_COLOR_SPACES[image.color]
    }:
        metadata.icc = b""
        unsupported_names.append(_METADATA_LABELS["icc"])
    supported_fields = image_format.metadata.split()
    if metadata.dpi and "dpi" not in supported_fields and "exif" in supported_fields:
        tags = exif.parse_tags(metadata.exif)
        tags.set_dpi(metadata.dpi)
        metadata.exif, metadata.dpi = tags.serialize_block(), None
    for field, name in _METADATA_LABELS.items():
        if getattr(metadata, field) and field not in supported_fields:
            setattr(metadata, field, getattr(Metadata(), field))
            unsupported_names.append(name)
    if unsupported_names:
        notes.append(
            f"dropped metadata that is unsupported in {image_format.name}: {', '.join(unsupported_names)}"
        )
