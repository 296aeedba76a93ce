"""The configuration of a benchmark run, and parsers for its command-line values."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.mask_directory import Ratio
from pgdg_inpaint.masks import Polarity

_NUMBER_PATTERN = r"\s*(\d+\.?\d*|\.\d+)\s*"


@dataclass(frozen=True)
class BenchmarkConfig:
    data: str = "sample"
    masks: str = "irregular"
    polarity: Polarity | None = None
    ratios: tuple[Ratio, ...] = ()
    size: int = 256
    native: bool = False
    """Evaluate at full resolution instead of at `size`."""
    holes: int = 4
    """Masks per image, at full resolution."""
    limit: int | None = None
    seed: int = 0
    models: tuple[str, ...] = ("scenes",)
    only: tuple[str, ...] = ()
    """Names or kinds of the methods to evaluate. Empty selects all."""
    results: dict[str, Path] = field(default_factory=dict)
    """The output directory of each external tool, by name."""
    lpips: Literal["vgg", "alex"] | None = "vgg"
    device: str = "auto"
    speed_sizes: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.native and (self.masks != "object" or self.ratios):
            raise InpaintError(
                "--native generates object-shaped masks of 100 to 600 px. "
                "Use it with --masks object and no --ratio."
            )

    def list_input_directories(self) -> list[Path]:
        directories = [Path(text) for text in (self.data, self.masks) if Path(text).is_dir()]
        return [*directories, *self.results.values()]


def parse_ratio(text: str) -> Ratio:
    """Parse a mask ratio range: `0.3-0.4` or `30-40%`."""
    if match := re.fullmatch(rf"{_NUMBER_PATTERN}%?-{_NUMBER_PATTERN}(%?)", text):
        low, high = (float(number) / (100 if match[3] else 1) for number in match.group(1, 2))
        if low < high <= 1:
            return low, high
    raise InpaintError(
        f"--ratio {text!r} is not a mask ratio range. Expected LOW-HIGH with "
        "0 <= LOW < HIGH <= 1, such as 0.3-0.4."
    )


def parse_external_results(texts: tuple[str, ...]) -> dict[str, Path]:
    """Parse `NAME=DIR` arguments. NAME becomes a directory name, so it must not contain a separator."""
    results: dict[str, Path] = {}
    for text in texts:
        name, _, directory = text.partition("=")
        if not directory or not name.isprintable() or not re.fullmatch(r"[^./\\][^/\\]{0,59}", name):
            raise InpaintError(
                f"--results {text!r} is not NAME=DIR where NAME is a directory name of 1 to 60 characters, "
                "such as lama=lama_out."
            )
        if name in results:
            raise InpaintError(f"--results repeats the name {name}. Use a unique name for each tool.")
        results[name] = Path(directory)
    return results


def sanitize_file_name(text: str) -> str:
    """Replace the characters of `text` that are not portable in a file name, and truncate it."""
    return re.sub(r"[^\w.-]+", "_", text)[:40].strip(".") or "_"
