"""The unordered parallel map."""

import threading
import time

import pytest

from pgdg_inpaint.jobs.thread_pool import map_unordered


@pytest.mark.parametrize("item_count", [0, 1, 20])
def test_map_unordered_yields_every_result(item_count):
    assert sorted(map_unordered(abs, range(item_count), 3)) == list(range(item_count))


def test_interrupt_during_thread_start_leaves_no_running_task(monkeypatch):
    threads, finished_items = [], []
    start_thread = threading.Thread.start

    def start_and_interrupt(thread):
        start_thread(thread)
        threads.append(thread)
        time.sleep(0.05)  # lets the thread dequeue its first task
        raise KeyboardInterrupt

    def process_item(item):
        time.sleep(0.2)
        finished_items.append(item)

    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        list(map_unordered(process_item, range(4), 2))
    expected = list(finished_items)
    threads[0].join(timeout=10)
    assert not threads[0].is_alive() and finished_items == expected
