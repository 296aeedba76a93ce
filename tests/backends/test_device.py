"""Device selection where NVML counts a GPU that CUDA cannot use."""

import pytest
import torch

from pgdg_inpaint import InpaintError
from pgdg_inpaint.backends.device import resolve_device

pytestmark = pytest.mark.skipif(torch.accelerator.is_available(), reason="needs a machine without a GPU")


@pytest.fixture(autouse=True)
def unusable_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_auto_skips_unusable_gpu_with_warning(caplog):
    assert resolve_device("auto") == torch.device("cpu")
    assert "Not using cuda:0" in caplog.text


@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_explicit_unusable_gpu_is_rejected_in_one_line(name):
    with pytest.raises(InpaintError, match=r"^Device .* cannot be used: .* Use auto or cpu\.$"):
        resolve_device(name)
