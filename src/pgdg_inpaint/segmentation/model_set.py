"""The selection models, each loaded on first use."""

import threading
from collections.abc import Callable
from typing import Any

from pgdg_inpaint.core.cpu import count_usable_cores
from pgdg_inpaint.segmentation.detectors import ClosedSetDetector, OpenVocabularyDetector
from pgdg_inpaint.segmentation.networks import Networks, load_networks
from pgdg_inpaint.segmentation.pretrained import (
    DETR_MODEL,
    OWL_MODEL,
    SAM_MODEL,
    PretrainedModel,
    ProgressCallback,
)
from pgdg_inpaint.segmentation.sam import SamSegmenter


class ModelSet:
    def __init__(self, device: str, thread_count: int | None, on_progress: ProgressCallback | None) -> None:
        self._device, self._thread_count = device, thread_count or count_usable_cores()
        self._on_progress = on_progress
        self._models: dict[object, Any] = {}
        self._lock = threading.Lock()

    @property
    def segmenter(self) -> SamSegmenter:
        return self._load_once(SamSegmenter, SAM_MODEL)

    @property
    def closed_set_detector(self) -> ClosedSetDetector:
        return self._load_once(ClosedSetDetector, DETR_MODEL)

    @property
    def open_vocabulary_detector(self) -> OpenVocabularyDetector:
        return self._load_once(OpenVocabularyDetector, OWL_MODEL)

    def _load_once[Model](
        self, model_class: Callable[[Networks], Model], pretrained: PretrainedModel
    ) -> Model:
        if model_class not in self._models:  # A loaded model does not wait for another model's download.
            with self._lock:
                if model_class not in self._models:
                    networks = load_networks(pretrained, self._device, self._thread_count, self._on_progress)
                    self._models[model_class] = model_class(networks)
        return self._models[model_class]
