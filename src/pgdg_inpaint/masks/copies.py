"""Extract annotations by comparing an image with a scribbled copy. Images are (H, W, 3) uint8."""

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import find_bounding_box
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import Samples
from pgdg_inpaint.image_io.limits import ImageRejectedError
from pgdg_inpaint.masks.pixels import (
    apply_morphology,
    compute_histogram,
    compute_ratio,
    downscale,
    reduce_channels,
    subsample,
)

_THUMBNAIL_SIZE = 192
# In 8-bit levels: the largest re-encoding error in a thumbnail, and the smallest contrast of a stroke.
_MAX_ENCODING_ERROR, _MIN_STROKE_CONTRAST = 14, 24
_MIN_MARK_AREA = 6
_MAX_DISPLACEMENT = 0.8  # pixels; resampling conventions differ by half a pixel on each axis
_DIFFERENT_SHOT_MESSAGE = (
    "looks like another shot of the scene, not a mask: {}. Scribble on an exact copy of the image."
)


def is_copy(copy: Samples, image: Samples, visible: Mask | None = None) -> bool:
    """Whether `copy` shows the same scene as `image`, wherever it is `visible`."""
    coverage = np.full(copy.shape[:2], 255, np.uint8) if visible is None else visible * np.uint8(255)
    small_copy, small_image, coverage = _create_thumbnails(copy, image, coverage)
    is_same = reduce_channels(cv2.absdiff(small_copy, small_image)) <= _MAX_ENCODING_ERROR
    # Black and white pixels are uninformative, since a binary mask has them too. Edges count most.
    is_informative = (
        (reduce_channels(small_image) >= 48) & (reduce_channels(~small_image) >= 48) & (coverage == 255)
    )
    if compute_ratio(is_informative) <= 0.002:
        return has_same_edges(copy, image)
    edges = reduce_channels(apply_morphology(small_image, cv2.MORPH_GRADIENT, 3))
    return compute_ratio(is_same[is_informative & (edges >= np.median(edges[is_informative]))]) > 0.5


def has_same_edges(copy: Samples, image: Samples) -> bool:
    """Whether `copy` matches a black-and-white `image` on both sides of most of its edges."""
    size = min(copy.shape[1::-1], image.shape[1::-1])
    copy_light, image_light = (reduce_channels(downscale(rgb, size)) > 127 for rgb in (copy, image))
    edges = apply_morphology(image_light, cv2.MORPH_GRADIENT, 3)
    copy_light, image_light = copy_light[edges], image_light[edges]
    side_matches = copy_light[image_light], ~copy_light[~image_light]
    return all(len(matches) and compute_ratio(matches) > 0.5 for matches in side_matches)


def find_marks(copy: Samples, image: Samples) -> Mask:
    """Return the annotated pixels, at the smaller of the two sizes. Rejects another shot of the scene."""
    is_resampled = copy.shape != image.shape
    size = min(copy.shape[1::-1], image.shape[1::-1])
    copy, image = downscale(copy, size), downscale(image, size)
    image = _match_colors(image, copy)
    difference = reduce_channels(cv2.absdiff(copy, image))
    # Resampling and compression errors stay near the range of a pixel's neighbors. A stroke exceeds it.
    local_max, local_min = (
        apply_morphology(image, operation, 3) for operation in (cv2.MORPH_DILATE, cv2.MORPH_ERODE)
    )
    excess = reduce_channels(cv2.max(cv2.subtract(copy, local_max), cv2.subtract(local_min, copy)))
    if not is_resampled:
        # Thin text that was painted over in the background color stays within that range.
        np.copyto(excess, difference, where=difference > 127)

    # Constant areas are encoded exactly, so they are excluded from the noise estimate.
    is_unmarked = ~apply_morphology(excess > _MIN_STROKE_CONTRAST, cv2.MORPH_DILATE, 17)
    counts = np.cumsum(
        compute_histogram(difference, is_unmarked & (reduce_channels(local_max - local_min) > 0))
    )
    typical_noise, peak_noise = np.searchsorted(counts, counts[-1] * np.array([0.9, 0.995]))
    # A lossless copy is exact, so every difference in it is a mark.
    noise = int(peak_noise) + 4 if typical_noise else 0
    label_count, labels = cv2.connectedComponents((difference > noise).view(np.uint8))
    strong_labels = labels[excess > max(_MIN_STROKE_CONTRAST, min(1.5 * noise, 127))].astype(np.intp)
    is_mark = np.bincount(strong_labels, minlength=label_count) >= _MIN_MARK_AREA
    is_mark[0] = False
    marks = is_mark[np.asarray(labels, np.int32)]
    if noise:
        # Remove noise pixels that touch a mark.
        marks = (marks & (difference > min(2 * noise, 127))) | apply_morphology(marks, cv2.MORPH_OPEN, 3)
    if not marks.any():
        return marks

    copy_gray, image_gray = (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in (copy, image))
    # In a lossless copy, the unmarked edges are identical.
    if noise and (displacement := _measure_displacement(copy_gray, image_gray, marks)) > _MAX_DISPLACEMENT:
        raise ImageRejectedError(
            _DIFFERENT_SHOT_MESSAGE.format(f"it is displaced by about {displacement:.0f} px")
        )
    gap_size = max(15, min(size) // 40 | 1)
    box = find_bounding_box(marks, gap_size)
    if _has_new_texture(
        copy_gray[box], image_gray[box], marks[box] & (excess[box] > _MIN_STROKE_CONTRAST), noise
    ):
        raise ImageRejectedError(_DIFFERENT_SHOT_MESSAGE.format("the differences are texture, not strokes"))
    marks[box] = _close_gaps(marks[box], copy[box], gap_size)
    return marks


def _create_thumbnails(*images: Samples) -> list[Samples]:
    height, width = min(image.shape[:2] for image in images)
    scale = min(1, _THUMBNAIL_SIZE / np.sqrt(height * width))
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    return [downscale(image, size) for image in images]


def _match_colors(image: Samples, copy: Samples) -> Samples:
    """Fit `image` to the colors of `copy`, since annotation tools often convert the color space."""
    source_colors, target_colors = (
        rgb.reshape(-1, 3).astype(np.float64) for rgb in _create_thumbnails(image, copy)
    )
    error = np.abs(target_colors - source_colors).max(axis=1)
    if np.quantile(error, 0.6) <= 1:
        return image
    design_matrix = np.column_stack([source_colors, np.ones(len(source_colors))])
    coefficients = np.zeros((4, 3))
    for _ in range(3):
        unmarked = error <= max(3 * np.median(error), 4)
        # The ridge term leaves colors unchanged that do not occur in the unmarked pixels.
        normal_matrix = (
            design_matrix[unmarked].T @ design_matrix[unmarked] + np.diag([20, 20, 20, 1e-3]) * unmarked.sum()
        )
        coefficients = np.linalg.solve(
            normal_matrix, design_matrix[unmarked].T @ (target_colors - source_colors)[unmarked]
        )
        error = np.abs(target_colors - source_colors - design_matrix @ coefficients).max(axis=1)
    return cv2.transform(image, np.eye(3, 4) + coefficients.T)


def _measure_displacement(copy_gray: Samples, image_gray: Samples, marks: Mask) -> float:
    """Return the median optical flow, in pixels, at the most textured points of a grid."""
    height, width = image_gray.shape
    points = np.mgrid[0 : width - 1 : 32j, 0 : height - 1 : 32j].reshape(2, -1).T.astype(np.float32)
    tracked, is_found, min_eigenvalues = cv2.calcOpticalFlowPyrLK(
        image_gray, copy_gray, points, points.copy(), flags=cv2.OPTFLOW_LK_GET_MIN_EIGENVALS
    )
    # Marks bias the optical flow near them.
    is_covered = apply_morphology(marks, cv2.MORPH_DILATE, 25)
    is_usable = is_found.ravel().astype(bool)
    is_unmarked = is_usable & ~is_covered[points[:, 1].astype(int), points[:, 0].astype(int)]
    is_usable = (
        is_unmarked if np.count_nonzero(is_unmarked) >= 0.25 * np.count_nonzero(is_usable) else is_usable
    )
    if np.count_nonzero(is_usable) < 8:
        return 0
    is_usable &= min_eigenvalues.ravel() >= np.median(min_eigenvalues[is_usable])
    # A flow that matches no better than zero flow was biased by a mark at a coarse pyramid level.
    errors = [
        np.median(
            [
                cv2.norm(
                    cv2.getRectSubPix(image_gray, (9, 9), start), cv2.getRectSubPix(copy_gray, (9, 9), end)
                )
                for start, end in zip(points[is_usable].tolist(), ends[is_usable].tolist(), strict=True)
            ]
        )
        for ends in (tracked, points)
    ]
    return float(np.median(np.hypot(*(tracked - points)[is_usable].T))) if errors[0] < errors[1] else 0


def _has_new_texture(copy_gray: Samples, image_gray: Samples, marks: Mask, noise: int) -> bool:
    """Whether `marks` contain detail that the image lacks. A stroke only removes or attenuates detail."""
    # Exclude the edges of strokes, where compression causes ringing.
    interior = apply_morphology(apply_morphology(marks, cv2.MORPH_CLOSE, 3), cv2.MORPH_ERODE, 7) & marks
    if np.count_nonzero(interior) < max(50, 0.1 * np.count_nonzero(marks)):
        return False
    copy_detail, image_detail = (
        (gray[interior].astype(np.float32) - cv2.medianBlur(gray, 5)[interior])
        for gray in (copy_gray, image_gray)
    )
    # The distance from the range between an opaque stroke (no detail) and a transparent one.
    residual = np.abs(copy_detail - copy_detail.clip(image_detail.clip(max=0), image_detail.clip(min=0)))
    return compute_ratio(residual > 3 + noise / 5) > 0.15


def _close_gaps(marks: Mask, copy: Samples, gap_size: int) -> Mask:
    """Add the pixels within a stroke at which the image already had the stroke's color."""
    stroke_color = np.median(subsample(copy[marks][:, None])[:, 0], axis=0)
    has_stroke_color = (
        cv2.inRange(copy, stroke_color - _MAX_ENCODING_ERROR, stroke_color + _MAX_ENCODING_ERROR) > 0
    )
    wide_gaps = apply_morphology(marks, cv2.MORPH_CLOSE, gap_size) & has_stroke_color
    return apply_morphology(marks | wide_gaps, cv2.MORPH_CLOSE, 5)
