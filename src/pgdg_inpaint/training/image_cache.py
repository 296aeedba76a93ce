"""A decoded dataset in device memory, so that training does not wait for decoding."""

from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import torch
from torch import Tensor

from pgdg_inpaint.core.cpu import count_usable_cores
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.image_dataset import ImageDataset

ImageCache = dict[int, Tensor]
"""(H, W, 3) uint8 by index, without the unreadable images."""

_MAX_MEMORY_FRACTION = 0.4
_SIZE_SAMPLE_COUNT = 32


def load_image_cache(dataset: ImageDataset, device: torch.device, enabled: bool | None) -> ImageCache:
    """Empty if disabled. With `enabled` None, only a dataset that fits on a CUDA device is cached."""

    def load_images(indices: range) -> ImageCache:
        with ThreadPoolExecutor(count_usable_cores()) as pool:
            images = zip(indices, pool.map(read_image, indices), strict=True)
            return {index: image for index, image in images if image is not None}

    def read_image(index: int) -> Tensor | None:
        try:
            return torch.tensor(dataset.read(index), device=device)
        except InpaintError:  # Sampling reports it.
            return None

    if enabled is None and device.type == "cuda":
        samples = load_images(range(0, len(dataset), len(dataset) // _SIZE_SAMPLE_COUNT + 1)).values()
        byte_count = len(dataset) * fmean([image.nbytes for image in samples] or [0])
        enabled = byte_count <= _MAX_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]
    return load_images(range(len(dataset))) if enabled else {}
