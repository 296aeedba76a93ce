"""PNG. imagecodecs and Pillow decode and encode the pixels, and this module handles ancillary chunks."""

import struct
import zlib
from collections.abc import Iterator

import imagecodecs
import numpy as np
from PIL import Image

from pgdg_inpaint.image_io.decoded_image import (
    DecodedImage,
    Samples,
    from_depth,
    from_samples,
    get_max_value,
    to_depth,
)
from pgdg_inpaint.image_io.limits import ANIMATED_MESSAGE, TRUNCATED_MESSAGE, ImageRejectedError, check_size
from pgdg_inpaint.image_io.metadata import XMP_KEYWORD, Metadata, TextField, photoshop
from pgdg_inpaint.image_io.metadata.values import decode_text
from pgdg_inpaint.image_io.pillow import encode_pillow_image, from_pillow, open_still_image, to_pillow

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GRAY, _PALETTE = 0, 3
_CRITICAL_CHUNKS = {b"IHDR", b"PLTE", b"IDAT", b"IEND"}
_TEXT_CHUNKS = {b"tEXt", b"zTXt", b"iTXt"}
# Chunks that are copied to the output, with the maximum size of each in bytes.
_COPIED_CHUNK_SIZES = {
    b"gAMA": 4,
    b"cHRM": 32,
    b"sRGB": 1,
    b"sBIT": 4,
    b"cICP": 4,
    b"mDCV": 24,
    b"cLLI": 8,
    b"pHYs": 9,
}
_COPIED_CHUNK_SIZES |= {b"tIME": 7, b"oFFs": 9, b"sCAL": 64}
# Decoder hints, which are invalid after the pixels are encoded again.
_HINT_CHUNKS = {b"hIST", b"sPLT", b"iDOT", b"acTL", b"fcTL"}
_MAX_INFLATED_BYTES = 2**26
_INCHES_PER_METER = 39.37007874


def decode(data: bytes) -> DecodedImage:
    chunks = list(_iter_chunks(data))
    width, height, bits, color_type = struct.unpack_from(">IIBB", data, 16)
    check_size(width, height)
    names = [name for name, _ in chunks]
    if b"fdAT" in names:
        raise ImageRejectedError(ANIMATED_MESSAGE)
    pixel_chunk_names = _CRITICAL_CHUNKS | {b"tRNS"} if color_type == _PALETTE else _CRITICAL_CHUNKS
    pixel_data = b"".join([_SIGNATURE, *(chunk for name, chunk in chunks if name in pixel_chunk_names)])
    if color_type == _PALETTE:
        image = from_pillow(open_still_image(pixel_data, "PNG"))
    else:
        image = from_samples(imagecodecs.png_decode(pixel_data), bits=bits)
    image.encoding["chunks"] = {}
    inflater = _Inflater()
    for name, chunk in chunks:
        if name not in pixel_chunk_names and name not in _HINT_CHUNKS:
            try:
                _read_chunk(name, bytes(chunk[8:-4]), image, inflater)
            except zlib.error:
                image.metadata.dropped.add("invalid ICC profile" if name == b"iCCP" else "unreadable text")
    image.orientation = image.metadata.get_orientation()
    if len(data) > len(_SIGNATURE) + sum(len(chunk) for _, chunk in chunks) + 16:
        image.metadata.dropped.add("data after the image")
    return image


class _Inflater:
    """Decompresses a file's texts and profiles, up to _MAX_INFLATED_BYTES bytes in all."""

    def __init__(self) -> None:
        self.remaining_bytes = _MAX_INFLATED_BYTES

    def inflate(self, data: bytes) -> bytes:
        stream = zlib.decompressobj()
        content = stream.decompress(data, self.remaining_bytes + 1)
        self.remaining_bytes -= len(content)
        if self.remaining_bytes < 0:
            raise ImageRejectedError(
                f"has a text or profile over the limit of {_MAX_INFLATED_BYTES >> 20} MiB."
            )
        if not stream.eof or stream.unused_data.strip(b"\0"):
            raise zlib.error("the stream does not end with its chunk")
        return content


def _iter_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    position, name = len(_SIGNATURE), b""
    end_chunk = _pack_chunk(b"IEND", b"")
    while name != b"IEND":
        # A missing or partial IEND is restored. The decoder rejects incomplete pixel data.
        if name not in (b"", b"IHDR") and end_chunk.startswith(data[position : position + 12]):
            yield b"IEND", memoryview(end_chunk)
            return
        end = position + 12 + int.from_bytes(data[position : position + 4])
        if end > len(data):
            raise ImageRejectedError(TRUNCATED_MESSAGE)
        name = data[position + 4 : position + 8]
        yield name, memoryview(data)[position:end]
        position = end


def _read_chunk(name: bytes, content: bytes, image: DecodedImage, inflater: _Inflater) -> None:
    metadata = image.metadata
    if name == b"tRNS":
        _apply_color_key(content, image)
    elif name == b"iCCP":
        metadata.icc = inflater.inflate(content.partition(b"\0")[2][1:])
    elif name == b"eXIf":
        metadata.load_exif(content)
    elif name == b"bKGD" and len(content) <= 6:
        image.encoding["background"] = _pack_chunk(name, content)
    elif name in _TEXT_CHUNKS:
        _read_text(name, content, metadata, inflater)
    elif len(content) <= _COPIED_CHUNK_SIZES.get(name, -1):
        image.encoding["chunks"][name] = _pack_chunk(name, content)
        if name == b"cICP" and len(content) == 4:
            metadata.load_cicp(*content[:2])
        elif name == b"pHYs" and content[8:] == b"\1":
            x, y = struct.unpack_from(">II", content)
            metadata.dpi = (x / _INCHES_PER_METER, y / _INCHES_PER_METER)
        elif name == b"gAMA" and abs(int.from_bytes(content) - 45455) > 1000:
            metadata.format_specific.add("gamma")
    else:
        metadata.dropped.add("gain map" if name in (b"gmAP", b"gdAT") else "vendor private data")


def _read_text(name: bytes, content: bytes, metadata: Metadata, inflater: _Inflater) -> None:
    keyword_bytes, _, text = content.partition(b"\0")
    keyword, labels = keyword_bytes.decode("latin-1"), []
    if name == b"zTXt":
        text = inflater.inflate(text[1:])
    elif name == b"iTXt":
        # The labels are the language and the translated keyword.
        *labels, body = text[2:].split(b"\0", 2)
        text = inflater.inflate(body) if text[:1] == b"\1" else body
    if keyword.startswith("Raw profile type "):
        metadata.load_raw_profile(keyword, text.decode("latin-1"))
    elif keyword == XMP_KEYWORD:
        metadata.load_xmp(text)
    else:
        keywords = " ".join([keyword, *map(decode_text, labels)])
        metadata.load_text(TextField("text", keywords, decode_text(text), _pack_chunk(name, content)))


def _apply_color_key(content: bytes, image: DecodedImage) -> None:
    """Convert a `tRNS` color key to an alpha channel. `_restore_color_key` reverses this."""
    if image.alpha or len(content) != 2 * image.color_channel_count:
        return
    levels = np.frombuffer(content, ">u2") & (2**image.bits - 1)
    key = from_depth(levels, image.bits).astype(image.pixels.dtype)
    alpha = (image.pixels != key).any(axis=2).astype(key.dtype) * get_max_value(key)
    image.pixels, image.alpha = np.dstack([image.pixels, alpha]), True
    image.encoding |= {"key": key, "transparency": _pack_chunk(b"tRNS", content)}


def _restore_color_key(image: DecodedImage, key: Samples) -> Samples:
    pixels = image.pixels[..., :-1].copy()
    opaque = image.pixels[..., -1] > 0
    # An inpainted pixel that equals the key color is offset by one level, to stay opaque.
    step = get_max_value(pixels) // (2**image.bits - 1)
    pixels[opaque & (pixels == key).all(axis=2), 0] = int(key[0]) + (-step if key[0] else step)
    pixels[~opaque] = key
    return pixels


def encode(image: DecodedImage, notes: list[str]) -> bytes:
    key = image.encoding.get("key")
    pixels = image.pixels if key is None else _restore_color_key(image, key)
    if image.palette is not None:
        alphas = image.palette[:, 3].tobytes().rstrip(b"\xff")
        data = encode_pillow_image(to_pillow(image), "PNG", transparency=alphas or None)
    elif image.bits < 8:
        data = _encode_low_depth(to_depth(pixels[..., 0], image.bits), image.bits)
    else:
        data = encode_samples(pixels)
    chunks_before_pixels = image.encoding.get("transparency", b"") + image.encoding.get("background", b"")
    chunks_after_header = b"".join(_iter_metadata_chunks(image.metadata, image.encoding.get("chunks", {})))
    # Some chunks must come before the palette, and others between it and the pixels.
    parts = [_SIGNATURE]
    for name, chunk in _iter_chunks(data):
        if name == b"IDAT":
            parts.append(chunks_before_pixels)
            chunks_before_pixels = b""
        parts += [bytes(chunk), chunks_after_header if name == b"IHDR" else b""]
    return b"".join(parts)


def encode_samples(samples: Samples) -> bytes:
    """Encode 8- or 16-bit `samples` as a PNG without metadata."""
    # For natural images, RLE after the Paeth filter is faster and smaller than LZ77 matching.
    options = imagecodecs.PNG
    samples = np.ascontiguousarray(samples[..., 0] if samples.shape[2:] == (1,) else samples)
    return bytes(
        imagecodecs.png_encode(samples, 1, filter=options.FILTER.PAETH, strategy=options.STRATEGY.RLE)
    )


def _encode_low_depth(levels: Samples, bits: int) -> bytes:
    """Encode 1-, 2- or 4-bit gray, which has the same `IDAT` layout as palette indices."""
    pillow_image = Image.fromarray(levels)
    pillow_image.putpalette(bytes(3 * 2**bits))
    data = encode_pillow_image(pillow_image, "PNG", bits=bits)
    header = _pack_chunk(b"IHDR", data[16:25] + bytes([_GRAY]) + data[26:29])
    return b"".join(
        [_SIGNATURE, header, *(chunk for name, chunk in _iter_chunks(data) if name in (b"IDAT", b"IEND"))]
    )


def _iter_metadata_chunks(metadata: Metadata, copied_chunks: dict[bytes, bytes]) -> Iterator[bytes]:
    if metadata.icc:
        yield _pack_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc))
    if metadata.cicp and b"cICP" not in copied_chunks:
        yield _pack_chunk(b"cICP", bytes([*metadata.cicp, 0, 1]))
    if metadata.dpi and b"pHYs" not in copied_chunks:
        x, y = (min(round(value * _INCHES_PER_METER), 2**31 - 1) for value in metadata.dpi)
        yield _pack_chunk(b"pHYs", struct.pack(">IIB", x, y, 1))
    if metadata.exif:
        yield _pack_chunk(b"eXIf", metadata.exif)
    if metadata.xmp:
        yield _pack_chunk(b"iTXt", XMP_KEYWORD.encode() + bytes(5) + metadata.xmp)
    if resources := photoshop.pack_resources(metadata.resources):
        text = f"\niptc\n{len(resources):8}\n{resources.hex()}\n"
        yield _pack_chunk(b"zTXt", b"Raw profile type iptc\0\0" + zlib.compress(text.encode()))
    yield from copied_chunks.values()
    yield from (text.raw for text in metadata.texts)


def _pack_chunk(name: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))
