"""Conversion of in-memory images for the Python API: NumPy arrays, torch tensors and Pillow images."""

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import IntegerRgb, Mask
from pgdg_inpaint.image_io.decoded_image import from_samples
from pgdg_inpaint.image_io.pillow_compositing import extract_pillow_rgb

if TYPE_CHECKING:
    from torch import Tensor

Array = NDArray[Any]
_MAX_CHANNEL_COUNT = 4


def is_tensor(value: object) -> "TypeGuard[Tensor]":
    """Whether `value` is a torch tensor. It cannot be one unless the caller has imported torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def convert_to_rgb(image: "Image.Image | Array | Tensor") -> IntegerRgb:
    """Return the (H, W, 3) uint8 or uint16 colors of one image, without alpha. It may be a read-only view.

    `image` is a Pillow image, an (H, W) or (H, W, 1 to 4) array, or an (H, W) or (1 to 4, H, W) tensor.
    Floats from 0 to 1 become uint16. An EXIF orientation is not applied, as in `Inpainter.fill`.
    """
    if isinstance(image, Image.Image):
        return quantize_rgb(extract_pillow_rgb(image, np.zeros(image.size[::-1], np.bool_)))
    batch = convert_to_batch(image)
    if image.ndim == 4:
        raise InpaintError(f"Expected one image, got a batch of shape {tuple(image.shape)}.")
    return quantize_rgb(validate_samples(from_samples(batch[0]).to_rgb()))


def convert_to_batch(images: "Array | Tensor") -> Array:
    """Return an image or a batch as (N, H, W, C), without copying if possible."""
    if is_tensor(images):
        array, channel_axis, expected = convert_tensor(images), -3, "(H, W), (C, H, W) or (N, C, H, W)"
    elif isinstance(images, np.ndarray):
        array, channel_axis, expected = images, -1, "(H, W), (H, W, C) or (N, H, W, C)"
    else:
        raise InpaintError(
            f"Expected a Pillow image, a NumPy array or a tensor as the image, got {type(images).__name__}."
        )
    if array.ndim == 2:
        array = np.expand_dims(array, channel_axis)
    if array.ndim not in (3, 4) or array.shape[channel_axis] > _MAX_CHANNEL_COUNT or 0 in array.shape[-3:]:
        raise InpaintError(
            f"Expected an image of shape {expected} with 1 to {_MAX_CHANNEL_COUNT} channels, "
            f"got {tuple(images.shape)}."
        )
    _check_dtype(array)
    return np.moveaxis(array if array.ndim == 4 else array[None], channel_axis, -1)


def restore_from_batch(batch: Array, original: "Array | Tensor") -> "Array | Tensor":
    """Invert `convert_to_batch`: return `batch` with the type, shape, dtype and device of `original`."""
    if not is_tensor(original):
        return batch.reshape(original.shape)
    array = np.ascontiguousarray(np.moveaxis(batch, -1, 1)).reshape(original.shape)
    return sys.modules["torch"].from_numpy(array).to(original.device, original.dtype)


def convert_tensor(tensor: "Tensor") -> Array:
    """Return `tensor` as an array on the CPU. 16-bit floats become float32, since NumPy has no bfloat16."""
    is_half = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_half else tensor).numpy(force=True)


def validate_samples(rgb: Array, mask: Mask | None = None) -> Array:
    """Return integer samples unchanged, or floats clipped to 0..1 with zeros under `mask`."""
    _check_dtype(rgb)
    if rgb.dtype.kind != "f":
        return rgb
    known = np.where(False if mask is None else mask[..., None], np.float32(0), rgb)
    known = known.astype(np.promote_types(known.dtype, np.float32), copy=False)
    low, high = known.min(initial=0), known.max(initial=0)
    # Allow the overshoot of resampling, but reject a 0..255 scale.
    if not -0.25 <= low <= high <= 1.25:
        raise InpaintError(f"Expected floats from 0 to 1 in the image, got {low:g} to {high:g}.")
    return known.clip(0, 1)


def quantize_rgb(rgb: Array) -> IntegerRgb:
    """Return floats from 0 to 1 as uint16, and integers unchanged."""
    return np.rint(rgb * 65535).astype(np.uint16) if rgb.dtype.kind == "f" else rgb


def _check_dtype(samples: Array) -> None:
    if samples.dtype not in (np.uint8, np.uint16) and samples.dtype.kind != "f":
        raise InpaintError(f"Expected an image of uint8, uint16 or floats from 0 to 1, got {samples.dtype}.")
