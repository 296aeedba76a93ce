"""Allocation failures are distinguished from corrupt files."""

import pytest

from pgdg_inpaint.core import memory


@pytest.mark.parametrize(("probe_bytes", "expected"), [(2**20, False), (2**62, True)])
def test_is_out_of_memory_accepts_ambiguous_error_only_without_free_memory(
    monkeypatch, probe_bytes, expected
):
    monkeypatch.setattr(memory, "_PROBE_BYTES", probe_bytes)
    assert memory.is_out_of_memory(OSError("could not create decoder object")) == expected
    assert not memory.is_out_of_memory(OSError("image file is truncated"))
