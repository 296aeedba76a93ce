"""Masks from COCO, LabelMe and YOLO annotations."""

from pgdg_inpaint.masks.annotations.annotation_loader import load_annotations
from pgdg_inpaint.masks.annotations.records import Annotations, Record

__all__ = ["Annotations", "Record", "load_annotations"]
