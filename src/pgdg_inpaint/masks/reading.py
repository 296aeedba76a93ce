"""The mask parser's entry points: convert a file, an array or an erased image to a boolean mask."""

from pathlib import Path

import numpy as np
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples, from_samples
from pgdg_inpaint.image_io.files import read_image
from pgdg_inpaint.image_io.limits import ImageRejectedError
from pgdg_inpaint.image_io.pillow import from_pillow
from pgdg_inpaint.masks.classify import classify_mask
from pgdg_inpaint.masks.kinds import AmbiguousMaskError, MaskKind, ParsedMask, ParseOptions, Polarity
from pgdg_inpaint.masks.parsers import MASK_PARSERS, find_transparent_pixels, is_cutout
from pgdg_inpaint.masks.pixels import have_same_aspect_ratio, resize_mask
from pgdg_inpaint.masks.source import MaskSource


def parse_mask(
    mask: DecodedImage,
    name: str,
    options: ParseOptions,
    image: DecodedImage | None = None,
    image_name: str = "",
) -> ParsedMask:
    """Classify and parse `mask`. The result has the displayed size of `image`, and may be empty or full."""
    try:
        if image is not None:
            _check_aspect_ratio(mask.size, image.size, image_name)
        source = MaskSource(mask, image, options)
        kind = classify_mask(source)
        return ParsedMask(kind, resize_mask(MASK_PARSERS[kind](source), (image or mask).size))
    except AmbiguousMaskError as error:
        raise InpaintError(f"{name} {error} {options.hint}") from error
    except ImageRejectedError as error:
        raise InpaintError(f"{name} {error}") from error


def was_scaled(mask: DecodedImage, image: DecodedImage) -> bool:
    """Whether `parse_mask` resizes `mask` to fit `image`."""
    return mask.size != image.size


def parse_erased_image(image: DecodedImage, name: str, polarity: Polarity | None) -> ParsedMask:
    """Return the pixels of `image` that are not opaque. Either polarity selects them."""
    if not (transparent := find_transparent_pixels(image)).any():
        raise InpaintError(
            f"{name} has no mask and no erased part. Pass a mask, --select, --point, --detect or --box."
        )
    if polarity is None and is_cutout(transparent):
        raise InpaintError(
            f"{name} is transparent along most of its border, like a cutout. "
            "Fill the transparent part with --hole black, or pass a mask or --box."
        )
    return ParsedMask(MaskKind.ERASED_IMAGE, np.ascontiguousarray(transparent))


def read_mask(path: Path, polarity: Polarity | None = None) -> Mask:
    """Read a dataset's mask file at its own size. Thresholding at 0.5 preserves the mask ratio."""
    return parse_mask(read_image(path), str(path), ParseOptions(polarity, soft_threshold=0.5)).mask


def convert_to_mask(mask: Image.Image | Samples) -> Mask:
    """Convert an in-memory mask to a boolean array. A boolean array keeps its values."""
    polarity: Polarity | None = None
    if isinstance(mask, Image.Image):
        mask_image = from_pillow(mask, lossless=mask.format not in ("JPEG", "MPO"))
    elif not isinstance(mask, np.ndarray) or mask.dtype.kind not in "buif":
        actual = f"an array of {mask.dtype}" if isinstance(mask, np.ndarray) else type(mask).__name__
        raise InpaintError(f"Expected the mask as a Pillow image or an array of numbers, got {actual}.")
    elif mask.ndim not in (2, 3) or not mask.size or np.atleast_3d(mask).shape[2] > 4:
        raise InpaintError(f"Expected a mask of shape (H, W) or (H, W, 1 to 4), got {mask.shape}.")
    else:
        mask_image = from_samples(mask)
        polarity = "white" if mask.dtype == bool else None
    # Generated masks can have any ratio, so the ratio alone does not reject one.
    options = ParseOptions(
        polarity, max_ratio=1, hint="Pass the mask as a boolean array.", white_option="a boolean array"
    )
    return parse_mask(mask_image, "The mask", options).mask


def _check_aspect_ratio(mask_size: tuple[int, int], image_size: tuple[int, int], image_name: str) -> None:
    if not have_same_aspect_ratio(mask_size, image_size):
        raise ImageRejectedError(
            f"is {mask_size[0]}x{mask_size[1]} but {image_name} is {image_size[0]}x{image_size[1]}: "
            "the aspect ratios differ. Use a mask made for this image."
        )
