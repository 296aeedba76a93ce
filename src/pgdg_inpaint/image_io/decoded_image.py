"""A decoded image: its samples as stored in the file, and the parameters needed to encode it again."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.metadata import Metadata

Samples = NDArray[Any]
ColorSpace = Literal["gray", "rgb", "cmyk", "palette"]

_COLOR_CHANNEL_COUNTS: dict[ColorSpace, int] = {"gray": 1, "rgb": 3, "cmyk": 4, "palette": 1}


@dataclass
class DecodedImage:
    pixels: Samples
    """(H, W, C) as stored: color, then alpha, then any other channels. Integers span their type's range."""
    color: ColorSpace
    alpha: bool = False
    premultiplied: bool = False
    palette: NDArray[np.uint8] | None = None
    """(256, 4) at most, RGBA."""
    bits: int = 8
    """Bits per sample in the file."""
    orientation: int = 1
    """EXIF orientation, from 1 to 8."""
    metadata: Metadata = field(default_factory=Metadata)
    format: str = ""
    lossless: bool = True
    encoding: dict[str, Any] = field(default_factory=dict)
    """Encoder parameters of the source file. Only the codec of `format` reads them."""
    inpainted_mask: Mask | None = None
    """(H, W) mask of the inpainted pixels, in stored orientation."""

    @property
    def color_channel_count(self) -> int:
        """The number of color channels."""
        return _COLOR_CHANNEL_COUNTS[self.color]

    @property
    def displayed(self) -> Samples:
        """A writable view of `pixels` with `orientation` applied."""
        return apply_exif_orientation(self.pixels, self.orientation)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as displayed."""
        height, width = self.displayed.shape[:2]
        return width, height

    def to_rgb(self) -> Samples:
        """Return the (H, W, 3) colors as displayed, as a view if possible."""
        samples = self.displayed
        if self.palette is not None:
            return self.palette[samples[..., 0], :3]
        colors = samples[..., : self.color_channel_count]
        if self.premultiplied:
            colors = _multiply_by_ratio(
                colors, get_max_value(samples), np.maximum(samples[..., self.color_channel_count, None], 1)
            )
        if self.color == "cmyk":
            return _multiply_by_ratio(~colors[..., :3], ~colors[..., 3:], get_max_value(samples))
        return colors if self.color == "rgb" else np.broadcast_to(colors, (*samples.shape[:-1], 3))

    def get_alpha(self) -> Samples | None:
        """Return the (H, W) alpha as displayed, or None if the image has no alpha."""
        samples = self.displayed
        if self.palette is not None and self.palette[:, 3].min() < 255:
            return self.palette[samples[..., 0], 3]
        return samples[..., self.color_channel_count] if self.alpha else None


def from_samples(samples: Samples, **fields: Any) -> DecodedImage:
    """Create an image from (H, W) or (H, W, 1 to 4) samples: gray or RGB, with or without alpha."""
    pixels = np.atleast_3d(samples)
    channel_count = pixels.shape[2]
    fields.setdefault("bits", 8 * pixels.itemsize)
    return DecodedImage(
        pixels, "gray" if channel_count < 3 else "rgb", alpha=channel_count in (2, 4), **fields
    )


def apply_exif_orientation(samples: Samples, orientation: int) -> Samples:
    """Return a view of `samples` with the EXIF `orientation` applied."""
    transposed = samples.swapaxes(0, 1) if orientation >= 5 else samples
    return transposed[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def get_max_value(samples: Samples) -> int:
    """Return the maximum sample value: 1 for float and bool, else the maximum of the dtype."""
    return 1 if samples.dtype.kind in "fb" else int(np.iinfo(samples.dtype).max)


def rescale_samples(samples: Samples, bits: int, new_bits: int) -> Samples:
    """Rescale `samples` from a depth of `bits` to a depth of `new_bits`."""
    if bits == new_bits:
        return samples
    lookup_table = np.rint(np.linspace(0, 2**new_bits - 1, 2**bits))
    return lookup_table.astype(np.uint8 if new_bits <= 8 else np.uint16)[samples]


def to_depth(samples: Samples, bits: int) -> Samples:
    """Rescale `samples` from the full range of their dtype to a depth of `bits`."""
    return rescale_samples(samples, 8 * samples.itemsize, bits)


def from_depth(samples: Samples, bits: int) -> Samples:
    """Rescale `samples` from a depth of `bits` to the full range of uint8 or uint16."""
    return rescale_samples(samples, bits, 8 if bits <= 8 else 16)


def _multiply_by_ratio(samples: Samples, numerator: Samples | int, denominator: Samples | int) -> Samples:
    product: Samples = samples.astype(np.uint16 if samples.itemsize == 1 else np.uint32)
    product *= numerator
    product += denominator // 2
    product //= denominator
    return np.minimum(product, get_max_value(samples), out=product).astype(samples.dtype)
