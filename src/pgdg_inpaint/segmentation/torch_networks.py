"""The selection networks as torch functions, which run on a GPU and are traced into the graphs for the CPU.

Each takes its transformers model and tensors, and returns tensors. An image is (H, W, 3) uint8.
"""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from pgdg_inpaint.nn.backbones import IMAGENET_MEAN, IMAGENET_STD
from pgdg_inpaint.segmentation.pretrained import create_cache_error, silence_logger

_CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_STD = (0.26862954, 0.26130258, 0.27577711)
_LOAD_LOCK = threading.Lock()  # transformers changes process-wide state while it loads a model.


def encode_sam_image(model: Any, image: Tensor) -> tuple[Tensor, ...]:
    """Return the feature maps at strides 4, 8 and 16, and the position encoding of the last."""
    pixels = _normalize_image(image, IMAGENET_MEAN, IMAGENET_STD)
    fine, middle, coarse = model.vision_encoder(pixels).fpn_hidden_states
    centers = (torch.arange(coarse.shape[-1], device=image.device) + 0.5) / coarse.shape[-1]
    grid = torch.stack(torch.meshgrid(centers, centers, indexing="xy"), dim=-1)
    return (
        model.mask_decoder.conv_s0(fine),
        model.mask_decoder.conv_s1(middle),
        coarse + model.no_memory_embedding.view(1, -1, 1, 1),
        model.shared_image_embedding(grid).permute(2, 0, 1)[None],
    )


def decode_sam_points(model: Any, *inputs: Tensor, is_ambiguous: bool = True) -> tuple[Tensor, ...]:
    """From the features, (N, 2) relative points and (N,) labels, return each mask's logits and score."""
    fine, middle, coarse, position_encoding, points, labels = inputs
    encoder = model.prompt_encoder
    prompt, _ = encoder(points[None, None] * encoder.input_image_size, labels[None, None], None, None)
    logits, scores, _, _ = model.mask_decoder(
        image_embeddings=coarse,
        image_positional_embeddings=position_encoding,
        sparse_prompt_embeddings=prompt,
        dense_prompt_embeddings=encoder.no_mask_embed.weight.view(1, -1, 1, 1),
        multimask_output=is_ambiguous,
        high_resolution_features=[fine, middle],
    )
    return logits[0, 0], scores[0, 0]


def decode_sam_box(model: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Like `decode_sam_points`, with one mask instead of three."""
    return decode_sam_points(model, *inputs, is_ambiguous=False)


def detect_detr_objects(model: Any, image: Tensor) -> tuple[Tensor, ...]:
    """Return each query's class probabilities, and its relative center and size."""
    output = model(_normalize_image(image, IMAGENET_MEAN, IMAGENET_STD))
    return output.logits[0].softmax(-1)[:, :-1], output.pred_boxes[0]  # The last class is "no object".


def encode_owl_regions(model: Any, image: Tensor) -> tuple[Tensor, ...]:
    """Return each region's features, and its relative center and size."""
    feature_map, _ = model.image_embedder(_normalize_image(image, _CLIP_MEAN, _CLIP_STD))
    features = feature_map.flatten(1, 2)
    return features, model.box_predictor(features, feature_map)[0]


def score_owl_regions(model: Any, features: Tensor, token_ids: Tensor) -> tuple[Tensor, ...]:
    embedding = model.owlvit.get_text_features(token_ids[None]).pooler_output
    return (model.class_predictor(features, embedding[None])[0].flatten().sigmoid(),)


def _normalize_image(image: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    pixels = image.permute(2, 0, 1)[None].float() / 255
    return (pixels - pixels.new_tensor(mean)[:, None, None]) / pixels.new_tensor(std)[:, None, None]


NETWORK_FUNCTIONS: dict[str, Callable[..., tuple[Tensor, ...]]] = {
    function.__name__: function
    for function in (
        encode_sam_image,
        decode_sam_points,
        decode_sam_box,
        detect_detr_objects,
        encode_owl_regions,
        score_owl_regions,
    )
}


class TorchNetworks:
    """Runs the functions of one pretrained model. `class_name` is its class in transformers."""

    def __init__(self, class_name: str, directory: Path, device: torch.device) -> None:
        self.directory, self._device = directory, device
        self.model = _load_model(class_name, directory).to(device)

    @torch.inference_mode()
    def run_network(self, name: str, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        tensors = (torch.from_numpy(array).to(self._device) for array in inputs)
        return [output.cpu().numpy() for output in NETWORK_FUNCTIONS[name](self.model, *tensors)]


def _load_model(class_name: str, directory: Path) -> nn.Module:
    """Load a model for inference, without terminal output."""
    with _LOAD_LOCK, silence_logger("transformers"):
        previous_hook = transformers_logging.set_tqdm_hook(
            lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True})
        )
        try:
            model_class = getattr(transformers, class_name)
            model = model_class.from_pretrained(directory, local_files_only=True, use_safetensors=True)
        except (OSError, SafetensorError) as error:
            raise create_cache_error(directory, error) from error
        finally:
            transformers_logging.set_tqdm_hook(previous_hook)
    return model.requires_grad_(False)
