"""Runs a network at another size than that of its input."""

import cv2
import numpy as np

from pgdg_inpaint.core.types import FloatRgb, Mask, Network


def run_resized(network: Network, image: FloatRgb, mask: Mask, factor: float) -> FloatRgb:
    """Run `network` on its input resized by `factor`, and resize the result back."""
    if factor == 1:
        return network(image, mask)
    size = [max(round(factor * length), 1) for length in mask.shape[::-1]]
    forward, backward = (
        (cv2.INTER_AREA, cv2.INTER_CUBIC) if factor < 1 else (cv2.INTER_LINEAR, cv2.INTER_AREA)
    )
    # The same filter for both, so that every pixel that a masked pixel contributes to is masked.
    resized, coverage = (
        np.asarray(cv2.resize(array, size, interpolation=forward), np.float32)
        for array in (image, mask.astype(np.float32))
    )
    inpainted = cv2.resize(network(resized, coverage > 0), mask.shape[::-1], interpolation=backward)
    return np.where(mask[..., None], inpainted, image)


def run_padded(network: Network, image: FloatRgb, mask: Mask, shape: tuple[int, int]) -> FloatRgb:
    """Run `network` on its input mirror-padded to `shape` (height, width), and crop the result."""
    height, width = mask.shape
    padding = [(0, shape[0] - height), (0, shape[1] - width)]
    output = network(np.pad(image, [*padding, (0, 0)], "symmetric"), np.pad(mask, padding, "symmetric"))
    return output[:height, :width]
