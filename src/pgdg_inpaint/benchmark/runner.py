"""One benchmark run, from its configuration to its results and output files."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from pgdg_inpaint.backends.device import resolve_device
from pgdg_inpaint.benchmark import speed
from pgdg_inpaint.benchmark.benchmark_config import BenchmarkConfig
from pgdg_inpaint.benchmark.environment import describe_hardware, get_library_versions
from pgdg_inpaint.benchmark.evaluation import Evaluator
from pgdg_inpaint.benchmark.external_results import ExternalResults
from pgdg_inpaint.benchmark.leakage import detect_leakage
from pgdg_inpaint.benchmark.methods import (
    BASELINE_DESCRIPTIONS,
    LoadedMethod,
    Method,
    load_method,
    select_methods,
)
from pgdg_inpaint.benchmark.report import write_report
from pgdg_inpaint.benchmark.results import METRIC_DESCRIPTIONS, Results
from pgdg_inpaint.benchmark.samples import SampleSet
from pgdg_inpaint.benchmark.staging import stage_output_directory
from pgdg_inpaint.checkpoints.model_file import ModelFile
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.inpainter import Inpainter
from pgdg_inpaint.metrics.calculator import MetricCalculator
from pgdg_inpaint.metrics.fid import Inception

MIN_FID_SAMPLE_COUNT = 2000
"""About Inception's feature dimension. With fewer samples, FID is dominated by its sample-size bias."""

ShowProgress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]
"""Takes a label and a total. The context manager yields a function that advances the progress bar."""

_OUTPUT_ENTRIES = ("report.html", "results.json", "scores.csv", "truth", "masks", "fills")


def run_benchmark(
    samples: SampleSet, config: BenchmarkConfig, output_directory: Path | None, show_progress: ShowProgress
) -> Results:
    """Evaluate every method on the same samples, and measure speed at each of `config.speed_sizes`."""
    device = resolve_device(config.device)
    notes: list[str] = []
    methods = select_methods(config, notes.append)
    evaluated_methods = [method for method in methods if method.kind != "big-lama"]
    external_results = {name: ExternalResults(name, directory) for name, directory in config.results.items()}
    if not evaluated_methods and not external_results:
        raise InpaintError(
            "big-lama has random weights and is only measured for speed. Add another method to --only."
        )
    model_paths = dict.fromkeys(method.model_path for method in evaluated_methods if method.model_path)
    # One thread per call, because samples are inpainted concurrently.
    inpainters = {
        path: Inpainter(path, device=str(device), threads=1, align_faces=False) for path in model_paths
    }
    models = {method.name: inpainters[method.model_path] for method in evaluated_methods if method.model_path}

    if config.data == "sample":
        notes.insert(
            0, "The bundled sample dataset is too small for reliable metrics. Select another with --data."
        )

    entries = [*_OUTPUT_ENTRIES, *samples.subdirectories]
    staging_context = (
        stage_output_directory(output_directory, entries, config.list_input_directories())
        if output_directory
        else nullcontext()
    )
    with staging_context as staging_directory:
        for tool_results in external_results.values():
            tool_results.validate_outputs(samples)
        calculator = MetricCalculator(device, config.lpips)
        protocol = samples.describe_protocol() | {
            "lpips_backbone": config.lpips,
            "metrics": METRIC_DESCRIPTIONS,
            "peers": {
                method.name: BASELINE_DESCRIPTIONS[method.kind] for method in methods if not method.model_path
            },
            "device": str(device),
            "hardware": describe_hardware(str(device)),
            "versions": get_library_versions(),
        }
        model_descriptions = {
            name: _describe_model(inpainter, samples, config) for name, inpainter in models.items()
        }
        results = Results(protocol, model_descriptions, dict(calculator.unavailable), notes)
        if "features" in results.unavailable:
            results.unavailable["frechet"] = results.unavailable["features"]

        inception = None
        if samples.samples_per_bin >= MIN_FID_SAMPLE_COUNT and not config.native:
            try:
                inception = Inception(device)
            except InpaintError as error:
                results.unavailable["fid"] = str(error)

        loaded_methods: dict[str, LoadedMethod | ExternalResults] = {
            method.name: load_method(method, models.get(method.name), config.seed)
            for method in evaluated_methods
        }
        batch_size = 4 if config.native else 8 if device.type == "cpu" else 64
        evaluator = Evaluator(
            loaded_methods | external_results, calculator, inception, batch_size, staging_directory
        )
        with show_progress("Evaluating", len(samples)) as advance_progress:
            results.bins = [
                evaluator.evaluate_bin(ratio_bin, samples.iter_samples(ratio_bin), advance_progress)
                for ratio_bin in samples.ratio_bins
            ]
        if config.speed_sizes:
            results.speed = _measure_methods(methods, samples, config, str(device), show_progress)

        if staging_directory:
            results.write_json(staging_directory / "results.json")
            results.write_csv(staging_directory / "scores.csv")
            write_report(results, staging_directory)
    return results


def _describe_model(inpainter: Inpainter, samples: SampleSet, config: BenchmarkConfig) -> dict[str, Any]:
    dataset_info = samples.dataset.info
    # None means unknown: an external model has no training metadata.
    training_sources = inpainter.model.metadata.datasets if isinstance(inpainter.model, ModelFile) else None
    directory = None if dataset_info.revision or config.data == "sample" else Path(config.data)
    return {
        "fingerprint": inpainter.model.fingerprint,
        "parameters": inpainter.model.parameters,
        "device": inpainter.device,
        "trained_on": training_sources,
        "possible_overlap": detect_leakage(training_sources or [], dataset_info, directory),
    }


def _measure_methods(
    methods: list[Method],
    samples: SampleSet,
    config: BenchmarkConfig,
    device: str,
    show_progress: ShowProgress,
) -> list[speed.SpeedResult]:
    timed_methods = [method for method in methods if method.kind in speed.TIMED_KINDS]
    image = samples.dataset.read(0)
    speed_results = []
    with show_progress("Timing", len(timed_methods) * len(config.speed_sizes)) as advance_progress:
        for size in config.speed_sizes:
            for method in timed_methods:
                speed_results.append(speed.measure_speed(method, image, size, device, config.seed))
                advance_progress(1)
    return speed_results
