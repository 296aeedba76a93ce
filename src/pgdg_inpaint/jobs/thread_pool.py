"""An unordered parallel map that leaves no task running after an interrupt."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait


def map_unordered[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> Iterator[Result]:
    """Yield `function(item)` in completion order, with at most `2 * thread_count` tasks pending.

    When the iterator raises or is closed, queued tasks are canceled and running tasks are awaited.
    """
    thread_count = max(min(thread_count, len(items)), 1)
    pool = ThreadPoolExecutor(thread_count)
    remaining_items = iter(items)
    pending: set[Future[Result]] = set()
    try:
        _start_threads(pool, thread_count)
        while True:
            for item in itertools.islice(remaining_items, 2 * thread_count - len(pending)):
                pending.add(pool.submit(function, item))
            if not pending:
                return
            completed, pending = wait(pending, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in completed)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_threads(pool: ThreadPoolExecutor, thread_count: int) -> None:
    """Start every thread of `pool` before it receives a task.

    `submit` starts a thread and then registers it. After a KeyboardInterrupt between those steps, `shutdown`
    does not join that thread, so its task would outlive the pool.
    """
    all_started = threading.Event()
    try:
        for _ in range(thread_count):
            pool.submit(all_started.wait)
    finally:
        all_started.set()
