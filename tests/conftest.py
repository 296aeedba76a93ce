import pytest
import torch
from safetensors.torch import save_file
from tiny import TINY_NETWORK, TINY_SETTINGS, random_generator
from torchvision.models import vgg16

from pgdg_inpaint.backends.serialization import save_generator
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A small model file with random weights."""
    path = tmp_path_factory.mktemp("model") / "tiny.safetensors"
    save_generator(random_generator(TINY_NETWORK), path, ModelMetadata(device="cpu"))
    return path


@pytest.fixture(scope="session")
def vgg_weights(tmp_path_factory):
    """A random VGG16, so that the feature losses run with no download."""
    with torch.device("meta"):
        features = vgg16(init_weights=False).features
    rng = torch.Generator().manual_seed(0)
    state = {
        f"features.{name}": (
            torch.randn(meta_tensor.shape, generator=rng)
            * (2 / meta_tensor[0].numel()) ** 0.5
            * (meta_tensor.ndim > 1)
        ).half()
        for name, meta_tensor in features.state_dict().items()
    }
    path = tmp_path_factory.mktemp("vgg") / "vgg16.safetensors"
    save_file(state, path)
    return path


@pytest.fixture(scope="session")
def dino_directory(tmp_path_factory):
    """A small random DINOv2, so that its losses run with no download."""
    from transformers import Dinov2Config, Dinov2Model

    directory = tmp_path_factory.mktemp("dino")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=2, image_size=56)
    Dinov2Model(config).save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def base_assignments(vgg_weights, dino_directory):
    """`--set` values that shrink the `base` preset, with all its losses."""
    return [
        *TINY_SETTINGS,
        "network.mafg_modules=1",
        f"loss.backbone_weights={vgg_weights}",
        f"loss.dino_model={dino_directory}",
    ]
