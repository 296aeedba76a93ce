"""BMP."""

from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.image_io.pillow import encode_pillow_image, from_pillow, open_still_image, to_pillow


def decode(data: bytes) -> DecodedImage:
    pillow_image = open_still_image(data, "BMP")
    image = from_pillow(pillow_image)
    dpi = pillow_image.info.get("dpi")
    image.metadata.dpi = dpi if dpi and all(dpi) else None
    return image


def encode(image: DecodedImage, notes: list[str]) -> bytes:
    pillow_image = to_pillow(image)
    return encode_pillow_image(
        pillow_image.convert("RGBA") if image.alpha else pillow_image, "BMP", dpi=image.metadata.dpi or (0, 0)
    )
