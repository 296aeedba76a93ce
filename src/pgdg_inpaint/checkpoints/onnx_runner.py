"""CPU inference with ONNX Runtime, whose start-up time is far shorter than torch's."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from pgdg_inpaint.checkpoints.model_file import CorruptModelError, ModelFile
from pgdg_inpaint.core.types import FloatRgb, Mask

# Each of these passes resolves the generator's graph again, which delays start-up, and saves no latency.
_SKIPPED_OPTIMIZERS = (
    "CommonSubexpressionElimination",
    "ConstantSharing",
    "ConvActivationFusion",
    "GatherSliceToSplitFusion",
    "GatherToSliceFusion",
    "MatMulScaleFusion",
    "MatmulTransposeFusion",
    "TransposeOptimizer",
)


def bind_weights(
    graph: bytes, names: Iterable[str], get_array: Callable[[str], NDArray[np.float32]]
) -> dict[str, onnxruntime.OrtValue]:
    """Return the `weights` of `create_session`: those of `names` that `graph` refers to."""
    # Protobuf prefixes a string with its length, so no suffix of a longer name matches.
    used_names = (name for name in names if f"{len(name):c}{name}".encode() in graph)
    return {name: onnxruntime.OrtValue.ortvalue_from_numpy(get_array(name)) for name in used_names}


def create_session(
    graph: bytes,
    thread_count: int,
    weights: Mapping[str, onnxruntime.OrtValue] | None = None,
    skipped_optimizers: Collection[str] = (),
) -> onnxruntime.InferenceSession:
    """`weights` are the external initializers of `graph`, and must outlive the session."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4
    # A preplanned buffer for each input shape adds 100 MB to a directory job, and saves no time.
    options.enable_mem_pattern = False
    # Threads that spin after a call would compete with texture transfer for the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # No file exists under this path, so a missing initializer is never loaded from disk.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    # Validation covers only the protobuf format, so ONNX Runtime must not detect another.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    if weights:
        options.add_external_initializers(list(weights), list(weights.values()))
    return onnxruntime.InferenceSession(
        graph,
        options,
        ["CPUExecutionProvider"],
        enable_fallback=False,
        disabled_optimizers=set(skipped_optimizers),
    )


class OnnxRunner:
    """Inpaints one image per call. Calls from several threads run concurrently."""

    def __init__(self, model: ModelFile, thread_count: int) -> None:
        self._weights = bind_weights(model.graph, model.weights, model.weights.__getitem__)
        try:
            self._session = create_session(model.graph, thread_count, self._weights, _SKIPPED_OPTIMIZERS)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise CorruptModelError(model.path) from error

    def __call__(self, image: FloatRgb, mask: Mask) -> FloatRgb:
        inputs = {"image": image.transpose(2, 0, 1)[None], "hole": mask[None, None].astype(np.float32)}
        return np.ascontiguousarray(self._session.run(None, inputs)[0][0].transpose(1, 2, 0))
