"""Device selection that imports torch only if a GPU may be used."""

import shutil
import sys
from pathlib import Path


def select_device(name: str) -> str:
    """Return the name of the device that `resolve_device` gives for `name`."""
    if name == "cpu" or (name == "auto" and not _may_have_gpu()):
        return "cpu"
    from pgdg_inpaint.backends.device import resolve_device

    return str(resolve_device(name))


def _may_have_gpu() -> bool:
    """Look for a GPU driver without importing torch, which takes longer than a small batch."""
    if sys.platform == "linux":
        return any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg"))
    return sys.platform == "darwin" or shutil.which("nvidia-smi") is not None
