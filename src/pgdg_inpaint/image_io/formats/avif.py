"""AVIF. imagecodecs decodes and encodes the samples at full bit depth, and Pillow reads the metadata."""

import imagecodecs
import numpy as np

from pgdg_inpaint.image_io.decoded_image import DecodedImage, from_depth, from_samples, to_depth
from pgdg_inpaint.image_io.formats.bitstream import Nclx, read_av1_quantizer
from pgdg_inpaint.image_io.formats.container import Container
from pgdg_inpaint.image_io.formats.fidelity import encode_with_min_psnr
from pgdg_inpaint.image_io.pillow import open_still_image

_LOSSLESS_QUALITY = 100
_QUALITIES = (88, 96)
_ENCODER_SPEED = 9
# HDR light levels, pixel aspect ratio and crop.
_PRESERVED_PROPERTIES = (b"clli", b"mdcv", b"amve", b"pasp", b"clap")
# By EXIF orientation: the `irot` angle in 90-degree steps counterclockwise, and the `imir` axis.
_ROTATIONS = {3: b"\2", 5: b"\1", 6: b"\3", 7: b"\3", 8: b"\1"}
_MIRRORS = {2: b"\1", 4: b"\0", 5: b"\0", 7: b"\0"}


def decode(data: bytes) -> DecodedImage:
    container = Container(data)
    info = open_still_image(data, "AVIF").info
    samples = imagecodecs.avif_decode(data)
    # av1C's third byte has the flags high_bitdepth and twelve_bit.
    flags = (container.find_property(b"av1C") or bytes(3))[2]
    bits = 12 if flags & 0x20 else 10 if flags & 0x40 else 8
    image = from_samples(from_depth(samples, bits), bits=bits)
    nclx = container.find_nclx()
    quantizer = read_av1_quantizer(container.read_coded_item(b"av1C"))
    # Without the quantizer, assume lossless where it is possible: gray, or RGB with the identity matrix.
    may_be_lossless = image.color == "gray" or (nclx is not None and nclx.matrix == 0)
    image.lossless = may_be_lossless if quantizer is None else quantizer == 0
    properties = {name: container.find_property(name) for name in _PRESERVED_PROPERTIES}
    image.encoding = {"nclx": nclx, "quantizer": quantizer, "properties": properties}

    metadata = image.metadata
    metadata.icc = info.get("icc_profile", b"")
    metadata.load_xmp(info.get("xmp"))
    image.orientation = metadata.load_exif(info.get("exif"))
    if nclx:
        metadata.load_cicp(nclx.primaries, nclx.transfer)
    metadata.dropped |= container.list_extra_images()
    return image


def encode(image: DecodedImage, notes: list[str]) -> bytes:
    metadata = image.metadata
    samples = np.ascontiguousarray(to_depth(image.pixels, image.bits))
    nclx = image.encoding.get("nclx") or Nclx.from_metadata(metadata)
    transforms = {b"irot": _ROTATIONS.get(image.orientation), b"imir": _MIRRORS.get(image.orientation)}
    properties = image.encoding.get("properties", {}) | transforms

    def encode_at_quality(quality: int | None) -> bytes:
        data = imagecodecs.avif_encode(
            samples,
            quality or _LOSSLESS_QUALITY,
            speed=_ENCODER_SPEED,
            bitspersample=image.bits,
            primaries=nclx.primaries if nclx.primaries in imagecodecs.AVIF.COLOR_PRIMARIES else None,
            transfer=nclx.transfer if nclx.transfer in imagecodecs.AVIF.TRANSFER_CHARACTERISTICS else None,
            matrix=nclx.select_lossy_matrix() if quality else None,
            iccprofile=metadata.icc or None,
        )
        container = Container(bytes(data))
        for name, payload in properties.items():
            if payload:
                container.add_property(name, payload)
        if metadata.xmp:
            container.add_metadata_item(b"mime", metadata.xmp, b"application/rdf+xml")
        if metadata.exif:
            container.add_metadata_item(b"Exif", bytes(4) + metadata.exif)
        return container.serialize()

    return encode_with_min_psnr(image, _list_qualities(image), encode_at_quality, decode)


def _list_qualities(image: DecodedImage) -> list[int]:
    """Return the qualities to try. For a strongly compressed input, they start slightly above its own."""
    first_quality = round(_LOSSLESS_QUALITY * (1 - (image.encoding.get("quantizer") or 0) / 400))
    return [*range(first_quality, _QUALITIES[0] - 4, 18), *_QUALITIES]
