"""Local texture energy: a descriptor that separates textures of equal color after downsampling."""

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import Plane, dilate_mask, find_nearest_indices
from pgdg_inpaint.image_io.decoded_image import get_max_value
from pgdg_inpaint.pipeline.pyramid import PyramidLevel, compute_known_means

_OCTAVE_COUNT = 2  # finer octaves are mostly noise, and slow to process
_SIGMA = 2.0
_DESCRIPTOR_WEIGHT = 12.0  # a larger weight breaks lines, since their edges match less closely


def compute_texture_energy(levels: list[PyramidLevel]) -> Plane | None:
    """Return the energy at the coarsest level, scaled to be compared like a color channel.

    Masked pixels take the value of the nearest known pixel. Returns None for a single level or no known
    pixel.
    """
    if len(levels) == 1:
        return None
    known = ~dilate_mask(levels[-1].mask, 1)
    if not known.any():
        return None
    image = levels[-1 - _OCTAVE_COUNT :][0].image
    gray = np.multiply(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 255 / get_max_value(image), dtype=np.float32)
    laplacian = np.abs(cv2.Laplacian(gray, cv2.CV_32F))
    mean_laplacian = cv2.resize(laplacian, known.shape[::-1], interpolation=cv2.INTER_AREA)
    return (
        _DESCRIPTOR_WEIGHT
        * compute_known_means(np.sqrt(mean_laplacian), known, _SIGMA, known)[find_nearest_indices(known)]
    )
