"""Synthetic images, masks and constant-color inpainting for the tests that read or write files."""

import io
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from pgdg_inpaint.core.types import InpaintedRegion
from pgdg_inpaint.image_io import formats
from pgdg_inpaint.image_io.compositing import composite_regions
from pgdg_inpaint.image_io.files import encode_image, read_integer_image

FILL_COLOR = np.array([51, 153, 102])
THUMBNAIL_PAYLOAD = b"\xff\xd8\xff\xdb\x00\x43the removed image\xff\xd9"


def create_scene(width=96, height=64, seed=0):
    """Return a synthetic RGB image with low-frequency color, detail at several scales, and noise."""
    generator = np.random.default_rng(seed)
    pixels = generator.normal(128, 3, (height, width, 1))
    for grid_size, sigma in ((3, 40), (9, 22), (30, 12)):
        layer = generator.normal(0, sigma, (grid_size, grid_size, 1)) + generator.normal(
            0, sigma / 2, (grid_size, grid_size, 3)
        )
        pixels = pixels + cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.clip(pixels, 0, 255).astype(np.uint8)


def create_box_mask(width=96, height=64):
    """Return a rectangular mask that is not invariant under any rotation or flip."""
    mask = np.zeros((height, width), bool)
    mask[height // 8 : height // 2, width // 6 : width // 2] = True
    return mask


def create_constant_regions(mask, color=FILL_COLOR):
    rows, columns = np.nonzero(mask)
    box = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
    return [
        InpaintedRegion(box, mask[box], np.full((*mask[box].shape, 3), np.divide(color, 255), np.float32))
    ]


def inpaint_file(data, mask=None, image_format=None):
    """Inpaint the file contents `data` with FILL_COLOR. Return the encoded file and its notes."""
    image = read_integer_image(data)
    composite_regions(image, create_constant_regions(create_box_mask(*image.size) if mask is None else mask))
    return encode_image(image, formats.FORMATS_BY_NAME[image_format or image.format])


def encode_with_pillow(pixels, image_format="PNG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(
        file, image_format, **options
    )
    return file.getvalue()


def encode_heic(samples, mode="RGB", **options):
    file = io.BytesIO()
    pillow_heif.encode(mode, samples.shape[1::-1], samples.tobytes(), file, **options)
    return file.getvalue()


def write_image(path: Path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def open_image(source):
    return Image.open(io.BytesIO(source if isinstance(source, bytes) else source.read_bytes()))


def read_oriented(source, mode="RGB"):
    """Return the pixels of `source` with its EXIF orientation applied."""
    return np.array(ImageOps.exif_transpose(open_image(source)).convert(mode))


def build_orientation_exif(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def compute_psnr(actual, expected, max_value=255):
    return 10 * np.log10(max_value**2 / max(np.mean((actual.astype(float) - expected) ** 2), 1e-12))
