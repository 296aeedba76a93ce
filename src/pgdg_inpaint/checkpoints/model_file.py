"""The model file: one safetensors file with weights, an ONNX graph, the network config and metadata."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pgdg_inpaint.checkpoints.migrations import ORIGINAL_FINGERPRINTS, migrate_keys
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.filesystem import atomic_write

FORMAT = "pgdg-inpaint"
FORMAT_VERSION = 2
MODEL_FILE_NAME = "model.safetensors"
"""The file name in a run directory and in a Hub repository."""
EXTERNAL_SUFFIXES = (".onnx", ".pth", ".pt", ".ckpt")
"""The suffixes of external models, besides `.safetensors`."""
WEIGHTS_LOCATION = "#weights"
"""The graph's external data location. It is not a file: initializers are bound from the model's tensors."""
_GRAPH_TENSOR_NAME = "onnx_graph"
# ONNX marks external data by an entry with the key `location` (field 1) and the path as its value (field 2).
# Protobuf stores a string contiguously, so this pattern matches every encoding of that key.
_EXTERNAL_FILE_PATTERN = re.compile(rb"location(?!\x12\x08" + WEIGHTS_LOCATION.encode() + rb")")
# Larger tensors are kernels, which are stored as float16. Normalization statistics could overflow it.
_MAX_FLOAT32_ELEMENT_COUNT = 2048

Weights = Mapping[str, NDArray[np.float32]]


class CorruptModelError(InpaintError):
    """Its one argument is the path of the file."""

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged or is not a model file. Download or copy it again."


class ExternalModelError(InpaintError):
    """The file may be an external model. Its one argument is the path of the file."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is not a {FORMAT} model. Pass a file that `{FORMAT} train` wrote: "
            "ONNX files and state dicts work only with fill, bench and models."
        )


@dataclass(frozen=True)
class ModelFile:
    path: Path
    settings: dict[str, Any]
    """The `NetworkConfig` as JSON."""
    metadata: ModelMetadata
    graph: bytes
    """The serialized ONNX graph, without weights."""
    weights: Weights

    @property
    def parameters(self) -> int:
        """The parameter count, without normalization statistics."""
        return sum(array.size for name, array in self.weights.items() if ".running_" not in name)

    @property
    def face_input_size(self) -> int | None:
        return self.metadata.face_input_size

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the graph, the weights and any face mode override."""
        digest = hashlib.sha256(self.graph)
        for name in sorted(self.weights):
            digest.update(self.weights[name].data)
        if self.metadata.overrides_face_mode:
            digest.update(b"face_mode")
        fingerprint = digest.hexdigest()[:16]
        return ORIGINAL_FINGERPRINTS.get(fingerprint, fingerprint)


def write_model(model: ModelFile) -> None:
    tensors: dict[str, NDArray[Any]] = {
        name: np.ascontiguousarray(
            array, np.float16 if array.size > _MAX_FLOAT32_ELEMENT_COUNT else np.float32
        )
        for name, array in model.weights.items()
    }
    tensors[_GRAPH_TENSOR_NAME] = np.frombuffer(model.graph, np.uint8)
    header = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "settings": json.dumps(model.settings),
        "card": json.dumps(model.metadata.to_dict()),
    }
    header["checksum"] = _compute_checksum(tensors, header)
    with atomic_write(model.path, durable=True) as temporary_path:
        temporary_path.write_bytes(save(tensors, header))


def read_model(path: Path) -> ModelFile:
    """Load and validate an untrusted file. It executes no code from the file and reads no other file."""
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_format(path, header)
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        if "checksum" in header and header.pop("checksum") != _compute_checksum(tensors, header):
            raise InpaintError(f"{path} is damaged: its checksum does not match. Download or copy it again.")
        graph = tensors.pop(_GRAPH_TENSOR_NAME).tobytes()
        network_config = migrate_keys(dict(json.loads(header["settings"])), "network.")
        metadata = ModelMetadata.from_dict(dict(json.loads(header["card"])))
        # Popping frees each stored tensor, so that the next conversion can reuse its memory.
        weights = {name: _decode_weight(tensors.pop(name)) for name in list(tensors)}
    except InpaintError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        if isinstance(error, SafetensorError) and path.suffix.lower() in EXTERNAL_SUFFIXES:
            raise ExternalModelError(path) from None
        raise CorruptModelError(path) from error
    if _EXTERNAL_FILE_PATTERN.search(graph):
        raise InpaintError(f"{path} has a graph that refers to other files, which is not allowed.")
    return ModelFile(path, network_config, metadata, graph, weights)


def _decode_weight(tensor: NDArray[Any]) -> NDArray[np.float32]:
    """Convert a stored tensor to float32. Raises ValueError if it has a NaN or an infinity."""
    if tensor.dtype == np.float16 and tensor.size > _MAX_FLOAT32_ELEMENT_COUNT:
        # OpenCV converts with SIMD: bit-identical to `astype`, and several times as fast.
        tensor = cv2.multiply(tensor.reshape(1, -1), (1.0,), dtype=cv2.CV_32F).reshape(tensor.shape)
    weight = tensor.astype(np.float32, copy=False)
    if not np.isfinite(weight).all():  # Cheap here, while the tensor is in the CPU cache.
        raise ValueError("a weight is not finite")
    return weight


def _compute_checksum(tensors: Mapping[str, NDArray[Any]], header: Mapping[str, str]) -> str:
    """XXH3-64 of the header and of each tensor's name, dtype, shape and bytes. The graph is a tensor."""
    layout = {name: (array.dtype.str, array.shape) for name, array in tensors.items()}
    digest = xxhash.xxh3_64(json.dumps([header, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _check_format(path: Path, header: Mapping[str, str]) -> None:
    if header.get("format") != FORMAT:
        raise ExternalModelError(path)
    if (version := int(header["format_version"])) > FORMAT_VERSION:
        raise InpaintError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            f"Upgrade {FORMAT}."
        )


def build_standalone_onnx(model: ModelFile) -> bytes:
    """The serialized ONNX graph with its weights embedded."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        proto = onnx.load_from_string(model.graph)
        for tensor in proto.graph.initializer:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor.CopyFrom(onnx.numpy_helper.from_array(model.weights[tensor.name], tensor.name))
    except (DecodeError, KeyError) as error:
        raise CorruptModelError(model.path) from error
    return bytes(proto.SerializeToString())
