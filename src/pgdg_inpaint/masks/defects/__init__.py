"""Blind inpainting: finds dust, scratches and overlaid text with a bundled network."""

from pgdg_inpaint.masks.defects.detection import DEFECT_KINDS, DETECTION_VERSION, find_defects

__all__ = ["DEFECT_KINDS", "DETECTION_VERSION", "find_defects"]
