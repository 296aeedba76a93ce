"""The Python API's array, tensor and batch inputs, and its `grow` and `keep` arguments."""

from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pgdg_inpaint import Inpainter, InpaintError
from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.image_io.arrays import convert_to_rgb, validate_samples

HEIGHT, WIDTH = 40, 56


@pytest.fixture(scope="module")
def inpainter(tiny_model):
    return Inpainter(tiny_model, device="cpu")


def create_batch(count=3, channel_count=3):
    images = np.random.default_rng(0).integers(1, 256, (count, HEIGHT, WIDTH, channel_count), np.uint8)
    masks = np.zeros((count, HEIGHT, WIDTH), bool)
    for index, mask in enumerate(masks):
        mask[8:24, 10 + 5 * index : 30 + 5 * index] = True
    return images, masks


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_fill_of_array_matches_pillow_image(inpainter, channel_count):
    (image,), (mask,) = create_batch(1, channel_count)
    expected = np.asarray(inpainter.fill(Image.fromarray(image.squeeze()), mask))
    np.testing.assert_array_equal(inpainter.fill(image.squeeze(), mask), expected)
    np.testing.assert_array_equal(inpainter.fill(image, mask), np.atleast_3d(expected))


@pytest.mark.parametrize("channel_count", [1, 3, 4])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_fill_of_tensor_preserves_dtype_and_known_pixels(inpainter, dtype, channel_count):
    (image,), (mask,) = create_batch(1, channel_count)
    white_level = 1 if dtype.is_floating_point else 255
    tensor = (torch.from_numpy(image).permute(2, 0, 1).double() * white_level / 255).to(dtype)
    original = tensor.requires_grad_(dtype.is_floating_point).clone()
    actual = inpainter.fill(tensor, torch.from_numpy(mask)[None].to(dtype))
    assert (actual.shape, actual.dtype) == (tensor.shape, dtype)
    assert torch.equal(tensor, original)
    assert torch.equal(actual[:, ~mask], tensor[:, ~mask])
    errors = actual.permute(1, 2, 0).double().numpy() * 255 / white_level - inpainter.fill(image, mask)
    assert np.median(np.abs(errors[mask])) < 3


@pytest.mark.parametrize("dtype", [bool, np.float32])
@pytest.mark.parametrize("index", [np.s_[:], np.s_[:, None], np.s_[..., None], 0, np.s_[:1], np.s_[:1, None]])
def test_fill_of_batch_matches_single_images(inpainter, index, dtype):
    images, masks = create_batch()
    batch_mask = masks[index].astype(dtype)
    masks = masks if batch_mask.size == masks.size else masks[[0, 0, 0]]
    expected = np.stack(list(map(inpainter.fill, images, masks)))
    np.testing.assert_array_equal(inpainter.fill(images, batch_mask), expected)
    actual = inpainter.fill(torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(batch_mask))
    np.testing.assert_array_equal(actual.permute(0, 2, 3, 1), expected)


def test_fill_accepts_float_tensor_mask_of_any_ratio(inpainter):
    (image,), _ = create_batch(1)
    mask = np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.97
    np.testing.assert_array_equal(
        inpainter.fill(image, torch.tensor(mask).float()), inpainter.fill(image, mask)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"photo": torch.zeros(HEIGHT, WIDTH, 3)}, r"\(C, H, W\).* got \(40, 56, 3\)"),
        ({"photo": torch.zeros(3, 3, HEIGHT, WIDTH) - 1}, "got -1 to 0"),
        ({"photo": np.zeros((0, 0, 3), np.uint8)}, r"got \(0, 0, 3\)"),
        ({"mask": np.zeros((2, HEIGHT, WIDTH), bool)}, "one for each of 3 images"),
        ({"keep": np.zeros((WIDTH, HEIGHT), bool)}, r"keep mask .* got \(56, 40\)"),
        ({"keep": ~create_batch()[1]}, "no source pixels"),
        ({"grow": -1}, "got -1"),
        ({"grow": "4"}, "got '4'"),
    ],
)
def test_fill_rejects_invalid_argument(inpainter, arguments, message):
    images, masks = create_batch()
    with pytest.raises(InpaintError, match=message):
        inpainter.fill(**{"photo": images, "mask": masks, **arguments})


def test_fill_with_grow_matches_dilated_mask(inpainter):
    (image,), (mask,) = create_batch(1)
    expected = inpainter.fill(image, dilate_mask(mask, 4))
    np.testing.assert_array_equal(inpainter.fill(image, mask, grow=4), expected)


def test_fill_with_grow_auto_validates_floats_once(inpainter, monkeypatch):
    (image,), (mask,) = create_batch(1)
    spy = Mock(wraps=validate_samples)
    monkeypatch.setattr("pgdg_inpaint.inpainter.validate_samples", spy)
    result = inpainter.fill(np.where(mask[..., None], np.nan, image / 255), mask, grow="auto")
    assert spy.call_count == 1 and np.isfinite(result).all()
    with pytest.raises(InpaintError, match="floats from 0 to 1"):
        inpainter.fill(np.where(mask[..., None], image / 255, np.nan), mask, grow="auto")


def test_fill_removes_halo_only_with_grow_auto():
    image = np.full((160, 160, 3), 128, np.uint8)
    mask = np.hypot(*np.ogrid[-80:80, -80:80]) < 30
    image[dilate_mask(mask, 2)] = 250
    inpainter = Inpainter()
    assert inpainter.fill(image, mask).max() == 250
    assert inpainter.fill(image, mask, grow="auto").max() < 135


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 3, 4]),
    st.sampled_from([0, 3, "auto"]),
    st.sampled_from([np.uint8(1), np.uint16(4), np.float32(1 / 255)]),
)
def test_fill_neither_changes_nor_reads_kept_pixels(inpainter, seed, channel_count, grow, scale):
    rng = np.random.default_rng(seed)
    size = rng.integers(30, 800, 2)
    mask, keep = np.zeros((2, *size), np.uint8)
    center = rng.integers(size[::-1] // 4, size[::-1] * 3 // 4)
    for plane in (mask, keep):
        position = center + rng.integers(-10, 11, 2)
        cv2.circle(plane, position.tolist(), int(rng.uniform(0.02, 0.2) * size.min()), 1, -1)
    for position in (center + rng.integers(-100, 100, (10, 2))).tolist():
        cv2.circle(mask, position, 2, 1, -1)
    mask, keep = mask > 0, keep > 0
    image = rng.integers(256, size=(*size, channel_count), dtype=np.uint8)
    image, altered = image * scale, np.where(keep[..., None], ~image, image) * scale
    expected, actual = (inpainter.fill(source, mask, keep=keep, grow=grow) for source in (image, altered))
    np.testing.assert_array_equal(actual[keep], altered[keep])
    np.testing.assert_array_equal(actual[~keep], expected[~keep])


@pytest.mark.parametrize("mode", ["RGBA", "I", "F"])
def test_fill_of_pillow_image_ignores_kept_pixels(inpainter, mode):
    (image,), (mask, _, keep) = create_batch(1, 4)[0], create_batch()[1]
    altered = np.where(keep[..., None], ~image, image)
    sources = [Image.fromarray(array).convert(mode) for array in (image, altered)]
    expected, actual = (np.asarray(inpainter.fill(source, mask, keep=keep)) for source in sources)
    np.testing.assert_array_equal(actual[keep], np.asarray(sources[1])[keep])
    np.testing.assert_array_equal(actual[~keep], expected[~keep])


@pytest.mark.parametrize("hole_size", [4, 40])
def test_fill_finds_context_for_hole_inside_kept_area(hole_size):
    image, keep = np.full((700, 3000, 3), (60, 140, 200), np.uint8), np.zeros((700, 3000), bool)
    keep[:, 1000:1800] = True
    image[keep] = (250, 20, 20)
    mask = np.zeros_like(keep)
    mask[340 : 340 + hole_size, 1400 : 1400 + hole_size] = True
    actual = Inpainter().fill(image, mask, keep=keep & ~mask)
    assert np.abs(actual[mask].astype(int) - (60, 140, 200)).max() < 25


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_convert_to_rgb_agrees_across_types(channel_count):
    (image,), _ = create_batch(1, channel_count)
    expected = np.asarray(Image.fromarray(image.squeeze()).convert("RGB"))
    tensor = torch.from_numpy(image).permute(2, 0, 1)
    for source in (image, image.squeeze(), Image.fromarray(image.squeeze()), tensor):
        np.testing.assert_array_equal(convert_to_rgb(source), expected)
    np.testing.assert_array_equal(convert_to_rgb(tensor / 255), expected * np.uint16(257))


def test_convert_to_rgb_rejects_batch():
    with pytest.raises(InpaintError, match="one image, got a batch"):
        convert_to_rgb(create_batch()[0])
