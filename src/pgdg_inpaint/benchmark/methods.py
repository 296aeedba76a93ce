"""The evaluated methods: each model with and without texture transfer, and the baselines."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import cv2
import numpy as np

from pgdg_inpaint.benchmark.benchmark_config import BenchmarkConfig, sanitize_file_name
from pgdg_inpaint.checkpoints.model_file import MODEL_FILE_NAME
from pgdg_inpaint.checkpoints.resolution import MODEL_SUFFIXES, resolve_model_path
from pgdg_inpaint.core.cpu import count_usable_cores
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask, Rgb
from pgdg_inpaint.inpainter import Inpainter

MethodKind = Literal["texture", "network", "telea", "patchmatch", "big-lama"]

BASELINE_DESCRIPTIONS: dict[MethodKind, str] = {
    "telea": "OpenCV's inpaint, radius 3.",
    "patchmatch": "pypatchmatch, patch_size=3.",
    "big-lama": "spandrel's architecture with random weights, in PyTorch and float32. Speed only.",
}

_BASELINE_PACKAGES: dict[MethodKind, str] = {"patchmatch": "patchmatch"}
_NOT_INSTALLED_MESSAGE = 'is not installed; pip install ".[peers]" in the checkout adds it'


@dataclass(frozen=True)
class Method:
    """A method's specification. It is picklable, so that a subprocess can load and time it."""

    name: str
    kind: MethodKind
    model_path: Path | None = None


@dataclass(frozen=True)
class LoadedMethod:
    inpaint: Callable[[Rgb, Mask], Rgb]
    thread_count: int
    """The recommended number of threads that call `inpaint` concurrently."""


def select_methods(config: BenchmarkConfig, report_warning: Callable[[str], None]) -> list[Method]:
    """The methods that match `config.only`. big-LaMa is included only with `config.speed_sizes`."""
    models_by_label: dict[str, str] = {}
    for model in dict.fromkeys(config.models):
        reserved_names = {
            name.casefold() for name in (*models_by_label, *get_args(MethodKind), *config.results)
        }
        label = base_label = _derive_label(model)
        suffix = 1
        while label.casefold() in reserved_names:
            suffix += 1
            label = f"{base_label}-{suffix}"
        models_by_label[label] = model

    candidates: list[tuple[str, MethodKind, str | None]] = []
    for label, model in models_by_label.items():
        candidates += [(label, "texture", model), (f"{label}-network-only", "network", model)]
    candidates += [("telea", "telea", None), ("patchmatch", "patchmatch", None)]
    candidates += [("big-lama", "big-lama", None)] if config.speed_sizes else []

    candidate_names, kinds, _ = zip(*candidates, strict=True)
    valid_names = list(dict.fromkeys([*candidate_names, *kinds, *config.results]))
    if unknown_names := [name for name in config.only if name not in valid_names]:
        raise InpaintError(
            f"--only {unknown_names[0]} is not a method of this run. Choose from {', '.join(valid_names)}."
        )

    methods = []
    for name, kind, source in candidates:
        if config.only and not {name, kind} & set(config.only):
            continue
        if kind in _BASELINE_PACKAGES and not importlib.util.find_spec(_BASELINE_PACKAGES[kind]):
            if config.only:
                raise InpaintError(f"{name} {_NOT_INSTALLED_MESSAGE}.")
            report_warning(f"{name} {_NOT_INSTALLED_MESSAGE}.")
        else:
            methods.append(Method(name, kind, None if source is None else resolve_model_path(source)))

    names = [name.casefold() for name in (*(method.name for method in methods), *config.results)]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InpaintError(f"Two methods are named {duplicates[0]}. Use another name in --results.")
    return methods


def _derive_label(model: str) -> str:
    path = Path(os.path.normpath(Path(model).absolute()))
    file_label = path.stem if path.suffix.lower() in MODEL_SUFFIXES else path.name
    return sanitize_file_name(path.parent.name if path.name == MODEL_FILE_NAME else file_label)


def load_method(method: Method, inpainter: Inpainter | None, seed: int) -> LoadedMethod:
    """`inpainter` is the method's loaded model, or None for a baseline."""
    if inpainter:
        network_only = method.kind == "network"
        return LoadedMethod(
            lambda image, mask: inpainter.fill(image, mask, network_only=network_only, seed=seed),
            inpainter.concurrency,
        )
    return LoadedMethod(
        _inpaint_telea if method.kind == "telea" else _create_patchmatch(seed), min(count_usable_cores(), 8)
    )


def _inpaint_telea(image: Rgb, mask: Mask) -> Rgb:
    return np.asarray(cv2.inpaint(image, mask.astype(np.uint8), 3, cv2.INPAINT_TELEA), np.uint8)


def _create_patchmatch(seed: int) -> Callable[[Rgb, Mask], Rgb]:
    import patchmatch

    patchmatch.set_random_seed(seed)
    return lambda image, mask: patchmatch.inpaint(image, mask, patch_size=3)
