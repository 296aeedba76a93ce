"""Benchmark samples: an image and a mask. They depend only on the dataset, the mask source and the seed."""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from pgdg_inpaint.benchmark.benchmark_config import BenchmarkConfig, sanitize_file_name
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Box, Mask, Rgb
from pgdg_inpaint.datasets.image_dataset import ImageDataset
from pgdg_inpaint.datasets.mask_directory import MaskDirectory, Ratio, format_ratio_range
from pgdg_inpaint.datasets.mask_generators import IRREGULAR_RATIO, open_mask_sampler, sample_object_shape

# Full-resolution evaluation (`--native`), in pixels.
_MIN_OBJECT_SIZE, _MAX_OBJECT_SIZE = 100, 600
_MIN_BOX_SIZE = 256

_MASK_DESCRIPTIONS = {
    "center": "A centered square of half the image size.",
    "rectangle": "One rectangle at a random position, each dimension a quarter to a half of the image size.",
    "irregular": "Generated irregular masks. They resemble NVIDIA's but are not those.",
    "object": "One generated object-shaped mask.",
    "large": "Generated thick strokes and boxes.",
    "mixed-large": "The base preset's mixture: mixed, object, large, rectangle and center masks.",
    "mixed-face": "mixed-large, and masks over the eyes, nose and mouth of an aligned portrait.",
    "mixed": "Generated training mixture. Its irregular masks resemble NVIDIA's but are not those.",
}


@dataclass(frozen=True)
class Sample:
    stem: str
    image_index: int
    image_name: str
    target: Rgb
    mask: Mask
    box: Box = (slice(None), slice(None))
    """The evaluation box: the region on which metrics are computed."""

    @property
    def cropped_target(self) -> Rgb:
        return self.target[self.box]

    @property
    def cropped_mask(self) -> Mask:
        return self.mask[self.box]

    @cached_property
    def masked_image(self) -> Rgb:
        """The input of every method: `target` with the masked pixels set to 0."""
        return self.target * ~self.mask[..., None]

    @cached_property
    def file_name(self) -> str:
        """Ends in a checksum of the input, so that an external output for another sample does not match."""
        checksum = zlib.crc32(self.mask.tobytes(), zlib.crc32(self.masked_image.tobytes()))
        return f"{self.stem}_{checksum:08x}.png"


@dataclass(frozen=True)
class MaskRatioBin:
    """One range of mask ratios, which is reported in a separate table."""

    ratio: Ratio | None
    label: str
    subdirectory: str
    """Relative to the output directory. Empty if this is the only bin."""


class SampleSet:
    def __init__(self, dataset: ImageDataset, config: BenchmarkConfig) -> None:
        self.dataset = dataset
        self._config = config
        self._mask_sampler = open_mask_sampler(config.masks, config.polarity)
        # Shuffled because some datasets are sorted by class. The fixed seed makes a smaller limit a subset.
        self._image_indices = np.random.default_rng(0).permutation(len(dataset))[: config.limit].tolist()
        self.samples_per_bin = len(self._image_indices) * (config.holes if config.native else 1)

        ratios = list(dict.fromkeys(config.ratios or [IRREGULAR_RATIO] * (config.masks == "irregular")))
        self.ratio_bins = [
            MaskRatioBin(
                ratio, format_ratio_range(ratio), format_ratio_range(ratio) if len(ratios) > 1 else ""
            )
            for ratio in ratios
        ] or [MaskRatioBin(None, "any", "")]

        # Selecting or sampling masks here raises for an empty bin before any inference runs.
        self._mask_indices: dict[MaskRatioBin, list[int]] = {}
        for ratio_bin in self.ratio_bins:
            rng = np.random.default_rng(config.seed)
            if isinstance(self._mask_sampler, MaskDirectory):
                indices = self._mask_sampler.iter_matching_indices(config.size, rng, ratio_bin.ratio)
                self._mask_indices[ratio_bin] = list(itertools.islice(indices, self.samples_per_bin))
            else:
                self._mask_sampler.sample(config.size, rng, ratio_bin.ratio)

    @property
    def notes(self) -> list[str]:
        """A warning for each unreadable mask file."""
        return [f"Skipped a mask: {message}" for message in self._mask_sampler.errors.values()]

    @property
    def subdirectories(self) -> list[str]:
        return [ratio_bin.subdirectory for ratio_bin in self.ratio_bins if ratio_bin.subdirectory]

    def __len__(self) -> int:
        return self.samples_per_bin * len(self.ratio_bins)

    def iter_samples(self, ratio_bin: MaskRatioBin) -> Iterator[Sample]:
        size = self._config.size
        bin_seed = zlib.crc32(ratio_bin.label.encode())
        for sample_index, image_index in enumerate(self._image_indices):
            image, name = self.dataset.read(image_index), self.dataset.get_name(image_index)
            stem = f"{image_index:05d}_{sanitize_file_name(PurePosixPath(name).stem)}"
            rng = np.random.default_rng([self._config.seed, bin_seed, image_index])
            if self._config.native:
                for mask_index, (mask, box) in enumerate(self._sample_object_masks(image, name, rng)):
                    yield Sample(f"{stem}_{mask_index}", image_index, name, image, mask, box)
                continue
            if isinstance(self._mask_sampler, MaskDirectory):
                mask_indices = self._mask_indices[ratio_bin]
                mask = self._mask_sampler.read(mask_indices[sample_index % len(mask_indices)], size)
            else:
                mask = self._mask_sampler.sample(size, rng, ratio_bin.ratio)
            target = ImageOps.fit(Image.fromarray(image), (size, size), Image.Resampling.BICUBIC)
            yield Sample(stem, image_index, name, np.asarray(target), mask)

    def _sample_object_masks(
        self, image: Rgb, name: str, rng: np.random.Generator
    ) -> Iterator[tuple[Mask, Box]]:
        """Masks at the full resolution of `image`, each with its evaluation box."""
        height, width = image.shape[:2]
        if min(height, width) < _MIN_BOX_SIZE:
            raise InpaintError(
                f"{name} is {width}x{height}, but --native requires a width and height of at least "
                f"{_MIN_BOX_SIZE} px. Remove it from the dataset, or omit --native."
            )
        max_size = min(_MAX_OBJECT_SIZE, height * 3 // 4, width * 3 // 4)
        # Stratified sampling of the size, so that every image gets both small and large masks.
        for low, high in itertools.pairwise(np.linspace(_MIN_OBJECT_SIZE, max_size, self._config.holes + 1)):
            object_mask = sample_object_shape(round(rng.uniform(low, high)), rng)
            rows, box_rows = _sample_axis_slices(object_mask.shape[0], height, rng)
            columns, box_columns = _sample_axis_slices(object_mask.shape[1], width, rng)
            mask = np.zeros((height, width), np.bool_)
            mask[rows, columns] = object_mask
            yield mask, (box_rows, box_columns)

    def describe_protocol(self) -> dict[str, Any]:
        """Every parameter that determines the samples, as stored in `results.json` and `pairs.json`."""
        config, sampler = self._config, self._mask_sampler
        mask_protocol: dict[str, Any] = {"kind": config.masks, "rule": _MASK_DESCRIPTIONS.get(config.masks)}
        resize_rule = f"Center crop, resized to {config.size} px by Pillow's antialiased bicubic filter."
        if config.native:
            resize_rule = (
                "None. Inference runs on the whole image, and metrics are computed on the mask's bounding "
                f"box, expanded to at least {_MIN_BOX_SIZE} px in each dimension."
            )
            mask_protocol["rule"] = (
                f"{config.holes} generated object-shaped masks per image, evaluated separately, "
                f"{_MIN_OBJECT_SIZE} to {_MAX_OBJECT_SIZE} px long and at most three quarters of the "
                "image's shorter side."
            )
        elif isinstance(sampler, MaskDirectory):
            counts = ", ".join(
                f"{len(indices)} at ratio {ratio_bin.label}"
                for ratio_bin, indices in self._mask_indices.items()
            )
            manifest = "".join(f"{path.name}\0{path.stat().st_size}\0" for path in sampler.files)
            mask_protocol = {
                "kind": "directory",
                "files_hash": f"{zlib.crc32(manifest.encode(errors='surrogateescape')):08x}",
                "rule": f"From the directory {sampler.directory.resolve().name}, with {sampler.polarity} as "
                f"the hole, resized by nearest neighbor and binned by mask ratio at that size: {counts}.",
            }
        return {
            "data": asdict(self.dataset.info) | {"scored": len(self._image_indices)},
            "masks": mask_protocol,
            "ratios": [ratio_bin.label for ratio_bin in self.ratio_bins],
            "size": None if config.native else config.size,
            "resize": resize_rule,
            "seed": config.seed,
        }


def _sample_axis_slices(object_size: int, image_size: int, rng: np.random.Generator) -> tuple[slice, slice]:
    """Along one axis: the object's slice at a random offset, and the evaluation box's slice around it."""
    start = int(rng.integers(image_size - object_size + 1))
    box_size = max(object_size, _MIN_BOX_SIZE)
    box_start = min(max(start - (box_size - object_size) // 2, 0), image_size - box_size)
    return slice(start, start + object_size), slice(box_start, box_start + box_size)
