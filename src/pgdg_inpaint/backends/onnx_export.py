"""Traces a torch module into an ONNX graph whose weights are bound when it is loaded."""

import io
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import onnxruntime
import torch

from pgdg_inpaint.checkpoints.model_file import WEIGHTS_LOCATION

_OPSET = 18


def export_graph(
    module: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
) -> onnx.ModelProto:
    """Return the graph of `module`. Its weights are external initializers with their `state_dict` names."""
    traced_graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            traced_graph,  # type: ignore[arg-type]
            dynamo=False,  # See the bound on torch in pyproject.toml.
            export_params=False,
            keep_initializers_as_inputs=True,  # Otherwise initializers with equal values are merged.
            do_constant_folding=False,
            opset_version=_OPSET,
            input_names=list(inputs),
            output_names=output_names,
            dynamic_axes=dynamic_axes,
        )
    proto = _optimize_graph(traced_graph.getvalue())
    graph = proto.graph
    for weight in graph.input[len(inputs) :]:
        tensor = graph.initializer.add(
            name=weight.name,
            data_type=onnx.TensorProto.FLOAT,
            dims=[dimension.dim_value for dimension in weight.type.tensor_type.shape.dim],
            data_location=onnx.TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value=WEIGHTS_LOCATION)
    del graph.input[len(inputs) :]
    return proto


def _optimize_graph(traced_graph: bytes) -> onnx.ModelProto:
    """Apply basic graph optimizations once, not on every load. They halve the nodes and add no custom op."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "graph.onnx"))
        onnxruntime.InferenceSession(traced_graph, options, ["CPUExecutionProvider"])
        proto = onnx.load(options.optimized_model_filepath)
    del proto.opset_import[:]
    proto.opset_import.add(version=_OPSET)
    del proto.graph.value_info[:]
    return proto
