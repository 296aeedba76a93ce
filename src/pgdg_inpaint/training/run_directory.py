"""A run's files, and the conditions for resuming it."""

import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from pgdg_inpaint.checkpoints.migrations import migrate_run_record, migrate_trainer_state
from pgdg_inpaint.checkpoints.model_file import MODEL_FILE_NAME, ModelFile
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.filesystem import acquire_file_lock, atomic_write, remove_temporary_files
from pgdg_inpaint.datasets.image_directory import RUN_RECORD_FILE_NAME, RUN_SAMPLE_DIRECTORY_NAME
from pgdg_inpaint.datasets.mask_generators import MaskSampler
from pgdg_inpaint.training.config import TrainConfig
from pgdg_inpaint.training.overrides import flatten_keys
from pgdg_inpaint.training.presets import get_preset_values

FORMAT_VERSION = 2
# Paths may differ between machines. The images of `data` are compared by their hash instead.
_MUTABLE_KEY_PREFIXES = (
    *("steps", "minutes", "run.", "face_mode"),
    *("data", "loss.backbone_weights", "loss.dino_model"),
)


@dataclass
class TrainState:
    """Totals over all resumes."""

    step: int = 0
    seconds: float = 0
    core_seconds: float = 0

    def get_progress_fraction(self, config: TrainConfig) -> float:
        """From 0 to 1, by steps or minutes, whichever ends first."""
        step_fraction = self.step / config.steps if config.steps else 0
        time_fraction = self.seconds / 60 / config.minutes if config.minutes else 0
        return min(max(step_fraction, time_fraction), 1)


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model_path = path / MODEL_FILE_NAME
        self.checkpoint_path = path / "checkpoint.pt"
        self.log_directory = path / "tensorboard"
        self.sample_directory = path / RUN_SAMPLE_DIRECTORY_NAME
        self._record_path = path / RUN_RECORD_FILE_NAME

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        with acquire_file_lock(
            self.path / ".lock", f"Another run is using {self.path}. Stop it, or pass another --out."
        ):
            for directory in (self.path, self.sample_directory):
                remove_temporary_files(directory)
            yield

    def read_record(self) -> dict[str, Any] | None:
        """The `settings.json` of a resumable run, or None. A directory with another model is rejected."""
        if self.path.is_file():
            raise InpaintError(f"{self.path} is a file. --out expects a directory.")
        if not self._record_path.exists():
            if self.model_path.exists() or self.checkpoint_path.exists():
                raise InpaintError(f"{self.path} contains a model but no run to resume. Pass another --out.")
            return None
        try:
            record = json.loads(self._record_path.read_bytes())
            if (version := int(record["format_version"])) <= FORMAT_VERSION:
                record = migrate_run_record(record, get_preset_values)
                TrainConfig(**record["settings"])
                ModelMetadata.from_dict(record["inherited"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InpaintError(
                f"{self._record_path} is not the settings file of a run. Pass another --out."
            ) from error
        if version > FORMAT_VERSION:
            raise InpaintError(f"{self.path} was written by a newer release. Upgrade pgdg-inpaint.")
        if self.checkpoint_path.exists():
            return dict(record)
        if self.model_path.exists():
            raise InpaintError(
                f"{self.path} contains a model but no checkpoint. Pass it to --from, with another --out."
            )
        return None

    def check_resumable(
        self,
        record: Mapping[str, Any],
        config: TrainConfig,
        pretrained_model: ModelFile | None,
        mask_sampler: MaskSampler,
        dataset_info: Mapping[str, Any] | None = None,
    ) -> None:
        """Reject changed settings, masks or images."""
        previous = flatten_keys(TrainConfig(**record["settings"]).model_dump())
        current = flatten_keys(config.model_dump())
        if pretrained_model and previous["start"] and _is_same_pretrained_model(record, pretrained_model):
            previous["start"] = current["start"]
        changes = [
            f"{key} was {previous.get(key)} and is now {value}"
            for key, value in current.items()
            if previous.get(key) != value and not key.startswith(_MUTABLE_KEY_PREFIXES)
        ]
        # The unreadable masks that the run skipped may have been repaired or deleted since.
        mask_description = mask_sampler.describe(exclude=record["skipped_masks"])
        if (
            previous["masks"] == current["masks"]
            and record.get("masks", mask_description) != mask_description
        ):
            changes.append(f"masks were {record['masks']} and are now {mask_description}")
        if dataset_info and dataset_info["pictures_hash"] != record["data"]["pictures_hash"]:
            changes.append(
                f"data was {_format_dataset(record['data'])} and is now {_format_dataset(dataset_info)}"
            )
        if changes:
            raise InpaintError(
                f"{self.path} contains a run with different settings: {'; '.join(changes)}. "
                "Repeat its settings, or pass another --out."
            )

    def write_record(self, record: dict[str, Any], mask_sampler: MaskSampler) -> None:
        """Update `record` with the current state of `mask_sampler`, and write it."""
        skipped = sorted({*record["skipped_masks"], *mask_sampler.errors})
        record.update(
            format_version=FORMAT_VERSION, masks=mask_sampler.describe(skipped), skipped_masks=skipped
        )
        with atomic_write(self._record_path, durable=True) as temporary_path:
            temporary_path.write_text(json.dumps(record, indent=2))

    def save_checkpoint(self, trainer_state: Mapping[str, Any], state: TrainState) -> None:
        # With a file object, torch reports a full disk as OSError.
        with atomic_write(self.checkpoint_path, durable=True) as path, path.open("wb") as file:
            torch.save({"trainer": trainer_state, "progress": asdict(state)}, file)

    def load_checkpoint(self) -> tuple[dict[str, Any], TrainState]:
        try:
            checkpoint = torch.load(self.checkpoint_path, "cpu", weights_only=True)
            return migrate_trainer_state(checkpoint["trainer"]), TrainState(**checkpoint["progress"])
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise InpaintError(
                f"{self.checkpoint_path} is unreadable. Pass {self.model_path} to --from, with another --out."
            ) from error


def _is_same_pretrained_model(record: Mapping[str, Any], model: ModelFile) -> bool:
    """By fingerprint or, where `record` has none, by the metadata that the run inherited."""
    if fingerprint := record["start_fingerprint"]:
        return bool(fingerprint == model.fingerprint)
    return ModelMetadata.from_dict(record["inherited"]) == model.metadata


def _format_dataset(info: Mapping[str, Any]) -> str:
    return f"{info['name']} ({info['count']:,} images, hash {info['pictures_hash']})"
