"""The `fill` commands that apply a document's mask outside the editor."""

import os
import shlex
from pathlib import Path

from pgdg_inpaint.editor.history import FillOptions


def format_fill_command(input_path: Path, mask_path: Path, options: FillOptions, device: str) -> str:
    """Return a POSIX shell command. `--hole` is explicit, because a large mask has no obvious polarity."""
    arguments = ["pgdg-inpaint", "fill", _format_path(input_path), _format_path(mask_path), "--hole", "white"]
    for flag, value, default in (
        ("--model", options.model, "scenes"),
        ("--device", device, "auto"),
        ("--grow", options.grow, "auto"),
        ("--seed", options.seed, 0),
    ):
        if value != default:
            arguments += [flag, str(value)]
    return " ".join(map(_quote_argument, arguments))


def _format_path(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _quote_argument(argument: str) -> str:
    if argument.isprintable():
        return shlex.quote(argument)
    # Control characters and bytes that are not UTF-8 do not survive the clipboard.
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\{byte:03o}"
        for byte in os.fsencode(argument)
    )
    return f"$'{escaped}'"
