"""Loads and runs an external ONNX model."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from pgdg_inpaint.checkpoints.external_model import ExternalModel
from pgdg_inpaint.checkpoints.model_file import CorruptModelError
from pgdg_inpaint.checkpoints.onnx_runner import create_session
from pgdg_inpaint.checkpoints.onnx_signatures import SIGNATURES, Signature, TensorSpec
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import get_first_line
from pgdg_inpaint.core.resizing import run_padded, run_resized
from pgdg_inpaint.core.types import FloatRgb, Mask, Network

_STANDARD_DOMAINS = ("", "ai.onnx")
_MAX_FIXED_SIZE = 4096
_PROBE_SHAPE, _PROBE_VALUE = (64, 64), 0.25


class OnnxModel(ExternalModel):
    """An untrusted ONNX file with one of `SIGNATURES`."""

    supports_gpu = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._serialized_model = path.read_bytes()
        graph = _parse_graph(path, self._serialized_model)
        self._signature, self._inputs = _match_signature(path, graph)
        self.architecture = f"{self._signature.architecture} (ONNX)"
        self.parameters = sum(math.prod(tensor.dims) for tensor in graph.initializer)
        height, width = self._inputs[0].shape[2:]
        self._fixed_shape = (height, width) if height and width else self._signature.default_shape
        if self._fixed_shape and max(self._fixed_shape) > _MAX_FIXED_SIZE:
            raise InpaintError(f"{path} has a {width}x{height} input. Expected at most {_MAX_FIXED_SIZE} px.")

    def create_runner(self, device: str, thread_count: int) -> Network:
        try:
            session = create_session(self._serialized_model, thread_count)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InpaintError(f"ONNX Runtime cannot load {self.path}: {get_first_line(error)}.") from error

        def run_graph(image: FloatRgb, mask: Mask) -> FloatRgb:
            inputs = {
                spec.name: np.atleast_3d(array).transpose(2, 0, 1)[None].astype(spec.dtype, order="C")
                for spec, array in zip(self._inputs, self._signature.encode_inputs(image, mask), strict=True)
            }
            try:
                output = session.run(None, inputs)[0]
            except Exception as error:
                raise InpaintError(
                    f"ONNX Runtime cannot run {self.path}: {get_first_line(error)}."
                ) from error
            if output.shape != (expected_shape := (1, 3, *mask.shape)):
                raise InpaintError(f"{self.path} returned shape {output.shape}. Expected {expected_shape}.")
            return np.ascontiguousarray(output[0].transpose(1, 2, 0), np.float32)

        black, white = self._probe_output_range(run_graph)
        network = partial(
            self._run_masked, lambda image, mask: (run_graph(image, mask) - black) / (white - black)
        )
        return partial(self._run_any_size, network)

    def _run_any_size(self, network: Network, image: FloatRgb, mask: Mask) -> FloatRgb:
        """Pad to the size divisor, or scale to fit the fixed size and pad the remainder."""
        height, width = mask.shape
        if shape := self._fixed_shape:
            factor = min(shape[0] / height, shape[1] / width)
            return run_resized(partial(run_padded, network, shape=shape), image, mask, factor)
        divisor = self._signature.size_divisor
        return run_padded(network, image, mask, (height + -height % divisor, width + -width % divisor))

    def _probe_output_range(self, run_graph: Network) -> tuple[int, int]:
        """Inpaint a dark gray image, unless the signature alone determines the output range."""
        ranges = self._signature.output_ranges
        if len(ranges) == 1 and ranges[0][0] == 0:
            return ranges[0]
        mask = np.zeros(self._fixed_shape or _PROBE_SHAPE, bool)
        mask[8:16, 8:16] = True
        output = run_graph(np.dstack([~mask] * 3).astype(np.float32) * _PROBE_VALUE, mask)
        for black, white in ranges:
            # The factor allows overshoot. In a signed range dark gray is negative, which excludes
            # other architectures with one 4-channel input.
            if output.max() <= 4 * white and (black == 0 or output.min() < 0):
                return black, white
        raise InpaintError(
            f"{self.path} has the inputs of {self.architecture}, but returned {output.min():g} to "
            f"{output.max():g} for a dark gray image. Expected an output range of "
            f"{' or '.join(f'{black} to {white}' for black, white in ranges)}."
        )


def _parse_graph(path: Path, serialized_model: bytes) -> onnx.GraphProto:
    """Reject external data and custom operators anywhere in the model, including subgraphs and functions."""
    try:
        model = onnx.load_from_string(serialized_model)
    except DecodeError as error:
        raise CorruptModelError(path) from error
    if not model.graph.output:
        raise CorruptModelError(path)
    for message in _iter_messages(model):
        if isinstance(message, onnx.TensorProto) and message.data_location == onnx.TensorProto.EXTERNAL:
            raise InpaintError(f"{path} has external data, which is not allowed. Save it as one file.")
        if isinstance(message, onnx.NodeProto) and message.domain not in _STANDARD_DOMAINS:
            raise InpaintError(
                f"{path} uses the custom operator {message.op_type!r} of domain {message.domain!r}. "
                "Only standard ONNX operators are allowed."
            )
    return model.graph


def _iter_messages(message: Message) -> Iterator[Message]:
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type and field.is_repeated:
            for child in getattr(message, field.name):
                yield from _iter_messages(child)
        elif field.message_type and message.HasField(field.name):
            yield from _iter_messages(getattr(message, field.name))


def _match_signature(path: Path, graph: onnx.GraphProto) -> tuple[Signature, list[TensorSpec]]:
    # Some exporters also list the weights as inputs.
    weight_names = {tensor.name for tensor in graph.initializer}
    inputs = [_read_tensor_spec(value) for value in graph.input if value.name not in weight_names]
    outputs = [_read_tensor_spec(value) for value in graph.output]
    for signature in SIGNATURES:
        if (ordered_inputs := signature.match_inputs(inputs)) and outputs[0].dtype == signature.dtype:
            return signature, ordered_inputs
    found = " ".join(f"{', '.join(map(str, inputs))} -> {', '.join(map(str, outputs))}".split())
    raise InpaintError(
        f"{path} has an unknown ONNX signature: {found}. Supported: {'; '.join(map(str, SIGNATURES))}."
    )


def _read_tensor_spec(value: onnx.ValueInfoProto) -> TensorSpec:
    tensor_type = value.type.tensor_type
    is_known_dtype = tensor_type.elem_type in onnx.helper.get_all_tensor_dtypes()
    return TensorSpec(
        value.name,
        onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type).name if is_known_dtype else "unknown",
        tuple(
            dimension.dim_value if dimension.dim_value > 0 else None for dimension in tensor_type.shape.dim
        ),
    )
