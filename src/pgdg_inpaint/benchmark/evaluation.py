"""Batched inference and evaluation of one mask ratio bin. Only metric values are kept between batches."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pgdg_inpaint import image_io
from pgdg_inpaint.benchmark.external_results import ExternalResults
from pgdg_inpaint.benchmark.methods import LoadedMethod
from pgdg_inpaint.benchmark.samples import MaskRatioBin, Sample
from pgdg_inpaint.core.types import Rgb
from pgdg_inpaint.metrics.calculator import MetricCalculator, MetricValues
from pgdg_inpaint.metrics.fid import Inception
from pgdg_inpaint.metrics.frechet import FrechetDistance
from pgdg_inpaint.metrics.pixels import composite_output

MIN_FRECHET_CELL_COUNT = 256
"""The layer3 cells of one 256 px image. With fewer, the covariance estimate is mostly noise."""


@dataclass(frozen=True)
class SampleRecord:
    """An evaluated sample without its pixels."""

    file_name: str
    image_index: int
    image_name: str
    mask_ratio: float
    """The masked fraction of the evaluation box."""


@dataclass
class BinResults:
    ratio_bin: MaskRatioBin
    samples: list[SampleRecord] = field(default_factory=list)
    metrics: dict[str, MetricValues] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    """By method name. Values are in the order of `samples`."""
    frechet: dict[str, float] = field(default_factory=dict)
    fid: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluator:
    methods: Mapping[str, LoadedMethod | ExternalResults]
    calculator: MetricCalculator
    inception: Inception | None
    batch_size: int
    output_directory: Path | None

    def evaluate_bin(
        self, ratio_bin: MaskRatioBin, samples: Iterator[Sample], advance_progress: Callable[[int], None]
    ) -> BinResults:
        results = BinResults(ratio_bin)
        frechet, fid = FrechetDistance(MIN_FRECHET_CELL_COUNT), FrechetDistance()
        for batch in map(list, itertools.batched(samples, self.batch_size)):
            outputs = {name: _predict_batch(method, batch) for name, method in self.methods.items()}
            for indices in _group_indices_by_shape(batch):
                targets = np.stack([batch[index].cropped_target for index in indices])
                masks = np.stack([batch[index].cropped_mask for index in indices])
                stacked_outputs = {
                    name: np.stack([images[index] for index in indices]) for name, images in outputs.items()
                }
                for name, metrics in self.calculator.compute(
                    targets, masks, stacked_outputs, frechet
                ).items():
                    for metric, values in metrics.items():
                        results.metrics[name][metric] += values
                if self.inception:
                    fid.target.update(self.inception.embed(targets))
                    for name, images in stacked_outputs.items():
                        fid.predictions[name].update(self.inception.embed(images))
                advance_progress(len(indices))
            results.samples += [
                SampleRecord(
                    sample.file_name, sample.image_index, sample.image_name, float(sample.cropped_mask.mean())
                )
                for sample in batch
            ]
            if self.output_directory:
                _save_batch(self.output_directory / ratio_bin.subdirectory, batch, outputs)
        results.frechet, results.fid = frechet.compute_distances(), fid.compute_distances()
        return results


def _predict_batch(method: LoadedMethod | ExternalResults, batch: list[Sample]) -> list[Rgb]:
    """The composited output for each sample, cropped to its evaluation box."""

    def predict_sample(sample: Sample) -> Rgb:
        if isinstance(method, ExternalResults):
            output = method.read_output(sample)
        else:
            output = method.inpaint(sample.masked_image, sample.mask)[sample.box]
        return composite_output(sample.cropped_target, output, sample.cropped_mask)

    with ThreadPoolExecutor(method.thread_count if isinstance(method, LoadedMethod) else None) as pool:
        return list(pool.map(predict_sample, batch))


def _group_indices_by_shape(batch: list[Sample]) -> Iterator[list[int]]:
    """Groups of consecutive indices whose evaluation boxes have the same shape."""
    for _, indices in itertools.groupby(range(len(batch)), lambda index: batch[index].cropped_mask.shape):
        yield list(indices)


def _save_batch(directory: Path, batch: list[Sample], outputs: Mapping[str, list[Rgb]]) -> None:
    def save_sample(index: int, sample: Sample) -> None:
        image_io.write_png(directory / "truth" / sample.file_name, sample.cropped_target)
        image_io.write_png(directory / "masks" / sample.file_name, sample.cropped_mask)
        for method, images in outputs.items():
            image_io.write_png(directory / "fills" / method / sample.file_name, images[index])

    with ThreadPoolExecutor() as pool:
        list(pool.map(save_sample, itertools.count(), batch))
