"""Runs the selection networks on the CPU without torch, whose imports take longer than a selection.

The graphs are bundled without weights, by `scripts/export_selection_graphs.py`.
"""

import gzip
import threading
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from onnxruntime import InferenceSession, OrtValue
from safetensors import SafetensorError, safe_open

from pgdg_inpaint.checkpoints.onnx_runner import bind_weights, create_session
from pgdg_inpaint.segmentation.pretrained import WEIGHTS_FILE_NAME, create_cache_error

_GRAPH_DIRECTORY = Path(__file__).parent / "graphs"


def get_graph_path(name: str) -> Path:
    return _GRAPH_DIRECTORY / f"{name}.onnx.gz"


class OnnxNetworks:
    """Runs the graphs of one pretrained model, each loaded on first use."""

    def __init__(self, directory: Path, thread_count: int) -> None:
        self.directory, self._thread_count = directory, thread_count
        self._sessions: dict[str, InferenceSession] = {}
        self._weights: list[dict[str, OrtValue]] = []
        self._lock = threading.Lock()

    def run_network(self, name: str, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        with self._lock:
            if name not in self._sessions:
                self._sessions[name] = self._load_session(name)
        session = self._sessions[name]
        input_names = (spec.name for spec in session.get_inputs())
        return list(session.run(None, dict(zip(input_names, inputs, strict=True))))

    def _load_session(self, name: str) -> InferenceSession:
        graph = gzip.decompress(get_graph_path(name).read_bytes())
        try:
            with safe_open(self.directory / WEIGHTS_FILE_NAME, "numpy") as file:
                weights = bind_weights(graph, file.offset_keys(), file.get_tensor)
        except (OSError, SafetensorError) as error:
            raise create_cache_error(self.directory, error) from error
        self._weights.append(weights)
        # Folding would copy each matrix to transpose it. Only DETR gains, by its batch normalizations.
        skipped_optimizers = () if name == "detect_detr_objects" else ("ConstantFolding",)
        return create_session(graph, self._thread_count, weights, skipped_optimizers)
