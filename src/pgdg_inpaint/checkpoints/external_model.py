"""The interface of an external model: an ONNX file or a state dict, as opposed to a `ModelFile`."""

import hashlib
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import FloatRgb, Mask, Network


class ExternalModel(ABC):
    """It has no training metadata, so its training data is unknown and it is never in face mode."""

    architecture: str
    parameters: int
    """The parameter count."""
    supports_gpu: bool
    face_input_size = None

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.fingerprint = hashlib.file_digest(file, "sha256").hexdigest()[:16]

    @abstractmethod
    def create_runner(self, device: str, thread_count: int) -> Network:
        """Return a thread-safe network that accepts any input size."""

    def _run_masked(self, network: Network, image: FloatRgb, mask: Mask) -> FloatRgb:
        """Run `network` with masked pixels zeroed, and composite its validated output into `image`."""
        output = network(np.where(mask[..., None], np.float32(0), image), mask)
        if not np.isfinite(output[mask]).all():
            raise InpaintError(f"{self.path} returned NaN or infinite values. Its weights may be damaged.")
        return np.where(mask[..., None], output.clip(0, 1), image)
