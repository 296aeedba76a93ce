"""Validate the options that the CLI and the Python API share. Only `detect` and `format` import NumPy."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Literal

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions
from pgdg_inpaint.jobs.rectangle import Rectangle
from pgdg_inpaint.jobs.shapes import Padding, Point, Polygon, Polyline

MAX_GROW_RADIUS = 10_000


def parse_options(
    *,
    has_mask: bool,
    select: Sequence[str] = (),
    point: Sequence[str] = (),
    box: Sequence[str] = (),
    polygon: Sequence[str] = (),
    line: Sequence[str] = (),
    line_width: int | None = None,
    detect: Sequence[str] = (),
    within: str | None = None,
    classes: Sequence[str] = (),
    pad: str | None = None,
    hole: Literal["white", "black"] | None = None,
    grow: int | Literal["auto"] = "auto",
    format: str | None = None,
    network_only: bool = False,
    preview: bool = False,
    seed: int = 0,
) -> InpaintOptions:
    """Parse values that are named and written like the CLI's. `has_mask` is whether MASK is given."""
    if hole not in (None, "white", "black"):
        raise InpaintError(f"Expected hole to be white or black, got {hole!r}.")
    padding = None if pad is None else Padding.parse(pad)
    if padding and not any((padding.left, padding.top, padding.right, padding.bottom)):
        padding = None
    values: dict[str, Any] = {
        "polarity": hole,
        "boxes": tuple(map(Rectangle.parse, box)),
        "network_only": bool(network_only),
        "preview": bool(preview),
        "seed": _parse_integer("seed", seed, 0),
        "texts": tuple(dict.fromkeys(select)),
        "points": tuple(map(Point.parse, point)),
        "polygons": tuple(map(Polygon.parse, polygon)),
        "lines": tuple(map(Polyline.parse, line)),
        "line_width": None if line_width is None else _parse_integer("line_width", line_width, 1),
        "defect_kinds": parse_defect_kinds(detect),
        "within": None if within is None else Rectangle.parse(within, "--within"),
        "classes": tuple(dict.fromkeys(classes)),
        "padding": padding,
        "format_suffix": None if format is None else _parse_format_suffix(format),
    }
    if grow != "auto":
        grow = _parse_integer("grow", grow, 0, MAX_GROW_RADIUS)
    elif InpaintOptions(**values).has_mask_source and not has_mask:
        grow = 0  # auto grows only MASK, so both values share one resume key
    options = InpaintOptions(grow=grow, **values)
    _reject_unused_options(options, has_mask)
    return options


def parse_defect_kinds(kinds: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct `kinds` in a fixed order."""
    if not (kinds := list(kinds)):
        return ()
    from pgdg_inpaint.masks.defects import DEFECT_KINDS

    for kind in kinds:
        if kind not in DEFECT_KINDS:
            raise InpaintError(f"--detect {kind} is not a kind of defect. Use {', '.join(DEFECT_KINDS)}.")
    return tuple(kind for kind in DEFECT_KINDS if kind in kinds)


def _parse_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    if not isinstance(value, Integral) or not minimum <= int(value) <= (maximum or int(value)):
        expected = f"of {minimum} or more" if maximum is None else f"from {minimum} to {maximum}"
        raise InpaintError(f"Expected {name} to be an integer {expected}, got {value!r}.")
    return int(value)


def _parse_format_suffix(text: str) -> str:
    from pgdg_inpaint.image_io.formats import FORMATS, IMAGE_SUFFIXES

    if (suffix := f".{text.lower().removeprefix('.')}") not in IMAGE_SUFFIXES:
        names = ", ".join(image_format.suffixes.split()[0][1:] for image_format in FORMATS)
        raise InpaintError(f"--format {text} is not a supported image suffix. Use one of {names}.")
    return suffix


def _reject_unused_options(options: InpaintOptions, has_mask: bool) -> None:
    if options.within and not (options.texts or options.defect_kinds):
        raise InpaintError("--within needs --select or --detect. To inpaint a rectangle, use --box.")
    if options.line_width and not options.lines:
        raise InpaintError("--line-width needs --line.")
    if options.classes and options.has_mask_source and not has_mask:
        raise InpaintError("--class needs annotations or a label map as MASK. Without them, use --select.")
    if options.classes and options.polarity:
        raise InpaintError("--hole has no effect with --class, which names the labels to inpaint. Omit one.")
