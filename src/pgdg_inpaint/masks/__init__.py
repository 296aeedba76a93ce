"""Mask parsing. `parse_mask` classifies a mask once, then calls the mask parser of that kind."""

from pgdg_inpaint.masks.kinds import MaskKind, ParsedMask, ParseOptions, Polarity
from pgdg_inpaint.masks.label_maps import check_classes, describe_labels
from pgdg_inpaint.masks.reading import convert_to_mask, parse_erased_image, parse_mask, read_mask, was_scaled

__all__ = [
    "MaskKind",
    "ParseOptions",
    "ParsedMask",
    "Polarity",
    "check_classes",
    "convert_to_mask",
    "describe_labels",
    "parse_erased_image",
    "parse_mask",
    "read_mask",
    "was_scaled",
]
