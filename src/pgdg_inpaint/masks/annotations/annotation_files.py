"""Read annotation files as text or as typed JSON."""

import json
import os
import re
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from pgdg_inpaint.core.errors import InpaintError

MAX_BYTES = 8_000_000_000
_EXCERPT_LENGTH = 20

JsonFields = dict[str, msgspec.Raw]
"""The top-level fields of a JSON object, not yet decoded."""


def get_absolute_path(path: Path) -> Path:
    """Remove `..`, but keep symbolic links, whose names identify a dataset's directories."""
    return Path(os.path.normpath(path.absolute()))


def read_utf8(path: Path) -> bytes:
    """Return the contents of a UTF-8, UTF-16 or UTF-32 file as UTF-8, without a byte order mark."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InpaintError(f"{path} exceeds the size limit of {MAX_BYTES // 10**9} GB. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise InpaintError(f"{path} cannot be read: {error.strerror}.") from error
    encoding = json.detect_encoding(data)
    return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_utf8(path).decode(errors="replace").splitlines()]


def read_json_fields(path: Path) -> JsonFields:
    """The result is empty if the top-level value is an array."""
    value = decode_json(read_utf8(path), JsonFields | list[msgspec.Raw], str(path))
    return value if isinstance(value, dict) else {}


def decode_json(data: bytes | msgspec.Raw, value_type: Any, name: str) -> Any:
    """Decode `data` to `value_type`, accepting numbers in strings. `name` is the subject of an error."""
    try:
        return msgspec.json.decode(data, type=value_type, strict=False)
    except msgspec.ValidationError as error:
        raise InpaintError(f"{name} has an invalid value: {error}.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        if match := re.search(r"\(byte (\d+)\)", cause):
            excerpt = bytes(memoryview(data)[int(match[1]) :][:_EXCERPT_LENGTH]).decode(errors="replace")
            cause += f" at {' '.join(excerpt.split())!r}"
        raise InpaintError(f"{name} is not valid JSON: {cause}.") from error
    except UnicodeDecodeError as error:
        raise InpaintError(f"{name} has text that is not UTF-8. Save it as UTF-8.") from error


def compute_digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(values))
