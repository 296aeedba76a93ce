"""Tile rendering, and the packed masks behind the mask layer."""

import struct

import numpy as np
import pytest
from image_io.helpers import create_scene, open_image
from PIL import ImageCms

from pgdg_inpaint.editor.packed_mask import pack_mask
from pgdg_inpaint.editor.tiles import TileRenderer, render_mask
from pgdg_inpaint.image_io.convert import to_rgb8
from pgdg_inpaint.image_io.decoded_image import DecodedImage, from_samples
from pgdg_inpaint.image_io.metadata import Metadata


def build_profile(device_class, color_space, connection_space, tag_name, tag_data):
    """Return an ICC version 2 profile with one tag."""
    white_point = struct.pack(">3i", 63190, 65536, 54061)
    header = (
        struct.pack(">I4xI", 144 + len(tag_data), 0x02100000) + device_class + color_space + connection_space
    )
    header = (header + bytes(12) + b"acsp" + bytes(28) + white_point).ljust(128, b"\0")
    return header + struct.pack(">I4sII", 1, tag_name, 144, len(tag_data)) + tag_data


def render_image(image, level=0):
    return open_image(TileRenderer(image).render_samples(image.displayed, level))


def test_rgb_profile_is_passed_to_the_browser():
    icc = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tile = render_image(from_samples(create_scene() * np.uint16(257), metadata=Metadata(icc=icc)))
    assert tile.info["icc_profile"] == icc and np.array_equal(tile, create_scene())


def test_gray_profile_is_converted_to_srgb():
    linear_profile = build_profile(b"mntr", b"GRAY", b"XYZ ", b"kTRC", b"curv" + bytes(8))
    tile = render_image(from_samples(np.full((4, 4), 128, np.uint8), metadata=Metadata(icc=linear_profile)))
    assert tile.getpixel((0, 0)) == pytest.approx((188, 188, 188), abs=1)


def test_cmyk_profile_is_converted_to_srgb():
    ramp, identity = bytes(range(256)), struct.pack(">9i", *(np.eye(3, dtype=int).ravel() << 16))
    lab_grid = np.random.default_rng(0).integers(100, 160, 16 * 3, np.uint8).tobytes()
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + 4 * ramp + lab_grid + 3 * ramp
    icc = build_profile(b"prtr", b"CMYK", b"Lab ", b"A2B0", table)
    image = DecodedImage(
        np.dstack([create_scene(), create_scene()[..., 0]]), "cmyk", metadata=Metadata(icc=icc)
    )
    assert np.array_equal(render_image(image), to_rgb8(image))
    assert not np.array_equal(to_rgb8(image), image.to_rgb())


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_crop_matches_the_same_part_of_the_whole_level(level):
    image = from_samples(create_scene(203, 151), orientation=7)
    crop = open_image(TileRenderer(image).render_samples(image.displayed[3 << level :, 2 << level :], level))
    whole = render_image(image, level)
    assert whole.size == (-(-151 >> level), -(-203 >> level))
    assert np.array_equal(crop, np.array(whole)[3:, 2:])


def test_thin_mask_stays_visible_when_downsampled():
    tile = open_image(render_mask(np.eye(64, dtype=bool), 3)).convert("RGBA")
    assert np.array_equal(np.array(tile)[..., 3], 255 * np.eye(8))


def test_packed_mask_operations_match_arrays():
    rng = np.random.default_rng(0)

    def sample_box():
        return tuple(slice(*sorted(rng.integers(0, 41, 2).tolist())) for _ in range(2))

    for _ in range(300):
        first, second = np.zeros((2, 40, 40), bool)
        for mask in (first, second):
            box = sample_box()
            mask[box] = rng.random(mask[box].shape) < 0.5
        a, b, box = pack_mask(first), pack_mask(second), sample_box()
        for actual, expected in ((a | b, first | second), (a ^ b, first ^ second), (a - b, first & ~second)):
            assert np.array_equal(actual.extract_crop(box), expected[box]) and bool(actual) == expected.any()
