"""The manifest of a Hub dataset at one commit: its shards, with the split and the files of each."""

from itertools import batched
from pathlib import PurePosixPath

from huggingface_hub import HfApi, RepoFile
from huggingface_hub.errors import LocalEntryNotFoundError
from pydantic import BaseModel

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import HubName, get_first_line

_SUPPORTED_FORMATS = ("parquet", "arrow", "webdataset", "imagefolder")
_MAX_FILES_PER_SHARD = 500


class Shard(BaseModel):
    """The unit of download and storage: one table file, one archive, or a group of image files."""

    split: str
    files: list[str]
    size: int


class Manifest(BaseModel):
    commit: str
    license: str | None
    format: str
    shards: list[Shard]


def fetch_manifest(name: HubName) -> Manifest:
    """Query the Hub for the manifest. No image is downloaded."""
    api = HfApi()
    info = api.dataset_info(name.repository, revision=name.revision)
    assert info.sha is not None
    if info.gated:
        api.auth_check(name.repository, repo_type="dataset")
    file_format, splits = _find_splits(name, info.sha)
    tree = api.list_repo_tree(name.repository, repo_type="dataset", revision=info.sha, recursive=True)
    sizes = {entry.path: entry.size for entry in tree if isinstance(entry, RepoFile)}

    shards = []
    for split, urls in splits.items():
        files = [url.partition(f"@{info.sha}/")[2] for url in urls]
        if not sizes.keys() >= set(files):
            raise InpaintError(f"{name} stores its images outside its repository. Pass them as a directory.")
        for group in _group_files(files, file_format):
            shards.append(Shard(split=split, files=group, size=sum(sizes[file] for file in group)))

    licenses = info.card_data.get("license") if info.card_data else None
    license_name = ", ".join(licenses) if isinstance(licenses, list) else licenses
    return Manifest(commit=info.sha, license=license_name, format=file_format, shards=shards)


def _find_splits(name: HubName, commit: str) -> tuple[str, dict[str, list[str]]]:
    """The format and each split's files, which `datasets` infers from the card or the file names."""
    import datasets

    uri = f"hf://datasets/{name.repository}"  # A bare name would select a local directory of that name.
    try:
        builder = datasets.load_dataset_builder(uri, name.config, revision=commit)
    except LocalEntryNotFoundError:  # This FileNotFoundError means that the network is unreachable.
        raise
    except (FileNotFoundError, RuntimeError, ValueError) as error:
        if isinstance(error, ValueError):
            _check_config(name, datasets.get_dataset_config_names(uri, revision=commit))
        raise InpaintError(f"{name} is not an image dataset: {get_first_line(error)}.") from error
    if builder.name not in _SUPPORTED_FORMATS:
        raise InpaintError(f"{name} contains {builder.name} files, not images. Pass an image dataset.")
    return builder.name, {str(split): list(files) for split, files in builder.config.data_files.items()}


def _check_config(name: HubName, configs: list[str]) -> None:
    if name.config not in configs and (name.config or len(configs) > 1):
        raise InpaintError(
            f"{name} does not name one of its configs ({', '.join(configs)}). "
            f"Choose one, as in {name.repository}:{configs[0]}."
        )


def _group_files(files: list[str], file_format: str) -> list[list[str]]:
    if file_format != "imagefolder":
        return [[file] for file in files]
    archives = [[file] for file in files if file.endswith(".zip")]
    image_files = [
        file for file in files if not file.endswith(".zip") and PurePosixPath(file).stem != "metadata"
    ]
    return archives + [list(group) for group in batched(image_files, _MAX_FILES_PER_SHARD)]
