"""Print docs/settings.md, the reference of every training setting."""

from collections.abc import Iterator

from pydantic import BaseModel

from pgdg_inpaint.training.config import TrainConfig
from pgdg_inpaint.training.overrides import flatten_keys, resolve_config

PRESET_NAMES = ("compact", "base", "paper")
HEADER = """# Training settings

    pgdg-inpaint train --data my_images --set optimizer.learning_rate=1e-3 \
--set network.channels=32,64,128,192

The columns give each preset's value without `--from`; `--dry-run` prints the resolved values. This page is \
the output
of `python scripts/settings_reference.py`.
"""


def iter_descriptions(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    """The dotted key and the description of each setting."""
    for name, field in schema.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from iter_descriptions(type(field.default), f"{name}.")
            continue
        if field.description is None:
            raise ValueError(f"{prefix}{name} has no docstring.")
        keys = [f"{name}.{key}" for key in field.default_factory()] if field.default_factory else [name]
        yield from ((prefix + key, " ".join(field.description.split())) for key in keys)


def format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(format_value, value))
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else str(value).lower()


def main() -> None:
    presets = [
        flatten_keys(resolve_config({"data": "", "preset": name}).model_dump()) for name in PRESET_NAMES
    ]
    print(HEADER)
    print("| Key |", " | ".join(f"`{name}`" for name in PRESET_NAMES), "| Meaning |")
    print("|---" * (len(PRESET_NAMES) + 2) + "|")
    for key, description in iter_descriptions(TrainConfig):
        print(
            f"| `{key}` |", " | ".join(format_value(preset[key]) for preset in presets), f"| {description} |"
        )


if __name__ == "__main__":
    main()
