"""Resolves a preset, command-line flags and `--set` assignments into a `TrainConfig`."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from pgdg_inpaint.checkpoints.migrations import RENAMED_KEYS
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.nn.network_config import NetworkConfig
from pgdg_inpaint.training.config import TrainConfig
from pgdg_inpaint.training.presets import PRESETS, get_preset_values

_LIST_KEYS = ("network.channels", "optimizer.betas", "optimizer.discriminator_betas")
_SUGGESTIONS = RENAMED_KEYS | {"lr": "learning_rate", "optimizer.lr": "learning_rate"}


def merge_overrides(flags: Mapping[str, Any], assignments: Iterable[str]) -> dict[str, Any]:
    """The flags that are not None, overridden by the `--set` assignments."""
    overrides = {key: value for key, value in flags.items() if value is not None}
    return overrides | dict(map(_parse_assignment, assignments))


def resolve_config(
    flags: Mapping[str, Any],
    assignments: Iterable[str] = (),
    network: Mapping[str, Any] | None = None,
    saved_preset: Mapping[str, Any] | None = None,
) -> TrainConfig:
    """Apply, in order: the preset, the pretrained model's `network`, `flags` and `assignments`.

    A resumed run passes `saved_preset`, since a preset's values may change between releases.
    """
    overrides = merge_overrides(flags, assignments)
    preset = str(overrides["preset"])
    if preset not in PRESETS:
        raise InpaintError(f"Unknown preset {preset!r}. Did you mean {_find_closest(preset, PRESETS)}?")
    values = flatten_keys(TrainConfig(data="", preset=preset).model_dump())
    for key in overrides.keys() - values.keys():
        raise InpaintError(f"Unknown setting {key!r}. Did you mean {_find_closest(key, values)}?")
    values |= saved_preset or get_preset_values(preset, network is not None)
    if network is not None:
        # A setting that is newer than the model takes its default value, not the preset's.
        values |= flatten_keys({"network": NetworkConfig().model_dump() | dict(network)})
    if "minutes" in overrides:
        values["steps"] = None
    config = _validate_values(values | overrides)
    if config.steps is None and config.minutes is None:
        raise InpaintError("The run has no length. Pass --steps or --minutes.")
    loss = config.loss
    if (loss.lpips or loss.adversarial_vgg) and loss.backbone != "vgg16":
        raise InpaintError("loss.lpips and loss.adversarial_vgg require --set loss.backbone=vgg16.")
    if loss.balance_interval and not loss.lpips:
        raise InpaintError("loss.balance_interval needs loss.lpips above 0 as its reference. Set it to 0.")
    return config


def flatten_keys(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The same values under the dotted keys of `--set`."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten_keys(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InpaintError(f"--set expects KEY=VALUE, such as loss.style=100, got {assignment!r}.")
    if text.lower() in ("none", "null"):
        return key, None
    # pydantic converts the text to the setting's type.
    return key, [part.strip() for part in text.strip("[]()").split(",")] if key in _LIST_KEYS else text


def _validate_values(flat: Mapping[str, Any]) -> TrainConfig:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, dot, name = key.partition(".")
        if dot:
            nested.setdefault(section, {})[name] = value
        else:
            nested[key] = value
    try:
        return TrainConfig(**nested)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        choices = {
            "literal_error": first.get("ctx", {}).get("expected", "").replace("'", "").replace(" or ", ", "),
            "bool_parsing": "true, false",
        }.get(first["type"])
        hint = f"Did you mean {_find_closest(str(flat[key]), choices.split(', '))}?" if choices else ""
        raise InpaintError(
            f"Invalid value {json.dumps(flat[key])} for {key}. {first['msg']}. {hint}".strip()
        ) from error


def _find_closest(word: str, choices: Iterable[str]) -> str:
    names, word = list(choices), _SUGGESTIONS.get(word, word)
    suffix_matches = [name for name in names if name.endswith(f".{word}")]
    return (suffix_matches or get_close_matches(word, names, n=1, cutoff=0))[0]
