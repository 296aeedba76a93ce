"""Conversion between Pillow images and `DecodedImage`."""

import io
from typing import Any

import numpy as np
from PIL import Image

from pgdg_inpaint.image_io.decoded_image import DecodedImage, from_samples
from pgdg_inpaint.image_io.limits import ANIMATED_MESSAGE, ImageRejectedError, check_size


def open_still_image(data: bytes, image_format: str) -> Image.Image:
    """Open `data` without decoding its pixels. Reject an animation or an oversized image."""
    try:
        pillow_image = Image.open(io.BytesIO(data), formats=[image_format])
    except Image.UnidentifiedImageError:
        # `Image.open` hides the plugin's error, which distinguishes an unsupported variant from corruption.
        Image.OPEN[image_format][0](io.BytesIO(data), "")
        raise
    check_size(*pillow_image.size)
    if getattr(pillow_image, "is_animated", False):
        raise ImageRejectedError(ANIMATED_MESSAGE)
    return pillow_image


def from_pillow(pillow_image: Image.Image, **fields: Any) -> DecodedImage:
    """Copy `pillow_image` to a `DecodedImage`. Modes that no file format stores become RGB or RGBA."""
    if pillow_image.mode == "P":
        indices = np.array(pillow_image)[..., None]
        colors = pillow_image.getpalette() or []
        color_count = max(len(colors) // 3, int(indices.max()) + 1)
        # Converting one pixel per index applies the transparency, however `info` represents it.
        index_image = pillow_image.resize((color_count, 1), Image.Resampling.NEAREST)
        index_image.frombytes(bytes(range(color_count)))
        return DecodedImage(indices, "palette", palette=np.array(index_image.convert("RGBA"))[0], **fields)
    if pillow_image.mode == "CMYK":
        return DecodedImage(np.array(pillow_image), "cmyk", **fields)
    if pillow_image.mode == "1":
        return from_samples(np.array(pillow_image.convert("L")), bits=1, **fields)
    if pillow_image.mode.startswith("I;16"):
        return from_samples(np.asarray(pillow_image).astype(np.uint16), **fields)
    if pillow_image.mode not in ("L", "LA", "RGB", "RGBA", "I", "F"):
        pillow_image = pillow_image.convert(
            {"La": "LA", "RGBa": "RGBA", "PA": "RGBA"}.get(pillow_image.mode, "RGB")
        )
    return from_samples(np.array(pillow_image), **fields)


def to_pillow(image: DecodedImage) -> Image.Image:
    """Convert the stored pixels of an 8-bit image, or of a 16-bit gray image, to a Pillow image."""
    pixels = image.pixels
    if image.color == "cmyk":
        return Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
    pillow_image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if image.palette is not None:
        pillow_image.putpalette(image.palette[:, :3].tobytes())
    elif image.bits == 1 and pillow_image.mode == "L":
        pillow_image = pillow_image.convert("1", dither=Image.Dither.NONE)
    return pillow_image


def encode_pillow_image(pillow_image: Image.Image, image_format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    pillow_image.save(file, image_format, **options)
    return file.getvalue()
