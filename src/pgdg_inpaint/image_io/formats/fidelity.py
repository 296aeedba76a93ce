"""Lossy encoding with a minimum PSNR outside the mask."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples, apply_exif_orientation, get_max_value

# 1 dB above the documented 40 dB, because decoders differ slightly.
_MIN_PSNR = 41.0


def compute_psnr(reference: Samples, decoded: Samples, ignored_mask: Mask | None) -> float:
    """Return the PSNR in dB of (H, W, C) samples, over the pixels outside `ignored_mask`."""
    known = np.ones(reference.shape[:2], bool) if ignored_mask is None else ~ignored_mask
    channels = range(reference.shape[2])
    # OpenCV copies a strided plane several times as fast as strided pixels.
    squared_error = sum(
        cv2.norm(reference[..., channel], decoded[..., channel], cv2.NORM_L2SQR, known.view(np.uint8))
        for channel in channels
    )
    sample_count = np.count_nonzero(known) * len(channels)
    return (
        float(10 * np.log10(get_max_value(reference) ** 2 * sample_count / squared_error))
        if squared_error
        else np.inf
    )


def encode_with_min_psnr(
    image: DecodedImage,
    qualities: Iterable[int],
    encode: Callable[[int | None], bytes],
    decode: Callable[[bytes], DecodedImage],
) -> bytes:
    """Encode at the first of `qualities` that reaches `_MIN_PSNR`, else losslessly with `encode(None)`."""
    if not image.lossless:
        for quality in qualities:
            data = encode(quality)
            decoded_image = decode(data)
            # Only some decoders apply the orientation to the pixels, so compare as displayed.
            inpainted_mask = (
                None
                if image.inpainted_mask is None
                else apply_exif_orientation(image.inpainted_mask, image.orientation)
            )
            pairs = [(image.to_rgb(), decoded_image.to_rgb())]
            reference, decoded = image.get_alpha(), decoded_image.get_alpha()
            if reference is not None and decoded is not None:
                pairs.append((reference[..., None], decoded[..., None]))
            if all(compute_psnr(*pair, inpainted_mask) >= _MIN_PSNR for pair in pairs):
                return data
    return encode(None)
