"""Extend an image's canvas."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io import limits
from pgdg_inpaint.image_io.decoded_image import (
    DecodedImage,
    Samples,
    apply_exif_orientation,
    get_max_value,
)
from pgdg_inpaint.image_io.metadata.canvas_editor import CanvasEditor, Margins


def pad_image(image: DecodedImage, left: int, top: int, right: int, bottom: int) -> DecodedImage:
    """Return `image` with an opaque border that repeats its edge pixels. The sides are as displayed.

    The result keeps the orientation, color space and depth, and its metadata describes the new canvas.
    """
    margins = Margins(left, top, right, bottom)
    if min(margins) < 0:
        raise InpaintError(f"Expected a padding of 0 or more pixels on each side, got {tuple(margins)}.")
    if not any(margins):
        return image
    width, height = margins.expand_size(image.size)
    if width * height > limits.MAX_PIXELS:
        raise InpaintError(
            f"The padded image would be {width}x{height}, which exceeds the limit of "
            f"{limits.MAX_PIXELS // 10**6} megapixels. Reduce --pad."
        )
    stored = margins.to_stored(image.orientation)
    pad_widths = [(stored.top, stored.bottom), (stored.left, stored.right)]
    padded = replace(
        image,
        pixels=np.pad(image.pixels, [*pad_widths, (0, 0)], "edge"),
        metadata=deepcopy(image.metadata),
        # A JPEG's parameters refer to the source's DCT blocks, which do not fit the new canvas.
        encoding={} if image.format == "JPEG" else image.encoding,
        inpainted_mask=None if image.inpainted_mask is None else np.pad(image.inpainted_mask, pad_widths),
    )
    samples = apply_exif_orientation(padded.pixels, image.orientation)
    for side in (samples[:top], samples[height - bottom :], samples[:, :left], samples[:, width - right :]):
        _make_opaque(side, padded)
    stored_size = image.pixels.shape[1], image.pixels.shape[0]
    CanvasEditor(padded.metadata, stored_size, image.orientation).pad(stored_size, margins)
    return padded


def _make_opaque(samples: Samples, image: DecodedImage) -> None:
    """Make `samples`, a view of the pixels of `image`, opaque."""
    if image.alpha:
        samples[..., image.color_channel_count] = get_max_value(samples)
    if image.palette is not None and image.palette[:, 3].min() < 255:
        colors, alpha = image.palette[:, :3].astype(np.int32), image.palette[:, 3]
        opaque_indices = np.flatnonzero(alpha == alpha.max())
        distances = np.square(colors[:, None] - colors[opaque_indices]).sum(axis=2)
        samples[..., 0] = opaque_indices[distances.argmin(axis=1)].astype(np.uint8)[samples[..., 0]]
