"""Measure throughput in images/s: the optimized training step, its float32 baseline, and the data loader."""

import argparse
from collections import Counter
from collections.abc import Callable
from functools import partial

import torch

from pgdg_inpaint.backends.device import resolve_device
from pgdg_inpaint.benchmark import timing
from pgdg_inpaint.benchmark.environment import describe_hardware
from pgdg_inpaint.datasets.loading import open_dataset
from pgdg_inpaint.datasets.mask_generators import open_mask_sampler
from pgdg_inpaint.training.allocator import configure_malloc
from pgdg_inpaint.training.cuda_graph import WARMUP_CALL_COUNT
from pgdg_inpaint.training.distributed import DistributedContext
from pgdg_inpaint.training.initialization import initialize_generator
from pgdg_inpaint.training.overrides import resolve_config
from pgdg_inpaint.training.presets import PRESETS
from pgdg_inpaint.training.sampling import iter_batches
from pgdg_inpaint.training.trainer import Trainer

BASELINE_OVERRIDES = ["run.precision=float32", "run.channels_last=false", "run.replay=false"]
MATMUL_OPERATORS = ("conv", "::mm", "bmm", "addmm")


def measure_calls_per_second(
    function: Callable[[], object], min_seconds: float, warmup_call_count: int = 1
) -> float:
    for _ in range(warmup_call_count):
        function()
    durations = [timing.measure_seconds(function)]
    while sum(durations) < min_seconds:
        durations.append(timing.measure_seconds(function))
    return len(durations) / sum(durations)


def describe_profile(step: Callable[[], object]) -> str:
    """The CPU time of one step by operator. Only convolutions and matmuls benefit from bf16 arithmetic."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        step()
    durations: Counter[str] = Counter()
    for event in profile.key_averages():
        is_matmul = any(operator in event.key for operator in MATMUL_OPERATORS)
        durations["convolutions and matmuls" if is_matmul else event.key] += event.self_cpu_time_total
    return ", ".join(
        f"{name} {duration / durations.total():.0%}" for name, duration in durations.most_common(8)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="sample")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--preset", action="append", choices=PRESETS, help="default: all")
    parser.add_argument("--workers", type=int, default=0, help="data loader worker count")
    parser.add_argument("--seconds", type=float, default=10, help="duration of each measurement")
    parser.add_argument("--profile", action="store_true", help="also print each step's CPU time by operator")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    context = DistributedContext(device)
    dataset, mask_sampler = open_dataset(arguments.data, "train"), open_mask_sampler("mixed")
    print(describe_hardware(str(device)))

    def measure_step_throughput(preset: str, overrides: list[str]) -> float:
        config = resolve_config({"data": arguments.data, "preset": preset}, [*arguments.set, *overrides])
        trainer = Trainer(initialize_generator(config, None), config, context)
        batch = next(iter_batches(dataset, mask_sampler, config, context, {}))
        step = partial(trainer.step, batch.images, batch.masks, 1, 0.5)
        warmup_call_count = WARMUP_CALL_COUNT + 2 if device.type == "cuda" else 1
        throughput = config.batch_size * measure_calls_per_second(step, arguments.seconds, warmup_call_count)
        if arguments.profile:
            print(f"{preset}, {'baseline' if overrides else 'optimized'}: {describe_profile(step)}")
        return throughput

    # The baselines run first, because configure_malloc cannot be undone.
    baselines = {
        preset: measure_step_throughput(preset, BASELINE_OVERRIDES) for preset in arguments.preset or PRESETS
    }
    configure_malloc()
    for preset, baseline_throughput in baselines.items():
        throughput = measure_step_throughput(preset, [])
        print(
            f"{preset}: {throughput:.3g} images/s optimized, {baseline_throughput:.3g} baseline, "
            f"{throughput / baseline_throughput:.2f}x"
        )

    config = resolve_config(
        {"data": arguments.data, "preset": "compact"}, [*arguments.set, f"run.workers={arguments.workers}"]
    )
    batches = iter_batches(dataset, mask_sampler, config, context, {})
    throughput = config.batch_size * measure_calls_per_second(
        lambda: next(batches), arguments.seconds, 1 + 2 * arguments.workers
    )
    batches.close()
    print(f"data loader: {throughput:.0f} images/s at {config.size} px with {arguments.workers} workers")


if __name__ == "__main__":
    main()
