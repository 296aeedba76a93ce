"""Write the bundled graphs of the selection networks, after a change to `segmentation/torch_networks.py`.

    python scripts/export_selection_graphs.py [NAME...]

It downloads the pretrained models. A graph refers to the tensors of its model's safetensors file by name.
"""

import gzip
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from pgdg_inpaint.backends.onnx_export import export_graph
from pgdg_inpaint.segmentation.onnx_networks import get_graph_path
from pgdg_inpaint.segmentation.pretrained import (
    DETR_MODEL,
    OWL_MODEL,
    SAM_MODEL,
    WEIGHTS_FILE_NAME,
    fetch_snapshot,
)
from pgdg_inpaint.segmentation.torch_networks import NETWORK_FUNCTIONS, TorchNetworks

# An input is its dtype and shape. A name in the shape is a dynamic axis.
AXIS_SIZES = {"side": 224, "height": 250, "width": 330, "fine": 56, "middle": 28, "coarse": 14, "count": 3}
SAM_PROMPT = [
    (torch.float32, (1, 32, "fine", "fine")),
    (torch.float32, (1, 64, "middle", "middle")),
    (torch.float32, (1, 256, "coarse", "coarse")),
    (torch.float32, (1, 256, "coarse", "coarse")),
    (torch.float32, ("count", 2)),
    (torch.int64, ("count",)),
]
GRAPHS = {
    "encode_sam_image": (SAM_MODEL, [(torch.uint8, ("side", "side", 3))]),
    "decode_sam_points": (SAM_MODEL, SAM_PROMPT),
    "decode_sam_box": (SAM_MODEL, SAM_PROMPT),
    "detect_detr_objects": (DETR_MODEL, [(torch.uint8, ("height", "width", 3))]),
    "encode_owl_regions": (OWL_MODEL, [(torch.uint8, (768, 768, 3))]),
    "score_owl_regions": (OWL_MODEL, [(torch.float32, (1, 576, 768)), (torch.int64, ("count",))]),
}


class FunctionModule(nn.Module):
    def __init__(self, function: Callable[..., tuple[Tensor, ...]], model: nn.Module) -> None:
        super().__init__()
        self.function, self.model = function, model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.function(self.model, *inputs)


def compute_position_embedding(backbone: nn.Module, size: tuple[int, int]) -> Tensor:
    """Hiera's embedding, resized by matrix products. ONNX Runtime's bicubic resize takes a second."""
    coarse, window = backbone.pos_embed, backbone.pos_embed_window
    identity = torch.eye(int(coarse.shape[-1]))[None, None]
    weights = functional.interpolate(identity, (size[0], identity.shape[-1]), mode="bicubic")[0, 0]
    count = size[0] // window.shape[-1]
    return (weights @ coarse @ weights.T + window.repeat(1, 1, count, count)).permute(0, 2, 3, 1)


def compute_tensor_key(tensor: Tensor) -> tuple[torch.Size, int]:
    return tensor.shape, hash(tensor.numpy().tobytes())


def rename_weights(graph: onnx.GraphProto, module: nn.Module, weights_path: Path) -> None:
    """Give each used weight its name in the file, which transformers changes, and drop the others."""
    file_names = {compute_tensor_key(tensor): name for name, tensor in load_file(weights_path).items()}
    state = module.state_dict()
    used_names = {name for node in graph.node for name in node.input}
    new_names, initializers = {}, {}
    for tensor in graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            if tensor.name not in used_names:
                continue
            new_names[tensor.name] = tensor.name = file_names[compute_tensor_key(state[tensor.name])]
        initializers[tensor.name] = tensor
    for node in graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]
    del graph.initializer[:]
    graph.initializer.extend(initializers.values())


def write_graph(name: str) -> None:
    model, specs = GRAPHS[name]
    directory = fetch_snapshot(model, None)
    networks = TorchNetworks(model.class_name, directory, torch.device("cpu"))
    if model == SAM_MODEL:
        backbone = networks.model.vision_encoder.backbone
        backbone._get_pos_embed = partial(compute_position_embedding, backbone)
    module = FunctionModule(NETWORK_FUNCTIONS[name], networks.model).eval()
    inputs, dynamic_axes = {}, {}
    for index, (dtype, shape) in enumerate(specs):
        inputs[f"input_{index}"] = torch.ones([AXIS_SIZES.get(size, size) for size in shape], dtype=dtype)
        dynamic_axes[f"input_{index}"] = {axis: size for axis, size in enumerate(shape) if size in AXIS_SIZES}
    output_names = [f"output_{index}" for index in range(len(module(*inputs.values())))]
    proto = export_graph(module, inputs, output_names, dynamic_axes)
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    rename_weights(proto.graph, module, directory / WEIGHTS_FILE_NAME)
    size = get_graph_path(name).write_bytes(gzip.compress(proto.SerializeToString(), mtime=0))
    print(f"{name}: {len(proto.graph.node)} nodes, {size} bytes")


if __name__ == "__main__":
    for graph_name in sys.argv[1:] or GRAPHS:
        write_graph(graph_name)
