"""The signals that stop a run after it has saved a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def get_stop_signals() -> list[signal.Signals]:
    """SIGINT, SIGTERM and, unless `nohup` ignores it or the platform has none, SIGHUP."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    return signals


@contextmanager
def catch_stop_signals() -> Iterator[threading.Event]:
    """Set the event on a stop signal, so that the step ends and the run is saved first."""
    stop = threading.Event()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in get_stop_signals()}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def ignore_stop_signals(worker_id: int) -> None:
    """Terminals and schedulers signal every process of a job. Workers must last until the run is saved."""
    for number in get_stop_signals():
        signal.signal(number, signal.SIG_IGN)
