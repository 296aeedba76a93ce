"""Deterministic selection of validation images, from a 64-bit key per image."""

import hashlib

import numpy as np
from numpy.typing import NDArray

_IMAGES_PER_VALIDATION_IMAGE = 20
_MAX_VALIDATION_COUNT = 1000


def compute_key(content: bytes) -> int:
    """A uniformly distributed 64-bit hash that is the same on every machine."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big")


def select_validation_keys(keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """True for about one image in 20: at least one, at most 1,000, and never all.

    The lowest keys are chosen, so adding images cannot move a training image into validation.
    Images with equal keys are in the same split.
    """
    unique_keys = np.unique(keys)
    if len(unique_keys) < 2:
        return np.zeros(len(keys), bool)
    count = np.count_nonzero(unique_keys < 2**64 // _IMAGES_PER_VALIDATION_IMAGE)
    return keys < unique_keys[np.clip(count, 1, min(_MAX_VALIDATION_COUNT, len(unique_keys) - 1))]
