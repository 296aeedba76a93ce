"""The Hub repositories and license terms of the paper's datasets."""

from collections.abc import Mapping
from typing import Any

from pgdg_inpaint.core.hub import HubName

REPOSITORIES = {
    "celeba-hq": "korexyz/celeba-hq-256x256",
    "places2": "ljnlonoljpiljm/places365-256px",
    "places2-validation": "dpdl-benchmark/Places365-Validation",
}

TERMS = {
    "celeba-hq": "CelebA-HQ is for non-commercial research only. Do not redistribute its images.",
    "places2": "Places2 is for non-commercial research and education only. Do not redistribute its images.",
}


def normalize_dataset_name(name: str) -> str:
    """Return the canonical name of a dataset: a key of TERMS, a bare repository ID, or `name` itself."""
    if (hub_name := HubName.parse(name)) is None:
        return name
    repository = hub_name.repository.lower()
    keys = (
        key.removesuffix("-validation") for key, value in REPOSITORIES.items() if value.lower() == repository
    )
    return next(keys, repository)


def get_source_name(dataset: Mapping[str, Any]) -> str:
    """Return the canonical name of the source of `dataset`, an entry of a model's training metadata."""
    return normalize_dataset_name(str(dataset.get("derived_from") or dataset["name"]))


def is_face_dataset(dataset: Mapping[str, Any]) -> bool:
    return get_source_name(dataset) == "celeba-hq"
