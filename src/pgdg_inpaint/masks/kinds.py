"""The kinds of mask, and the options and result of parsing one."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.limits import ImageRejectedError

Polarity = Literal["white", "black"]


class MaskKind(StrEnum):
    """How a mask marks its hole. The values are printed by `fill`."""

    BINARY = "binary"
    SOFT = "soft-edged"
    LABEL_MAP = "label map"
    STROKE_LAYER = "strokes on a transparent layer"
    ERASED_LAYER = "erased layer"
    SCRIBBLED_COPY = "scribbled copy"
    ERASED_COPY = "erased copy"
    ERASED_IMAGE = "erased image"
    BOX = "box"
    SHAPES = "shapes"
    ANNOTATIONS = "annotations"
    SELECTION = "selection"
    DETECTION = "detection"
    PADDING = "padding"


@dataclass(frozen=True)
class ParseOptions:
    polarity: Polarity | None = None
    soft_threshold: float = 0.1
    """The fraction of a soft mask's contrast above which a pixel is marked."""
    max_ratio: float = 0.65
    """The mask ratio above which a mask needs a `polarity`, whatever its border."""
    hint: str = "Specify which part to fill: --hole white or --hole black."
    """The text appended to the message of an `AmbiguousMaskError`."""
    white_option: str = "--hole white"
    """How the caller selects the white pixels or the strokes as they are, for error messages."""
    classes: Sequence[str] = ()
    """The IDs or colors to select. With any, the mask is a label map, and `polarity` is ignored."""


class ParsedMask(NamedTuple):
    kind: MaskKind
    mask: Mask


class AmbiguousMaskError(ImageRejectedError):
    """A mask with two interpretations, which needs an explicit polarity."""
