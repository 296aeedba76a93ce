"""Device and precision selection."""

import logging
import warnings

import torch

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import get_first_line


def resolve_device(name: str) -> torch.device:
    """The device for `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. `auto` is the first one that works."""
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name == "auto":
        for candidate in available:
            if (reason := _probe_device(candidate)) is None:
                return torch.device(candidate)
            logging.getLogger(__name__).warning("Not using %s: %s.", candidate, reason)
    requested = "cuda:0" if name == "cuda" else name
    if requested not in available:
        raise InpaintError(f"There is no device {name!r}. Use auto or one of: {', '.join(available)}.")
    if reason := _probe_device(requested):
        raise InpaintError(f"Device {name!r} cannot be used: {reason}. Use auto or cpu.")
    return torch.device(requested)


def _probe_device(name: str) -> str | None:
    """Run one kernel and return the error, if any. NVML also counts GPUs that this CUDA build cannot use."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=name).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return get_first_line(error)
    return None


def supports_native_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
