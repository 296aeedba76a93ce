"""The `models`, `export` and `publish` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pgdg_inpaint.cli.console import print_lines
from pgdg_inpaint.core.errors import InpaintError

_MODEL_HELP = "A bundled model name, a model file, a run directory or a Hub repository."
_CARD_HELP = f"{_MODEL_HELP} Or an ONNX or state dict file."
_ModelArgument = Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)]

app = Typer()


@app.command("models")
def list_models(model: Annotated[str | None, Argument(metavar="MODEL", help=_CARD_HELP)] = None) -> None:
    """List bundled and cached models, or print a model card."""
    from pgdg_inpaint.checkpoints.model_card import format_summary, format_terminal_card
    from pgdg_inpaint.checkpoints.model_file import read_model
    from pgdg_inpaint.checkpoints.resolution import list_bundled_models

    if model is not None:
        from pgdg_inpaint.inpainter import load_model

        print_lines(*format_terminal_card(load_model(model)))
        return

    from pgdg_inpaint.checkpoints.hub_download import iter_cached_models

    rows = [
        (name, "bundled", format_summary(read_model(path))) for name, path in list_bundled_models().items()
    ]
    rows += [(str(name), "cached", format_summary(file)) for name, file in iter_cached_models()]
    name_width = max((len(name) for name, _, _ in rows), default=0)
    print_lines(*(f"{name:<{name_width}}  {location:<7}  {summary}" for name, location, summary in rows))


@app.command("export")
def export_model(
    model: _ModelArgument,
    output_path: Annotated[Path, Argument(parser=Path, metavar="OUT.onnx", help="Output file.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Export a model to ONNX, with dynamic height and width."""
    from pgdg_inpaint.checkpoints.model_file import build_standalone_onnx, read_model
    from pgdg_inpaint.checkpoints.resolution import resolve_model_path
    from pgdg_inpaint.core.filesystem import atomic_write

    if output_path.suffix.lower() != ".onnx":
        raise InpaintError(f"{output_path} does not end in .onnx. Specify a file such as model.onnx.")
    if output_path.exists() and not overwrite:
        raise InpaintError(f"{output_path} exists. Add --overwrite, or choose another path.")
    model_file = read_model(resolve_model_path(model))
    if output_path.exists() and output_path.samefile(model_file.path):
        raise InpaintError(f"{output_path} is the model itself. Choose another path.")
    with atomic_write(output_path) as temporary_path:
        temporary_path.write_bytes(build_standalone_onnx(model_file))
    print_lines(
        f"Wrote {output_path}. Inputs: image (N, 3, H, W) in [0, 1], and hole (N, 1, H, W). Output: filled."
    )


@app.command("publish")
def upload_model(
    model: _ModelArgument,
    repository: Annotated[
        str, Argument(metavar="OWNER/NAME", help="Hub repository, created if it does not exist.")
    ],
    public: Annotated[bool, Option("--public", help="Make the repository public.")] = False,
) -> None:
    """Upload a model and its model card to the Hugging Face Hub."""
    from pgdg_inpaint.checkpoints.hub_upload import publish_model
    from pgdg_inpaint.checkpoints.model_file import read_model
    from pgdg_inpaint.checkpoints.resolution import resolve_model_path

    url = publish_model(read_model(resolve_model_path(model)), repository, public=public)
    print_lines(f"Published {url} ({'public' if public else 'private'}). Use it with --model {repository}")
