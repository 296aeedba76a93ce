"""The typed training metadata of a model, which its file stores as JSON under the header key `card`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, Self

from pgdg_inpaint.checkpoints.migrations import infer_face_mode, migrate_metadata
from pgdg_inpaint.core.dataset_names import get_source_name

_Schema = Mapping[str, type | UnionType]

_ATTRIBUTES_BY_KEY = {
    "face_mode": "face_mode",
    "data": "datasets",
    "steps": "step_count",
    "images": "image_count",
    "core_hours": "core_hours",
    "device": "device",
    "commands": "commands",
    "training": "train_config",
}
_SCHEMA: _Schema = {
    "face_mode": bool,
    "data": list,
    "steps": int,
    "images": int,
    "core_hours": int | float,
    "device": str,
    "commands": list,
}
_DATASET_SCHEMA: _Schema = {"revision": str | None, "split": str, "pictures_hash": str, "count": int}
_MIN_FACE_INPUT_SIZE, _DEFAULT_FACE_INPUT_SIZE, _MAX_FACE_INPUT_SIZE = 32, 256, 4096


@dataclass(frozen=True)
class ModelMetadata:
    """Datasets, commands and totals include the runs of every parent model (`--from`)."""

    face_mode: bool = False
    """Whether the input of the model is one aligned portrait."""
    datasets: list[dict[str, Any]] = field(default_factory=list)
    """The fields of each `DatasetInfo`, and perhaps `derived_from`. Only `name` is required."""
    step_count: int = 0
    image_count: int = 0
    core_hours: float = 0
    device: str = "an unknown device"
    commands: list[str] = field(default_factory=list)
    train_config: Any = field(default_factory=dict)
    """The last run's `TrainConfig` as JSON. It is not validated, because its keys vary between releases."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Stored keys that this release does not know. They are written back unchanged."""

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Migrate and validate untrusted JSON of any format version. Raises TypeError if it is malformed."""
        values = migrate_metadata(stored)
        _check_types(values, _SCHEMA)
        if not all(isinstance(command, str) for command in values.get("commands", [])):
            raise TypeError("commands must be strings")
        for dataset in values.get("data", []):
            if not isinstance(dataset, dict) or not isinstance(dataset.get("name"), str):
                raise TypeError("each entry of data must be an object with a name")
            _check_types(dataset, _DATASET_SCHEMA)
        known = {attribute: values.pop(key) for key, attribute in _ATTRIBUTES_BY_KEY.items() if key in values}
        return cls(**known, extra=values)

    def to_dict(self) -> dict[str, Any]:
        """The JSON object to store."""
        return {key: getattr(self, attribute) for key, attribute in _ATTRIBUTES_BY_KEY.items()} | self.extra

    @property
    def source_names(self) -> set[str]:
        """The normalized names of the datasets that the training images come from."""
        return set(map(get_source_name, self.datasets))

    @property
    def overrides_face_mode(self) -> bool:
        """Whether `face_mode` differs from the default for the last run's dataset."""
        return self.face_mode != infer_face_mode(self.to_dict())

    @property
    def face_input_size(self) -> int | None:
        """In face mode, the size of a whole portrait in the last run, in pixels. Otherwise None."""
        if not self.face_mode:
            return None
        match self.train_config:
            case {"size": int(size), "augment": {"max_crop_scale": float(scale)}} if 0.25 <= scale <= 1:
                return min(max(round(size / scale), _MIN_FACE_INPUT_SIZE), _MAX_FACE_INPUT_SIZE)
            case {"size": int(size)} if _MIN_FACE_INPUT_SIZE <= size <= _MAX_FACE_INPUT_SIZE:
                return size
        return _DEFAULT_FACE_INPUT_SIZE


def _check_types(values: Mapping[str, Any], schema: _Schema) -> None:
    """Every key of `schema` is optional."""
    for key, expected_type in schema.items():
        if key in values and not isinstance(values[key], expected_type):
            raise TypeError(f"{key} must be {expected_type}, got {type(values[key])}")
