"""Opens the dataset that a `--data` argument names."""

from collections.abc import Callable, Mapping
from pathlib import Path

from pgdg_inpaint.core.dataset_names import TERMS
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import HubName
from pgdg_inpaint.datasets.image_dataset import ImageDataset, Split
from pgdg_inpaint.datasets.image_directory import open_directory

SAMPLE_DIRECTORY = Path(__file__).parent / "sample"


def is_hub_dataset(data: str) -> bool:
    """Whether opening `data` may download. This itself uses no network."""
    return data in TERMS or (not Path(data).exists() and HubName.parse_unless_local_path(data) is not None)


def check_dataset_exists(data: str) -> None:
    """Reject `data` unless it is a directory or a dataset name. This uses no network."""
    if not (data == "sample" or is_hub_dataset(data) or (data and Path(data).is_dir())):
        raise InpaintError(
            f"{data} is not a directory. Pass a directory of images, {', '.join(TERMS)}, sample "
            "or a Hub dataset (owner/name)."
        )


def open_dataset(
    data: str,
    split: Split,
    *,
    log: Callable[[str], None] = lambda line: None,
    repositories: Mapping[str, str] | None = None,
) -> ImageDataset:
    """One split of `celeba-hq`, `places2`, `sample`, a directory or a Hub dataset, downloaded if necessary.

    `all` is what a benchmark evaluates: a whole directory, or the validation split of a Hub dataset.
    `train` also downloads the validation images, and never contains one. `validation` is empty if there is
    only one image. `log` receives messages for the user, such as the size and license of a download.
    `repositories` overrides entries of `dataset_names.REPOSITORIES`.
    """
    check_dataset_exists(data)
    if data == "sample":
        return open_directory(SAMPLE_DIRECTORY, split, log)
    if is_hub_dataset(data):
        from pgdg_inpaint.datasets.hub_splits import HubSplitLoader

        return HubSplitLoader(data, split == "train", log, repositories or {}).open_split()
    return open_directory(Path(data), split, log)
