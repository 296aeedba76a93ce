"""CPU core count."""

import os


def count_usable_cores() -> int:
    """Return the number of cores in this process's affinity mask, which `taskset` or a scheduler limits."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def disable_blas_threads() -> None:
    """Call before NumPy is imported. OpenBLAS threads busy-wait after they start, and no fill uses them."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
