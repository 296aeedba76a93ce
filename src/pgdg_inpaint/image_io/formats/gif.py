"""GIF with one frame."""

import numpy as np

from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.image_io.metadata import TextField
from pgdg_inpaint.image_io.metadata.values import decode_text
from pgdg_inpaint.image_io.pillow import encode_pillow_image, from_pillow, open_still_image, to_pillow


def decode(data: bytes) -> DecodedImage:
    pillow_image = open_still_image(data, "GIF")
    image = from_pillow(pillow_image if pillow_image.mode == "P" else pillow_image.convert("P"))
    if comment := pillow_image.info.get("comment"):
        image.metadata.load_text(TextField("comment", "", decode_text(comment), comment))
    if not pillow_image.info.get("extension", (b"NETSCAPE",))[0].startswith(b"NETSCAPE"):
        image.metadata.dropped.add("application extensions")
    return image


def encode(image: DecodedImage, notes: list[str]) -> bytes:
    assert image.palette is not None
    pillow_image = to_pillow(image)
    # GIF has one transparent index and no partial transparency.
    transparent_indices = np.flatnonzero(image.palette[:, 3] < 128)
    if len(transparent_indices):
        indices = image.pixels[..., 0]
        pillow_image.frombytes(
            np.where(np.isin(indices, transparent_indices), transparent_indices[0], indices)
            .astype(np.uint8)
            .tobytes()
        )
        pillow_image.info["transparency"] = int(transparent_indices[0])
    if np.isin(image.palette[:, 3], (0, 255), invert=True).any():
        notes.append("GIF does not support partial transparency, so alpha was thresholded")
    return encode_pillow_image(
        pillow_image, "GIF", optimize=False, comment=b"".join(text.raw for text in image.metadata.texts)
    )
