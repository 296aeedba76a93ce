"""LabelMe files: one JSON file per image."""

import math
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.image_io.files import read_image
from pgdg_inpaint.image_io.formats import IMAGE_SUFFIXES
from pgdg_inpaint.masks.annotations.annotation_files import JsonFields, compute_digest, decode_json
from pgdg_inpaint.masks.annotations.canvas import Canvas, Size
from pgdg_inpaint.masks.annotations.image_index import ImageIndex
from pgdg_inpaint.masks.annotations.records import Record
from pgdg_inpaint.masks.class_names import Category, select_categories

# The width of a line and the diameter of a point when LabelMe exports a mask.
_STROKE_WIDTH = 10
_BACKGROUND_LABEL = "_background_"
_POINT_COUNTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,)}


class _Shape(msgspec.Struct, gc=False):
    points: list[tuple[float, float]]
    label: str | int | None = None
    shape_type: str | None = None
    mask: str | None = None
    """A base64 PNG of the box that `points` spans."""


@dataclass(frozen=True)
class LabelMeFile:
    path: Path
    image_name: str
    size: Size | None
    shapes: list[_Shape]


def is_labelme(fields: JsonFields) -> bool:
    return "shapes" in fields


def parse_labelme_file(path: Path, fields: JsonFields) -> LabelMeFile:
    def decode_field(name: str, value_type: object) -> object:
        return decode_json(fields.get(name, b"null"), value_type, f'"{name}" in {path}')

    width, height = (decode_field(name, int | None) for name in ("imageWidth", "imageHeight"))
    size = None
    if isinstance(width, int) and isinstance(height, int) and 0 < width < 2**31 and 0 < height < 2**31:
        size = width, height
    elif image_data := decode_field("imageData", str | None):
        size = _decode_image(str(image_data), f'"imageData" in {path}').size
    image_name = PureWindowsPath(str(decode_field("imagePath", str | None) or "")).name
    return LabelMeFile(
        path, image_name, size, decode_json(fields["shapes"], list[_Shape], f'"shapes" in {path}')
    )


class LabelMeAnnotations:
    def __init__(
        self,
        root: Path,
        files: Sequence[LabelMeFile],
        errors: dict[Path, InpaintError],
        classes: Sequence[str],
    ) -> None:
        """`root` is a directory, or the one file. Each of `errors` is raised only for that file's image."""
        self.source_paths = [*(file.path for file in files), *errors]
        self._single_file = files[0] if root.is_file() else None
        labels = sorted({_get_label(shape) for file in files for shape in file.shapes})
        selected = select_categories((Category(name=label) for label in labels), classes, str(root))
        self._labels = {item.name for item in selected} if classes else set(labels) - {_BACKGROUND_LABEL}

        def get_image_path(path: Path, image_name: str = "") -> str:
            relative_path = Path(path.name) if self._single_file else path.relative_to(root)
            suffix = Path(image_name).suffix if Path(image_name).stem == path.stem else ""
            return relative_path.with_suffix(suffix if suffix.lower() in IMAGE_SUFFIXES else "").as_posix()

        # LabelMe pairs files by name, so `imagePath` is stale after both are renamed.
        self._index = ImageIndex[LabelMeFile | InpaintError](
            [
                *((get_image_path(file.path, file.image_name), file) for file in files),
                *((get_image_path(path), error) for path, error in errors.items()),
            ],
            str(root),
        )
        self._fallback_index = ImageIndex(
            (
                (Path(get_image_path(file.path)).with_name(file.image_name).as_posix(), file)
                for file in files
                if Path(file.image_name).stem not in ("", file.path.stem)
            ),
            str(root),
        )

    def find_record(
        self, image_path: Path, relative_path: Path, *, in_directory: bool = False
    ) -> Record | None:
        if self._single_file and not in_directory:
            return self._create_record(self._single_file)
        files = self._index.find_values(image_path, relative_path) or [
            file
            for file in self._fallback_index.find_values(image_path, relative_path)
            if not _has_image(image_path.parent, file.path.stem)
        ]
        if not files:
            return None
        if isinstance(files[0], InpaintError):
            raise InpaintError(str(files[0]))
        if len(files) > 1:
            names = " and ".join(str(file.path) for file in files[:2] if isinstance(file, LabelMeFile))
            raise InpaintError(f"The annotations of {image_path} are ambiguous: {names} match. Keep one.")
        return self._create_record(files[0])

    def _create_record(self, file: LabelMeFile) -> Record:
        # A background shape erases the shapes before it, which is how LabelMe marks a hole in an object.
        shapes = [
            (shape, is_selected)
            for shape in file.shapes
            if (is_selected := _get_label(shape) in self._labels) or shape.label == _BACKGROUND_LABEL
        ]
        draw = partial(_draw_shapes, shapes, file.path)
        return Record(str(file.path), compute_digest(file.size, shapes), file.size, draw)


def _get_label(shape: _Shape) -> str:
    return "" if shape.label is None else str(shape.label)


def _has_image(directory: Path, stem: str) -> bool:
    suffixes = (case for suffix in IMAGE_SUFFIXES for case in (suffix, suffix.upper()))
    return any((directory / f"{stem}{suffix}").exists() for suffix in suffixes)


def _decode_image(text: str, name: str) -> DecodedImage:
    try:
        return read_image(b64decode(text))
    except ValueError as error:
        raise InpaintError(f"{name} is not a base64 image.") from error


def _draw_shapes(shapes: list[tuple[_Shape, bool]], path: Path, canvas: Canvas) -> None:
    for shape, is_selected in shapes:
        layer = canvas if is_selected else Canvas(np.zeros_like(canvas.mask), canvas.size)
        _draw_shape(shape, path, layer)
        if not is_selected:
            canvas.mask[layer.mask] = False


def _draw_shape(shape: _Shape, path: Path, canvas: Canvas) -> None:
    points, shape_type = shape.points, (shape.shape_type or "polygon").lower()
    if not points:
        return
    if len(points) not in _POINT_COUNTS.get(shape_type, (len(points),)):
        raise ValueError(f"the {shape_type} {shape.label} has {len(points)} points instead of 2")
    match shape_type:
        case "polygon" | "oriented_rectangle" | "rotation" | "quadrilateral":
            canvas.fill_polygon(points)
        case "rectangle":
            canvas.fill_box(points)
        case "circle":
            canvas.fill_circle(points)
        case "line" | "linestrip":
            canvas.draw_polyline(points, _STROKE_WIDTH)
        case "point" | "points":
            for point in points:
                canvas.draw_polyline([point], _STROKE_WIDTH)
        case "mask":
            bitmap = _decode_image(shape.mask or "", f"The mask of {shape.label} in {path}").pixels[..., 0]
            left, top = (math.floor(min(values)) for values in zip(*points, strict=True))
            canvas.paste_bitmap(bitmap > 0, left, top)
        case _:
            raise InpaintError(
                f"{path} has the unsupported shape_type {shape_type}. Draw {shape.label} as a polygon."
            )
