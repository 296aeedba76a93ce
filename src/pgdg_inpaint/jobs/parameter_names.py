"""Reword error messages for the Python API. The lower layers name each option by its CLI flag."""

import os
import re
from collections.abc import Callable, Iterable
from functools import wraps

from pgdg_inpaint.core.errors import InpaintError

_PARAMETERS = {
    "MASK": "mask",
    "-o": "output",
    "--class": "classes",
    "--hole white": 'hole="white"',
    "--hole black": 'hole="black"',
    "--overwrite": "overwrite=True",
}
"""Any other flag is a parameter's name with hyphens."""
_FLAG_PATTERN = rf"(?<!\S)(?P<flag>{'|'.join(_PARAMETERS)}|--[a-z]+(?:-[a-z]+)*)(?=[.,]?(?:\s|$))"


def replace_flags(message: str, values: Iterable[object], **renamed: str) -> str:
    """Return `message` with parameter names. The strings and paths in `values` are left as they are.

    `renamed` maps an option of `fill_file` to its name in another function.
    """
    texts = (os.fspath(value) for value in values if isinstance(value, str | os.PathLike))
    # A flag is a whole word, so only text with spaces can contain one.
    literals = sorted((text for text in texts if " " in text), key=len, reverse=True)

    def replace_match(match: re.Match[str]) -> str:
        if not (flag := match["flag"]):
            return match[0]
        name = _PARAMETERS.get(flag, flag.lstrip("-").replace("-", "_"))
        return f"`{renamed.get(name, name)}`"

    return re.sub("|".join([*map(re.escape, literals), _FLAG_PATTERN]), replace_match, message)


def use_parameter_names[**P, R](**renamed: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator that applies `replace_flags` to an `InpaintError`, which keeps its type."""

    def decorate_function(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            except InpaintError as error:
                error.args = (replace_flags(str(error), [*args, *kwargs.values()], **renamed),)
                raise

        return call_function

    return decorate_function
