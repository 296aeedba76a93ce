"""Permuted views between the NCHW and NHWC axis orders."""

from torch import Tensor


def to_nhwc(x: Tensor) -> Tensor:
    """(N, H, W, C). Gradients of its slices and sums keep that layout."""
    return x.permute(0, 2, 3, 1)


def to_nchw(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)
