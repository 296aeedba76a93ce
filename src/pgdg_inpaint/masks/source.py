"""A mask image and the planes derived from it, each computed at most once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples, to_depth
from pgdg_inpaint.image_io.limits import ImageRejectedError
from pgdg_inpaint.masks.kinds import ParseOptions
from pgdg_inpaint.masks.pixels import (
    NOISE_LEVEL,
    compute_border_ratio,
    compute_ratio,
    reduce_channels,
    subsample,
)


@dataclass
class MaskSource:
    """All planes are oriented as displayed."""

    mask: DecodedImage
    image: DecodedImage | None
    """The image that the mask belongs to, if known."""
    options: ParseOptions

    @cached_property
    def samples(self) -> Samples:
        """(H, W, 1 or 3) colors, at the mask's own depth."""
        samples = self.mask.to_rgb()[..., : 1 if self.mask.color == "gray" else 3]
        if samples.dtype.kind == "f" and not np.isfinite(samples.max()):
            raise ImageRejectedError("has values that are not finite.")
        if samples.dtype == bool:
            return samples * np.uint8(255)
        return samples if samples.dtype.kind == "u" else np.maximum(samples, 0)

    @cached_property
    def colors(self) -> Samples:
        """`samples` as uint8."""
        return _convert_to_uint8(self.samples)

    @cached_property
    def mask_rgb(self) -> Samples:
        return np.ascontiguousarray(np.broadcast_to(self.colors, (*self.colors.shape[:2], 3)))

    @cached_property
    def image_rgb(self) -> Samples:
        assert self.image is not None
        return np.ascontiguousarray(_convert_to_uint8(self.image.to_rgb()))

    @cached_property
    def alpha(self) -> Samples | None:
        """uint8 opacity, or None if the layer is visible and its opacity is uniform."""
        if (opacity := self.mask.get_alpha()) is None:
            return None
        alpha = np.ascontiguousarray(_convert_to_uint8(opacity))
        low, high = int(alpha.min()), int(alpha.max())
        return alpha if low == 0 or high - low > NOISE_LEVEL else None

    @cached_property
    def opaque(self) -> Mask:
        """The pixels in the upper half of the range of `alpha`."""
        assert self.alpha is not None
        return self.alpha > (int(self.alpha.min()) + int(self.alpha.max())) // 2

    @cached_property
    def opaque_colors(self) -> Samples:
        """(N, C) sample of the colors of the `opaque` pixels."""
        colors = subsample(self.colors)[subsample(self.opaque)]
        return colors if len(colors) else self.colors[self.opaque]

    @cached_property
    def values(self) -> Samples:
        """(H, W) at the mask's own depth, in which a stroke of any color differs from black or white."""
        samples = self.samples if self.alpha is None else self.samples * self.opaque[..., None]
        is_on_white = (
            samples.shape[2] > 1
            and compute_ratio(reduce_channels(_convert_to_uint8(subsample(samples)), np.minimum) > 200) > 0.5
        )
        values = reduce_channels(samples, np.minimum if is_on_white else np.maximum)
        if (background := self._find_background_color()) is not None:
            values = reduce_channels(
                np.maximum(self.colors, background) - np.minimum(self.colors, background)
            )
        if self.mask.palette is not None and not self.mask.palette[:, :3].any():
            values = self.mask.displayed[..., 0]  # a label map that was saved without its colors
        return np.ascontiguousarray(values)

    def _find_background_color(self) -> Samples | None:
        """The saturated color of most of the border, in a plotted label map that has no black."""
        sample = subsample(self.colors)
        if self.alpha is not None or self.options.polarity or sample.shape[2] == 1:
            return None
        color = np.median(sample[[0, -1]], axis=(0, 1)).astype(np.uint8)
        if np.ptp(color) < 40 or reduce_channels(sample).min() < 40:
            return None
        is_background = reduce_channels(np.abs(sample - color.astype(np.int16))) <= NOISE_LEVEL
        is_dominant = min(compute_ratio(is_background), compute_border_ratio(is_background)) > 0.5
        return color if is_dominant and not is_background.all() else None

    @cached_property
    def value_range(self) -> tuple[float, float]:
        return self.values.min().item(), self.values.max().item()

    @cached_property
    def levels(self) -> Samples:
        """`values` as uint8, stretched so that a 10-bit or 12-bit mask keeps its contrast."""
        return _convert_to_uint8(self.values.astype(np.float32) if self.values.itemsize > 1 else self.values)


def _convert_to_uint8(samples: Samples) -> Samples:
    """Floats up to 1 are fractions of white. Integers up to 255 keep their values."""
    if samples.dtype == np.uint8:
        return samples
    high = float(samples.max())
    if samples.dtype == np.uint16 and high > 255:
        return to_depth(samples, 8)
    white = 1 if samples.dtype.kind == "f" and high <= 1 else max(high, 255)
    return np.rint(np.maximum(samples, 0) * np.float32(255 / white)).astype(np.uint8)
