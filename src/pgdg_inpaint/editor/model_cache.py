"""The inpainting models that the page can choose from."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pgdg_inpaint.core.errors import InpaintError

if TYPE_CHECKING:
    from pgdg_inpaint.inpainter import Inpainter


class ModelCache:
    """Offers `initial_model` and the bundled models. A page cannot name any other file or repository."""

    def __init__(self, initial_model: str, device: str) -> None:
        from pgdg_inpaint.checkpoints.resolution import list_bundled_models

        bundled_models = list_bundled_models()
        self.is_bundled = initial_model in bundled_models
        if not self.is_bundled and Path(initial_model).exists():
            initial_model = str(Path(initial_model).absolute())  # the displayed command runs anywhere
        self.names = list(dict.fromkeys([initial_model, *bundled_models]))
        self.device = device
        self._inpainters: dict[str, Inpainter] = {}
        self._lock = threading.Lock()

    def load_inpainter(self, name: str) -> "Inpainter":
        if name not in self.names:
            raise InpaintError(f"Expected model to be one of {', '.join(self.names)}, got {name!r}.")
        with self._lock:
            if name not in self._inpainters:
                from pgdg_inpaint.inpainter import Inpainter

                self._inpainters[name] = Inpainter(name, device=self.device)
            return self._inpainters[name]

    def warm_up(self, name: str) -> None:
        """Load a model and run it once, because the first inference also allocates and imports."""
        if name not in self._inpainters:
            from pgdg_inpaint.pipeline.face_search import NoFaceError

            mask = np.pad(np.ones((24, 24), bool), 20)
            with suppress(NoFaceError):  # the blank input has no face
                self.load_inpainter(name).predict_regions(np.zeros((*mask.shape, 3), np.uint8), mask)
