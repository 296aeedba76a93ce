"""COCO instance files. A segmentation is decoded only when its image is rendered."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.masks.annotations.annotation_files import JsonFields, compute_digest, decode_json
from pgdg_inpaint.masks.annotations.canvas import Canvas
from pgdg_inpaint.masks.annotations.image_index import ImageIndex
from pgdg_inpaint.masks.annotations.records import Record
from pgdg_inpaint.masks.annotations.run_lengths import decode_rle
from pgdg_inpaint.masks.class_names import Category, select_categories
from pgdg_inpaint.masks.pixels import have_same_aspect_ratio

_Id = int | float | str
_NULL = msgspec.Raw(b"null")


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str | None = None
    coco_url: str | None = None
    """LVIS has this instead of `file_name`."""
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct, gc=False):
    id: _Id
    name: str | int | None = None
    supercategory: Any = None


class _Object(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id | None = None
    segmentation: msgspec.Raw = _NULL
    bbox: msgspec.Raw = _NULL
    attributes: msgspec.Raw = _NULL
    """CVAT stores the rotation of a box here."""


class _Rle(msgspec.Struct):
    size: tuple[int, int]
    """Height and width."""
    counts: str | list[int]


_Segmentation = _Rle | list[list[float | list[float]] | float] | None


def is_coco(fields: JsonFields) -> bool:
    return {"images", "annotations"} <= fields.keys()


class CocoAnnotations:
    def __init__(self, path: Path, fields: JsonFields, classes: Sequence[str]) -> None:
        self.source_paths = [path]
        images: list[_Image] = decode_json(fields["images"], list[_Image], f'"images" in {path}')
        objects: list[_Object] = decode_json(fields["annotations"], list[_Object], f'"annotations" in {path}')
        if objects and all(item.segmentation == _NULL and item.bbox == _NULL for item in objects):
            raise InpaintError(
                f"{path} has no segmentation and no bbox, like a COCO captions or panoptic file. "
                "Pass an instances file, or label maps."
            )
        if classes:
            used_ids = dict.fromkeys(item.category_id for item in objects)
            categories = _read_categories(path, fields, [_format_id(value) for value in used_ids])
            selected_ids = {category.id for category in select_categories(categories, classes, str(path))}
            is_selected = {value: _format_id(value) in selected_ids for value in used_ids}
            objects = [item for item in objects if is_selected[item.category_id]]
        self._objects: dict[str, list[_Object]] = defaultdict(list)
        for item in objects:
            self._objects[_format_id(item.image_id)].append(item)
        self._index = ImageIndex(((_get_file_name(image, path), image) for image in images), str(path))
        self._file_names: dict[str, set[str]] = defaultdict(set)
        for image in images:
            self._file_names[_format_id(image.id)].add(_get_file_name(image, path))

    def find_record(
        self, image_path: Path, relative_path: Path, *, in_directory: bool = False
    ) -> Record | None:
        # Label Studio lists an image once per annotator.
        if not (images := self._index.find_values(image_path, relative_path)):
            return None
        name = f"The entry of {_get_file_name(images[0], self.source_paths[0])} in {self.source_paths[0]}"
        image_ids = list(dict.fromkeys(_format_id(image.id) for image in images))
        if shared_id := next((value for value in image_ids if len(self._file_names[value]) > 1), None):
            raise InpaintError(
                f"{name} has the ID {shared_id}, like another image. Image IDs must be unique."
            )
        objects = [item for image_id in image_ids for item in self._objects.get(image_id, ())]
        width, height = images[0].width or 0, images[0].height or 0
        size = (round(width), round(height)) if 1 <= width < 2**31 and 1 <= height < 2**31 else None
        geometry = [(bytes(item.segmentation), bytes(item.bbox), bytes(item.attributes)) for item in objects]
        return Record(name, compute_digest(size, geometry), size, partial(_draw_objects, objects, name))


def _format_id(value: _Id | None) -> str:
    """Format 7, 7.0 and "7" alike, since exporters mix them."""
    return (
        "" if value is None else f"{value:.0f}" if isinstance(value, float) and not value % 1 else str(value)
    )


def _get_file_name(image: _Image, path: Path) -> str:
    if not (file_name := image.file_name or image.coco_url):
        raise InpaintError(f"The image with ID {image.id} in {path} has no file_name.")
    return file_name


def _read_categories(path: Path, fields: JsonFields, used_ids: list[str]) -> list[Category]:
    items = decode_json(fields.get("categories", _NULL), list[_Category] | None, f'"categories" in {path}')
    categories = [
        Category(_format_id(item.id), _format_id(item.name), str(item.supercategory or ""))
        for item in items or ()
    ]
    supercategories = {category.supercategory for category in categories}
    # Roboflow adds the supercategory itself as a category that has no objects.
    categories = [
        category
        for category in categories
        if category.supercategory != "none" or category.name not in supercategories or category.id in used_ids
    ]
    known_ids = {"", *(category.id for category in categories)}
    return categories + [Category(value) for value in used_ids if value not in known_ids]


def _draw_objects(objects: list[_Object], name: str, canvas: Canvas) -> None:
    for item in objects:
        segmentation = decode_json(
            item.segmentation, _Segmentation, f"A segmentation of {name[0].lower()}{name[1:]}"
        )
        if isinstance(segmentation, _Rle):
            _draw_rle(segmentation, canvas)
            continue
        parts = segmentation or []
        # Some exporters omit the outer list of a single polygon, or write its vertices as pairs.
        is_single = all(np.size(part) == 1 for part in parts) or all(np.size(part) == 2 for part in parts)
        polygons = [part for part in ([parts] if is_single else parts) if np.size(part) >= 6]
        for polygon in polygons:
            if 0 < np.max(polygon) <= 1 and np.any(np.mod(polygon, 1)) and len(polygons) == 1:
                raise ValueError("a polygon is normalized, but COCO coordinates are pixels")
            canvas.fill_polygon(polygon)
        if not polygons:
            _draw_box(item, canvas)


def _draw_rle(rle: _Rle, canvas: Canvas) -> None:
    height, width = rle.size
    bitmap, left = decode_rle(rle.counts, width, height)
    if not have_same_aspect_ratio((width, height), canvas.size):
        raise ValueError(f"an RLE is {width}x{height}, but its image is {canvas.size[0]}x{canvas.size[1]}")
    Canvas(canvas.mask, (width, height)).paste_bitmap(bitmap, left, 0)


def _draw_box(item: _Object, canvas: Canvas) -> None:
    box = msgspec.json.decode(item.bbox, type=list[float] | None, strict=False) or []
    if len(box) != 4:
        raise ValueError(f"an object has no segmentation, and its bbox {box} is not [x, y, width, height]")
    x, y, width, height = box
    if 0 < max(x + width, y + height) <= 1.01 and max(width, height) < 1:
        raise ValueError(f"the bbox {box} is normalized, but COCO coordinates are pixels")
    attributes = msgspec.json.decode(item.attributes)
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else None
    if not degrees or not isinstance(degrees, int | float):
        canvas.fill_box([x, y, x + width, y + height])
        return
    # The rotation is clockwise, about the center.
    offsets = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2)
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    canvas.fill_polygon(
        offsets @ np.array([(cosine, sine), (-sine, cosine)]) + (x + width / 2, y + height / 2)
    )
