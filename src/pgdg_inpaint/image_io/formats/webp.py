"""WebP. The output is lossless if the input is."""

from collections.abc import Iterator

from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.image_io.formats.fidelity import encode_with_min_psnr
from pgdg_inpaint.image_io.limits import TRUNCATED_MESSAGE, ImageRejectedError
from pgdg_inpaint.image_io.pillow import encode_pillow_image, from_pillow, open_still_image, to_pillow

_KNOWN_CHUNKS = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ICCP", b"EXIF", b"XMP ", b"ANIM", b"ANMF"}


def decode(data: bytes) -> DecodedImage:
    end = 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise ImageRejectedError(TRUNCATED_MESSAGE)
    pillow_image = open_still_image(data, "WEBP")
    names = set(_iter_chunk_names(data, end))
    image = from_pillow(pillow_image, lossless=b"VP8 " not in names)
    image.metadata.icc = pillow_image.info.get("icc_profile", b"")
    image.metadata.load_xmp(pillow_image.info.get("xmp"))
    image.orientation = image.metadata.load_exif(pillow_image.info.get("exif"))
    if names - _KNOWN_CHUNKS:
        image.metadata.dropped.add("vendor private data")
    if len(data) > end + 16:
        image.metadata.dropped.add("data after the image")
    return image


def _iter_chunk_names(data: bytes, end: int) -> Iterator[bytes]:
    position = 12
    while position + 8 <= end:
        yield data[position : position + 4]
        size = int.from_bytes(data[position + 4 : position + 8], "little")
        position += 8 + size + size % 2


def encode(image: DecodedImage, notes: list[str]) -> bytes:
    pillow_image, metadata = to_pillow(image), image.metadata
    # Without `exact`, libwebp discards the colors of transparent pixels.
    options = {"exif": metadata.exif, "xmp": metadata.xmp, "icc_profile": metadata.icc, "exact": True}

    def encode_at_quality(quality: int | None) -> bytes:
        # In lossless mode, `quality` is the compression effort.
        return encode_pillow_image(
            pillow_image, "WEBP", lossless=quality is None, quality=quality or 25, method=3, **options
        )

    return encode_with_min_psnr(image, (92, 98), encode_at_quality, decode)
