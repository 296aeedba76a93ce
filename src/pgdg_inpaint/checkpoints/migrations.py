"""Migrations of model files, run directories and dataset caches from earlier releases. Each is idempotent."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from pgdg_inpaint.core.dataset_names import is_face_dataset

ORIGINAL_FINGERPRINTS = {"b64679c636eada07": "b807a1cace538ab1", "18367fac5650d1a5": "761873bd21262d7e"}
"""The bundled weights with a faster graph keep the fingerprints that run directories and journals record."""

RENAMED_KEYS = {
    "network.widths": "network.channels",
    "network.fold": "network.pixel_unshuffle_factor",
    "network.streaks": "network.directional_interpolation",
    "network.up_kernel": "network.upsample_kernel_size",
    "network.gradient_width": "network.gradient_channels",
    "network.fusion_width": "network.fusion_channels",
    "loss.backbone_first": "loss.first_feature_layer",
    "loss.backbone_last": "loss.last_feature_layer",
    "loss.adversarial_from": "loss.adversarial_start_fraction",
    "loss.discriminator_width": "loss.discriminator_channels",
    "optimizer.rate": "optimizer.learning_rate",
    "optimizer.discriminator_rate": "optimizer.discriminator_learning_rate",
    "optimizer.decay_share": "optimizer.decay_fraction",
    "optimizer.clip": "optimizer.max_grad_norm",
    "optimizer.average": "optimizer.ema_decay",
    "augment.smallest_crop": "augment.min_crop_scale",
    "augment.flip": "augment.horizontal_flip",
    "augment.colour": "augment.color_jitter",
    "run.checkpoint_minutes": "run.checkpoint_interval_minutes",
    "run.validate_minutes": "run.validation_interval_minutes",
    "run.validation_photos": "run.validation_image_count",
}
"""The `--set` keys of format version 1, and their current names."""
_REMOVED_KEYS = {"augment.drawings"}
_RENAMED_MANIFEST_KEYS = {"licence": "license", "parts": "shards"}

# The values of release 0.1.0's `compact` preset that differ from the current ones.
_COMPACT_0_1_0 = {"network.relief": False, "network.head_gain": 1}


def migrate_keys(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Rename the keys of a nested or dotted config. `prefix` names its section, such as `network.`."""
    return {
        RENAMED_KEYS.get(prefix + key, prefix + key).removeprefix(prefix): (
            migrate_keys(value, f"{key}.") if isinstance(value, Mapping) else value
        )
        for key, value in config.items()
        if prefix + key not in _REMOVED_KEYS
    }


def migrate_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Add `face_mode`, and rename the keys in the training config and in the commands."""
    migrated = {"face_mode": infer_face_mode(metadata), **metadata}
    if isinstance(training := metadata.get("training"), Mapping):
        migrated["training"] = migrate_keys(training)
    if isinstance(commands := metadata.get("commands"), list):
        migrated["commands"] = [
            re.sub(r"(?<=--set )[\w.]+", lambda match: RENAMED_KEYS.get(match[0], match[0]), command)
            for command in commands
        ]
    return migrated


def infer_face_mode(metadata: Mapping[str, Any]) -> bool:
    """Whether the model's last run trained on aligned faces. The runs of parent models do not count."""
    match metadata:
        # `data` lists each dataset once, so its last entry need not belong to the last run.
        case {"training": {"data": str(name)} as training}:
            return is_face_dataset({"name": name, "derived_from": training.get("derived_from")})
        case {"data": [*_, {"name": str()} as dataset]}:
            return is_face_dataset(dataset)
    return False


def migrate_run_record(
    record: Mapping[str, Any], get_preset_values: Callable[[str, bool], dict[str, Any]]
) -> dict[str, Any]:
    """Rename the keys of a run's `settings.json`, and add those that format version 1 lacks.

    Its `inherited` value is model metadata, which `ModelMetadata.from_dict` migrates.
    """
    settings = record["settings"]
    if (preset := record.get("preset")) is None:
        overrides = _COMPACT_0_1_0 if settings["preset"] == "compact" else {}
        preset = get_preset_values(settings["preset"], bool(settings.get("start"))) | overrides
    return {"start_fingerprint": None, "skipped_masks": [], **record} | {
        "settings": migrate_keys(settings),
        "preset": migrate_keys(preset),
    }


def migrate_dataset_manifest(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the keys of a cached Hub dataset's manifest."""
    return {_RENAMED_MANIFEST_KEYS.get(key, key): value for key, value in manifest.items()}


def migrate_trainer_state(state: Mapping[str, Any]) -> dict[str, Any]:
    """A version 1 checkpoint calls the EMA `average`, and has only the paper's discriminators."""
    migrated = dict(state)
    if "average" in migrated:
        discriminators = {f"adversarial.{name}": tensor for name, tensor in state["discriminators"].items()}
        migrated |= {"ema": migrated.pop("average"), "discriminators": discriminators, "gradient_norms": {}}
    return migrated
