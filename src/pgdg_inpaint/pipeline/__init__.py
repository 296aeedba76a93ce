"""The inpainting pipeline: region planning, network inference and exemplar-based texture transfer."""

from pgdg_inpaint.pipeline.inference import inpaint_regions

__all__ = ["inpaint_regions"]
