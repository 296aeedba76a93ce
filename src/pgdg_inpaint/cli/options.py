"""Shared options, and parsers of option values."""

from typing import Annotated, Literal

from typer import BadParameter, Option

from pgdg_inpaint.jobs.option_parsing import MAX_GROW_RADIUS

DeviceOption = Annotated[str, Option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:N or mps.")]
Polarity = Literal["white", "black"]


def parse_polarity(text: str) -> str:
    if text not in ("white", "black"):
        raise BadParameter(f"expected white or black, got {text!r}.")
    return text


def parse_grow(text: str) -> int | Literal["auto"]:
    if text == "auto":
        return "auto"
    if not (text.isdecimal() and int(text) <= MAX_GROW_RADIUS):
        raise BadParameter(f"expected auto or a whole number from 0 to {MAX_GROW_RADIUS}, got {text!r}.")
    return int(text)


def parse_line_width(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise BadParameter(f"expected a whole number of 1 or more, got {text!r}.")
    return int(text)


def parse_seed(value: str | int) -> int:
    """Typer also passes the default, which is an int, to this parser."""
    if not str(value).isdecimal():
        raise BadParameter(f"expected a non-negative integer, got {value!r}.")
    return int(value)
