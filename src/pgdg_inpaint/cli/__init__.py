"""The command-line interface. Commands import the library lazily, so that `--help` is fast."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

try:
    from typer import Exit, Option, Typer

    from pgdg_inpaint import __version__
    from pgdg_inpaint.cli import bench, edit, fill, models, train
    from pgdg_inpaint.cli.console import describe_error, print_lines, print_warnings
    from pgdg_inpaint.cli.fast_command import FastGroup
    from pgdg_inpaint.core.errors import InpaintError
    from pgdg_inpaint.core.memory import OUT_OF_MEMORY, is_out_of_memory
except KeyboardInterrupt:  # raised before `main` can handle it
    sys.exit(130)

app = Typer(
    cls=FastGroup,
    help="Image inpainting: remove objects from images and repair damaged regions.",
    no_args_is_help=True,
    add_completion=False,
    # Plain output: rich is slow to import, and would parse brackets in help and error text as markup.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (fill.app, edit.app, train.app, bench.app, models.app):
    app.add_typer(commands)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_lines(f"pgdg-inpaint {__version__}")
        raise Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. Invalid input, I/O errors and allocation failures print one line, not a traceback."""
    # Imports allocate many objects and no garbage. Collecting them would be 10% of a small fill's latency.
    gc.set_threshold(100_000)
    for stream_name in ("stdout", "stderr"):
        if getattr(sys, stream_name) is None:  # closed by the parent process
            setattr(sys, stream_name, Path(os.devnull).open("w"))  # noqa: SIM115
    # Usually an unset shell variable, which as a path would mean the current directory.
    if "" in sys.argv[1:]:
        print_warnings(f"Error: Argument {sys.argv.index('', 1)} is empty.")
        sys.exit(2)
    try:
        app(prog_name="pgdg-inpaint")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        # An extension module that is interrupted during its import raises ImportError.
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            sys.exit(130)
        if is_out_of_memory(error):
            print_warnings(f"Error: {OUT_OF_MEMORY}")
        elif isinstance(error, InpaintError | OSError):
            print_warnings(f"Error: {describe_error(error)}")
        else:
            raise
        sys.exit(1)
    finally:
        # Skips the garbage collection at exit. torch.compile would report frozen objects as leaks.
        if "torch" not in sys.modules:
            gc.freeze()
