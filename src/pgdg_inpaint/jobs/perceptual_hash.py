"""A perceptual hash that distinguishes an edited image from another image.

It stores only the signs of a 12x12 grid of mixed second differences: no color, brightness or detail. Each
sign depends on a small region, so retouching changes few of them.
"""

from dataclasses import replace

import cv2
import numpy as np

from pgdg_inpaint.image_io.decoded_image import DecodedImage, get_max_value

_SAMPLES_PER_AXIS = 256
_GRID_SIZE = 13
# As a fraction of the sample range. Smaller differences, as in a flat background, set no bit.
_MIN_DIFFERENCE = 0.002
# Unrelated images have a Dice distance of about 0.5.
_DISTANCE_THRESHOLD = 0.27


def compute_perceptual_hash(image: DecodedImage) -> int:
    """Return two bits for each grid cell: whether its difference is positive, and whether it is negative."""
    row_step, column_step = (max(size // _SAMPLES_PER_AXIS, 1) for size in image.pixels.shape[:2])
    rgb = replace(image, pixels=image.pixels[::row_step, ::column_step]).to_rgb()
    gray = rgb.mean(axis=2, dtype=np.float32) / get_max_value(rgb)
    grid = cv2.resize(gray, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA)
    differences = np.diff(np.diff(grid, axis=0), axis=1)
    return int.from_bytes(np.packbits(np.stack([differences, -differences]) > _MIN_DIFFERENCE).tobytes())


def are_hashes_similar(first_hash: int, second_hash: int) -> bool:
    """Compare by Dice distance, which ignores flat regions. Two featureless images are not similar."""
    set_bit_count = first_hash.bit_count() + second_hash.bit_count()
    return (first_hash ^ second_hash).bit_count() < _DISTANCE_THRESHOLD * set_bit_count
