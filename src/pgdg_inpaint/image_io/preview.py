"""The `--preview` image: the input with its mask as a color overlay."""

import cv2
import numpy as np

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.core.value_range import find_narrow_range
from pgdg_inpaint.image_io.convert import to_rgb8
from pgdg_inpaint.image_io.decoded_image import DecodedImage, from_samples
from pgdg_inpaint.image_io.metadata import Metadata

_OVERLAY_COLOR = np.array([255, 0, 255], np.uint8)


def render_preview(image: DecodedImage, mask: Mask) -> DecodedImage:
    """Return 8-bit RGB as displayed. The mask boundary is inverted, to be visible on any color."""
    visible_image = image
    if image.bits > 8 and (value_range := find_narrow_range(source := image.to_rgb(), mask)):
        visible_image = from_samples(value_range.stretch_image(source))
    rgb = np.array(to_rgb8(visible_image), order="C")
    rgb[mask] = rgb[mask] // 2 + _OVERLAY_COLOR // 2
    eroded_mask = cv2.erode(np.ascontiguousarray(mask).view(np.uint8), np.ones((3, 3), np.uint8))
    rgb[mask & (eroded_mask == 0)] ^= 128
    icc = image.metadata.icc if image.color == "rgb" else b""
    return DecodedImage(rgb, "rgb", metadata=Metadata(icc=icc), lossless=image.lossless)
