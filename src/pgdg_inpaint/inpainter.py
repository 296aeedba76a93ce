"""The Python API."""

import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from PIL import Image

from pgdg_inpaint.backends.device_selection import select_device
from pgdg_inpaint.checkpoints.model_file import ExternalModelError, ModelFile, read_model
from pgdg_inpaint.checkpoints.onnx_runner import OnnxRunner
from pgdg_inpaint.checkpoints.resolution import resolve_model_path
from pgdg_inpaint.core.cpu import count_usable_cores
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import merge_masks
from pgdg_inpaint.core.types import InpaintedRegion, Mask, Network
from pgdg_inpaint.core.value_range import find_narrow_range
from pgdg_inpaint.image_io.arrays import (
    Array,
    convert_tensor,
    convert_to_batch,
    is_tensor,
    quantize_rgb,
    restore_from_batch,
    validate_samples,
)
from pgdg_inpaint.image_io.compositing import composite_regions, extract_source_rgb
from pgdg_inpaint.image_io.decoded_image import from_samples
from pgdg_inpaint.image_io.pillow_compositing import composite_pillow_image, extract_pillow_rgb
from pgdg_inpaint.masks import convert_to_mask
from pgdg_inpaint.masks.mask_growth import Grow, grow_mask
from pgdg_inpaint.pipeline import inpaint_regions

if TYPE_CHECKING:
    from torch import Tensor

    from pgdg_inpaint.checkpoints.external_model import ExternalModel

type ImageLike = Image.Image | Array | Tensor

_MAX_THREAD_COUNT = 8  # inference on one small image does not scale further
_inherited_runners: list[Network] = []
"""Runners of a parent process. Their destructors would wait for threads that a fork does not copy."""


class Inpainter:
    """Inpaints images with one model. Instances are thread-safe, and can be pickled or forked.

    `model` is a bundled name, a model file, a run directory, a Hub repository, an ONNX file or a state dict
    file. `device` is `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. GPU initialization takes longer than many CPU
    inferences, so `auto` selects a GPU only in batch mode (`many=True`). `threads` is the number of threads
    used by each call: by default all cores up to 8, or 1 in a DataLoader worker.

    A model in face mode finds and aligns the faces at the mask, and raises `InpaintError` if there is none.
    With `align_faces=False` it treats every image as an aligned portrait, without detection.
    """

    def __init__(
        self,
        model: str | Path = "scenes",
        device: str = "auto",
        *,
        threads: int | None = None,
        many: bool = False,
        align_faces: bool = True,
    ) -> None:
        if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
            raise InpaintError(f"Expected threads to be an integer of 1 or more, got {threads!r}.")
        self.model: ModelFile | ExternalModel = load_model(model)
        supports_gpu = isinstance(self.model, ModelFile) or self.model.supports_gpu
        device = "cpu" if device == "auto" and not (many and supports_gpu) else select_device(device)
        if device != "cpu" and not supports_gpu:
            logging.getLogger(__name__).warning("Not using %s: %s runs only on the CPU.", device, model)
            device = "cpu"
        self.device: str = device
        self.concurrency: int = count_usable_cores() * (1 if device == "cpu" else 2)
        """The recommended number of threads that call `fill` concurrently."""
        self._threads, self._align_faces = threads, align_faces
        self._runners: dict[int, Network] = {}
        """The runner of each process ID."""
        self._get_runner()

    def __getstate__(self) -> dict[str, Any]:
        """A model file is pickled by value, and an external model by its path."""
        model = self.model if isinstance(self.model, ModelFile) else self.model.path
        return {**self.__dict__, "model": model, "_runners": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if isinstance(state["model"], Path):
            self.model = load_model(state["model"])

    @property
    def fingerprint(self) -> str:
        return self.model.fingerprint

    def fill[Photo: ImageLike](
        self,
        photo: Photo,
        mask: ImageLike,
        *,
        grow: Grow = 0,
        keep: ImageLike | None = None,
        network_only: bool = False,
        seed: int = 0,
    ) -> Photo:
        """Return an inpainted copy of `photo`, with the same type, shape, mode, dtype and device.

        `photo` is a Pillow image of any mode, a NumPy array (H, W), (H, W, C) or (N, H, W, C), or a torch
        tensor (H, W), (C, H, W) or (N, C, H, W). C is 1 (gray), 2 (gray, alpha), 3 (RGB) or 4 (RGBA). Samples
        are uint8, uint16, or floats from 0 to 1. Alpha in the hole continues that of the pixels around it.
        Each image of a batch gets the result that it would get alone. A tensor is detached from autograd.

        `mask` is true, 1 or white at the pixels to inpaint: a Pillow image, or an array or tensor (H, W),
        (H, W, C), (1, H, W), (N, H, W), (N, 1, H, W) or (N, H, W, 1). One mask applies to a whole batch.

        `grow` dilates the mask by that many pixels, or with "auto" over any halo that the object has left
        outside it. `keep`, in any form of `mask`, marks pixels that are never changed and never used as a
        source, such as a subject beside the hole. It overrides `mask` and `grow`.

        `network_only` skips texture transfer, and `seed` changes which exemplars that samples.
        """
        if grow != "auto" and (not isinstance(grow, int | np.integer) or grow < 0):
            raise InpaintError(f'Expected grow to be "auto" or an integer of 0 or more, got {grow!r}.')

        def predict(rgb: Array, hole: Mask, kept: Mask | None) -> list[InpaintedRegion]:
            rgb = validate_samples(rgb, merge_masks(hole, kept))
            grown, _ = grow_mask(from_samples(rgb), hole, grow, kept)
            return self._predict_regions(rgb, grown, kept, network_only, seed)

        def convert_masks(shape: tuple[int, ...]) -> list[tuple[Mask, Mask | None]]:
            keep_masks = [None] * shape[0] if keep is None else _convert_to_masks(keep, shape, "keep mask")
            return list(zip(_convert_to_masks(mask, shape, "mask"), keep_masks, strict=True))

        if isinstance(photo, Image.Image):
            ((hole, kept),) = convert_masks((1, photo.height, photo.width))
            regions = predict(extract_pillow_rgb(photo, merge_masks(hole, kept)), hole, kept)
            return cast(Photo, composite_pillow_image(photo, regions, kept))

        def fill_in_place(samples: Array, masks: tuple[Mask, Mask | None]) -> None:
            image, (hole, kept) = from_samples(samples), masks
            regions = predict(extract_source_rgb(image, merge_masks(hole, kept)), hole, kept)
            composite_regions(image, regions, keep=kept)

        batch = convert_to_batch(photo).copy()
        # On a GPU, concurrent calls run as one batch.
        worker_count = self.concurrency // (self._count_threads() if self.device == "cpu" else 1)
        with ThreadPoolExecutor(max(worker_count, 1)) as pool:
            map_function = pool.map if min(len(batch), worker_count) > 1 and not _is_loader_worker() else map
            list(map_function(fill_in_place, batch, convert_masks(batch.shape[:3])))
        return cast(Photo, restore_from_batch(batch, photo))

    def predict_regions(
        self, rgb: Array, mask: Mask, *, network_only: bool = False, seed: int = 0, keep: Mask | None = None
    ) -> list[InpaintedRegion]:
        """Return only the predicted regions of an (H, W, 3) array, for callers that do their own compositing.

        The regions cover `mask` without `keep`. No pixel under either is read.
        """
        if not isinstance(rgb, np.ndarray) or rgb.ndim != 3 or rgb.shape[2] != 3:
            actual = rgb.shape if isinstance(rgb, np.ndarray) else type(rgb).__name__
            raise InpaintError(f"Expected an RGB array of shape (height, width, 3), got {actual}.")
        _check_mask_shape(rgb.shape[:2], mask, "mask")
        if keep is not None:
            _check_mask_shape(rgb.shape[:2], keep, "keep mask")
        rgb = validate_samples(rgb, merge_masks(mask, keep))
        return self._predict_regions(rgb, mask, keep, network_only, seed)

    def _predict_regions(
        self, rgb: Array, mask: Mask, keep: Mask | None, network_only: bool, seed: int
    ) -> list[InpaintedRegion]:
        """`rgb` is a result of `validate_samples`, and the masks have its height and width."""
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InpaintError(f"Expected seed to be an integer of 0 or more, got {seed!r}.")
        if keep is not None:
            mask, keep = mask & ~keep, keep if keep.any() else None
        unknown_mask = merge_masks(mask, keep)
        if mask.size and unknown_mask[0, 0] and unknown_mask.all() and mask.any():
            raise InpaintError(
                "Expected a mask with known pixels, got one whose hole is the entire image."
                if keep is None
                else "The mask and the keep mask cover the entire image, which leaves no source pixels."
            )
        value_range = find_narrow_range(rgb, unknown_mask) if mask.any() else None
        rgb = value_range.stretch_image(rgb) if value_range else quantize_rgb(rgb)
        network, face_input_size, faces = self._get_runner(), self.model.face_input_size, None
        if face_input_size and self._align_faces and mask.any():
            from pgdg_inpaint.pipeline.face_search import find_faces

            faces = find_faces(rgb, mask, unknown_mask, network, face_input_size)
        regions = inpaint_regions(
            rgb,
            mask,
            network,
            keep=keep,
            network_only=network_only,
            face_input_size=face_input_size,
            faces=faces,
            seed=seed,
            threads=self._count_threads(),
        )
        return [value_range.restore_region(region) for region in regions] if value_range else regions

    def _count_threads(self) -> int:
        return self._threads or (1 if _is_loader_worker() else min(count_usable_cores(), _MAX_THREAD_COUNT))

    def _get_runner(self) -> Network:
        """Return the runner of this process, and create it on the first call after a fork or unpickling."""
        process_id = os.getpid()
        if process_id not in self._runners:
            _inherited_runners.extend(
                runner for key, runner in list(self._runners.items()) if key != process_id
            )
            self._runners.setdefault(process_id, self._create_runner(self._count_threads()))
        return self._runners[process_id]

    def _create_runner(self, threads: int) -> Network:
        if not isinstance(self.model, ModelFile):
            return self.model.create_runner(self.device, threads)
        if self.device == "cpu":
            return OnnxRunner(self.model, threads)
        from pgdg_inpaint.backends.device import resolve_device
        from pgdg_inpaint.backends.serialization import load_generator
        from pgdg_inpaint.backends.torch_runner import TorchRunner

        return TorchRunner(load_generator(self.model), resolve_device(self.device))


def load_model(model: str | Path) -> "ModelFile | ExternalModel":
    """Load a model of any format. The libraries for external models are imported on demand."""
    path = resolve_model_path(model)
    with suppress(ExternalModelError):
        return read_model(path)
    if path.suffix.lower() == ".onnx":
        from pgdg_inpaint.checkpoints.onnx_model import OnnxModel

        return OnnxModel(path)
    from pgdg_inpaint.backends.spandrel_model import SpandrelModel

    return SpandrelModel(path)


def _is_loader_worker() -> bool:
    """Whether this process is a worker of a torch DataLoader, whose siblings use the other cores."""
    data_module = sys.modules.get("torch.utils.data")
    return data_module is not None and data_module.get_worker_info() is not None


def _convert_to_masks(masks: ImageLike, shape: tuple[int, ...], name: str) -> list[Mask]:
    """Return one boolean mask for each image of a batch of `shape` (N, H, W)."""
    count, size = shape[0], shape[1:]
    source: Any = convert_tensor(masks) if is_tensor(masks) else masks
    if is_tensor(masks) and ((source == 0) | (source == 1)).all():
        source = source == 1
    sources = [source]
    if isinstance(source, np.ndarray) and (source.ndim == 4 or source.shape[1:] == size != source.shape[:2]):
        if len(source) not in (1, count):
            raise InpaintError(f"Expected one {name}, or one for each of {count} images, got {source.shape}.")
        sources = list(source[:, 0] if source.shape[1:] == (1, *size) else source)
    converted = [
        item
        if isinstance(item, np.ndarray) and item.dtype == bool and item.ndim == 2
        else convert_to_mask(item)
        for item in sources
    ]
    for mask in converted:
        _check_mask_shape(size, mask, name)
    return converted if len(converted) == count else converted * count


def _check_mask_shape(shape: tuple[int, ...], mask: Mask, name: str) -> None:
    if mask.shape != shape:
        raise InpaintError(f"Expected a {name} of the image's height and width, {shape}, got {mask.shape}.")
