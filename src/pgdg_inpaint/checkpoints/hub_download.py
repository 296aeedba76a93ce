"""Downloads models from the Hub, and lists those in its cache."""

from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_download, scan_cache_dir, try_to_load_from_cache
from huggingface_hub.errors import CacheNotFound, RemoteEntryNotFoundError, SafetensorsParsingError

from pgdg_inpaint.checkpoints.model_file import FORMAT, MODEL_FILE_NAME, ModelFile, read_model
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import HubName, wrap_hub_errors


def download_model(name: HubName) -> Path:
    """The path of the revision's latest model file, or of the cached file if the Hub is unreachable."""
    with wrap_hub_errors(name, offline_hint="Try again online, or pass a model file."):
        cached_path = try_to_load_from_cache(name.repository, MODEL_FILE_NAME, revision=name.revision)
        if not isinstance(cached_path, str) and not contains_model(name):
            raise InpaintError(
                f"{name} contains no {FORMAT} model. Pass a repository that `{FORMAT} publish` wrote."
            )
        return Path(hf_hub_download(name.repository, MODEL_FILE_NAME, revision=name.revision))


def contains_model(name: HubName) -> bool:
    """Reads only the header: another program's weights have the same file name and may be gigabytes."""
    try:
        header = HfApi().parse_safetensors_file_metadata(
            name.repository, MODEL_FILE_NAME, revision=name.revision
        )
    except RemoteEntryNotFoundError:
        return False
    except SafetensorsParsingError as error:
        raise InpaintError(
            f"The {MODEL_FILE_NAME} of {name} is damaged. Its owner must upload it again."
        ) from error
    return header.metadata.get("format") == FORMAT


def iter_cached_models() -> Iterator[tuple[HubName, ModelFile]]:
    """Each model that is available offline, with a name that resolves to it."""
    try:
        repositories = scan_cache_dir().repos
    except CacheNotFound:
        return
    for repository in sorted(repositories, key=lambda repository: repository.repo_id):
        for revision in sorted(repository.revisions, key=lambda revision: -revision.last_modified):
            path = revision.snapshot_path / MODEL_FILE_NAME
            if repository.repo_type != "model" or not path.is_file():
                continue
            try:
                model = read_model(path)
            except InpaintError:  # The cache is shared with other programs.
                continue
            ref = None if "main" in revision.refs else min(revision.refs, default=revision.commit_hash)
            yield HubName(repository.repo_id, revision=ref), model
