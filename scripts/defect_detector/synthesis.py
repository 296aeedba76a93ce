"""Composes a background and defects into a training sample."""

import cv2
import numpy as np
from backgrounds import apply_tone, sample_grain
from damage import sample_fibers, sample_scratches, sample_specks
from lettering import sample_text
from sampling import apply_blur

DUST, SCRATCHES, TEXT = range(3)
MIN_COVERAGE = 0.2
MIN_DIFFERENCE = 0.045
NEIGHBORHOOD = np.ones((3, 3), np.uint8)


def sample_defects(rng, size, dust_density):
    """Return (channel, layers, channel that the loss ignores there) for each defect, and a text bar."""
    defects, bar = [], None
    if rng.sample_bool(0.05):
        return defects, bar
    if rng.sample_bool(0.38):
        layers, bar = sample_text(rng, size)
        defects.append((TEXT, layers, None))
    if rng.sample_bool(0.65):
        defects += [(DUST, [sample_specks(rng, size, dust_density)], None) for _ in range(rng.randint(1, 2))]
    # A fiber and a short scratch are indistinguishable.
    if rng.sample_bool(0.35):
        defects.append((DUST, [sample_fibers(rng, size)], SCRATCHES))
    if rng.sample_bool(0.45):
        defects += [(SCRATCHES, sample_scratches(rng, size), DUST) for _ in range(rng.choice([1, 1, 2]))]
    return defects, bar


def compute_negative_weights(image):
    """Return weights from 1 to 3, because the cost of a false positive grows with its contrast."""
    green = cv2.convertScaleAbs(image[..., 1], alpha=255)
    return np.clip(cv2.absdiff(green, cv2.medianBlur(green, 7)) * np.float32(7 / 255), 1, 3)


def create_sample(rng, background, is_fine_tuning):
    """Return the uint8 image, and (3, H, W) targets and loss weights."""
    size = len(background)
    image, grain = apply_tone(rng, background), sample_grain(rng, size)
    if rng.sample_bool(0.5):
        image, grain = image + grain, np.float32(0)
    # Dense dust trains faster, but teaches that clusters such as spray are dust.
    defects, bar = sample_defects(rng, size, rng.choice([0.15, 0.4, 1]) if is_fine_tuning else 1)
    if bar:
        image = bar.composite(image)
    sigma = rng.uniform(0.4, 1.1) if rng.sample_bool(0.12) else None
    targets, weights = np.zeros((3, size, size), np.float32), np.ones((3, size, size), np.float32)
    if is_fine_tuning:
        weights[[DUST, SCRATCHES]] = compute_negative_weights(image)
    for channel, layers, ignored_channel in defects:
        previous = image
        for layer in layers:
            image = layer.composite(image)
        difference = cv2.transform(cv2.absdiff(image, previous), np.full((1, 3), 1 / 3))
        coverage = np.maximum.reduce([layer.coverage for layer in layers])
        if sigma:
            difference, coverage = apply_blur(difference, sigma), apply_blur(coverage, sigma)
        is_defect = (coverage > MIN_COVERAGE) | (difference > MIN_DIFFERENCE)
        is_near = cv2.dilate(is_defect.view(np.uint8), NEIGHBORHOOD).view(np.bool_)
        weights[channel][is_near & (targets[channel] == 0)] = 0.5
        # The cost of a miss grows with the contrast.
        min_weight = 0.5 if channel == TEXT else 0.05
        weights[channel][is_defect] = np.clip(difference[is_defect] * 7, min_weight, 3)
        targets[channel][is_defect] = 1
        if ignored_channel is not None:
            weights[ignored_channel][is_near & (targets[ignored_channel] == 0)] = 0.05
    if sigma:
        image = apply_blur(image, sigma)
    pixels = cv2.convertScaleAbs(np.maximum(image + grain, 0), alpha=255)
    if rng.sample_bool(0.05):
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if rng.sample_bool(0.4):
        quality = [cv2.IMWRITE_JPEG_QUALITY, round(rng.triangular(50, 99, 92))]
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels[..., ::-1], quality)[1], cv2.IMREAD_COLOR_RGB)
    return pixels, targets, weights
