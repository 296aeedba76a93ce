"""Metadata that refers to a part of the image: named regions, subject areas and Photoshop paths.

All of them are defined on the stored pixels, before the EXIF orientation is applied.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from pgdg_inpaint.image_io.metadata import exif, photoshop, xmp
from pgdg_inpaint.image_io.metadata.geometry import (
    Points,
    Size,
    create_box,
    create_ellipse,
    orient_points,
    orient_size,
)

_NAME_FIELDS = ("Name", "PersonDisplayName", "PersonInImage", "PersonName")
_Shape = tuple[list[Points], Callable[[], None]]


@dataclass
class Region:
    kind: str
    polygons: list[Points] | None
    """None if the coordinates are malformed."""
    apply_orientation: Callable[[], None]
    """Rewrites the coordinates for the image as displayed."""
    key: Element | int
    """The XMP element, EXIF tag or resource number that holds the region."""
    names: set[str] = field(default_factory=set)


def _read_region(kind: str, key: Element | int, read_shape: Callable[[], _Shape]) -> Region:
    try:
        with np.errstate(all="ignore"):
            polygons, apply_orientation = read_shape()
        if all(np.isfinite(polygon).all() for polygon in polygons):
            return Region(kind, polygons, apply_orientation, key)
    except (ValueError, KeyError, IndexError):
        pass
    return Region(kind, None, lambda: None, key)


def find_exif_regions(tags: exif.Tags, size: Size, orientation: int) -> Iterator[Region]:
    def read_shape(entry: exif.Entry) -> _Shape:
        dtype = np.dtype(f"{tags.order}u{exif.TYPE_SIZES[entry.type]}")

        def write_values(values: list[int]) -> None:
            entry.value = np.array(values).astype(dtype).tobytes()

        return _read_subject_area(np.frombuffer(entry.value, dtype).tolist(), size, orientation, write_values)

    for tag in exif.SUBJECT_TAGS:
        if tag in tags.entries:
            yield _read_region("subject area", tag, partial(read_shape, tags.entries[tag]))


def _read_subject_area(
    values: list[float], size: Size, orientation: int, write_values: Callable[[list[int]], None]
) -> _Shape:
    """`values` is a center in pixels, optionally followed by a diameter or by a width and a height."""
    x, y, *extent = values
    center = np.divide((x, y), size)
    create_shape = create_ellipse if len(extent) == 1 else create_box

    def apply_orientation() -> None:
        new_center = orient_points(center, orientation) * orient_size(size, orientation)
        write_values(
            [max(round(value), 0) for value in (*new_center, *extent[:: -1 if orientation >= 5 else 1])]
        )

    return [create_shape(center, np.divide(extent or 0, size))], apply_orientation


def find_path_regions(resources: dict[int, bytes], orientation: int) -> Iterator[Region]:
    def read_shape(number: int) -> _Shape:
        name, value = photoshop.split_name(resources[number])
        # A knot is a control point, an anchor and a control point, each y and x in 8.24 fixed point.
        records = np.frombuffer(value, [("selector", ">u2"), ("points", ">i4", (3, 2))]).copy()
        is_knot = np.isin(records["selector"], (1, 2, 4, 5))
        knots = records["points"][is_knot][..., ::-1] / 2**24
        subpaths = np.split(knots, np.flatnonzero(np.diff(np.cumsum(~is_knot)[is_knot])) + 1)

        def apply_orientation() -> None:
            records["points"][is_knot] = np.rint(orient_points(knots, orientation)[..., ::-1] * 2**24)
            resources[number] = name + records.tobytes()

        return [_flatten_curve(subpath) for subpath in subpaths if len(subpath)], apply_orientation

    for number in photoshop.PATHS & resources.keys():
        yield _read_region("Photoshop path", number, partial(read_shape, number))


def _flatten_curve(knots: Points) -> Points:
    """Points along the closed cubic Bezier spline through (N, 3, 2) knots."""
    next_knots = np.roll(knots, -1, axis=0)
    controls = np.stack([knots[:, 1], knots[:, 2], next_knots[:, 0], next_knots[:, 1]], axis=1)
    t = np.linspace(0, 1, 8, endpoint=False)[:, None]
    weights = (1, 3, 3, 1) * t ** np.arange(4) * (1 - t) ** np.arange(3, -1, -1)
    return (weights @ controls).reshape(-1, 2)


def find_xmp_regions(root: Element, size: Size, orientation: int) -> Iterator[Region]:
    def read_subject_area(element: Element) -> _Shape:
        items = xmp.find_elements(element, "li")

        def write_values(values: list[int]) -> None:
            for item, value in zip(items, values, strict=True):
                item.text = str(value)

        return _read_subject_area([float(item.text or "") for item in items], size, orientation, write_values)

    for element in xmp.find_elements(root, "SubjectArea", "SubjectLocation"):
        yield _read_region("subject area", element, partial(read_subject_area, element))
    visited: set[Element] = set()
    for container in xmp.find_elements(root, "Regions", "ImageRegion"):
        if container in visited:
            continue
        visited.update(container.iter())
        # MWG and ACDSee nest a RegionList in Regions. Microsoft and IPTC have the array directly inside.
        arrays = (xmp.find_elements(container, "RegionList") or [container])[0]
        applied_size = _read_applied_size(container)
        # A list that was applied to the transposed size is defined on the displayed image.
        is_displayed = (
            applied_size is not None and (applied_size[0] - applied_size[1]) * (size[0] - size[1]) < 0
        )
        for item in (item for array in arrays for item in array):
            read_shape = partial(
                _read_xmp_shape, item, applied_size or size, 1 if is_displayed else orientation
            )
            region = _read_region("named region", item, read_shape)
            if is_displayed and region.polygons:
                # Without a rotation in EXIF, the direction in which the pixels were rotated is unknown.
                inverses = [{6: 8, 8: 6}.get(orientation, orientation)] if orientation >= 5 else [6, 8]
                region.polygons = [orient_points(p, inverse) for p in region.polygons for inverse in inverses]
            region.names = _read_names(item)
            yield region
        if not is_displayed and orientation >= 5:
            for dimensions in xmp.find_elements(container, "AppliedToDimensions"):
                yield Region("named region", [], partial(xmp.swap_fields, dimensions, "w", "h"), dimensions)


def _read_applied_size(container: Element) -> Size | None:
    try:
        (dimensions,) = xmp.find_elements(container, "AppliedToDimensions")
        width, height = (float(field.value) for name in "wh" for field in xmp.find_fields(dimensions, name))
    except ValueError:
        return None
    return (width, height) if width > 0 and height > 0 else None


def _read_names(item: Element) -> set[str]:
    texts = (
        text
        for name in xmp.find_fields(item, *_NAME_FIELDS)
        for text in ([name.value] if name.attribute else name.element.itertext())
    )
    return {text.strip() for text in texts if len(text.strip()) > 1}


def find_person_details(root: Element, names: set[str]) -> set[Element]:
    """IPTC's person records that have one of `names`."""
    records = xmp.find_elements(root, "PersonInImageWDetails")
    return {item for record in records for array in record for item in array if _read_names(item) & names}


def _read_xmp_shape(item: Element, size: Size, orientation: int) -> _Shape:
    def find_fields(*names: str) -> list[xmp.Field]:
        return [field for name in names for field in xmp.find_fields(item, name)]

    def read_pairs(fields: list[xmp.Field]) -> Points:
        """`fields` holds every horizontal value, then every vertical one."""
        return np.array([float(field.value) for field in fields]).reshape(2, -1).T / scale

    def write_pairs(fields: list[xmp.Field], pairs: Points) -> None:
        for target, value in zip(fields, (pairs * orient_size(scale, orientation)).T.ravel(), strict=True):
            target.value = f"{value:.6g}"

    if rectangles := find_fields("Rectangle"):
        left, top, width, height = map(float, rectangles[0].value.split(","))
        box = create_box((left + width / 2, top + height / 2), (width, height))

        def rotate_rectangle() -> None:
            corners = orient_points(box, orientation)
            values = (*corners.min(axis=0), *np.ptp(corners, axis=0))
            rectangles[0].value = ", ".join(f"{value:.6f}" for value in values)

        return [box], rotate_rectangle

    is_in_pixels = any(unit.value.strip() == "pixel" for unit in find_fields("unit", "rbUnit"))
    scale = size if is_in_pixels else (1.0, 1.0)
    positions, extents = find_fields("x", "rbX", "y", "rbY"), find_fields("w", "rbW", "h", "rbH")
    if not positions:
        return [], lambda: None
    points = read_pairs(positions)
    sizes = read_pairs(extents) if extents else np.zeros_like(points)
    # IPTC positions a rectangle by its top left corner, and the others by its center.
    anchor = 0.5 if find_fields("rbW") else 0.0
    centers = points + anchor * sizes
    # A relative radius is a fraction of the width, and a relative diameter of the shorter side.
    if circles := find_fields("rbRx", "d"):
        diameter = float(circles[0].value) * (2 if find_fields("rbRx") else 1)
        diameter *= 1 if is_in_pixels else size[0] if find_fields("rbRx") else min(size)
        polygons = [create_ellipse(centers[0], np.divide(diameter, size))]
    elif find_fields("rbVertices"):
        polygons = [points]
    else:
        polygons = [create_box(center, extent) for center, extent in zip(centers, sizes, strict=True)]

    def apply_orientation() -> None:
        new_sizes = sizes[:, ::-1] if orientation >= 5 else sizes
        write_pairs(positions, orient_points(centers, orientation) - anchor * new_sizes)
        if extents:
            write_pairs(extents, new_sizes)
        if orientation >= 5 and not is_in_pixels:
            for radius in find_fields("rbRx"):
                radius.value = f"{float(radius.value) * size[0] / size[1]:.6g}"

    return polygons, apply_orientation
