"""The graph signatures of supported ONNX models, and the tensor conventions that each implies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import FloatRgb, Mask

# The MI-GAN pipeline blends its input into the outer 3 px of the hole (a 3x3 max pool, then a 5x5 blur).
# Masked input pixels are zero, so the mask is dilated until that band covers only known pixels.
_MIGAN_BLEND_KERNEL = np.ones((7, 7), np.uint8)


class TensorSpec(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | None, ...]
    """None for a dynamic dimension."""

    def __str__(self) -> str:
        return f"{self.name} {self.dtype}[{','.join(str(length or '?') for length in self.shape)}]"


@dataclass(frozen=True)
class Signature:
    architecture: str
    dtype: str
    input_channels: dict[str, int]
    """The channel count of each NCHW input, by name. The name `*` matches any single input."""
    encode_inputs: Callable[[FloatRgb, Mask], Sequence[NDArray[Any]]]
    """Returns one (H, W, C) or (H, W) array for each entry of `input_channels`."""
    output_ranges: tuple[tuple[int, int], ...]
    """The (black, white) output values that exports with this signature use, in ascending order."""
    size_divisor: int = 1
    default_shape: tuple[int, int] | None = None
    """The input height and width if the graph declares none. None accepts multiples of `size_divisor`."""

    def match_inputs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec] | None:
        """Return `inputs` in the order of `input_channels`, or None if they have another signature."""
        specs = {"*" if len(inputs) == 1 else spec.name: spec for spec in inputs}
        is_match = specs.keys() == self.input_channels.keys() and all(
            spec.dtype == self.dtype and len(spec.shape) == 4 and spec.shape[1] == self.input_channels[name]
            for name, spec in specs.items()
        )
        return [specs[name] for name in self.input_channels] if is_match else None

    def __str__(self) -> str:
        inputs = (
            TensorSpec(name, self.dtype, (1, count, None, None))
            for name, count in self.input_channels.items()
        )
        return f"{self.architecture} ({', '.join(map(str, inputs))})"


def _encode_unchanged(image: FloatRgb, mask: Mask) -> Sequence[NDArray[Any]]:
    return image, mask


def _encode_migan_pipeline(image: FloatRgb, mask: Mask) -> Sequence[NDArray[Any]]:
    return np.rint(image * 255), 255 * (1 - cv2.dilate(mask.astype(np.uint8), _MIGAN_BLEND_KERNEL))


def _encode_migan_generator(image: FloatRgb, mask: Mask) -> Sequence[NDArray[Any]]:
    known = (~mask[..., None]).astype(np.float32)
    return [np.dstack([known - 0.5, (2 * image - 1) * known])]


SIGNATURES = (
    Signature("pgdg-inpaint export", "float32", {"image": 3, "hole": 1}, _encode_unchanged, ((0, 1),)),
    # LaMa requires a multiple of 8 that is at least 16.
    Signature(
        "LaMa", "float32", {"image": 3, "mask": 1}, _encode_unchanged, ((0, 1), (0, 255)), size_divisor=16
    ),
    # The pipeline accepts any size, but stretches its crop to a square.
    Signature(
        "MI-GAN pipeline",
        "uint8",
        {"image": 3, "mask": 1},
        _encode_migan_pipeline,
        ((0, 255),),
        default_shape=(512, 512),
    ),
    Signature(
        "MI-GAN generator", "float32", {"*": 4}, _encode_migan_generator, ((-1, 1),), default_shape=(512, 512)
    ),
)
