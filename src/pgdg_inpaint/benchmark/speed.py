"""Warm latency, throughput and peak memory. Each measurement runs in a new process to isolate its memory."""

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgdg_inpaint.benchmark.methods import Method, load_method
from pgdg_inpaint.benchmark.timing import (
    convert_rss_to_megabytes,
    crop_or_pad,
    measure_seconds,
    sample_timing_mask,
)
from pgdg_inpaint.core.types import Mask, Rgb
from pgdg_inpaint.inpainter import Inpainter

TIMED_KINDS = ("texture", "network", "big-lama")

_MIN_RUN_COUNT, _MAX_RUN_COUNT = 3, 40
_MIN_MASK_COUNT = 20  # The latency of a fill depends on its mask, and that of big-LaMa does not.
_TIME_BUDGET_SECONDS = 6.0
_MAX_BATCH_PIXEL_COUNT = 2**22

BatchInference = Callable[[Sequence[Mask]], object]


@dataclass(frozen=True)
class SpeedResult:
    method: str
    size: int
    run_count: int = 0
    median_ms: float | None = None
    p95_ms: float | None = None
    batch_size: int | None = None
    images_per_second: float | None = None
    peak_mb: float | None = None
    peak_gpu_mb: float | None = None
    error: str | None = None


def measure_speed(
    method: Method, image: Rgb, size: int, device: str, seed: int, max_batch_size: int = 16
) -> SpeedResult:
    """Latency is measured at batch size 1 first, so `max_batch_size` affects only the throughput."""
    # A direct child of this process would inherit its peak RSS.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        try:
            image = crop_or_pad(image, size, size)
            return pool.submit(_measure_in_process, method, image, device, seed, max_batch_size).result()
        except (MemoryError, RuntimeError) as error:  # A killed worker and CUDA OOM are both RuntimeErrors.
            return SpeedResult(method.name, size, error=f"{type(error).__name__}: {error}".splitlines()[0])


def _measure_in_process(
    method: Method, image: Rgb, device: str, seed: int, max_batch_size: int
) -> SpeedResult:
    import resource  # Unavailable on Windows, where the rest of the benchmark runs.

    size = len(image)

    def time_batches(batch_size: int, thread_count: int | None) -> list[float]:
        inpaint_batch = _create_batch_inference(method, image, device, seed, thread_count)
        min_run_count = max(_MIN_RUN_COUNT, _MIN_MASK_COUNT // batch_size if method.model_path else 0)
        return _measure_batch_latencies(inpaint_batch, batch_size, min_run_count, size, device, seed)

    latencies = time_batches(1, thread_count=None)
    peak_mb = convert_rss_to_megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    is_cuda = device.startswith("cuda")
    peak_gpu_mb = sys.modules["torch"].cuda.max_memory_allocated(device) / 1e6 if is_cuda else None

    batch_size = max(1, min(max_batch_size, _MAX_BATCH_PIXEL_COUNT // size**2))
    # PyTorch already uses every CPU core for one image, so batching does not raise big-LaMa's throughput.
    if method.model_path is None and device == "cpu":
        batch_size = 1
    batch_latencies = time_batches(batch_size, thread_count=1) if batch_size > 1 else latencies
    return SpeedResult(
        method.name,
        size,
        run_count=len(latencies),
        median_ms=1000 * float(np.median(latencies)),
        p95_ms=1000 * float(np.percentile(latencies, 95)),
        batch_size=batch_size,
        images_per_second=batch_size / float(np.mean(batch_latencies)),
        peak_mb=peak_mb,
        peak_gpu_mb=peak_gpu_mb,
    )


def _create_batch_inference(
    method: Method, image: Rgb, device: str, seed: int, thread_count: int | None
) -> BatchInference:
    if method.model_path is None:
        from pgdg_inpaint.benchmark.lama import BigLama

        return partial(BigLama(device).inpaint_batch, image)
    loaded_method = load_method(
        method, Inpainter(method.model_path, device=device, threads=thread_count, align_faces=False), seed
    )
    # The pool is reused across batches, so that thread startup is not timed.
    pool = ThreadPoolExecutor(loaded_method.thread_count)
    return lambda masks: list(pool.map(partial(loaded_method.inpaint, image), masks))


def _measure_batch_latencies(
    inpaint_batch: BatchInference, batch_size: int, min_run_count: int, size: int, device: str, seed: int
) -> list[float]:
    """Seconds per batch, excluding one warmup batch. Every method gets the same sequence of masks."""

    def inpaint_and_synchronize(masks: Sequence[Mask]) -> None:
        inpaint_batch(masks)
        if device.startswith("cuda"):
            sys.modules["torch"].cuda.synchronize(device)

    latencies: list[float] = []
    for run_index in range(_MAX_RUN_COUNT + 1):
        masks = [
            sample_timing_mask(size, run_index * batch_size + index, seed) for index in range(batch_size)
        ]
        latencies.append(measure_seconds(partial(inpaint_and_synchronize, masks)))
        if run_index >= min_run_count and sum(latencies[1:]) > _TIME_BUDGET_SECONDS:
            break
    return latencies[1:]
