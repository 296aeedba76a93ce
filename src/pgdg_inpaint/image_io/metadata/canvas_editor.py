"""Update the size fields and move the regions in a file's metadata when its canvas is extended."""

import struct
from contextlib import suppress
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from pgdg_inpaint.image_io.metadata import exif, photoshop, regions, xmp
from pgdg_inpaint.image_io.metadata.geometry import Points, Size, orient_size
from pgdg_inpaint.image_io.metadata.region_editor import RegionEditor

_SIZE_TAGS = ((256, 257), (exif.PIXEL_WIDTH, exif.PIXEL_HEIGHT))
_SIZE_PROPERTIES = (("ImageWidth", "ImageLength"), ("PixelXDimension", "PixelYDimension"))


class Margins(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def expand_size[T: (int, float)](self, size: tuple[T, T]) -> tuple[T, T]:
        return self.left + size[0] + self.right, self.top + size[1] + self.bottom

    def to_stored(self, orientation: int) -> "Margins":
        """Convert margins of the displayed image to those of the stored pixels."""
        left, right = (self.right, self.left) if orientation in (2, 3, 6, 7) else (self.left, self.right)
        top, bottom = (self.bottom, self.top) if orientation in (3, 4, 7, 8) else (self.top, self.bottom)
        return Margins(top, left, bottom, right) if orientation >= 5 else Margins(left, top, right, bottom)


class _Transform(NamedTuple):
    """Maps coordinates on the old canvas to the new one: `value * scale + offset`, for x and y."""

    scale: Points
    offset: Points


def _create_transform(size: Size, margins: Margins, pixel_range: Size | None) -> _Transform:
    """`pixel_range` is the image size that pixel coordinates refer to, or None for normalized ones."""
    offset = np.array(margins[:2], float)
    if pixel_range is not None:
        return _Transform(np.divide(size, pixel_range), offset)
    return _Transform(np.divide(size, margins.expand_size(size)), offset / margins.expand_size(size))


class CanvasEditor(RegionEditor):
    def pad(self, size: Size, displayed_margins: Margins) -> None:
        """`size` is that of the stored pixels before padding."""
        margins = displayed_margins.to_stored(self.orientation)
        width, height = (self.exif_ifd.get_number(tag) for tag in (exif.PIXEL_WIDTH, exif.PIXEL_HEIGHT))
        exif_size = (width, height) if width and height and not self.is_size_transposed else size
        # A malformed region is left as it is, and is dropped when the image is encoded.
        keys = {region.key for region in self.regions if region.polygons}
        numbers = {key for key in keys if isinstance(key, int)}
        elements = {key for key in keys if not isinstance(key, int)}
        for ifd in (self.tags, self.exif_ifd):
            for tag in numbers.intersection(exif.SUBJECT_TAGS, ifd.entries):
                _move_subject_tag(ifd, tag, _create_transform(size, margins, exif_size))
            _set_size_tags(ifd, margins.expand_size(size))
        for number in numbers & photoshop.PATHS:
            _move_path(self.metadata.resources, number, _create_transform(size, margins, None))
        for packet in self.packets.values():
            for element in elements.intersection(
                xmp.find_elements(packet.root, "SubjectArea", "SubjectLocation")
            ):
                for item, offset in zip(xmp.find_elements(element, "li"), margins[:2], strict=False):
                    item.text = str(round(float(item.text or "") + offset))
            for container in xmp.find_elements(packet.root, "Regions", "ImageRegion"):
                items = [element for element in container.iter() if element in elements]
                elements.difference_update(items)
                self._move_named_regions(container, items, size, displayed_margins)
            for names in _SIZE_PROPERTIES:
                _set_size_fields(packet.root, names, margins.expand_size(size))
        self._store_blocks()

    def _move_named_regions(
        self, container: Element, items: list[Element], size: Size, displayed_margins: Margins
    ) -> None:
        margins = displayed_margins.to_stored(self.orientation)
        applied_size = regions._read_applied_size(container) or size
        if (applied_size[0] - applied_size[1]) * (size[0] - size[1]) < 0:
            # The regions are defined on a rotated image. If the direction is unknown, or a square canvas
            # would conceal the rotation, clearing their coordinates causes them to be dropped.
            size, margins = orient_size(size, self.orientation), displayed_margins
            if self.orientation < 5 or len(set(margins.expand_size(size))) == 1:
                for field in (field for item in items for field in xmp.find_fields(item, "x", "y")):
                    field.value = ""
                return
        for item in items:
            with suppress(ValueError):
                _move_named_region(item, size, margins, applied_size)
        for dimensions in xmp.find_elements(container, "AppliedToDimensions"):
            _set_size_fields(dimensions, ("w", "h"), margins.expand_size(size))


def _set_size_tags(ifd: exif.Tags, size: Size) -> None:
    for tags in _SIZE_TAGS:
        for tag, length in zip(tags, size, strict=True):
            if tag in ifd.entries:
                ifd.entries[tag] = exif.Entry(4, 1, struct.pack(f"{ifd.order}I", int(length)))


def _set_size_fields(root: Element, names: tuple[str, str], size: Size) -> None:
    for name, length in zip(names, size, strict=True):
        for field in xmp.find_fields(root, name):
            field.value = str(int(length))


def _move_subject_tag(ifd: exif.Tags, tag: int, transform: _Transform) -> None:
    entry = ifd.entries[tag]
    dtype = np.dtype(f"{ifd.order}u{exif.TYPE_SIZES[entry.type]}")
    values = np.frombuffer(entry.value, dtype) * np.resize(transform.scale, entry.count)
    values[:2] += transform.offset[: entry.count]
    entry.value = np.rint(values).clip(0, np.iinfo(dtype).max).astype(dtype).tobytes()


def _move_path(resources: dict[int, bytes], number: int, transform: _Transform) -> None:
    name, value = photoshop.split_name(resources[number])
    # A knot is three points, each y and x in 8.24 fixed point.
    records = np.frombuffer(value, [("selector", ">u2"), ("points", ">i4", (3, 2))]).copy()
    is_knot = np.isin(records["selector"], (1, 2, 4, 5))
    moved = records["points"][is_knot] * transform.scale[::-1] + transform.offset[::-1] * 2**24
    records["points"][is_knot] = np.rint(moved)
    resources[number] = name + records.tobytes()


def _move_named_region(item: Element, size: Size, margins: Margins, applied_size: Size) -> None:
    is_in_pixels = any(unit.value.strip() == "pixel" for unit in xmp.find_fields(item, "unit", "rbUnit"))
    scale, offset = _create_transform(size, margins, applied_size if is_in_pixels else None)
    for field in xmp.find_fields(item, "Rectangle"):
        values = np.array(field.value.split(","), float) * np.tile(scale, 2) + (*offset, 0, 0)
        field.value = ", ".join(f"{value:.6f}" for value in values)
    # A relative diameter is a fraction of the shorter side.
    diameter_scale = scale[0] if is_in_pixels else min(size) / min(margins.expand_size(size))
    for names, field_scale, field_offset in (
        (("x", "rbX"), scale[0], offset[0]),
        (("y", "rbY"), scale[1], offset[1]),
        (("w", "rbW", "rbRx"), scale[0], 0),
        (("h", "rbH"), scale[1], 0),
        (("d",), diameter_scale, 0),
    ):
        for field in xmp.find_fields(item, *names):
            field.value = f"{float(field.value) * field_scale + field_offset:.6g}"
