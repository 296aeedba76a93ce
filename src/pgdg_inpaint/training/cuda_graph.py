"""CUDA graphs. A small network's kernels finish faster than Python can launch them."""

from collections.abc import Callable

import torch
from torch import Tensor

WARMUP_CALL_COUNT = 3
"""Uncaptured calls, in which the libraries compile, autotune and allocate."""


class CudaGraphCallable[Result]:
    """Calls `function`, and after the warmup replays a capture of its kernels instead.

    `function` must launch the same kernels on every call and never synchronize. Any tensor that it reads
    besides its arguments must keep its address. Each call overwrites the previous result.
    """

    def __init__(self, function: Callable[..., Result], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        self._call_count = 0

    def __call__(self, *inputs: Tensor) -> Result:
        self._call_count += 1
        with torch.cuda.device(self._device):
            if self._call_count <= WARMUP_CALL_COUNT:
                return self._warm_up(inputs)
            if self._call_count == WARMUP_CALL_COUNT + 1:
                self._static_inputs = [torch.empty_like(tensor) for tensor in inputs]
                # The data loader's thread pins memory during the capture.
                with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                    self._result = self._function(*self._static_inputs)
            for static_input, tensor in zip(self._static_inputs, inputs, strict=True):
                static_input.copy_(tensor)
            self._graph.replay()
            return self._result

    def _warm_up(self, inputs: tuple[Tensor, ...]) -> Result:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
