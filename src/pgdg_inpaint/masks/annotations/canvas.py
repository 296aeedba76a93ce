"""Draw shapes, given in the coordinates of the annotated image, into a mask of another resolution."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.masks import rasterize
from pgdg_inpaint.masks.pixels import resize_mask

Size = tuple[int, int]

_MAX_COORDINATE = 1e9


@dataclass(frozen=True)
class Canvas:
    """Each `points` argument holds x and y values, flat or in pairs."""

    mask: Mask
    size: Size
    """The extent of the coordinates, which maps to the size of `mask`."""

    def fill_polygon(self, points: ArrayLike) -> None:
        vertices = self._scale_points(points)
        # A polygon that is too thin to contain a pixel center still marks an object.
        if len(vertices) and not rasterize.fill_polygon(self.mask, vertices):
            rasterize.draw_polyline(self.mask, vertices, 1.5)

    def fill_box(self, points: ArrayLike) -> None:
        rasterize.fill_box(self.mask, self._scale_points(points))

    def fill_circle(self, points: ArrayLike) -> None:
        """`points` are the center and a point on the circle."""
        center, edge = self._scale_points(points)
        rasterize.fill_circle(self.mask, center, np.hypot(*(edge - center)))

    def draw_polyline(self, points: ArrayLike, line_width: float) -> None:
        line_width = max(line_width * self.mask.shape[1] / self.size[0], 1.5)
        rasterize.draw_polyline(self.mask, self._scale_points(points), line_width)

    def paste_bitmap(self, bitmap: Mask, left: int, top: int) -> None:
        """Add `bitmap`, whose pixels are in the units of `size`."""
        bitmap = bitmap[
            max(-top, 0) : max(self.size[1] - top, 0), max(-left, 0) : max(self.size[0] - left, 0)
        ]
        if not bitmap.size:
            return
        left, top = max(left, 0), max(top, 0)
        corners = self._scale_points([left, top, left + bitmap.shape[1], top + bitmap.shape[0]])
        (left, top), (right, bottom) = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
        window = self.mask[top:bottom, left:right]
        window |= resize_mask(bitmap, (window.shape[1], window.shape[0]))

    def _scale_points(self, points: ArrayLike) -> NDArray[np.float64]:
        values = np.asarray(points, np.float64)
        if values.size % 2:
            raise ValueError(f"expected X,Y pairs, got {values.size} numbers")
        if not (np.abs(values) <= _MAX_COORDINATE).all():
            raise ValueError(f"a coordinate is {np.abs(values).max():g}")
        return values.reshape(-1, 2) * self.mask.shape[::-1] / self.size
