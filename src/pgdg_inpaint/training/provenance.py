"""Builds a model's training metadata, accumulated through every `--from`. It contains no local path."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.core.dataset_names import TERMS, is_face_dataset, normalize_dataset_name
from pgdg_inpaint.datasets.image_dataset import DatasetInfo
from pgdg_inpaint.training.config import TrainConfig
from pgdg_inpaint.training.overrides import flatten_keys, resolve_config
from pgdg_inpaint.training.run_directory import TrainState

_FLAGS = {"start": "--from"} | {
    key: f"--{key.replace('_', '-')}"
    for key in ("data", "preset", "masks", "steps", "minutes", "batch_size", "size", "seed")
}


def describe_dataset(info: DatasetInfo, config: TrainConfig) -> dict[str, Any]:
    """This run's entry of `ModelMetadata.datasets`."""
    entry = asdict(info)
    if config.derived_from:
        entry["derived_from"] = config.derived_from
    elif config.data in TERMS and normalize_dataset_name(config.repositories[config.data]) != config.data:
        entry["derived_from"] = config.data  # Another copy of the dataset need not have the same splits.
    return entry


def build_metadata(
    config: TrainConfig,
    dataset_info: Mapping[str, Any],
    parent: ModelMetadata,
    state: TrainState,
    device: str,
) -> ModelMetadata:
    """`parent` is the metadata of the pretrained model."""
    dino_path = Path(config.loss.dino_model)
    local_models = {"backbone_weights": None} | ({"dino_model": dino_path.name} if dino_path.exists() else {})
    public_config = config.model_copy(
        update={
            "data": dataset_info["name"],
            "masks": Path(config.masks).name,
            "start": config.start and Path(config.start).name,
            "loss": config.loss.model_copy(update=local_models),
        }
    )
    return ModelMetadata(
        face_mode=is_face_dataset(dataset_info) if config.face_mode is None else config.face_mode,
        datasets=parent.datasets
        if dataset_info in parent.datasets
        else [*parent.datasets, dict(dataset_info)],
        step_count=parent.step_count + state.step,
        image_count=parent.image_count + state.step * config.batch_size,
        core_hours=round(parent.core_hours + state.core_seconds / 3600, 3),
        device=device,
        commands=[*parent.commands, _format_command(public_config)],
        train_config=public_config.model_dump(mode="json"),
    )


def _format_command(config: TrainConfig) -> str:
    """The shortest command that resolves to `config`."""
    network = config.network.model_dump() if config.start else None
    defaults = flatten_keys(
        resolve_config({"data": "", "preset": config.preset}, network=network).model_dump()
    )
    defaults["preset"] = "compact"
    if config.minutes:
        defaults["steps"] = None
    arguments = ["pgdg-inpaint", "train"]
    for key, value in flatten_keys(config.model_dump()).items():
        if value != defaults[key] and not key.startswith("run."):
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            arguments += [_FLAGS[key], text] if key in _FLAGS else ["--set", f"{key}={text}"]
    return shlex.join(arguments)
