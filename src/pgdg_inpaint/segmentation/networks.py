"""The networks of one pretrained model, on ONNX Runtime for the CPU and on torch for a GPU."""

from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from pgdg_inpaint.backends.device_selection import select_device
from pgdg_inpaint.segmentation.onnx_networks import OnnxNetworks
from pgdg_inpaint.segmentation.pretrained import PretrainedModel, ProgressCallback, fetch_snapshot


class Networks(Protocol):
    directory: Path
    """The model's files."""

    def run_network(self, name: str, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the outputs of the function `name` of `torch_networks`. Calls may be concurrent."""


def load_networks(
    model: PretrainedModel, device: str, thread_count: int, on_progress: ProgressCallback | None
) -> Networks:
    """Download `model` unless it is cached. An invalid `device` fails before that."""
    device, directory = select_device(device), fetch_snapshot(model, on_progress)
    if device == "cpu":
        return OnnxNetworks(directory, thread_count)
    import torch

    from pgdg_inpaint.segmentation.torch_networks import TorchNetworks

    return TorchNetworks(model.class_name, directory, torch.device(device))
