"""Loads and runs a state dict that spandrel recognizes as an inpainting model."""

import pickle
import threading
import warnings
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import spandrel
import torch
from safetensors.torch import load_file

from pgdg_inpaint.checkpoints.external_model import ExternalModel
from pgdg_inpaint.checkpoints.model_file import FORMAT, CorruptModelError
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import FloatRgb, Mask, Network


class SpandrelModel(ExternalModel):
    """An untrusted state dict file."""

    supports_gpu = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._descriptor = _load_descriptor(path)
        self.architecture = f"{self._descriptor.architecture.name} (state dict)"
        self.parameters = sum(parameter.numel() for parameter in self._descriptor.model.parameters())

    def create_runner(self, device: str, thread_count: int) -> Network:
        """Calls are serialized, because torch's thread count is global and each call uses all its threads."""
        descriptor, lock = self._descriptor.to(torch.device(device)).eval(), threading.Lock()

        def run_descriptor(image: FloatRgb, mask: Mask) -> FloatRgb:
            with lock, torch.inference_mode():
                images = torch.tensor(image, device=device).permute(2, 0, 1)[None].contiguous()
                masks = torch.tensor(mask, device=device)[None, None].float()
                # The descriptor pads to the architecture's size requirements.
                return descriptor(images, masks)[0].permute(1, 2, 0).contiguous().cpu().numpy()

        return partial(self._run_masked, run_descriptor)


def _load_descriptor(path: Path) -> spandrel.MaskedImageModelDescriptor[torch.nn.Module]:
    state_dict = _read_state_dict(path)
    try:
        descriptor = spandrel.ModelLoader().load_from_state_dict(state_dict)
    except spandrel.UnsupportedModelError as error:
        raise InpaintError(
            f"{path} is not a {FORMAT} model or a state dict that spandrel recognizes, such as LaMa."
        ) from error
    except Exception as error:  # An architecture's loader can raise any error for unexpected contents.
        raise InpaintError(
            f"{path} has missing, extra or malformed tensors. Expected the state dict of one generator."
        ) from error
    channels = (descriptor.input_channels, descriptor.output_channels)
    if not isinstance(descriptor, spandrel.MaskedImageModelDescriptor) or channels != (3, 3):
        raise InpaintError(
            f"{path} is a {descriptor.architecture.name} model (purpose {descriptor.purpose}, "
            f"{channels[0]} to {channels[1]} channels). Expected an RGB inpainting model."
        )
    return descriptor


def _read_state_dict(path: Path) -> Any:
    """spandrel's own file reader is not used, because it loads TorchScript archives, which contain code."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise InpaintError(f"{path} is a TorchScript archive, which contains code. Pass a state dict.")
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InpaintError(
            f"{path} is damaged or has pickled objects other than tensors, which could run code. "
            "Pass a file with only the state dict."
        ) from error
    except Exception as error:  # The error type depends on where the file is damaged.
        raise CorruptModelError(path) from error
