"""Generator inference with torch, for GPUs and for validation during training."""

import copy
import threading
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
import torch

from pgdg_inpaint.core.types import FloatRgb, Mask
from pgdg_inpaint.nn.generator import Generator


class _Request(NamedTuple):
    image: FloatRgb
    mask: Mask
    result: Future[FloatRgb]


class TorchRunner:
    """Inpaints one image per call. Concurrent calls of the same size are batched."""

    def __init__(self, generator: Generator, device: torch.device) -> None:
        self._generator = copy.deepcopy(generator).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device = device
        self._queue: list[_Request] = []
        self._queue_lock = threading.Lock()
        self._device_lock = threading.Lock()

    def __call__(self, image: FloatRgb, mask: Mask) -> FloatRgb:
        request = _Request(image, mask, Future())
        with self._queue_lock:
            self._queue.append(request)
        with self._device_lock:
            if not request.result.done():
                with self._queue_lock:
                    batch = [other for other in self._queue if other.mask.shape == mask.shape]
                    self._queue = [other for other in self._queue if other.mask.shape != mask.shape]
                try:
                    for other, output in zip(batch, self._run_batch(batch), strict=True):
                        other.result.set_result(output)
                except BaseException as error:  # Every caller in the batch must wake.
                    for other in batch:
                        if not other.result.done():
                            other.result.set_exception(error)
        return request.result.result()

    def _run_batch(self, batch: list[_Request]) -> FloatRgb:
        images = torch.from_numpy(np.stack([r.image for r in batch])).to(self._device).permute(0, 3, 1, 2)
        masks = torch.from_numpy(np.stack([r.mask for r in batch])).to(self._device)[:, None].float()
        autocast = torch.autocast("cuda", torch.float16, enabled=self._device.type == "cuda")
        with torch.inference_mode(), autocast:
            output = self._generator(images, masks)
        with torch.inference_mode():
            if not output.isfinite().all():  # Half precision overflowed.
                output = self._generator(images, masks)
            return output.permute(0, 2, 3, 1).contiguous().cpu().numpy()
