"""Interpolation of small mask components, such as sensor dust, which need no network inference."""

import numpy as np

from pgdg_inpaint.core.morphology import compute_distance_transform
from pgdg_inpaint.core.types import FloatRgb, Mask
from pgdg_inpaint.pipeline.pyramid import compute_known_means

_MAX_MASK_RATIO = 0.01  # a scratch, which may cross edges, covers more of its window
_MAX_RADIUS = 4
_SIGMA = 1.5


def has_only_small_components(mask: Mask) -> bool:
    return bool(
        np.count_nonzero(mask) <= _MAX_MASK_RATIO * mask.size
        and compute_distance_transform(mask).max() <= _MAX_RADIUS
    )


def interpolate_pixels(image: FloatRgb, mask: Mask) -> FloatRgb:
    """Replace each masked pixel by the Gaussian-weighted mean of the known pixels around it."""
    inpainted = image.copy()
    inpainted[mask] = compute_known_means(image, ~mask, _SIGMA, mask)
    return inpainted
