import threading

import pytest
import torch
from hub.mock_hub import MockHub
from huggingface_hub import constants
from transformers import Dinov2Config

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.segmentation.onnx_networks import OnnxNetworks
from pgdg_inpaint.segmentation.pretrained import PretrainedModel, fetch_snapshot
from pgdg_inpaint.segmentation.torch_networks import TorchNetworks

FILES = {"config.json": b"{}", "model.safetensors": bytes(50_000), "pytorch_model.bin": b"pickle"}


@pytest.fixture
def mock_hub(monkeypatch, tmp_path):
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def model(mock_hub):
    repository = mock_hub.add_repository("model", "owner/detector", FILES)
    return PretrainedModel("owner/detector", repository.add_commit({}), "Dinov2Model")


def test_fetch_snapshot_downloads_with_progress_then_uses_cache(mock_hub, model, capfd):
    events = []
    directory = fetch_snapshot(model, lambda *event: events.append(event))
    assert sorted(path.name for path in directory.iterdir()) == ["config.json", "model.safetensors"]
    assert events[-1] == ("Downloading owner/detector", 50_000, 50_000)
    mock_hub.reset()
    assert fetch_snapshot(model, pytest.fail) == directory
    assert mock_hub.request_count == 0
    assert capfd.readouterr() == ("", "")


def test_fetch_snapshot_fails_without_retry_when_hub_is_unreachable(mock_hub, model, monkeypatch):
    mock_hub.is_offline = True
    monkeypatch.setattr("time.sleep", lambda seconds: pytest.fail("retried"))
    with pytest.raises(InpaintError, match=r"^The Hub cannot be reached for owner/detector\..*online\.$"):
        fetch_snapshot(model, None)


def test_fetch_snapshot_reports_offline_mode(model, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InpaintError, match="cannot be reached"):
        fetch_snapshot(model, None)


def test_networks_report_truncated_weights(tmp_path):
    directory = tmp_path / "snapshots" / "revision"
    Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2).save_pretrained(directory)
    (directory / "model.safetensors").write_bytes(bytes(5))
    with pytest.raises(InpaintError, match="to download it again"):
        TorchNetworks("Dinov2Model", directory, torch.device("cpu"))
    with pytest.raises(InpaintError, match="to download it again"):
        OnnxNetworks(directory, 1).run_network("encode_sam_image")
