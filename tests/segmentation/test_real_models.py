"""The pretrained models on the bundled sample images."""

import socket
import subprocess
import sys
from functools import partial
from importlib.resources import files

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import CLIPTokenizer

from pgdg_inpaint import select_objects
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.jobs.mask_models import MaskModels
from pgdg_inpaint.segmentation.errors import NoMatchError
from pgdg_inpaint.segmentation.preprocessing import resize_image
from pgdg_inpaint.segmentation.pretrained import DETR_MODEL, OWL_MODEL, SAM_MODEL, fetch_snapshot
from pgdg_inpaint.segmentation.selector import Selector
from pgdg_inpaint.segmentation.torch_networks import TorchNetworks


def read_sample(name):
    return np.array(Image.open(files("pgdg_inpaint.datasets") / "sample" / f"{name}.jpg"))


def is_selected(mask, x_fraction, y_fraction):
    return mask[int(y_fraction * mask.shape[0]), int(x_fraction * mask.shape[1])]


@pytest.fixture(scope="module")
def selector():
    try:
        for model in (SAM_MODEL, DETR_MODEL, OWL_MODEL):
            fetch_snapshot(model, None)
    except InpaintError as error:
        pytest.skip(f"needs the pretrained models: {error}")
    return Selector()


@pytest.fixture(autouse=True)
def check_offline_and_silent(selector, monkeypatch, capfd):
    monkeypatch.setattr(socket.socket, "send", lambda *_: pytest.fail("network request"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("network request"))
    yield
    assert capfd.readouterr() == ("", "")


def test_text_selects_both_dogs_and_point_selects_one(selector):
    rgb = read_sample("dogs")
    embedding = selector.encode_image(rgb)
    both = selector.find_objects(rgb, ["dogs"], embedding=embedding).mask
    assert is_selected(both, 0.42, 0.3)
    assert is_selected(both, 0.57, 0.53)
    assert both.mean() < 0.13

    lower = selector.select_point_object(embedding, [(0.57 * rgb.shape[1], 0.53 * rgb.shape[0])])
    assert not is_selected(lower, 0.42, 0.3)
    assert 0.3 < lower.sum() / both.sum() < 0.65

    with pytest.raises(NoMatchError, match="best score"):
        selector.find_objects(rgb, ["person", "car"], embedding=embedding)


def test_open_vocabulary_text_selects_only_present_object(selector, caplog, monkeypatch):
    monkeypatch.setattr(MaskModels, "get_selector", lambda _: selector)
    mask = select_objects(read_sample("rocket"), ["rocket", "guitar"])
    assert all(is_selected(mask, 0.503, y) for y in (0.35, 0.6, 0.85))
    assert mask.mean() < 0.15
    assert "Nothing matches 'guitar'" in caplog.text


def run_on_both_backends(networks, reference, name, *inputs):
    outputs = networks.run_network(name, *inputs)
    for actual, expected in zip(outputs, reference.run_network(name, *inputs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-3)
    return outputs


def load_reference(model):
    return TorchNetworks(model.class_name, fetch_snapshot(model, None), torch.device("cpu"))


def test_sam_graphs_match_torch_at_untraced_size(selector):
    run = partial(run_on_both_backends, selector._models.segmenter._networks, load_reference(SAM_MODEL))
    features = run("encode_sam_image", resize_image(read_sample("cat"), 448, 448))
    points = np.array([[0.2, 0.2], [0.8, 0.9]], np.float32)
    run("decode_sam_points", *features, points, np.array([1, 0]))
    run("decode_sam_box", *features, points, np.array([2, 3]))


def test_detr_graph_matches_torch_at_untraced_size(selector):
    networks, image = selector._models.closed_set_detector._networks, read_sample("cat")[:201, :157].copy()
    run_on_both_backends(networks, load_reference(DETR_MODEL), "detect_detr_objects", image)


def test_owl_graphs_match_torch(selector):
    detector = selector._models.open_vocabulary_detector
    run = partial(run_on_both_backends, detector._networks, load_reference(OWL_MODEL))
    features, _ = run("encode_owl_regions", resize_image(read_sample("cat"), 768, 768))
    run("score_owl_regions", features, np.array(detector.tokenize_text("a photo of a whisker")))


@pytest.mark.parametrize(
    "text", ["a photo of a lamppost", "r2d2 747", "caf\u00e9 \u732b", "very " * 20 + "long"]
)
def test_token_ids_match_transformers(selector, text):
    tokenizer = CLIPTokenizer.from_pretrained(fetch_snapshot(OWL_MODEL, None), local_files_only=True)
    expected = tokenizer(text, truncation=True, max_length=16).input_ids
    assert selector._models.open_vocabulary_detector.tokenize_text(text) == expected


def test_selection_on_cpu_does_not_import_torch():
    script = (
        "import sys, numpy, pgdg_inpaint.segmentation.selector as module;"
        "module.Selector()._models.segmenter.encode_image(numpy.zeros((8, 8, 3), 'uint8'), 224);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
