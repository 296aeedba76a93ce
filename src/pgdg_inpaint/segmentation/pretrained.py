"""Downloads the pretrained models. A cached model needs no network request."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from tqdm import tqdm

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import HubName, get_first_line, wrap_hub_errors

ProgressCallback = Callable[[str, int, int | None], None]
"""Receives a description, the completed bytes and the total bytes."""

WEIGHTS_FILE_NAME = "model.safetensors"
_PROBE_TIMEOUT_SECONDS = 10
_MAX_TIMEOUT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class PretrainedModel:
    repository: str
    revision: str
    """A commit hash, so that results do not change with the repository."""
    class_name: str
    """In transformers."""
    config_file_names: tuple[str, ...] = ("config.json",)


SAM_MODEL = PretrainedModel(
    "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5", "Sam2Model"
)
DETR_MODEL = PretrainedModel(
    "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", "DetrForObjectDetection"
)
OWL_MODEL = PretrainedModel(
    "google/owlvit-base-patch32",
    "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "OwlViTForObjectDetection",
    ("config.json", "vocab.json", "merges.txt"),
)


def fetch_snapshot(model: PretrainedModel, on_progress: ProgressCallback | None) -> Path:
    """Return the cache directory with the files of `model`, after downloading those that are missing."""
    file_names = (*model.config_file_names, WEIGHTS_FILE_NAME)
    paths = [try_to_load_from_cache(model.repository, name, revision=model.revision) for name in file_names]
    if all(isinstance(path, str) for path in paths):
        return Path(str(paths[0])).parent

    # A connection raises OverflowError if its timeout exceeds 2**31 milliseconds.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    hint = "Object selection downloads this model on first use: run it once while online."
    with wrap_hub_errors(HubName(model.repository), offline_hint=hint), silence_logger("huggingface_hub"):
        # This request fails at once when offline, whereas hf_hub_download retries with a backoff.
        url = hf_hub_url(model.repository, WEIGHTS_FILE_NAME, revision=model.revision)
        get_hf_file_metadata(url, timeout=_PROBE_TIMEOUT_SECONDS)
        for name in file_names:
            callback = on_progress if name == WEIGHTS_FILE_NAME else None
            progress_class = _create_progress_class(f"Downloading {model.repository}", callback)
            path = hf_hub_download(model.repository, name, revision=model.revision, tqdm_class=progress_class)
    return Path(path).parent


def create_cache_error(directory: Path, error: Exception) -> InpaintError:
    """Return the error for a file in the snapshot `directory` that cannot be read."""
    return InpaintError(
        f"The cached model cannot be loaded: {get_first_line(error)}. "
        f"Delete {directory.parents[1]} to download it again."
    )


def _create_progress_class(description: str, on_progress: ProgressCallback | None) -> type[tqdm]:
    class CallbackProgress(tqdm):
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if on_progress:
                on_progress(description, int(self.n), self.total)

        # With these two methods, a Xet download creates one instance instead of a second for network bytes.
        def update_transfer(self, byte_count: int) -> None:
            pass

        def set_transfer_postfix_str(self, text: str, refresh: bool = True) -> None:
            pass

    return CallbackProgress


@contextmanager
def silence_logger(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
