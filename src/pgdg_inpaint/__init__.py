"""Image inpainting: remove objects from images and repair damaged regions."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from pgdg_inpaint.core.errors import InpaintError

if TYPE_CHECKING:
    from pgdg_inpaint.api import detect_defects, fill_directory, fill_file, select_objects
    from pgdg_inpaint.inpainter import Inpainter
    from pgdg_inpaint.jobs.job_types import JobResult
    from pgdg_inpaint.segmentation.errors import NoMatchError

__version__ = "0.1.0"
__all__ = [
    "InpaintError",
    "Inpainter",
    "JobResult",
    "NoMatchError",
    "__version__",
    "detect_defects",
    "fill_directory",
    "fill_file",
    "select_objects",
]

# Imported on first use, so that `--help` does not wait for NumPy and OpenCV.
_LAZY_MODULES = {
    "Inpainter": "inpainter",
    "JobResult": "jobs.job_types",
    "NoMatchError": "segmentation.errors",
    **dict.fromkeys(("detect_defects", "fill_directory", "fill_file", "select_objects"), "api"),
}

# ONNX Runtime, huggingface_hub with hf_xet, and datasets report usage by default. Each reads its opt-out
# at import time, and this module runs before the package imports any of them.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")


def __getattr__(name: str) -> object:
    if name in _LAZY_MODULES:
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
