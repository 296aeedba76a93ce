"""The Python API."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pgdg_inpaint import Inpainter, InpaintError
from pgdg_inpaint.checkpoints.model_card import format_terminal_card
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.core.dataset_names import REPOSITORIES, TERMS
from pgdg_inpaint.datasets.loading import open_dataset
from pgdg_inpaint.datasets.mask_generators import open_mask_sampler
from pgdg_inpaint.metrics.pixels import compute_psnr

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def inpainter(tiny_model):
    return Inpainter(tiny_model, device="cpu")


def create_sample(height=60, width=90, seed=0):
    rng = np.random.default_rng(seed)
    mask = np.zeros((height, width), bool)
    for _ in range(3):
        (top, bottom), (left, right) = (np.sort(rng.integers(0, size + 1, 2)) for size in (height, width))
        mask[top : bottom + 1, left : right + 1] = True
    mask[rng.integers(height), rng.integers(width)] = False
    return rng.integers(256, size=(height, width, 3), dtype=np.uint8), mask


sizes = st.one_of(st.integers(1, 20), st.integers(1, 900))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    sizes,
    sizes,
    st.integers(0, 2**32),
    st.booleans(),
    st.sampled_from([1, np.uint16(257), np.float32(1 / 255)]),
)
def test_fill_preserves_known_pixels_and_ignores_masked_pixels(
    inpainter, height, width, seed, network_only, scale
):
    image, mask = create_sample(height, width, seed)
    altered = np.where(mask[..., None], ~image, image) * scale
    image = image * scale
    image.flags.writeable = mask.flags.writeable = False
    inpainted = inpainter.fill(image, mask, network_only=network_only)
    assert (inpainted.shape, inpainted.dtype) == (image.shape, image.dtype)
    np.testing.assert_array_equal(inpainted[~mask], image[~mask])
    np.testing.assert_array_equal(inpainted, inpainter.fill(altered, mask, network_only=network_only))


def test_fill_of_pillow_image_matches_array(inpainter):
    image, mask = create_sample()
    inpainted = inpainter.fill(Image.fromarray(image), Image.fromarray(mask))
    np.testing.assert_array_equal(np.asarray(inpainted), inpainter.fill(image, mask))


def test_fill_is_thread_safe(inpainter):
    samples = [create_sample(seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        concurrent_results = list(pool.map(lambda sample: inpainter.fill(*sample), samples))
    np.testing.assert_array_equal(concurrent_results, [inpainter.fill(*sample) for sample in samples])


def test_fill_preserves_global_state(tiny_model):
    def get_global_state():
        return (
            cv2.getNumThreads(),
            np.random.get_state()[1].tolist(),
            list(logging.root.handlers),
            Image.MAX_IMAGE_PIXELS,
        )

    expected = get_global_state()
    Inpainter(tiny_model, threads=1).fill(*create_sample())
    assert get_global_state() == expected


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda image, mask: (image.transpose(2, 0, 1), mask), r"1 to 4 channels, got \(3, 60, 90\)"),
        (lambda image, mask: (image, mask.T), r"\(60, 90\), got \(90, 60\)"),
        (lambda image, mask: (image.astype(np.int64), mask), "got int64"),
        (lambda image, mask: (image.astype(float), mask), "got 0 to 255"),
        (lambda image, mask: ("photo.png", mask), "got str"),
        (lambda image, mask: (image, mask | True), "hole"),
    ],
)
def test_fill_rejects_invalid_shape_or_type(inpainter, corrupt, message):
    with pytest.raises(InpaintError, match=message):
        inpainter.fill(*corrupt(*create_sample()))


def test_inpainter_rejects_model_of_wrong_type():
    with pytest.raises(InpaintError, match="name or a path as the model, got NoneType"):
        Inpainter(None)


def test_only_faces_model_has_face_input_size():
    assert Inpainter("faces").model.face_input_size == 256
    assert Inpainter("scenes").model.face_input_size is None


def test_face_dataset_is_recognized_by_repository(tiny_model):
    metadata = ModelMetadata.from_dict({"data": [{"name": REPOSITORIES["celeba-hq"]}]})
    model = replace(Inpainter(tiny_model).model, metadata=metadata)
    assert model.face_input_size == 256
    assert TERMS["celeba-hq"] in format_terminal_card(model)


@pytest.mark.parametrize(("training", "size"), [({"size": 128}, 128), ({"size": 10**9}, 256), ("?", 256)])
def test_face_input_size_follows_training_size(tiny_model, training, size):
    metadata = ModelMetadata.from_dict({"data": [{"name": "celeba-hq"}], "training": training})
    assert replace(Inpainter(tiny_model).model, metadata=metadata).face_input_size == size


def test_inpainter_rejects_missing_device(tiny_model):
    with pytest.raises(InpaintError, match="no device 'cuda:99'"):
        Inpainter(tiny_model, device="cuda:99")


def test_readme_example_does_not_import_torch(tmp_path):
    arguments = ["fill", EXAMPLES / "photo.png", EXAMPLES / "mask.png", "-o", tmp_path / "out.png"]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pgdg_inpaint", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert "torch" not in imported
    assert Image.open(tmp_path / "out.png").size == Image.open(EXAMPLES / "photo.png").size


def test_bundled_network_exceeds_telea_psnr_on_sample_images():
    dataset, bundled, psnr_gains = open_dataset("sample", "all"), Inpainter(), []
    for index in range(len(dataset)):
        image = np.ascontiguousarray(dataset.read(index)[:256, :256])
        mask = open_mask_sampler("irregular").sample(256, np.random.default_rng(index), (0.3, 0.4))
        telea = cv2.inpaint(image, mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)
        psnr_gains.append(
            compute_psnr(image, bundled.fill(image, mask, network_only=True)) - compute_psnr(image, telea)
        )
    assert np.mean(psnr_gains) > 0.7


def test_default_model_continues_stripes_through_hole():
    image = np.random.default_rng(0).integers(123, 134, (256, 256, 3), np.uint8)
    image[np.arange(256) % 10 < 2] += 80
    mask = np.hypot(*np.ogrid[-128:128, -128:128]) < 24
    assert np.corrcoef(Inpainter().fill(image, mask)[mask].ravel(), image[mask].ravel())[0, 1] > 0.95
