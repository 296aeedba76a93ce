"""A generator's parameter count and computational cost."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from pgdg_inpaint.nn.generator import Generator


def describe_complexity(generator: Generator, size: int) -> str:
    """Moves `generator` to the meta device."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        generator.eval().to("meta")(*(torch.zeros(1, c, size, size, device="meta") for c in (3, 1)))
    parameter_count = sum(parameter.numel() for parameter in generator.parameters())
    return (
        f"{parameter_count:,} parameters, {counter.get_total_flops() / 2e9:.2f} GMAC per image at {size} px"
    )
