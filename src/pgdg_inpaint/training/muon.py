"""Muon (Jordan et al. 2024) for convolution kernels.

`torch.optim.Muon` takes only matrices, and always computes in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_ADAM_UPDATE_RMS = 0.2

Updates = list[tuple[Tensor, Tensor]]
"""Each kernel with its update, before the learning rate."""


def orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations that bring the singular values of (N, rows, columns) near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


class Muon(torch.optim.Optimizer):
    """Updates are scaled to Adam's RMS, so that both share one learning rate."""

    def __init__(
        self, kernels: Iterable[nn.Parameter], weight_decay: float, momentum: float, dtype: torch.dtype
    ) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})
        self._momentum, self._dtype = momentum, dtype
        self.compute_updates: Callable[[], Updates] = self._compute_updates
        """Independent of the learning rate, so that a CUDA graph can replace it."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        updates = self.compute_updates()
        torch._foreach_mul_([kernel for kernel, _ in updates], 1 - group["lr"] * group["weight_decay"])
        for kernel, update in updates:
            larger_dimension = max(len(kernel), kernel.numel() // len(kernel))
            kernel.sub_(update, alpha=group["lr"] * _ADAM_UPDATE_RMS * larger_dimension**0.5)

    def _compute_updates(self) -> Updates:
        kernels_by_shape = defaultdict(list)
        for kernel in self.param_groups[0]["params"]:
            kernels_by_shape[kernel.shape].append(kernel)
        updates: Updates = []
        for shape, kernels in kernels_by_shape.items():
            gradients = torch.stack([kernel.grad for kernel in kernels]).flatten(2)
            buffer = self.state[kernels[0]].setdefault("momentum", torch.zeros_like(gradients))
            buffer.lerp_(gradients, 1 - self._momentum)
            matrices = orthogonalize(gradients.lerp_(buffer, self._momentum).to(self._dtype))
            updates += zip(kernels, matrices.reshape(-1, *shape), strict=True)
        return updates
