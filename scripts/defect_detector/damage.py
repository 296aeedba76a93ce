"""Training defects: dust specks, fibers, scratches and creases."""

import math

import cv2
import numpy as np
from sampling import Layer, apply_blur, downsample_canvas, draw_polyline


def create_canvas(rng, size):
    """Return a canvas and its supersampling factor. A factor of 1 gives aliased edges."""
    factor = rng.choice([1, 3, 3])
    return np.zeros((factor * size, factor * size), np.uint8), factor


def create_layer(rng, canvas, size, max_sigma):
    coverage = downsample_canvas(canvas, size)
    if rng.sample_bool(0.55):
        coverage = apply_blur(coverage, rng.uniform(0.3, max_sigma))
        coverage = np.minimum(coverage * rng.choice([1, rng.uniform(1, 1.7)]), 1)
    offset = rng.choice([0, rng.uniform(0, 0.1), rng.uniform(0, 0.25)])
    color = np.full(3, 1 - offset if rng.sample_bool(0.56) else offset, np.float32)
    if rng.sample_bool(0.25):
        color = np.clip(color + rng.uniform(-0.3, 1) * np.float32([0.06, 0, -0.1]), 0, 1)
    elif rng.sample_bool(0.04):
        color = np.clip(color + rng.arrays.normal(0, 0.2, 3).astype(np.float32), 0, 1)
    if rng.sample_bool(0.1):
        return Layer(coverage, color, rng.uniform(0.25, 0.8), is_additive=True)
    return Layer(coverage, color, rng.choice([1, rng.uniform(0.7, 1), rng.uniform(0.4, 1)]))


def sample_specks(rng, size, density):
    canvas, factor = create_canvas(rng, size)
    typical_radius = rng.sample_log_uniform(0.8, 4.5)
    count = math.ceil(
        density * rng.sample_log_uniform(1.5, 20) * (size / 128) ** 2 / max(typical_radius / 2, 1)
    )
    min_value = rng.choice([255, 140])
    for _ in range(count):
        radius = min(max(typical_radius * rng.lognormvariate(0, 0.35), 0.5), 9) * factor
        center, value = rng.arrays.uniform(0, len(canvas), 2), rng.randint(min_value, 255)
        shape = rng.choice(["disk", "ellipse", "polygon", "cluster"])
        if shape == "disk":
            cv2.circle(canvas, center.astype(int).tolist(), round(radius), value, -1)
            continue
        for _ in range(rng.randint(2, 4) if shape == "cluster" else 1):
            vertex_count = rng.randint(4, 10) if shape == "polygon" else 14
            points = np.exp(2j * np.pi * np.arange(vertex_count) / vertex_count) * radius
            if shape == "polygon":
                points *= rng.arrays.uniform(0.45, 1.35, vertex_count)
            points = (points.real + 1j * points.imag * rng.uniform(0.4, 1)) * np.exp(6.3j * rng.random())
            vertices = center + np.stack([points.real, points.imag], 1)
            cv2.fillPoly(canvas, [np.round(vertices * 16).astype(np.int32)], value, shift=4)
            center = center + rng.arrays.normal(0, 0.6 * radius, 2)
    return create_layer(rng, canvas, size, 0.6 + 0.25 * typical_radius)


def sample_path(rng, size, length, angle, curvature, jitter, step=3.0):
    """Return the points of a random walk whose midpoint is inside the image."""
    count = max(round(length / step), 2)
    turns = rng.gauss(0, curvature) + np.cumsum(rng.arrays.normal(0, curvature / count**0.5, count))
    angles = np.cumsum(turns * step) + rng.arrays.normal(0, jitter, count)
    angles += angle - angles.mean()
    points = np.cumsum(np.stack([np.cos(angles), np.sin(angles)], 1) * step, 0)
    return points - points[count // 2] + rng.arrays.uniform(0, size, 2)


def sample_fibers(rng, size):
    canvas, factor = create_canvas(rng, size)
    for _ in range(rng.randint(1, 3)):
        length = rng.sample_log_uniform(8, 90)
        curvature, jitter = rng.uniform(0.7, 3.5) / length, rng.choice([0, 0, 0.2, 0.45])
        points = sample_path(rng, size, length, rng.uniform(0, 6.3), curvature, jitter, rng.uniform(1.5, 4))
        draw_polyline(canvas, points * factor, rng.sample_log_uniform(0.6, 2.4) * factor)
    return create_layer(rng, canvas, size, 0.9)


def sample_scratches(rng, size):
    canvas, factor = create_canvas(rng, size)
    typical_width = rng.sample_log_uniform(0.7, rng.choice([2.5, 3.5, 7]))
    shared_angle = rng.choice([None, None, None, rng.uniform(0, 6.3), rng.choice([0, 1, 1]) * math.pi / 2])
    line_type = rng.choice([cv2.LINE_8, cv2.LINE_AA]) if factor == 1 else cv2.LINE_8
    for _ in range(rng.choice([1, 1, 2, 3])):
        angle = rng.uniform(0, 6.3)
        if shared_angle is not None:
            angle = shared_angle + rng.choice([0, rng.gauss(0, 0.05)])
        length = rng.choice([rng.uniform(30, size), 2.5 * size, 2.5 * size])
        curvature = rng.choice([0, rng.sample_log_uniform(0.0005, 0.012)])
        jitter = rng.choice([0, 0, 0, rng.uniform(0.03, 0.4)])
        points = sample_path(rng, size, length, angle, curvature, jitter, rng.sample_log_uniform(3, 20))
        width = typical_width * rng.uniform(0.75, 1.25) * factor
        if rng.sample_bool(0.7):
            draw_polyline(
                canvas,
                points[[0, -1]] * factor if curvature + jitter == 0 else points * factor,
                width,
                255,
                line_type,
            )
            continue
        phase, frequency = rng.uniform(0, 6.3), rng.uniform(0.1, 0.8)
        for index in range(len(points) - 1):
            gain = 1 + 0.35 * math.sin(phase + frequency * index) + rng.gauss(0, 0.08)
            draw_polyline(canvas, points[index : index + 2] * factor, width * gain, 255, line_type)
        if rng.sample_bool(0.3):  # A crease branches.
            branch = sample_path(rng, size, rng.uniform(10, 50), angle + rng.gauss(0, 0.7), 0.01, 0.3)
            draw_polyline(canvas, (branch - branch[0] + points[len(points) // 2]) * factor, width / 2)
    layer = create_layer(rng, canvas, size, 0.7 + 0.15 * typical_width)
    if rng.sample_bool(0.45):
        noise = rng.sample_noise(size, rng.sample_log_uniform(1.5, 40))[..., 0]
        layer.coverage *= np.clip(0.85 + rng.uniform(0.1, 0.45) * noise, 0, 1)
    if rng.sample_bool(0.07):  # A crease has a highlight beside a shadow.
        offset = np.float32([[1, 0, typical_width * 0.8], [0, 1, typical_width * rng.uniform(-1, 1)]])
        shadow = cv2.warpAffine(layer.coverage, offset, (size, size))
        return [Layer(shadow, 1 - layer.color, rng.uniform(0.2, 0.6)), layer]
    return [layer]
