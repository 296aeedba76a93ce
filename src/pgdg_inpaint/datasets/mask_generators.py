"""Mask samplers for training and evaluation: a named generator, or a directory of mask files.

Every mask is a pure function of the random generator, and its shapes scale with its size.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.datasets.mask_directory import MaskDirectory, Ratio, format_ratio_range, is_within_ratio
from pgdg_inpaint.masks import Polarity

IRREGULAR_RATIO: Ratio = (0.05, 0.6)
_LARGE_RATIO: Ratio = (0.15, 0.8)
_MIN_SIZE = 8
# Center x, y and radius x, y of the eyes, nose and mouth, as fractions of an aligned portrait's size.
_FACE_FEATURES = np.array(
    [
        (0.37, 0.47, 0.085, 0.055),
        (0.63, 0.47, 0.085, 0.055),
        (0.5, 0.6, 0.085, 0.085),
        (0.5, 0.75, 0.13, 0.07),
    ]
)

Points = NDArray[np.float64]
"""(N, 2) x and y coordinates, normalized to [0, 1] over the image."""


class MaskSampler(Protocol):
    @property
    def errors(self) -> dict[str, str]:
        """The error message of each unreadable file that was skipped so far, by relative path."""

    def describe(self, exclude: Collection[str] = ()) -> str:
        """Text that identifies the sampler's distribution of masks, ignoring the files in `exclude`."""

    def sample(self, size: int, rng: Generator, ratio: Ratio | None = None) -> Mask:
        """A (size, size) mask, never empty or full, whose mask ratio is in `ratio`."""


def open_mask_sampler(masks: str, polarity: Polarity | None = None) -> MaskSampler:
    """`masks` is the name of a generator or the path of a directory. `polarity` applies to a directory."""
    if masks in _GENERATORS:
        return MaskGenerator(masks)
    if Path(masks).is_dir():
        return MaskDirectory(Path(masks), polarity)
    raise InpaintError(f"Masks {masks!r} are neither a directory nor one of {', '.join(_GENERATORS)}.")


@dataclass(frozen=True)
class MaskGenerator:
    kind: str
    errors: dict[str, str] = field(default_factory=dict, compare=False)

    def describe(self, exclude: Collection[str] = ()) -> str:
        return self.kind

    def sample(self, size: int, rng: Generator, ratio: Ratio | None = None) -> Mask:
        if size < _MIN_SIZE:
            raise InpaintError(f"Masks need an image size of at least {_MIN_SIZE} px, got {size}.")
        return _GENERATORS[self.kind](size, rng, ratio)


def sample_object_shape(extent: int, rng: Generator) -> Mask:
    """A random blob with up to three lobes, cropped to its bounding box, whose longer edge is `extent`."""
    angle = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    harmonics = np.arange(2, 14)[:, None]
    amplitudes = rng.uniform(0.1, 0.45) * rng.standard_normal(harmonics.shape) / harmonics**1.2
    radius = np.exp(
        (amplitudes * np.cos(harmonics * angle + rng.uniform(0, 2 * np.pi, harmonics.shape))).sum(0)
    )
    for direction in rng.uniform(0, 2 * np.pi, rng.integers(0, 4)):
        radius += rng.uniform(0.3, 0.9) * np.exp(rng.uniform(15, 60) * (np.cos(angle - direction) - 1))
    # Most removed objects are close to vertical or horizontal.
    rotation = rng.integers(2) * np.pi / 2 + rng.normal(0, 0.3)
    outline = radius * (np.cos(angle) + 1j * rng.uniform(0.35, 1) * np.sin(angle)) * np.exp(1j * rotation)
    points = np.stack([outline.real, outline.imag], 1)
    points -= points.min(0)
    vertices = np.rint(points * (extent - 1) / points.max()).astype(np.int32)
    canvas = np.zeros(vertices.max(0)[::-1] + 1, np.uint8)
    cv2.fillPoly(canvas, [vertices], 1)
    return canvas.view(np.bool_)


def _sample_irregular_mask(size: int, rng: Generator, ratio: Ratio | None) -> Mask:
    """Dashed curves and isolated points, dilated by a square kernel, similar to NVIDIA's test set."""
    pixel_count = _sample_pixel_count(size, rng, ratio or IRREGULAR_RATIO)
    mask_ratio = pixel_count / size**2
    thickness = math.exp(rng.uniform(math.log(0.1), math.log(0.29))) * (0.6 * mask_ratio + 0.2)
    # As in NVIDIA's set, half of the masks keep a margin of a tenth of the image size.
    margin = size // 10 if mask_ratio < 0.6 and rng.random() < 0.5 else 0
    inner_size = size - 2 * margin
    length = -math.log(1 - pixel_count / inner_size**2) / (thickness * size / inner_size)
    points = _sample_contour_points(length, rng)
    columns, rows = (points * inner_size).astype(np.intp).T
    canvas = np.ones((inner_size, inner_size), np.uint8)
    canvas[rows, columns] = 0
    distance = cv2.distanceTransform(canvas, cv2.DIST_C, 3)
    distance_noise = cv2.resize(rng.random((24, 24), np.float32), (inner_size, inner_size))
    return np.pad(_select_lowest_pixels((distance + 1) * (distance_noise + 2.5), pixel_count), margin)


def _sample_contour_points(length: float, rng: Generator) -> Points:
    """Points along dashed curves whose total length is about `length`, and isolated points near them."""
    step_length = 1 / 200
    curve_count = int(np.clip(length * rng.uniform(1.2, 3), 2, 40))
    step_count = int(np.clip(1.3 * length / curve_count / step_length, 8, 400))
    shape = (curve_count, step_count)
    # Real occlusion edges are often parallel.
    heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, rng.choice([0.1, 0.5, 3]), (curve_count, 1))
    heading += np.pi * rng.integers(2, size=(curve_count, 1))
    heading_noise = rng.choice([0.005, 0.05, 0.2], (curve_count, 1)) * rng.standard_normal(shape)
    curvature = rng.normal(0, 0.035, (curve_count, 1)) * (rng.random((curve_count, 1)) < 0.3)
    start = rng.uniform(0.2, 0.8, 2) + rng.normal(0, 0.15 + 0.01 * min(length, 12), (curve_count, 2))
    path = step_length * np.exp(1j * (heading + (heading_noise + curvature).cumsum(1))).cumsum(1)
    path -= path.mean(1, keepdims=True)
    points = np.stack([path.real, path.imag], 2) + start[:, None] % 1
    is_gap = rng.random((curve_count, step_count // 10 + 1)) < rng.uniform(0, 0.4, (curve_count, 1))
    is_gap[:, 0] = False
    points = points[~is_gap.repeat(10, 1)[:, :step_count]]
    isolated_points = points[rng.integers(len(points), size=int(length * rng.uniform(0, 9)))]
    points = np.concatenate(
        [points, isolated_points + rng.normal(0, 0.08, isolated_points.shape), start[:1] % 1]
    )
    return points[((points >= 0) & (points < 1)).all(1)]


def _sample_object_mask(size: int, rng: Generator, ratio: Ratio | None) -> Mask:
    """One blob that covers 1% to 50% of the image by default, and may be clipped by the border."""
    pixel_count = _sample_pixel_count(size, rng, ratio or (0.01, 0.5 if rng.random() < 0.5 else 0.15))
    shape = sample_object_shape(size, rng).view(np.uint8)
    # Drawing it slightly smaller and dilating it gives any mask ratio, and keeps it connected.
    scale = min(0.93 * math.sqrt(pixel_count / np.count_nonzero(shape)), 1.2)
    height, width = (max(1, round(scale * extent)) for extent in shape.shape)
    resized_shape = cv2.resize(shape, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    overhang = 0.3 if rng.random() < 0.3 else 0
    top, left = (
        round(rng.random() * (size - (1 - 2 * overhang) * extent) - overhang * extent)
        for extent in (height, width)
    )
    translation = np.array([[1, 0, left], [0, 1, top]], np.float32)
    canvas = cv2.warpAffine(resized_shape, translation, (size, size), flags=cv2.INTER_NEAREST)
    if not canvas.any():
        canvas[size // 2, size // 2] = 1
    return _select_lowest_pixels(cv2.distanceTransform(1 - canvas, cv2.DIST_L2, 3), pixel_count)


def _create_center_mask(size: int, rng: Generator, ratio: Ratio | None) -> Mask:
    """A centered square of half the image size: 128 px of 256."""
    extent = size // 2
    if ratio and not is_within_ratio(extent**2 / size**2, ratio):
        raise InpaintError(f"A center mask covers 25% of the image, outside {format_ratio_range(ratio)}.")
    return _create_box_mask(size, (size - extent) // 2, (size - extent) // 2, extent, extent)


def _sample_rectangle_mask(size: int, rng: Generator, ratio: Ratio | None) -> Mask:
    """A rectangle at a random position, 1/4 to 1/2 of the image size per axis: 64 to 128 px of 256."""
    extents = np.arange(size // 4, size // 2 + 1)
    low, high = ratio or (0, 1)
    mask_ratios = np.outer(extents, extents) / size**2
    choices = np.argwhere((low <= mask_ratios) & (mask_ratios <= high))
    if not len(choices):
        raise InpaintError(
            f"No rectangle mask has a ratio of {format_ratio_range((low, high))}: they cover 6.25% to 25%."
        )
    height, width = extents[rng.choice(choices)]
    return _create_box_mask(
        size, rng.integers(size - height + 1), rng.integers(size - width + 1), height, width
    )


def _sample_box_mask(size: int, rng: Generator) -> Mask:
    mask = np.zeros((size, size), np.bool_)
    for _ in range(rng.integers(1, 4)):
        height, width = rng.integers(size // 8, size // 2 + 1, 2)
        # Clipping aligns some boxes with the border, where date stamps and logos are.
        top, left = (
            np.clip(rng.integers(-extent // 3, size), 0, size - extent) for extent in (height, width)
        )
        mask |= _create_box_mask(size, *map(int, (top, left, height, width)))
    return mask


def _sample_stroke_mask(
    size: int, rng: Generator, width_range: tuple[float, float], max_segment_length: float, heading_std: float
) -> Mask:
    """Random polylines. Widths and segment lengths are fractions of `size`; `heading_std` is in radians."""
    canvas = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(1, 5)):
        vertex_count = rng.integers(2, 7)
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, heading_std, vertex_count).cumsum()
        path = (max_segment_length * rng.uniform(0.3, 1, vertex_count) * np.exp(1j * heading)).cumsum()
        path -= path[vertex_count // 2]
        points = (np.stack([path.real, path.imag], 1) + rng.uniform(0.05, 0.9, 2)) * size
        cv2.polylines(
            canvas, [points.astype(np.int32)], False, 1, max(1, round(size * rng.uniform(*width_range)))
        )
    return canvas.view(np.bool_)


def _sample_large_mask(size: int, rng: Generator, ratio: Ratio | None) -> Mask:
    """A union of thick strokes and boxes, whose mask ratio is uniform over `ratio`."""
    pixel_count = _sample_pixel_count(size, rng, ratio or _LARGE_RATIO)
    mask = np.zeros((size, size), np.bool_)
    while True:
        anchor = rng.integers(size, size=2)
        union = mask | _sample_thick_shape(size, anchor, rng)
        if np.count_nonzero(union) >= pixel_count:
            break
        mask = union
    # Clipping the last shape to a square around its anchor gives exactly `pixel_count` pixels.
    offset_x, offset_y = np.abs(np.arange(size, dtype=np.float32) - anchor[:, None])
    priority = np.where(union, np.maximum(offset_x, offset_y[:, None]), np.inf)
    priority[mask] = -1
    return _select_lowest_pixels(priority, pixel_count)


def _sample_thick_shape(size: int, anchor: NDArray[np.int64], rng: Generator) -> Mask:
    """A box centered on `anchor` (x, y), or a random-walk stroke that starts there."""
    if rng.random() < 0.35:
        half_extent = np.ceil(size * rng.uniform(0.06, 0.3, 2))
        inside_x, inside_y = np.abs(np.arange(size) - anchor[:, None]) <= half_extent[:, None]
        return np.outer(inside_y, inside_x)
    steps = size * rng.normal(0, 0.18, (rng.integers(1, 5), 2))
    vertices = np.vstack([anchor, steps]).cumsum(0).astype(np.int32)
    canvas = np.zeros((size, size), np.uint8)
    cv2.polylines(canvas, [vertices], False, 1, math.ceil(size * rng.uniform(0.05, 0.25)))
    return canvas.view(np.bool_)


def _sample_mixed_mask(size: int, rng: Generator, ratio: Ratio | None) -> Mask:
    """50% irregular masks, 24% objects, 11% thick strokes, 10% boxes and 5% thin strokes."""
    choice = rng.random()
    if choice < 0.5:
        return _sample_irregular_mask(size, rng, ratio)
    if choice < 0.74:
        return _sample_object_mask(size, rng, ratio)
    if choice < 0.85:
        mask = _sample_stroke_mask(
            size, rng, width_range=(0.05, 0.18), max_segment_length=0.3, heading_std=1.5
        )
    elif choice < 0.95:
        mask = _sample_box_mask(size, rng)
    else:
        mask = _sample_stroke_mask(
            size, rng, width_range=(0.004, 0.02), max_segment_length=0.45, heading_std=0.25
        )
    return (
        mask
        if is_within_ratio(float(mask.mean()), ratio or (0, 0.7))
        else _sample_irregular_mask(size, rng, ratio)
    )


def _sample_mixed_large_mask(size: int, rng: Generator, ratio: Ratio | None) -> Mask:
    """`mixed`, with more of the large holes that object removal leaves."""
    choice = rng.random()
    if choice < 0.42:
        return _sample_mixed_mask(size, rng, ratio)
    if choice < 0.66:
        return _sample_object_mask(size, rng, ratio or (0.06, 0.4))
    if choice < 0.93 or ratio:
        return _sample_large_mask(size, rng, ratio)
    return (_sample_rectangle_mask if choice < 0.98 else _create_center_mask)(size, rng, None)


def _sample_mixed_face_mask(size: int, rng: Generator, ratio: Ratio | None) -> Mask:
    """`mixed-large`, or ellipses and boxes over whole features of an aligned portrait."""
    if ratio or rng.random() >= 0.18:
        return _sample_mixed_large_mask(size, rng, ratio)
    mask = _create_center_mask(size, rng, None) & (rng.random() < 0.25)
    is_selected = rng.random(len(_FACE_FEATURES)) < 0.4
    is_selected[rng.integers(len(_FACE_FEATURES))] = True
    for feature in _FACE_FEATURES[is_selected]:
        center = (feature[:2] + rng.normal(0, 0.02, 2)) * size
        radii = np.maximum(feature[2:] * rng.uniform(1, 2, 2) * size, 1)
        x, y = np.abs(np.arange(size) - center[:, None]) / radii[:, None]
        mask |= (np.hypot if rng.random() < 0.5 else np.maximum)(x, y[:, None]) <= 1
    return mask


def _create_box_mask(size: int, top: int, left: int, height: int, width: int) -> Mask:
    mask = np.zeros((size, size), np.bool_)
    mask[top : top + height, left : left + width] = True
    return mask


def _sample_pixel_count(size: int, rng: Generator, ratio: Ratio) -> int:
    """The number of pixels to mask: uniform over `ratio`, and from 1 to size ** 2 - 1."""
    min_count = max(math.ceil(ratio[0] * size**2), 1)
    max_count = min(math.floor(ratio[1] * size**2), size**2 - 1)
    if min_count > max_count:
        raise InpaintError(f"No {size} px mask has a ratio of {format_ratio_range(ratio)}. Widen the range.")
    return int(rng.integers(min_count, max_count + 1))


def _select_lowest_pixels(priority: NDArray[np.generic], pixel_count: int) -> Mask:
    """Exactly `pixel_count` pixels, those with the lowest values; ties go to the first in row-major order."""
    values = priority.ravel()
    threshold = np.partition(values, pixel_count - 1)[pixel_count - 1]
    mask = values < threshold
    mask[np.flatnonzero(values == threshold)[: pixel_count - np.count_nonzero(mask)]] = True
    return mask.reshape(priority.shape)


_GENERATORS: dict[str, Callable[[int, Generator, Ratio | None], Mask]] = {
    "mixed": _sample_mixed_mask,
    "irregular": _sample_irregular_mask,
    "center": _create_center_mask,
    "rectangle": _sample_rectangle_mask,
    "object": _sample_object_mask,
    "large": _sample_large_mask,
    "mixed-large": _sample_mixed_large_mask,
    "mixed-face": _sample_mixed_face_mask,
}
