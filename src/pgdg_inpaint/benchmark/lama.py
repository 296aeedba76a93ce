"""The big-LaMa latency baseline. It has random weights, so its outputs are never evaluated."""

from collections.abc import Sequence

import numpy as np
import torch
from spandrel.architectures.LaMa import LaMa

from pgdg_inpaint.core.types import Mask, Rgb


class BigLama:
    def __init__(self, device: str) -> None:
        self._device = device
        self._network = LaMa(in_nc=4, out_nc=3).eval().to(device)

    def inpaint_batch(self, image: Rgb, masks: Sequence[Mask]) -> Rgb:
        """Inpaint `image` once per mask in float32. Input and output are uint8, as for the other methods."""
        with torch.inference_mode():
            mask_batch = torch.tensor(np.stack(masks), device=self._device)[:, None].float()
            images = torch.tensor(image, device=self._device).permute(2, 0, 1).contiguous() / 255
            outputs = self._network(images.expand(len(masks), -1, -1, -1), mask_batch)
            return (outputs * 255).byte().permute(0, 2, 3, 1).cpu().numpy()
