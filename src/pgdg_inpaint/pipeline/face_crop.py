"""The square crop that frames a face as in CelebA-HQ, and inference inside it."""

import cmath
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.core.types import Box, FloatRgb, Mask, Network

# Fractions of the crop's size.
_MAX_OVERLAP_DISTANCE = 0.2
_FACE_OFFSET, _FACE_RADII = 0.05, (0.28, 0.37)  # an ellipse from the hairline to the chin
_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(32) / 32)


@dataclass(frozen=True)
class FaceCrop:
    """A rotated square. Points are complex numbers x + iy, in which pixel (0, 0) spans 0 to 1."""

    center: complex
    axis: complex
    """The vector from the left side of the crop to its right side."""

    @property
    def size(self) -> float:
        return abs(self.axis)

    def to_unit_points(self, points: Any) -> Any:
        """Map image points to the crop's coordinates, which range from -0.5 to 0.5."""
        return (points - self.center) / self.axis

    def overlaps(self, other: "FaceCrop") -> bool:
        """Whether both crops frame the same face."""
        distance = abs(other.center - self.center) / max(self.size, other.size)
        return distance < _MAX_OVERLAP_DISTANCE and 0.5 < other.size / self.size < 2

    def draw_face(self, shape: tuple[int, ...]) -> Mask:
        """Return the pixels of an image of `shape` that the face itself covers."""
        outline = _UNIT_CIRCLE.real * _FACE_RADII[0] + 1j * (
            _UNIT_CIRCLE.imag * _FACE_RADII[1] + _FACE_OFFSET
        )
        points = (self.center + self.axis * outline).view(np.float64).reshape(-1, 2).astype(np.int32)
        return cv2.fillConvexPoly(np.zeros(shape, np.uint8), points, 1).view(np.bool_)

    def find_box(self, shape: tuple[int, ...]) -> Box:
        """Return the bounding box, clipped to an image of `shape`."""
        radius = (abs(self.axis.real) + abs(self.axis.imag)) / 2
        rows, columns = (
            slice(int(np.clip(position - radius, 0, size - 1)), int(np.clip(position + radius + 1, 1, size)))
            for position, size in zip((self.center.imag, self.center.real), shape, strict=False)
        )
        return rows, columns

    def to_window(self, window: Box, scale: float) -> "FaceCrop":
        """Return this crop in the coordinates of `window`, downsampled by `scale`."""
        return FaceCrop((self.center - complex(window[1].start, window[0].start)) / scale, self.axis / scale)

    def rotate(self, degrees: float) -> "FaceCrop":
        return FaceCrop(self.center, self.axis * cmath.rect(1, np.radians(degrees)))

    def extract(self, image: FloatRgb, mask: Mask, size: int) -> tuple[FloatRgb, Mask]:
        """Return the crop at `size` pixels, mirror-padded. `self.size` should be at most twice `size`.

        Every pixel that a masked pixel contributes to is masked.
        """
        matrix = self._compute_matrix(size)
        crop, coverage = (_warp_image(array, matrix, (size, size)) for array in (image, mask * np.float32(1)))
        return crop, coverage > 0

    def run_network(self, network: Network, size: int, image: FloatRgb, mask: Mask) -> FloatRgb:
        """Run `network` on the crop at `size` pixels. Masked pixels outside the crop mirror its content."""
        inpainted = network(*self.extract(image, mask, size))
        # Supersampling prevents aliasing in a face that is smaller than `size`.
        factor = max(round(size / self.size), 1)
        matrix = FaceCrop(self.center * factor, self.axis * factor)._compute_matrix(size)
        height, width = mask.shape
        restored = _warp_image(
            inpainted, cv2.invertAffineTransform(matrix), (width * factor, height * factor), cv2.INTER_CUBIC
        )
        return np.where(
            mask[..., None], cv2.resize(restored, (width, height), interpolation=cv2.INTER_AREA), image
        )

    def _compute_matrix(self, size: int) -> NDArray[np.float64]:
        """Return the affine map from pixel indices of the crop to those of the image."""
        step = self.axis / size
        origin = self.center - step * (size - 1) * (0.5 + 0.5j) - (0.5 + 0.5j)
        return np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])


def _warp_image(
    image: FloatRgb, matrix: NDArray[Any], size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR
) -> FloatRgb:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(warped, np.float32)
