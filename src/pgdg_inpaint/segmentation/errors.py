"""The exception of a selection that finds nothing."""

from pgdg_inpaint.core.errors import InpaintError


class NoMatchError(InpaintError):
    """No object in the image matches any of the texts or points."""
