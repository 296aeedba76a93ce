"""Contextual attention: each position aggregates the features of the most similar unmasked positions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SOFTMAX_SCALE = 10.0
_MASK_BIAS = 1e4
_MAX_KEY_GRID_SIZE = 32


class ContextualAttention(nn.Module):
    """Keys are 2x2 cells with no masked pixel, at most 32x32, so the cost is linear in the area."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.describe = nn.Conv2d(channels, channels // 2, 3, padding=1)
        self.merge = nn.Conv2d(channels, channels, 1, bias=False)

    def compute_attention(self, features: Tensor, descriptors: Tensor, mask: Tensor) -> Tensor:
        """The known features, weighted by a softmax of cosine similarity; zero if none is known."""
        keys = functional.normalize(_subsample_keys(functional.avg_pool2d(descriptors, 2)), dim=1, eps=1e-4)
        values = _subsample_keys(functional.avg_pool2d(features, 2))
        known = 1 - _subsample_keys(functional.max_pool2d(mask, 2))
        queries = functional.normalize(descriptors.flatten(2), dim=1, eps=1e-4)
        scores = queries.transpose(1, 2) @ (keys * _SOFTMAX_SCALE) + (known - 1) * _MASK_BIAS
        attended = scores.softmax(dim=2) @ (values * known).transpose(1, 2)
        return attended.transpose(1, 2).reshape_as(features)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        """`mask` is (N, 1, H, W) at the features' size, and 1 where a cell contains a masked pixel."""
        return features + self.merge(self.compute_attention(features, self.describe(features), mask))


def _subsample_keys(cells: Tensor) -> Tensor:
    """(N, C, H, W) to (N, C, K): an evenly spaced subset of at most _MAX_KEY_GRID_SIZE rows and columns."""
    for axis in (2, 3):
        size = cells.shape[axis]
        step = (size + _MAX_KEY_GRID_SIZE - 1) // _MAX_KEY_GRID_SIZE
        cells = cells.index_select(axis, torch.arange(0, size, step, device=cells.device))
    return cells.flatten(2)
