"""Image decoding, compositing and encoding. All format-specific code is in this package."""

from pgdg_inpaint.image_io.discovery import find_images
from pgdg_inpaint.image_io.files import configure_decoders, read_rgb, write_png
from pgdg_inpaint.image_io.formats import IMAGE_SUFFIXES

__all__ = [
    "IMAGE_SUFFIXES",
    "configure_decoders",
    "find_images",
    "read_rgb",
    "write_png",
]
