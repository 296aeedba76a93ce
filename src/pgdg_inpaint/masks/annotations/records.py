"""The interface that the annotation formats share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage, apply_exif_orientation
from pgdg_inpaint.masks.annotations.canvas import Canvas, Size
from pgdg_inpaint.masks.pixels import have_same_aspect_ratio


@dataclass(frozen=True)
class Record:
    """The selected objects of one image."""

    name: str
    """The record's location, for error messages."""
    digest: str
    """Changes whenever the mask may."""
    size: Size | None
    """The size of the image that was annotated, if the format stores it."""
    draw: Callable[[Canvas], None]
    """Raises `ValueError` for a malformed object."""

    def render_mask(self, image: DecodedImage) -> Mask:
        """Return the mask at the displayed size of `image`. It is empty if no object is selected."""
        orientation = self._find_orientation(image)
        width, height = image.size[:: -1 if orientation >= 5 else 1]
        canvas = Canvas(np.zeros((height, width), bool), self.size or (width, height))
        try:
            self.draw(canvas)
        except InpaintError:
            raise
        except (ValueError, OverflowError) as error:
            raise InpaintError(f"{self.name} is malformed: {str(error).rstrip('.')}.") from error
        return np.ascontiguousarray(apply_exif_orientation(canvas.mask, orientation))

    def was_scaled(self, image: DecodedImage) -> bool:
        """Whether the annotations were made for another resolution of `image`."""
        return self.size is not None and sorted(self.size) != sorted(image.size)

    def _find_orientation(self, image: DecodedImage) -> int:
        """Return the EXIF orientation that maps the annotations to `image` as displayed."""
        if self.size is None or have_same_aspect_ratio(self.size, image.size):
            return 1
        is_transposed = have_same_aspect_ratio(self.size[::-1], image.size)
        if is_transposed and image.orientation >= 5:
            return image.orientation
        cause = "one of them was rotated" if is_transposed else "the aspect ratios differ"
        raise InpaintError(
            f"{self.name} is for an image of {self.size[0]}x{self.size[1]}, but the image is "
            f"{image.size[0]}x{image.size[1]}: {cause}. Use the image that was annotated."
        )


class Annotations(Protocol):
    """A COCO file, or LabelMe or YOLO files, with the selected classes. It is thread-safe."""

    @property
    def source_paths(self) -> Sequence[Path]:
        """The files that hold the annotations and the class names."""

    def find_record(
        self, image_path: Path, relative_path: Path, *, in_directory: bool = False
    ) -> Record | None:
        """Return None if the image is not listed, and raise `InpaintError` if several records fit it.

        `relative_path` is `image_path` relative to the image directory. A single LabelMe or YOLO file
        applies to an image of any name, unless `in_directory` says that the image is one of a directory's.
        """
