"""The Python functions that find masks and inpaint files. Models stay loaded between calls."""

import inspect
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pgdg_inpaint.checkpoints.resolution import resolve_model_path
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Box, IntegerRgb, Mask
from pgdg_inpaint.image_io.arrays import convert_tensor, convert_to_rgb, is_tensor
from pgdg_inpaint.image_io.decoded_image import DecodedImage, from_samples
from pgdg_inpaint.image_io.files import read_integer_image
from pgdg_inpaint.inpainter import ImageLike, Inpainter
from pgdg_inpaint.jobs.directory_job import inpaint_directory
from pgdg_inpaint.jobs.file_job import MemoryFiles, inpaint_file, resolve_file_path
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions
from pgdg_inpaint.jobs.job_types import FillRequest, JobResult
from pgdg_inpaint.jobs.mask_building import extract_visible_rgb
from pgdg_inpaint.jobs.mask_models import MaskModels
from pgdg_inpaint.jobs.option_parsing import parse_defect_kinds, parse_options
from pgdg_inpaint.jobs.parameter_names import replace_flags, use_parameter_names
from pgdg_inpaint.jobs.planning import plan_directory
from pgdg_inpaint.jobs.rectangle import Rectangle
from pgdg_inpaint.jobs.shapes import Point
from pgdg_inpaint.masks import convert_to_mask

type PathLike = str | os.PathLike[str]
type Coordinates = str | Sequence[Any]
"""Text as on the command line, such as `"62%,40%"`, or a sequence of numbers, percentages or pairs."""

_OPTION_NAMES = frozenset(inspect.signature(parse_options).parameters) - {"has_mask"}


@use_parameter_names(point="points")
def select_objects(
    image: ImageLike | PathLike,
    text: str | Sequence[str] | None = None,
    *,
    points: Coordinates | None = None,
    within: Coordinates | None = None,
    device: str = "cpu",
) -> Mask:
    """Return a boolean (H, W) mask of every object that `text` names, and of the object under each point.

    `points` are (x, y) pairs. `within`, (x, y, width, height), limits `text` to a rectangle. The mask covers
    the objects' edges, so it needs no `grow`. Raises `NoMatchError` if nothing matches.
    """
    texts = _list_names(text)
    if within is not None and not texts:
        raise InpaintError("within limits only text. Pass text, or omit within.")
    rgb = _load_rgb(image)
    height, width = rgb.shape[:2]
    pixels = [Point.parse(point).to_pixels(width, height, "the image") for point in _list_shapes(points)]
    selector = _get_models(device, None).get_selector()
    mask, unmatched_prompts = selector.find_objects(rgb, texts, pixels, _resolve_within(within, rgb.shape))
    for prompt in unmatched_prompts:
        logging.getLogger(__name__).warning("Nothing matches %s.", prompt)
    return mask


@use_parameter_names(detect="kind")
def detect_defects(
    image: ImageLike | PathLike, kind: str | Sequence[str], *, within: Coordinates | None = None
) -> Mask:
    """Return a boolean (H, W) mask, possibly empty, of `"dust"`, `"scratches"`, `"text"` or several of them.

    `within`, (x, y, width, height), limits detection to a rectangle.
    """
    if not (kinds := parse_defect_kinds(_list_names(kind))):
        raise InpaintError(f"Expected at least one kind of defect, got {kind!r}.")
    rgb = _load_rgb(image)
    return _get_models("cpu", None).find_defects(rgb, kinds, _resolve_within(within, rgb.shape))


@use_parameter_names()
def fill_file(
    image: PathLike,
    mask: ImageLike | PathLike | None = None,
    output: PathLike | None = None,
    *,
    keep: ImageLike | PathLike | None = None,
    save_mask: PathLike | None = None,
    overwrite: bool = False,
    model: str | Path = "scenes",
    device: str = "auto",
    inpainter: Inpainter | None = None,
    **options: Any,
) -> JobResult:
    """Inpaint one file as `pgdg-inpaint fill IMAGE MASK -o OUTPUT` does, and write the same bytes.

    `mask` and `keep` are paths, or in-memory masks of the image as displayed. `options` are the command's:
    select, point, detect, box, polygon, line, pad, within, classes, line_width, grow, hole, format, preview,
    network_only and seed. `inpainter` replaces `model` and `device`.
    """
    _check_paths(image=image, output=output, save_mask=save_mask)
    image_path = Path(image)
    if image_path.is_dir():
        raise InpaintError(f"{image_path} is a directory. Use fill_directory.")
    (mask_path, mask_image), (keep_path, keep_image) = (
        _split_mask(mask, "The mask"),
        _split_mask(keep, "keep"),
    )
    if mask_image is not None:
        if options.get("hole") or options.get("classes"):
            raise InpaintError("hole and classes apply to a mask file. Pass a boolean mask without them.")
        options["hole"] = "white"
    parsed = _parse_options(options, has_mask=mask is not None)
    request = FillRequest(
        image_path,
        mask_path,
        None if output is None else resolve_file_path(output, image_path, parsed.format_suffix),
        keep_path,
        None if save_mask is None else resolve_file_path(save_mask, image_path, ".png"),
        overwrite,
    )
    device = inpainter.device if inpainter else device
    return inpaint_file(
        request,
        parsed,
        lambda: None if parsed.preview else inpainter or _get_inpainter(model, device, many=False),
        _get_models("cpu" if device == "auto" else device, None),
        MemoryFiles(mask_image=mask_image, keep_image=keep_image),
    )


@use_parameter_names()
def fill_directory(
    images: PathLike,
    mask: PathLike | None = None,
    output: PathLike | None = None,
    *,
    keep: PathLike | None = None,
    save_mask: PathLike | None = None,
    overwrite: bool = False,
    model: str | Path = "scenes",
    device: str = "auto",
    inpainter: Inpainter | None = None,
    **options: Any,
) -> list[JobResult]:
    """Inpaint or resume a directory as `fill` does, with the arguments of `fill_file`.

    Returns one result for each image, sorted by path. An image that fails has the status `failed`, and does
    not raise.
    """
    _check_paths(images=images, mask=mask, output=output, keep=keep, save_mask=save_mask)
    parsed = _parse_options(options, has_mask=mask is not None)
    paths = (None if path is None else Path(path) for path in (mask, output, keep, save_mask))
    mask_path, output_path, keep_path, saved_mask_path = paths
    request = FillRequest(Path(images), mask_path, output_path, keep_path, saved_mask_path, overwrite)
    plan = plan_directory(request, parsed)
    models = _get_models(inpainter.device if inpainter else device, 1)
    inpainter = None if parsed.preview else inpainter or _get_inpainter(model, device, many=True)
    results = []
    for result in (*plan.rejected, *inpaint_directory(plan, parsed, inpainter, models)):
        # A mask's and an output's path contain the image's stem, and may contain its subdirectories.
        path = result.input_path or Path()
        values = images, mask, output, keep, save_mask, path.stem, *path.parts
        results.append(replace(result, message=replace_flags(result.message, values)))
    return sorted(results, key=lambda result: (result.input_path or Path(), result.output_path or Path()))


@cache
def _get_models(device: str, threads: int | None) -> MaskModels:
    return MaskModels(device, threads)


def _get_inpainter(model: str | Path, device: str, *, many: bool) -> Inpainter:
    """A local model is loaded again if its file has changed, as that of a training run does."""
    version = None
    if Path(model).exists():
        path = resolve_model_path(model)
        version = path.resolve(), path.stat().st_mtime_ns
    return _load_inpainter(model, device, many, version)


@lru_cache(maxsize=4)
def _load_inpainter(model: str | Path, device: str, many: bool, _version: object) -> Inpainter:
    return Inpainter(model, device, threads=1 if many else None, many=many)


def _check_paths(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str | os.PathLike | None):
            raise InpaintError(
                f"Expected a path as {name}, got {type(value).__name__}. For arrays, use Inpainter.fill."
            )


def _load_rgb(image: ImageLike | PathLike) -> IntegerRgb:
    if isinstance(image, str | os.PathLike):
        return extract_visible_rgb(read_integer_image(Path(image)))
    return np.ascontiguousarray(convert_to_rgb(image))


def _split_mask(mask: ImageLike | PathLike | None, name: str) -> tuple[Path | None, DecodedImage | None]:
    """Return the path of a mask file, or `name` and the samples of an in-memory mask."""
    if mask is None or isinstance(mask, str | os.PathLike):
        return None if mask is None else Path(mask), None
    source: Any = convert_tensor(mask) if is_tensor(mask) else mask
    return Path(name), from_samples(convert_to_mask(source) * np.uint8(255))


def _resolve_within(within: Coordinates | None, shape: tuple[int, ...]) -> Box | None:
    if within is None:
        return None
    return Rectangle.parse(_join_numbers(within), "--within").to_slices(shape[1], shape[0], "the image")


def _parse_options(options: dict[str, Any], *, has_mask: bool) -> InpaintOptions:
    """Convert Python values to the text of the command line, and parse that."""
    if unknown_names := sorted(options.keys() - _OPTION_NAMES):
        names = sorted(_OPTION_NAMES | inspect.signature(fill_file).parameters.keys() - {"options"})
        raise TypeError(f"Unknown option {unknown_names[0]!r}. Use {', '.join(names)}.")
    values = {name: value for name, value in options.items() if value is not None}
    for name, value in values.items():
        if name in ("select", "detect", "classes"):
            values[name] = _list_names(value)
        elif name in ("point", "box", "polygon", "line"):
            values[name] = _list_shapes(value, has_vertices=name in ("polygon", "line"))
        elif name in ("within", "pad"):
            values[name] = _join_numbers(value)
    return parse_options(has_mask=has_mask, **values)


def _is_scalar(value: object) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable) or getattr(value, "ndim", None) == 0


def _list_names(value: Any) -> list[str]:
    return [] if value is None else list(map(str, [value] if _is_scalar(value) else value))


def _list_shapes(value: Any, *, has_vertices: bool = False) -> list[str]:
    """Return the text of each shape in `value`, which is one shape or a sequence of them."""
    items = [] if value is None else [value] if _is_scalar(value) else list(value)
    if not items:
        return []
    # No shape of several vertices has as few as two numbers.
    is_one_shape = _join_numbers(items[0]).count(",") < (2 if has_vertices else 1)
    return [_join_numbers(item) for item in ([items] if is_one_shape else items)]


def _join_numbers(value: Any) -> str:
    if not _is_scalar(value):
        return ",".join(map(_join_numbers, value))
    number = value.item() if hasattr(value, "item") else value
    return np.format_float_positional(number, 6, trim="-") if isinstance(number, float) else str(number)
