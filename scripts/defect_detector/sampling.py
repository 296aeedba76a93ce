"""Random distributions and the layer type that the training synthesis shares."""

import math
import random
from dataclasses import dataclass

import cv2
import numpy as np


class Sampler(random.Random):
    """Scalar draws from the standard library, which is faster at them, and array draws from `arrays`."""

    def __init__(self, seed):
        super().__init__(seed)
        self.arrays = np.random.default_rng(seed)

    def sample_bool(self, probability):
        return self.random() < probability

    def sample_log_uniform(self, low, high):
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def sample_noise(self, size, cell_size, channel_count=1):
        """Return (size, size, channel_count) Gaussian noise that is correlated over `cell_size` pixels."""
        count = math.ceil(size / cell_size) + 1
        noise = self.arrays.standard_normal((count, count, channel_count), np.float32)
        return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC).reshape(size, size, -1)


@dataclass
class Layer:
    """Paint over an image. `coverage` is (H, W) from 0 to 1, and `color` broadcasts to (H, W, 3)."""

    coverage: np.ndarray
    color: np.ndarray
    opacity: float = 1.0
    is_additive: bool = False

    def composite(self, image):
        alpha = self.coverage[..., None] * np.float32(self.opacity)
        if self.is_additive:
            return np.clip(image + alpha * (2 * self.color - 1), 0, 1)
        return image + alpha * (self.color - image)


def apply_blur(plane, sigma):
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def draw_polyline(canvas, points, width, value=255, line_type=cv2.LINE_8):
    fixed_points = np.round(np.asarray(points) * 16).astype(np.int32)
    cv2.polylines(canvas, [fixed_points], False, value, max(round(width), 1), line_type, 4)


def downsample_canvas(canvas, size):
    return cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
