"""Reading and writing of image files, for every command."""

import logging
import re
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.filesystem import atomic_write
from pgdg_inpaint.core.memory import is_out_of_memory
from pgdg_inpaint.image_io import formats, limits
from pgdg_inpaint.image_io.convert import convert_for_format, to_rgb8
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples
from pgdg_inpaint.image_io.limits import ImageRejectedError, UnsupportedVariantError

# libjpeg also reports a corrupt byte as an "unsupported marker".
_UNSUPPORTED_FEATURE_PATTERN = re.compile(
    r"unsupported(?! marker)|not (yet )?(supported|implemented)|cannot handle|no decoding plugin",
    re.IGNORECASE,
)


def read_image(source: Path | bytes) -> DecodedImage:
    """Decode a file path or file contents, with samples of any dtype."""
    name = "The image" if isinstance(source, bytes) else source
    try:
        return _decode_image(source if isinstance(source, bytes) else _read_bytes(source))
    except ImageRejectedError as error:
        raise InpaintError(f"{name} {error}") from error


def read_integer_image(source: Path | bytes) -> DecodedImage:
    """Decode like `read_image`, but reject samples other than uint8 and uint16."""
    image = read_image(source)
    if image.pixels.dtype not in (np.uint8, np.uint16):
        name = "The image" if isinstance(source, bytes) else source
        raise InpaintError(f"{name} has {image.pixels.dtype} samples. Save it with 8 or 16 bits, unsigned.")
    return image


def read_rgb(source: Path | bytes) -> NDArray[np.uint8]:
    """Decode `source` to (H, W, 3) uint8 as displayed."""
    colors = to_rgb8(read_integer_image(source))
    # Copying channel by channel is several times faster than copying three bytes at a time.
    return np.stack(
        [colors[..., channel] for channel in range(3)], axis=2, out=np.empty(colors.shape, np.uint8)
    )


def _read_bytes(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if path.suffix.lower() in formats.RAW_SUFFIXES:
            raise ImageRejectedError(limits.RAW_MESSAGE)
        if size > limits.MAX_BYTES:
            raise ImageRejectedError(f"exceeds the file size limit of {limits.MAX_BYTES / 1e9} GB.")
        return path.read_bytes()
    except FileNotFoundError as error:
        raise ImageRejectedError("does not exist.") from error
    except OSError as error:
        raise ImageRejectedError(f"cannot be read: {error.strerror}.") from error


def _decode_image(data: bytes) -> DecodedImage:
    if not data:
        raise ImageRejectedError("is an empty file.")
    if formats.RAW_SIGNATURE.match(data):
        raise ImageRejectedError(limits.RAW_MESSAGE)
    image_format = formats.detect_format(data)
    if image_format is None:
        raise ImageRejectedError(
            f"is not an image in a supported format ({', '.join(formats.FORMATS_BY_NAME)})."
        )
    codec = image_format.codec
    try:
        image: DecodedImage = codec.decode(data)
    except (ImageRejectedError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        if (Image.MAX_IMAGE_PIXELS or 0) < limits.MAX_PIXELS:
            raise ImageRejectedError(f"is too large. {error}") from error
        raise ImageRejectedError(limits.TOO_LARGE_MESSAGE) from error
    # Each library has its own exception types, and corrupt data also causes built-in exceptions.
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError(str(error)) from error
        cause = " ".join(str(error).split()).partition(" <_io.")[0].rstrip(".")
        if isinstance(error, NotImplementedError) or _UNSUPPORTED_FEATURE_PATTERN.search(cause):
            raise UnsupportedVariantError(image_format.name, cause) from error
        raise ImageRejectedError(f"is a damaged or truncated {image_format.name} file ({cause}).") from error
    image.format = image_format.name
    return image


def encode_image(image: DecodedImage, image_format: formats.Format) -> tuple[bytes, list[str]]:
    """Return the encoded file, and a note for each loss of data or metadata."""
    if max(image.size) > image_format.max_side_length:
        raise InpaintError(
            f"{image_format.name} supports sides up to {image_format.max_side_length} px, but the image is "
            f"{image.size[0]}x{image.size[1]}. Choose PNG or TIFF with -o."
        )
    notes = []
    if dropped := image.metadata.dropped:
        notes.append(f"dropped data that could reveal the removed object: {', '.join(sorted(dropped))}")
    data: bytes = image_format.codec.encode(convert_for_format(image, image_format, notes), notes)
    return data, notes


def write_png(path: Path, array: Samples) -> None:
    """Write (H, W) or (H, W, 1 to 4) samples: boolean, uint8, uint16, or floats from 0 to 1."""
    if array.dtype.kind in "bf":
        array = np.rint(np.clip(array, 0, 1) * 255).astype(np.uint8)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(formats.FORMATS_BY_NAME["PNG"].codec.encode_samples(array))


def configure_decoders() -> None:
    """Set Pillow's pixel limit to `limits.MAX_PIXELS`, and suppress the decoders' warnings.

    These settings are process-wide, so only a CLI command may call this.
    """
    Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for library in ("PIL", "tifffile", "imagecodecs"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
