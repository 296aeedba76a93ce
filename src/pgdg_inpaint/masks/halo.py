"""Detect the halo that a tight mask leaves: the object's own edge, a few pixels outside the mask.

Rays are cast outward from the mask's outline. Without a halo, color changes no faster at the start of a ray
than at its end. No pixel under the mask is read.
"""

from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from pgdg_inpaint.core.morphology import compute_normals, dilate_mask, find_outlines, merge_masks
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.core.value_range import find_narrow_range
from pgdg_inpaint.image_io.decoded_image import Samples, get_max_value
from pgdg_inpaint.masks.pixels import reduce_channels

_MAX_RAY_COUNT = 1000  # for each outline
_MIN_RAY_COUNT = 16
_MAX_SPECK_COUNT = 500  # that are probed; the others get their median width
_MAX_SPECK_PERIMETER = 100
_CELL_SIZE = 8  # outlines in adjacent cells, such as the letters of a word, share their evidence
_PIXELS_PER_STRIDE = 700  # an edge spans more pixels in a larger image
_CONTRAST_FLOOR = 6 / 255  # a fraction of the image's value range
_MAX_ALIGNMENT = 0.8
_MIN_ONE_SIDED_SCORE = 1.0


class _Probe(NamedTuple):
    sample_count: int
    near_count: int
    """The number of leading color changes that may belong to a halo. The rest are background."""
    lag: int
    """The distance in samples over which a change is measured."""
    min_score: float


# Short rays fit between letters and find anti-aliasing. Long rays find blur and missed parts of the object.
_SHORT_PROBE = _Probe(sample_count=3, near_count=1, lag=1, min_score=0.09)
_LONG_PROBE = _Probe(sample_count=13, near_count=6, lag=2, min_score=0.25)


def grow_over_halo(rgb: Samples, mask: Mask, keep: Mask | None = None) -> tuple[Mask, int]:
    """Return `mask` grown wherever it has a halo, and the largest growth in pixels, which is 0 for none.

    No pixel under `keep` is read.
    """
    if keep is not None:
        grown, width = grow_over_halo(rgb, merge_masks(mask, keep))
        return mask | (grown & dilate_mask(mask & ~keep, width)), width
    if mask.all() or not (outlines := find_outlines(mask)):
        return mask, 0
    groups = _group_outlines(outlines, mask.shape)
    is_speck = np.bincount(groups, list(map(len, outlines)))[groups] <= _MAX_SPECK_PERIMETER
    speck_groups = np.unique(groups[is_speck])
    is_probed = ~is_speck | np.isin(groups, speck_groups[:: len(speck_groups) // _MAX_SPECK_COUNT + 1])
    widths = np.zeros(len(outlines), np.intp)
    widths[is_probed] = _measure_halo_widths(
        rgb, mask, list(compress(outlines, is_probed)), groups[is_probed]
    )
    if not is_probed.all():
        widths[~is_probed] = np.median(widths[is_probed & is_speck])
    if not widths.any():
        return mask, 0
    grown = mask.copy()
    for outline, width in compress(zip(outlines, widths.tolist(), strict=True), widths):
        # The repeated point makes a single pixel a segment.
        cv2.polylines(grown.view(np.uint8), [np.vstack([outline, outline[:1]])], False, 1, 2 * width)
    return (mask, 0) if grown.all() else (grown, int(widths.max()))


def _measure_halo_widths(
    rgb: Samples, mask: Mask, outlines: list[Samples], outline_groups: Samples
) -> Samples:
    """Return the width in pixels for each outline, which is 0 without a halo."""
    value_range = find_narrow_range(rgb, mask)
    contrast_floor = _CONTRAST_FLOOR * (value_range.high - value_range.low if value_range else 1)
    indices = [np.arange(0, len(outline), len(outline) // _MAX_RAY_COUNT + 1) for outline in outlines]
    origins = np.concatenate([outline[selected] for outline, selected in zip(outlines, indices, strict=True)])
    normals = np.concatenate(list(map(compute_normals, outlines, indices)))
    groups = np.repeat(outline_groups, list(map(len, indices)))
    group_count = int(outline_groups.max()) + 1

    def run_probe(probe: _Probe, steps: Samples, stride: int) -> tuple[Samples, Samples]:
        colors, is_valid = _sample_rays(rgb, mask, origins[::stride], steps[::stride] * stride, probe)
        return _score_rays(
            colors,
            normals[::stride][is_valid],
            groups[::stride][is_valid],
            group_count,
            probe,
            contrast_floor,
        )

    # Anti-aliasing is strongest in the pixel that shares a side with the mask.
    axis_steps = np.sign(normals) * (np.abs(normals).argmax(axis=1)[:, None] == (0, 1))
    has_halo, _ = run_probe(_SHORT_PROBE, axis_steps, 1)
    is_found, extents = run_probe(_LONG_PROBE, normals, 1)
    widths = (has_halo | is_found) * np.maximum(extents + 1, 2)
    for stride in (2, 4):
        if stride * _PIXELS_PER_STRIDE <= max(mask.shape):
            is_found, extents = run_probe(_LONG_PROBE, normals, stride)
            # A finer stride measures a halo better, unless the halo reaches the end of its range.
            is_wider = is_found & ((widths == 0) | (widths > _LONG_PROBE.near_count * stride // 2))
            widths = np.maximum(widths, is_wider * (extents + 1) * stride)
    return widths[outline_groups]


def _group_outlines(outlines: list[Samples], shape: tuple[int, ...]) -> Samples:
    """Return a group index for each outline."""
    cells = np.zeros([size // _CELL_SIZE + 1 for size in shape], np.uint8)
    columns, rows = (np.concatenate(outlines) // _CELL_SIZE).T
    cells[rows, columns] = 1
    columns, rows = (np.array([outline[0] for outline in outlines]) // _CELL_SIZE).T
    return cv2.connectedComponents(cells)[1][rows, columns]


def _sample_rays(
    rgb: Samples, mask: Mask, origins: Samples, steps: Samples, probe: _Probe
) -> tuple[Samples, Mask]:
    """Return (valid rays, samples, 3) colors from 0 to 1, and which rays stay in the image and off `mask`."""
    distances = np.arange(1, probe.sample_count + 1)[:, None]
    points = np.rint(origins[:, None] + steps[:, None] * distances).astype(np.intp)
    is_valid = ((points[:, -1] >= 0) & (points[:, -1] < mask.shape[::-1])).all(axis=1)
    is_valid[is_valid] = ~mask[points[is_valid, :, 1], points[is_valid, :, 0]].any(axis=1)
    return rgb[points[is_valid, :, 1], points[is_valid, :, 0]] / np.float32(get_max_value(rgb)), is_valid


def _score_rays(
    colors: Samples, normals: Samples, groups: Samples, group_count: int, probe: _Probe, contrast_floor: float
) -> tuple[Samples, Samples]:
    """For each group, return whether it has a halo, and the last sample that departs from the background."""

    def sum_by_group(values: Samples) -> Samples:
        totals = np.zeros((group_count, *values.shape[1:]), np.float32)
        np.add.at(totals, groups, values.astype(np.float32))
        return totals

    changes = colors[:, : -probe.lag] - colors[:, probe.lag :]
    near_changes, far_changes = np.split(changes, [probe.near_count], axis=1)
    near_contrast, far_contrast = np.split(reduce_channels(np.abs(changes)), [probe.near_count], axis=1)
    far_contrast = far_contrast.mean(axis=1, keepdims=True)
    # Each ray's vote is bounded, so that a few strong edges do not decide.
    scale = near_contrast + far_contrast + contrast_floor
    contrast_votes = (near_contrast - far_contrast) / scale
    # A halo also shifts the color the same way all around. A smooth gradient cancels out.
    color_votes = (near_changes - far_changes.mean(axis=1, keepdims=True)) / scale[..., None]
    ray_counts = np.bincount(groups, minlength=group_count).clip(1)[:, None]
    scores = (sum_by_group(contrast_votes) + np.abs(sum_by_group(color_votes)).max(axis=2)) / ray_counts
    # Small groups score high by chance, especially around a tiny component, whose rays share origins.
    noise_thresholds = 2.5 / np.sqrt(ray_counts) + 3 / ray_counts
    margins = scores.max(axis=1) - probe.min_score

    # An unrelated edge near the mask, such as the horizon, lies in one direction only.
    weights = contrast_votes[np.arange(len(groups)), scores.argmax(axis=1)[groups]].clip(0) ** 2
    resultants = np.hypot(*sum_by_group(weights[:, None] * normals).T)
    is_one_sided = resultants > _MAX_ALIGNMENT * sum_by_group(weights)
    is_plausible = ~is_one_sided | (scores.max(axis=1) > _MIN_ONE_SIDED_SCORE)
    has_halo = is_plausible & (margins > noise_thresholds[:, 0])
    if ray_counts[has_halo].sum() > len(groups) / 2:
        # Most of the mask is tight, so its small parts, such as punctuation, need less evidence.
        has_halo = (margins > 0) | (ray_counts[:, 0] < _MIN_RAY_COUNT)
    is_significant = scores > np.maximum(0.2 * scores.max(axis=1, keepdims=True), 0.05 + noise_thresholds / 3)
    # For a group without a halo, count only consecutive significant samples from the mask outward.
    is_significant = np.where(
        has_halo[:, None], is_significant, np.logical_and.accumulate(is_significant, axis=1)
    )
    extents = (is_significant * np.arange(1, probe.near_count + 1)).max(axis=1)
    return has_halo, extents
