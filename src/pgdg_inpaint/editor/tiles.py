"""Renders parts of an image or a mask as 8-bit PNG files. Level N is downsampled by 2**N."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.lib.stride_tricks import as_strided

from pgdg_inpaint.core.morphology import max_pool_mask
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples, from_samples, to_depth
from pgdg_inpaint.image_io.formats import FORMATS_BY_NAME
from pgdg_inpaint.image_io.metadata import Metadata
from pgdg_inpaint.image_io.pillow import to_pillow

_MAX_FILTER_SIZE = 4  # the most samples per axis that are averaged into one pixel
_THUMBNAIL_SIZE = 320
_PNG_HEADER_SIZE = 33  # the signature and the IHDR chunk
_MASK_PALETTE = np.array([[0, 0, 0, 0], [255, 45, 130, 255]], np.uint8)  # MASK_COLOR in viewport.js


class TileRenderer:
    """The browser applies RGB color profiles, for the display's gamut. Other profiles are applied here."""

    def __init__(self, image: DecodedImage) -> None:
        self._image = image
        icc = image.metadata.icc
        is_rgb_profile = image.color in ("rgb", "palette") and icc[16:20] == b"RGB "
        metadata = Metadata(icc=icc if is_rgb_profile else b"", cicp=image.metadata.cicp)
        pixel_file = _encode_png(from_samples(np.zeros((1, 1, 3), np.uint8), metadata=metadata))
        self._color_chunks = pixel_file[_PNG_HEADER_SIZE : pixel_file.rindex(b"IDAT") - 4]
        self._transform = _build_srgb_transform(image)

    def render_samples(self, samples: Samples, level: int) -> bytes:
        """Render `samples`, a crop of the image as displayed."""
        tile = replace(self._image, pixels=samples, orientation=1)
        if tile.palette is not None:
            tile = from_samples(tile.palette[samples[..., 0]])
        tile.pixels = _downsample_samples(tile.pixels[..., : tile.color_channel_count + tile.alpha], 2**level)
        if self._transform is None:
            pixels = to_depth(tile.to_rgb(), 8)
        else:
            colors = to_depth(tile.to_rgb()[..., :1] if tile.color == "gray" else tile.pixels[..., :4], 8)
            pixels = np.asarray(self._transform.apply(to_pillow(DecodedImage(colors, tile.color))))
        if (alpha := tile.get_alpha()) is not None:
            pixels = np.dstack([pixels, to_depth(alpha, 8)])
        # On loopback, compression takes longer than the transfer that it saves.
        data = imagecodecs.png_encode(np.ascontiguousarray(pixels), 0, filter=imagecodecs.PNG.FILTER.NONE)
        return b"".join([data[:_PNG_HEADER_SIZE], self._color_chunks, data[_PNG_HEADER_SIZE:]])

    def render_thumbnail(self) -> bytes:
        level = (max(self._image.size) // _THUMBNAIL_SIZE).bit_length()
        return self.render_samples(self._image.displayed, level)


def render_mask(mask: Mask, level: int) -> bytes:
    """Render `mask` as a color on a transparent layer. Thin lines remain visible at every level."""
    indices = max_pool_mask(mask, 2**level).astype(np.uint8)[..., None]
    return _encode_png(DecodedImage(indices, "palette", palette=_MASK_PALETTE))


def _encode_png(image: DecodedImage) -> bytes:
    return FORMATS_BY_NAME["PNG"].codec.encode(image, [])


def _downsample_samples(samples: Samples, factor: int) -> Samples:
    channel_count = samples.shape[2]
    if channel_count == 3 and samples.strides[1:] == (4, 1):
        # A JPEG's pixels have an unused fourth byte. With it, OpenCV reads them without a copy.
        padded = _downsample_plane(as_strided(samples, (*samples.shape[:2], 4)), factor)
        return cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB)
    return np.dstack([_downsample_plane(samples[..., channel], factor) for channel in range(channel_count)])


def _downsample_plane(plane: Samples, factor: int) -> Samples:
    stride = max(factor // _MAX_FILTER_SIZE, 1)
    plane = plane[::stride, ::stride]
    # OpenCV halves an image several times faster than it applies any other factor.
    for _ in range((factor // stride).bit_length() - 1):
        height, width = plane.shape[:2]
        if height % 2 or width % 2:  # an exact factor gives a pixel the same value in every crop
            plane = cv2.copyMakeBorder(plane, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return plane


def _build_srgb_transform(image: DecodedImage) -> Any:
    """Return the transform of a gray or CMYK profile, or None if `image` has no valid one."""
    mode = {("gray", b"GRAY"): "L", ("cmyk", b"CMYK"): "CMYK"}.get((image.color, image.metadata.icc[16:20]))
    if mode:
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):
            profiles = io.BytesIO(image.metadata.icc), ImageCms.createProfile("sRGB")
            # Without its one-pixel cache, a transform is thread-safe.
            return ImageCms.buildTransform(*profiles, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    return None
