"""Hugging Face Hub repository names, and conversion of Hub errors to one-line messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError

_COMPONENT_PATTERN = r"\w([\w.-]*\w)?"
_NAME_PATTERN = re.compile(
    rf"(?P<repository>{_COMPONENT_PATTERN}/{_COMPONENT_PATTERN})"
    rf"(:(?P<config>{_COMPONENT_PATTERN}))?"
    rf"(@(?P<revision>{_COMPONENT_PATTERN}(/{_COMPONENT_PATTERN})*))?",
    re.ASCII,
)


@dataclass(frozen=True)
class HubName:
    """`owner/name[:config][@revision]`. Only a dataset has configs."""

    repository: str
    config: str | None = None
    revision: str | None = None

    @staticmethod
    def parse(text: str) -> "HubName | None":
        match = _NAME_PATTERN.fullmatch(text)
        return HubName(**match.groupdict()) if match else None

    @staticmethod
    def parse_unless_local_path(text: str) -> "HubName | None":
        """Like `parse`, but None for a mistyped local path, such as `runs/typo` if `runs` exists."""
        name = HubName.parse(text)
        return None if name is None or (name.revision is None and Path(text).parent.is_dir()) else name

    def __str__(self) -> str:
        config = f":{self.config}" if self.config else ""
        revision = f"@{self.revision}" if self.revision else ""
        return self.repository + config + revision


def get_first_line(error: BaseException) -> str:
    """Return the first line of the message of `error`, without a trailing period."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(". ")


@contextmanager
def wrap_hub_errors(name: HubName, *, offline_hint: str, alias: str | None = None) -> Iterator[None]:
    """Turn failed requests about `name` into an InpaintError.

    `offline_hint` is shown for a failed connection. `alias` is the built-in dataset name that the user gave,
    if `name` is its repository.
    """
    from huggingface_hub import errors
    from huggingface_hub.utils import httpx

    subject = f"{alias} (repository {name})" if alias else str(name)
    name_hint = "Pass a copy of its images with --data DIRECTORY" if alias else "Check the name"
    try:
        yield
    except errors.HFValidationError as error:
        raise InpaintError(
            f"{subject} is not a name that the Hub allows: {get_first_line(error)}."
        ) from error
    except errors.GatedRepoError as error:
        raise InpaintError(
            f"{subject} is gated. Ask for access on its Hub page, then sign in with `hf auth login`."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise InpaintError(
            f"{subject} is not on the Hub, or is private. {name_hint}, or sign in with `hf auth login`."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InpaintError(
            f"{name.repository} has no revision {name.revision}. Specify a branch, a tag or a commit."
        ) from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        reason = " ".join((error.server_message or error.response.reason_phrase).split())
        hint = (
            f"{name_hint}, or check your token with `hf auth whoami`."
            if status in (401, 403)
            else offline_hint
        )
        raise InpaintError(f"The Hub returned HTTP {status} ({reason}) for {subject}. {hint}") from error
    except (httpx.TransportError, ConnectionError, errors.LocalEntryNotFoundError) as error:
        raise InpaintError(f"The Hub cannot be reached for {subject}. {offline_hint}") from error
    # hf_xet reports failed transfers as RuntimeError and as subclasses of OSError without an errno.
    except (RuntimeError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise InpaintError(
            f"The transfer of {subject} failed: {get_first_line(error)}. {offline_hint}"
        ) from error
