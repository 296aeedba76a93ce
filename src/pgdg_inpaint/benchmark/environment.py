"""The hardware and library versions recorded with a run's results."""

import platform
import re
from importlib import metadata
from pathlib import Path

from pgdg_inpaint.core.cpu import count_usable_cores

_LIBRARY_NAMES = (
    "pgdg-inpaint torch torchvision onnxruntime numpy pillow opencv-python-headless scikit-image "
    "torch-fidelity pypatchmatch spandrel"
)


def describe_hardware(device: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = match[1] if match else platform.processor() or platform.machine()
    host = f"{processor}, {count_usable_cores()} cores, {platform.system()}"
    if device.startswith("cuda"):
        import torch

        return f"{torch.cuda.get_device_name(device)}; {host}"
    return host if device == "cpu" else f"{device}; {host}"


def get_library_versions() -> dict[str, str]:
    return {
        name: distribution.version
        for name in _LIBRARY_NAMES.split()
        for distribution in metadata.distributions(name=name)
    }
