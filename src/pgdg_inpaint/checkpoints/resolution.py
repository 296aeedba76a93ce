"""Resolves a model name or path to a model file."""

from pathlib import Path

from pgdg_inpaint.checkpoints.model_file import EXTERNAL_SUFFIXES, MODEL_FILE_NAME
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import HubName

BUNDLED_DIRECTORY = Path(__file__).parent / "bundled"
MODEL_SUFFIXES = (".safetensors", *EXTERNAL_SUFFIXES)


def list_bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED_DIRECTORY.glob("*.safetensors"))}


def resolve_model_path(model: str | Path) -> Path:
    """Resolve a bundled name, a file, a run directory or a Hub repository. A `Path` is always local."""
    if not isinstance(model, str | Path):
        raise InpaintError(f"Expected a name or a path as the model, got {type(model).__name__}.")
    bundled = list_bundled_models()
    if isinstance(model, str) and model in bundled:
        return bundled[model]
    path = Path(model)
    if path.is_file():
        return path
    if (path / MODEL_FILE_NAME).is_file():
        return path / MODEL_FILE_NAME
    if path.is_dir():
        raise InpaintError(
            f"{model} contains no {MODEL_FILE_NAME}. Pass a run directory that has saved a model."
        )

    has_model_suffix = path.suffix.lower() in MODEL_SUFFIXES
    name = HubName.parse_unless_local_path(model) if isinstance(model, str) and not has_model_suffix else None
    if name is None or name.config:
        choices = ", ".join([*bundled, "a model file", "a run directory"])
        raise InpaintError(f"There is no model {model}. Pass {choices} or a Hub repository (owner/name).")
    from pgdg_inpaint.checkpoints.hub_download import download_model

    return download_model(name)
