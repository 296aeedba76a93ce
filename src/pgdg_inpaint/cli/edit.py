"""The `edit` command."""

import signal
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from pgdg_inpaint.cli.console import print_lines, print_warnings
from pgdg_inpaint.cli.fast_command import FastCommand
from pgdg_inpaint.cli.options import DeviceOption
from pgdg_inpaint.core.cpu import disable_blas_threads
from pgdg_inpaint.core.errors import InpaintError

# \b disables line wrapping for its paragraph.
_EXAMPLES = """\b
Examples:
  pgdg-inpaint edit photo.jpg    # saves photo_filled.jpg
  pgdg-inpaint edit photos/      # shows a filmstrip
  pgdg-inpaint edit              # takes a dropped or pasted file
"""
_MAX_PORT = 65535

app = Typer()


def _parse_port(value: str | int) -> int:
    if not (str(value).isdecimal() and int(value) <= _MAX_PORT):
        raise BadParameter(f"expected an integer from 0 to {_MAX_PORT}, got {value!r}.")
    return int(value)


@app.command("edit", cls=FastCommand, epilog=_EXAMPLES)
def edit_images(
    path: Annotated[
        Path | None,
        Argument(parser=Path, metavar="IMAGE_OR_DIRECTORY", help="An image or a directory of images."),
    ] = None,
    model: Annotated[
        str, Option(metavar="MODEL", help="The initial model: any that `fill` accepts.")
    ] = "scenes",
    device: DeviceOption = "auto",
    port: Annotated[
        int, Option(parser=_parse_port, metavar="N", help="The port on 127.0.0.1. 0 selects a free one.")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the URL.")] = False,
) -> None:
    """Brush, click and remove in the browser."""
    disable_blas_threads()
    from concurrent.futures import ThreadPoolExecutor

    from pgdg_inpaint.editor.listener import Listener, open_browser
    from pgdg_inpaint.editor.model_cache import ModelCache
    from pgdg_inpaint.editor.sources import find_sources
    from pgdg_inpaint.image_io import configure_decoders

    configure_decoders()
    sources, models = find_sources(path), ModelCache(model, device)
    listener = Listener(port)
    with ExitStack() as stack:
        stack.enter_context(listener.socket)
        if not models.is_bundled or device not in ("auto", "cpu"):
            models.load_inpainter(
                models.names[0]
            )  # an invalid model or device fails before the URL is printed
        print_lines(listener.url)
        if not no_browser:
            stack.enter_context(open_browser(listener.url))

        from pgdg_inpaint.editor.service import create_service

        service = stack.enter_context(create_service(sources, models))

        def load_first_image() -> None:
            # In a directory, the page reports an unreadable image. A single one ends the command.
            with suppress(InpaintError, OSError) if sources.directory else nullcontext():
                for document in service.workspace.documents[:1]:
                    service.describe_document(document)

        # The decoders release the GIL, so the image loads while the server starts and the page loads.
        loading = stack.enter_context(ThreadPoolExecutor(1)).submit(load_first_image)
        from pgdg_inpaint.editor.server import EditorServer

        server = EditorServer(service, listener, print_warnings)
        # Closing the terminal also deletes the temporary files, unless nohup ignores the signal.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
            signal.signal(signal.SIGHUP, server.handle_exit)
        server.serve_until_stopped(loading)
