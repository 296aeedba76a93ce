"""Typer command classes that parse arguments without importing pydantic."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from typer import BadParameter
from typer.core import TyperCommand, TyperGroup


class _HelpDefaultMixin:
    """Typer skips validation of a flag only if its value is a bool, and `--help` defaults to None."""

    def get_help_option(self, ctx: Any) -> Any:
        option = super().get_help_option(ctx)  # type: ignore[misc]
        if option is not None:
            option.default = False
        return option


class FastGroup(_HelpDefaultMixin, TyperGroup):
    """A command group whose options are all flags."""


class FastCommand(_HelpDefaultMixin, TyperCommand):
    """Converts each value with its parameter's `parser` only, so every non-string parameter needs one.

    Typer validates values with pydantic, whose import and schema generation are a large part of a small
    fill's latency. It has no public switch for this, so the private `_runtime_param` is replaced. If typer
    stops reading that attribute, it calls the same parsers through pydantic.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        parameter: Any
        for parameter in self.params:
            parameter._runtime_param = _Converter(parameter.type_descriptor.parameter_info.parser or str)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write a section for each `rich_help_panel`, which typer's plain output ignores."""
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            default_title = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or default_title].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


@dataclass(frozen=True)
class _Converter:
    parser: Callable[[str], Any]

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        if value is None:
            return None
        try:
            return [self.parser(item) for item in value] if param.multiple else self.parser(value)
        except ValueError as error:
            raise BadParameter(str(error), ctx=ctx, param=param) from error
