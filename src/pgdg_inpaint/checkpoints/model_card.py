"""Model cards: a model's metadata as text, for the terminal and for the Hub."""

import re
from collections.abc import Mapping
from typing import Any

from pgdg_inpaint.checkpoints.external_model import ExternalModel
from pgdg_inpaint.checkpoints.model_file import FORMAT, ModelFile
from pgdg_inpaint.checkpoints.resolution import BUNDLED_DIRECTORY
from pgdg_inpaint.core.dataset_names import TERMS
from pgdg_inpaint.core.hub import HubName


def format_summary(model: ModelFile) -> str:
    """One line, for a list of models."""
    names = ", ".join(dict.fromkeys(dataset["name"] for dataset in model.metadata.datasets))
    return f"{_format_size(model)}, {model.metadata.step_count:,} steps on {names or 'unrecorded data'}"


def format_terminal_card(model: ModelFile | ExternalModel) -> list[str]:
    rows = [f"{label:<12} {text}" for label, text in _build_rows(model)]
    return [*_read_description(model), *rows, "", *_list_terms(model)]


def format_hub_card(model: ModelFile, name: HubName) -> str:
    """The repository's README.md."""
    lines = [
        "---",
        f"library_name: {FORMAT}",
        "pipeline_tag: image-to-image",
        "tags: [inpainting]",
        "---",
        "",
        *(_read_description(model) or [f"# {name}", ""]),
        f"This is an inpainting model for `{FORMAT}`. White in the mask is the hole.",
        "",
        f"    {FORMAT} fill image.png mask.png --model {name}",
        "",
        "## Recorded in the file",
        "",
        *(f"- {label}: {_format_code_span(text)}" for label, text in _build_rows(model)),
        "",
        *_list_terms(model),
    ]
    return "\n".join(lines) + "\n"


def _format_dataset(dataset: Mapping[str, Any]) -> str:
    commit = f", commit {dataset['revision']}" if dataset.get("revision") else ""
    details = f"{dataset.get('split', 'train')}{commit}, hash {dataset.get('pictures_hash', 'unknown')}"
    return f"{dataset['name']}: {dataset.get('count', 0):,} images ({details})"


def _format_size(model: ModelFile | ExternalModel) -> str:
    return f"{model.parameters:,} parameters, {model.path.stat().st_size / 1e6:.1f} MB"


def _build_rows(model: ModelFile | ExternalModel) -> list[tuple[str, str]]:
    file_rows = [("Size", _format_size(model)), ("Fingerprint", model.fingerprint)]
    if isinstance(model, ExternalModel):
        return [*file_rows, ("Network", model.architecture), ("Data", "unknown")]
    metadata = model.metadata
    return [
        *file_rows,
        ("Face mode", f"on, at {model.face_input_size} px" if metadata.face_mode else "off"),
        ("Network", ", ".join(f"{key}={value}" for key, value in model.settings.items())),
        *(("Data", _format_dataset(dataset)) for dataset in metadata.datasets),
        ("Training", f"{metadata.step_count:,} steps, {metadata.image_count:,} images"),
        ("Compute", f"{metadata.core_hours:g} core-hours, last on {metadata.device}"),
        *(("Command", command) for command in metadata.commands),
    ]


def _list_terms(model: ModelFile | ExternalModel) -> list[str]:
    general_terms = "The terms of the training images, and of any parent model, may limit this model's use."
    if isinstance(model, ExternalModel):
        return [general_terms]
    return [general_terms, *(terms for name, terms in TERMS.items() if name in model.metadata.source_names)]


def _read_description(model: ModelFile | ExternalModel) -> list[str]:
    """The Markdown beside a bundled model. A file beside any other model may be private and is ignored."""
    path = model.path.resolve().with_suffix(".md")
    if path.parent != BUNDLED_DIRECTORY.resolve() or not path.exists():
        return []
    return [*path.read_text(encoding="utf-8").strip().splitlines(), ""]


def _format_code_span(text: str) -> str:
    """A Markdown code span whose delimiter is longer than any run of backticks in `text`."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"
