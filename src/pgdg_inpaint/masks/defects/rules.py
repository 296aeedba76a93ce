"""Decides, for each kind of defect, which components of one pyramid level are defects.

Damage rarely comes alone, so doubtful components count only in an image that also has certain ones. That
keeps the highlights and thin lines of a clean image. `detected` is the mask of the finer levels, or None at
full resolution.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.masks.defects.components import Components
from pgdg_inpaint.masks.defects.scoring import SCORES_PER_LOGIT, Scores

_DUST_OUTLINE_LOGIT = -0.625
_DUST_DOUBTFUL_LOGIT = 0.25
_DUST_LIKELY_LOGIT = 2.5
_DUST_CERTAIN_LOGIT = 4.5
_DUST_MIN_LIKELY_COUNT = 5
_DUST_TRAINING_DENSITY = 1e-4  # likely specks per pixel at which the logits need no correction
_DUST_PRIOR_WEIGHT = 0.9

_SCRATCH_OUTLINE_LOGIT = -0.25
_SCRATCH_TYPICAL_ELONGATION = 20
_SCRATCH_DOUBTFUL_CONFIDENCE = 1.75
_SCRATCH_CERTAIN_CONFIDENCE = 5.5
_SCRATCH_REFERENCE_AREA = 300_000
_SCRATCH_AREA_WEIGHT = 1.0

_TEXT_OUTLINE_LOGIT = -0.5
_TEXT_CERTAIN_LOGIT = 2.0
_TEXT_MIN_CERTAIN_AREA = 50
_TEXT_MIN_CERTAIN_FRACTION = 0.15
_TEXT_MIN_COARSE_FRACTION = 0.5
_TEXT_RIM_WIDTH = 2
_TEXT_RIM_LOGIT = -2.5
_TEXT_MAX_GLYPH_GAP = 16

_MIN_COARSE_WIDTH = 3.0
_MAX_COARSE_OVERLAP = 0.8


def select_dust(scores: Scores, detected: Mask | None) -> Mask:
    components = Components(scores, _DUST_OUTLINE_LOGIT)
    peaks = components.compute_peak_logits()
    threshold = _DUST_CERTAIN_LOGIT
    likely_count = np.count_nonzero(peaks > _DUST_LIKELY_LOGIT)
    if likely_count >= _DUST_MIN_LIKELY_COUNT:
        prior_shift = max(np.log(_DUST_TRAINING_DENSITY * scores.size / likely_count), 0)
        threshold = min(_DUST_DOUBTFUL_LOGIT + _DUST_PRIOR_WEIGHT * prior_shift, threshold)
    is_selected = peaks > threshold
    if detected is not None:
        is_selected &= (peaks > _DUST_LIKELY_LOGIT) & _find_missed_components(components, detected)
    return components.render_mask(is_selected)


def select_scratches(scores: Scores, detected: Mask | None) -> Mask:
    components = Components(scores, _SCRATCH_OUTLINE_LOGIT)
    # The network cannot see a whole scratch, and most of its false positives are short and wide.
    elongations = components.lengths**2 / components.areas
    confidences = 2.5 * components.compute_mean_logits()
    confidences += 2 * np.log(elongations / _SCRATCH_TYPICAL_ELONGATION)
    # A larger image has more chances of a false positive.
    confidences -= _SCRATCH_AREA_WEIGHT * max(np.log(scores.size / _SCRATCH_REFERENCE_AREA), 0)
    is_certain = confidences > _SCRATCH_CERTAIN_CONFIDENCE
    is_selected = is_certain.any() & (confidences > _SCRATCH_DOUBTFUL_CONFIDENCE)
    if detected is not None:
        is_selected &= is_certain & _find_missed_components(components, detected)
    return components.render_mask(is_selected)


def select_text(scores: Scores, detected: Mask | None) -> Mask:
    lines = Components(scores, _TEXT_OUTLINE_LOGIT, _TEXT_MAX_GLYPH_GAP)
    certain_areas = lines.count_pixels_above(_TEXT_CERTAIN_LOGIT)
    is_text = certain_areas >= _TEXT_MIN_CERTAIN_AREA
    if detected is not None:
        glyphs = Components(scores, _TEXT_OUTLINE_LOGIT)
        mask = lines.render_mask(is_text & (certain_areas >= _TEXT_MIN_COARSE_FRACTION * lines.areas))
        return mask & glyphs.render_mask(_find_missed_components(glyphs, detected))
    mask = lines.render_mask(is_text & (certain_areas >= _TEXT_MIN_CERTAIN_FRACTION * lines.areas))
    # A rim of antialiasing or glow that stays outside the mask would tint the whole fill.
    return mask | (dilate_mask(mask, _TEXT_RIM_WIDTH) & (scores > _TEXT_RIM_LOGIT * SCORES_PER_LOGIT))


def _find_missed_components(components: Components, detected: Mask) -> NDArray[np.bool_]:
    """Return which components were too wide for the finer levels, whose outlines are more accurate."""
    is_wide = components.areas >= _MIN_COARSE_WIDTH * components.lengths
    return is_wide & (components.compute_overlaps(detected) < _MAX_COARSE_OVERLAP)


@dataclass(frozen=True)
class Rule:
    channel: int
    """Index into the network's output."""
    min_level_size: int
    """Smallest long side of a downsampled pyramid level. It bounds a defect's size relative to the image."""
    select: Callable[[Scores, Mask | None], Mask]
    max_augmented_area: int = 0
    """Largest image, in pixels, that gets test-time augmentation, which triples the cost."""


RULES = {
    "dust": Rule(0, 700, select_dust),
    "scratches": Rule(1, 500, select_scratches, max_augmented_area=1_500_000),
    "text": Rule(2, 200, select_text),
}
