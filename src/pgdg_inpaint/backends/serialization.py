"""Converts between a torch generator and a model file."""

from functools import cache
from pathlib import Path

import torch
from pydantic import ValidationError

from pgdg_inpaint.backends.onnx_export import export_graph
from pgdg_inpaint.checkpoints.model_file import CorruptModelError, ModelFile, write_model
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.nn.generator import Generator
from pgdg_inpaint.nn.network_config import NetworkConfig


def save_generator(generator: Generator, path: Path, metadata: ModelMetadata) -> None:
    state = generator.state_dict()
    weights = {name: value.cpu().numpy() for name, value in state.items() if value.is_floating_point()}
    config = generator.config
    write_model(ModelFile(path, config.model_dump(mode="json"), metadata, trace_graph(config), weights))


def load_generator(model: ModelFile) -> Generator:
    try:
        generator = _create_generator(NetworkConfig(**model.settings))
        generator.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    except (ValidationError, RuntimeError) as error:
        raise CorruptModelError(model.path) from error
    return generator


def _create_generator(config: NetworkConfig) -> Generator:
    """A generator in eval mode with initial weights. The global RNG state is not changed."""
    with torch.random.fork_rng(devices=[]):
        return Generator(config).eval()


@cache
def trace_graph(config: NetworkConfig) -> bytes:
    """The generator as an ONNX graph with dynamic batch size, height and width, and external weights."""
    inputs = {"image": torch.zeros(1, 3, 70, 100), "hole": torch.zeros(1, 1, 70, 100)}
    dynamic_axes = {name: {0: "batch", 2: "height", 3: "width"} for name in (*inputs, "filled")}
    proto = export_graph(_create_generator(config), inputs, ["filled"], dynamic_axes)
    return bytes(proto.SerializeToString())
