"""The processes of one run: a single one, or those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from pgdg_inpaint.backends.device import resolve_device
from pgdg_inpaint.core.cpu import count_usable_cores

# The other ranks wait while the main process downloads a dataset.
_PROCESS_GROUP_TIMEOUT = timedelta(hours=12)
_MAX_WORKER_COUNT = 16


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process prints and writes files."""
        return self.rank == 0

    def describe_devices(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        return f"{self.world_size} x {name}" if self.world_size > 1 else name

    def get_default_worker_count(self) -> int:
        if self.device.type == "cpu":
            return 0
        return min(count_usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), _MAX_WORKER_COUNT)

    def wrap_ddp(self, module: nn.Module) -> nn.Module:
        if self.world_size == 1:
            return module
        # Synchronizing buffers would modify them in place between a forward and its backward pass.
        option = "forward_sync_buffers" if torch.__version__ >= "2.13" else "broadcast_buffers"
        options: dict[str, Any] = {option: False}
        return DistributedDataParallel(module, **options)

    def all_reduce_sum(self, values: Tensor) -> list[float]:
        """Blocks until every rank has called it."""
        if self.world_size > 1:
            values = values.to(self.device)
            distributed.all_reduce(values)
        return values.tolist()

    @contextmanager
    def main_process_first(self) -> Iterator[None]:
        """The main process runs the block alone, then the other ranks do."""
        if not self.is_main_process:
            self.all_reduce_sum(torch.zeros(1))
        yield
        if self.is_main_process:
            self.all_reduce_sum(torch.zeros(1))


@contextmanager
def init_distributed(device_name: str) -> Iterator[DistributedContext]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield DistributedContext(resolve_device(device_name))
        return
    # Each rank probes only its own GPU, since a probe creates a CUDA context.
    use_cuda = device_name.partition(":")[0] == "cuda" or (
        device_name == "auto" and torch.cuda.is_available()
    )
    device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}" if use_cuda else device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PROCESS_GROUP_TIMEOUT)
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
