"""The options of `fill`. This module does not import NumPy, so the CLI can import it at startup."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pgdg_inpaint.jobs.rectangle import Rectangle
from pgdg_inpaint.jobs.shapes import Padding, Point, Polygon, Polyline
from pgdg_inpaint.segmentation import SELECTION_VERSION


@dataclass(frozen=True)
class InpaintOptions:
    """Every parameter that affects an output, except the input files and the model."""

    polarity: Literal["white", "black"] | None = None
    boxes: tuple[Rectangle, ...] = ()
    grow: int | Literal["auto"] = 0
    network_only: bool = False
    preview: bool = False
    seed: int = 0
    texts: tuple[str, ...] = ()
    points: tuple[Point, ...] = ()
    polygons: tuple[Polygon, ...] = ()
    lines: tuple[Polyline, ...] = ()
    line_width: int | None = None
    defect_kinds: tuple[str, ...] = ()
    within: Rectangle | None = None
    classes: tuple[str, ...] = ()
    padding: Padding | None = None
    format_suffix: str | None = None
    """The outputs' file suffix, such as `.png`. None keeps that of each input."""

    @property
    def output_suffix(self) -> str:
        """The text appended to the input's stem to form the default output name."""
        return "_preview" if self.preview else "_filled"

    @property
    def has_selection(self) -> bool:
        return bool(self.texts or self.points)

    @property
    def has_mask_source(self) -> bool:
        """Whether the options define a mask without a mask file."""
        return self.has_selection or any(
            (self.boxes, self.polygons, self.lines, self.defect_kinds, self.padding)
        )


def serialize_run_key(
    options: InpaintOptions, model_fingerprint: str | None, job_values: Mapping[str, object] | None = None
) -> str:
    """Serialize the options, keyed by their CLI flags, and the model for the journal's digests.

    `job_values` describes inputs of one job that are not identified by a file's contents.

    This is a stored format: any change to the string makes finished outputs stale. Write a new option only
    when it differs from its default.
    """
    values: dict[str, object] = {
        "box": [box.text for box in options.boxes],
        "grow": options.grow,
        "hole": options.polarity,
        "model": model_fingerprint,
        "network-only": options.network_only,
        "preview": options.preview,
        "seed": options.seed,
    }
    optional_values = {
        "class": options.classes,
        "detect": options.defect_kinds,
        "detection-version": options.defect_kinds and _get_detection_version(),
        "format": options.format_suffix,
        "line": [line.text for line in options.lines],
        "line-width": options.line_width,
        "pad": options.padding and options.padding.text,
        "point": [point.text for point in options.points],
        "polygon": [polygon.text for polygon in options.polygons],
        "select": options.texts,
        "selection-version": options.has_selection and SELECTION_VERSION,
        "within": options.within and options.within.text,
    }
    values |= {flag: value for flag, value in optional_values.items() if value}
    return json.dumps({**values, **(job_values or {})}, sort_keys=True, separators=(",", ":"))


def _get_detection_version() -> str:
    from pgdg_inpaint.masks.defects import DETECTION_VERSION

    return DETECTION_VERSION
