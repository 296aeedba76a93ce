"""Training backgrounds: photo crops with the tones of scans, and scene content that resembles defects."""

import cv2
import numpy as np
from sampling import Layer, apply_blur, downsample_canvas, draw_polyline

LUMA_WEIGHTS = np.float32([0.299, 0.587, 0.114])


def sample_crop(rng, photo, size):
    short_side = min(photo.shape[:2])
    zoom = rng.choices([1, rng.uniform(0.35, 1), rng.sample_log_uniform(1, 3.5)], [5, 3, 1.5])[0]
    extent = min(round(size / zoom), short_side)
    top, left = (rng.randint(0, length - extent) for length in photo.shape[:2])
    crop = photo[top : top + extent, left : left + extent]
    if extent != size:
        sharp_filter = cv2.INTER_LANCZOS4 if extent < 1.5 * size else cv2.INTER_AREA
        crop = cv2.resize(crop, (size, size), interpolation=rng.choice([sharp_filter, cv2.INTER_AREA]))
    image = crop.astype(np.float32) / 255
    if rng.sample_bool(0.15):
        image = np.clip(image + rng.uniform(0.3, 1.3) * (image - apply_blur(image, 1)), 0, 1)
    return image


def sample_background(rng, photo, size):
    image = sample_crop(rng, photo, size)
    choice = rng.random()
    if choice < 0.04:
        return add_stars(rng, create_sky(rng, image, is_night=True))
    if choice < 0.06:
        return add_wires(rng, create_sky(rng, image, is_night=False))
    return image


def create_sky(rng, image, is_night):
    """Return a smooth sky that keeps some of the structure of `image`, as clouds or nebulae."""
    if is_night:
        color = np.float32([rng.uniform(0.3, 1), rng.uniform(0.5, 1), 1]) * rng.sample_log_uniform(0.01, 0.3)
    else:
        color = np.float32([1, 1, 1]) - rng.random() * np.float32([0.6, 0.35, 0.05])
        color *= rng.uniform(0.65, 1)
    clouds = apply_blur(image, rng.uniform(2, 5))
    return np.clip(color + rng.uniform(0, 0.25) * (clouds - clouds.mean()), 0, 1)


def add_stars(rng, image):
    """Add point sources whose brightness follows a power law."""
    size = len(image)
    for sigma, max_count in ((rng.uniform(0.35, 1), 500), (rng.uniform(0.8, 2.2), 12)):
        count = round(rng.sample_log_uniform(max_count / 80, max_count) * (size / 128) ** 2)
        points = np.zeros_like(image)
        peaks = np.minimum(rng.uniform(0.05, 0.5) * (1 + rng.arrays.pareto(1.3, (count, 1))), 4)
        tints = 1 + rng.arrays.normal(0, rng.uniform(0, 0.25), (count, 1)) * [1, 0.1, -1]
        points[tuple(rng.arrays.integers(0, size, (2, count)))] = peaks * tints * max(6.3 * sigma**2, 1)
        image = image + apply_blur(points, sigma)
    image += rng.sample_noise(size, rng.uniform(1, 2), 3) * rng.uniform(0, 0.02)
    return np.clip(image, 0, 1)


def add_wires(rng, image):
    """Add nearly parallel dark catenaries."""
    size = len(image)
    canvas = np.zeros((3 * size, 3 * size), np.uint8)
    x = np.linspace(-0.5, 0.5, 24)
    slope, sag, width = rng.gauss(0, 0.4), rng.uniform(0, 0.15), rng.sample_log_uniform(0.6, 2.5)
    for _ in range(rng.randint(1, 6)):
        y = rng.random() + (slope + rng.gauss(0, 0.04)) * x - sag * x**2
        draw_polyline(canvas, np.stack([x + 0.5, y], 1) * 3 * size, 3 * width)
    coverage = apply_blur(downsample_canvas(canvas, size), rng.uniform(0.4, 0.9))
    return Layer(coverage, np.float32(rng.uniform(0, 0.3)), rng.uniform(0.5, 1)).composite(image)


def apply_tone(rng, image):
    """Flip, and convert to gray or sepia, fade or tint at random."""
    if rng.sample_bool(0.5):
        image = image[:, ::-1]
    if rng.sample_bool(0.1):
        image = image.transpose(1, 0, 2)
    image = np.ascontiguousarray(image)
    if rng.sample_bool(0.25):
        image = cv2.cvtColor(image @ LUMA_WEIGHTS, cv2.COLOR_GRAY2RGB)
        if rng.sample_bool(0.45):
            image *= 1 + rng.uniform(0.3, 1.2) * np.float32([0.1, -0.05, -0.27])
    elif rng.sample_bool(0.25):
        image = image * rng.arrays.uniform(0.8, 1.15, 3).astype(np.float32)
    if rng.sample_bool(0.2):
        image = rng.uniform(0, 0.18) + image * rng.uniform(0.6, 0.95)
    return np.clip(image, 0, 1)


def sample_grain(rng, size):
    if rng.sample_bool(0.65):
        return np.float32(0)
    cell_size = rng.choice([1, rng.uniform(1, 2.5)])
    return rng.sample_noise(size, cell_size, rng.choice([1, 1, 3])) * rng.sample_log_uniform(0.004, 0.045)
