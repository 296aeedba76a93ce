"""Select the classes of a label map by ID or by color."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import ImageColor

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples, to_depth
from pgdg_inpaint.image_io.limits import ImageRejectedError
from pgdg_inpaint.masks.class_names import format_list
from pgdg_inpaint.masks.pixels import compute_ratio, subsample

# Noise makes most neighbors differ in a natural image, and only region boundaries do in a label map.
_MAX_BOUNDARY_RATIO = 0.5


def select_labels(label_map: DecodedImage, classes: Sequence[str]) -> Mask:
    """Return the pixels that have one of the IDs or colors in `classes`. An absent one selects nothing."""
    if label_map.format == "JPEG":
        raise ImageRejectedError(
            "is a JPEG, whose compression alters the labels. --class needs a label map such as a PNG."
        )
    ids = _read_ids(label_map)
    colors = _pack_colors(label_map) if ids is None else None
    labels = colors if ids is None else ids
    assert labels is not None
    if compute_ratio(subsample(labels[:, 1:]) != subsample(labels[:, :-1])) > _MAX_BOUNDARY_RATIO:
        raise ImageRejectedError("has no constant regions, so it is not a label map, which --class needs.")
    mask = np.zeros(labels.shape, bool)
    for value in classes:
        if ids is not None and re.fullmatch(r"\s*-?\d{1,10}\s*", value):
            mask |= ids == int(value)
        elif (color := _parse_color(value)) is not None:
            colors = _pack_colors(label_map) if colors is None else colors
            mask |= colors == color
        else:
            expected = "a color" if ids is None else "an ID or a color"
            raise ImageRejectedError(
                f"is a label map with no class {value}: --class must be {expected}. "
                f"Its labels are: {describe_labels(label_map)}."
            )
    return mask


def check_classes(label_maps: Iterable[DecodedImage], classes: Sequence[str], source_name: str) -> None:
    """Raise `InpaintError` if one of `classes` is in none of `label_maps`, which are read only as needed.

    The check ends at a map that cannot be read or parsed: it may have the class, and its own job reports it.
    """
    absent_classes, labels = list(classes), set()
    try:
        for label_map in label_maps:
            absent_classes = [
                value for value in absent_classes if not select_labels(label_map, [value]).any()
            ]
            if not absent_classes:
                return
            labels.update(_list_labels(label_map))
    except (InpaintError, OSError):
        return
    if labels:
        ordered_labels = sorted(labels, key=lambda label: (isinstance(label, str), label))
        raise InpaintError(
            f"--class {absent_classes[0]} is not in {source_name}. "
            f"Its labels are: {format_list(ordered_labels)}."
        )


def describe_labels(label_map: DecodedImage) -> str:
    """List the `--class` values that occur in `label_map`, for an error message."""
    return format_list(_list_labels(label_map))


def _list_labels(label_map: DecodedImage) -> list[float | str]:
    if (ids := _read_ids(label_map)) is None:
        return [f"#{color:06x}" for color in np.unique(_pack_colors(label_map)) if color >= 0]
    return np.unique(ids).tolist()


def _read_ids(label_map: DecodedImage) -> Samples | None:
    """Return (H, W) palette indices or gray values as the file stores them, or None for a map of colors."""
    if label_map.palette is not None:
        return label_map.displayed[..., 0]
    rgb = label_map.to_rgb()
    ids = rgb[..., 0]
    if label_map.color != "gray" and not all(np.array_equal(ids, rgb[..., channel]) for channel in (1, 2)):
        return None
    return to_depth(ids, label_map.bits) if ids.dtype.kind == "u" and ids.itemsize <= 2 else ids


def _pack_colors(label_map: DecodedImage) -> Samples:
    """Return (H, W) colors as 0xRRGGBB, or -1 where `label_map` is transparent."""
    rgb = label_map.to_rgb()
    if rgb.dtype not in (np.uint8, np.uint16):
        raise ImageRejectedError(f"has {rgb.dtype} samples, so --class must be an ID in a gray label map.")
    red, green, blue = np.moveaxis(to_depth(rgb, 8), 2, 0)
    colors = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    if (alpha := label_map.get_alpha()) is not None:
        colors[alpha == 0] = -1
    return colors


def _parse_color(text: str) -> int | None:
    """Parse `#800000`, `800000`, `128,0,0` or a CSS color such as `maroon` to 0xRRGGBB."""
    text = text.strip()
    if re.fullmatch(r"[\da-fA-F]{6}", text):
        text = f"#{text}"
    elif re.fullmatch(r"[\d\s,]+", text):
        text = f"rgb({text})"
    try:
        return int.from_bytes(bytes(ImageColor.getrgb(text)[:3]))
    except ValueError:
        return None
