"""`fill` on one image file."""

import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from image_io.helpers import (
    FILL_COLOR,
    build_orientation_exif,
    create_box_mask,
    create_scene,
    open_image,
    read_oriented,
    write_image,
)

from pgdg_inpaint.core.morphology import dilate_mask

MASK = create_box_mask()


@pytest.fixture(autouse=True)
def input_files(run_fill):
    write_image(Path("image.png"), create_scene())
    write_image(Path("mask.png"), MASK)


def read_changed_pixels(name="image_filled.png"):
    return (read_oriented(Path(name)) != create_scene()).any(axis=2)


def assert_rejected(result, *expected_words):
    assert result.exit_code == 1 and result.stderr.count("\n") == 1
    assert all(word in result.stderr for word in expected_words), result.stderr
    assert not list(Path().glob("*_filled*"))


def test_default_output_uses_next_unused_name(run_fill):
    assert run_fill("image.png", "mask.png").stdout == "Wrote image_filled.png\n"
    assert run_fill("image.png", "mask.png").stdout == "Wrote image_filled_2.png\n"
    np.testing.assert_array_equal(read_changed_pixels(), MASK)
    assert Path("image_filled.png").read_bytes() == Path("image_filled_2.png").read_bytes()


def test_output_suffix_selects_format(run_fill):
    assert run_fill("image.png", "mask.png", "-o", "new/out.JPG").exit_code == 0
    assert open_image(Path("new/out.JPG")).format == "JPEG"
    assert (
        run_fill("image.png", "mask.png", "-o", "directory/").stdout
        == f"Wrote {Path('directory/image.png')}\n"
    )
    assert_rejected(run_fill("image.png", "mask.png", "-o", "out.txt"), "out.txt", ".png")


def test_lossy_conversion_prints_warning(run_fill):
    write_image(Path("uint16.png"), create_scene()[..., 0].astype(np.uint16) * 257)
    assert "16-bit" in run_fill("uint16.png", "mask.png", "-o", "out.jpg").stderr


def test_existing_output_requires_overwrite(run_fill):
    Path("out.png").write_bytes(b"existing")
    assert_rejected(run_fill("image.png", "mask.png", "-o", "out.png"), "out.png", "--overwrite")
    assert Path("out.png").read_bytes() == b"existing"
    assert run_fill("image.png", "mask.png", "-o", "out.png", "--overwrite").exit_code == 0
    np.testing.assert_array_equal(read_changed_pixels("out.png"), MASK)


@pytest.mark.parametrize("output", ["image.png", "mask.png", "link.png", "hard.png", ".", "new/../image.png"])
def test_overwrite_never_replaces_input(run_fill, output):
    Path("link.png").symlink_to("image.png")
    Path("hard.png").hardlink_to("image.png")
    assert_rejected(run_fill("image.png", "mask.png", "-o", output, "--overwrite"), "is an input")
    assert not read_changed_pixels("image.png").any()


def test_options_are_passed_to_inpainter(run_fill, fake_inpainter):
    run_fill("image.png", "mask.png", "--seed", 7, "--network-only", "--grow", 3)
    assert fake_inpainter.calls == [{"network_only": True, "seed": 7, "keep": None}]
    assert read_changed_pixels()[20, 13:51].all() and not read_changed_pixels()[20, 51]


def test_erased_image_needs_no_mask_and_becomes_opaque(run_fill):
    write_image(Path("erased.png"), np.dstack([create_scene(), ~MASK * np.uint8(255)]))
    assert run_fill("erased.png").exit_code == 0
    result = read_oriented(Path("erased_filled.png"), "RGBA")
    assert (result[..., 3] == 255).all() and (result[MASK][:, :3] == FILL_COLOR).all()


@pytest.mark.parametrize(
    ("box", "rows", "columns"),
    [
        ("10,20,30,5", (20, 25), (10, 40)),
        ("75%,50%,25%,50%", (32, 64), (72, 96)),
        ("-20,-10,15,4", (54, 58), (76, 91)),
        ("-25%,0,100,10%", (0, 7), (72, 96)),
        ("-200,60,110,99", (60, 64), (0, 6)),
    ],
)
def test_box_needs_no_mask_and_is_clipped(run_fill, box, rows, columns):
    assert run_fill("image.png", "--box", box).exit_code == 0
    expected = np.zeros_like(MASK)
    expected[slice(*rows), slice(*columns)] = True
    np.testing.assert_array_equal(read_changed_pixels(), expected)


def test_boxes_are_added_to_mask(run_fill):
    run_fill("image.png", "mask.png", "--box", "90,60,2,2", "--box", "0,0,1,1")
    assert read_changed_pixels().sum() == MASK.sum() + 5


@pytest.mark.parametrize(
    ("box", "reason"),
    [
        ("96,0,5,5", "96x64"),
        ("1,2,3", "X,Y,W,H"),
        ("a,b,c,d", "X,Y,W,H"),
        ("1,1,0,5", "area"),
        ("0,0,100%,100%", "all"),
    ],
)
def test_invalid_box_is_rejected(run_fill, box, reason):
    assert_rejected(run_fill("image.png", "--box", box), "--box", reason)


def test_preview_tints_mask_without_inference(run_fill):
    write_image(Path("rotated.png"), np.rot90(create_scene()).copy(), exif=build_orientation_exif(6))
    assert run_fill("rotated.png", "mask.png", "--preview").call_count == 0
    np.testing.assert_array_equal(read_changed_pixels("rotated_preview.png"), MASK)


@pytest.mark.parametrize(
    ("mask", "reason"), [(MASK & False, "empty"), (MASK | True, "all hole"), (~MASK, "--hole")]
)
def test_invalid_mask_error_names_file_and_reason(run_fill, mask, reason):
    assert_rejected(run_fill("image.png", write_image(Path("invalid.png"), mask)), "invalid.png", reason)


def test_explicit_polarity_overrides_detection(run_fill):
    run_fill("image.png", write_image(Path("invalid.png"), ~MASK), "--hole", "black")
    np.testing.assert_array_equal(read_changed_pixels(), MASK)


def test_missing_input_is_reported(run_fill):
    assert_rejected(run_fill("missing.png", "mask.png"), "missing.png does not exist")
    assert_rejected(run_fill("image.png", "missing.png"), "missing.png does not exist")
    assert_rejected(run_fill("image.png"), "image.png", "--box")


def test_single_image_is_paired_from_mask_directory(run_fill):
    write_image(Path("masks/image_mask.png"), MASK)
    run_fill("image.png", "masks")
    np.testing.assert_array_equal(read_changed_pixels(), MASK)


def test_fill_escapes_control_characters_in_paths(run_fill):
    result = run_fill(write_image(Path("[red]\x1b[2J\n%s.png"), create_scene()), "mask.png")
    assert result.stdout == "Wrote [red]\\x1b[2J\\n%s_filled.png\n"


def test_fill_with_real_model_does_not_import_torch(tiny_model):
    command = [sys.executable, "-X", "importtime", "-m", "pgdg_inpaint", "fill", "image.png", "mask.png"]
    result = subprocess.run([*command, "--model", tiny_model], capture_output=True, text=True, check=False)
    assert result.returncode == 0 and not re.search(r"\| +(torch|tifffile|pillow_heif)$", result.stderr, re.M)
    assert not read_changed_pixels()[~MASK].any() and read_changed_pixels()[MASK].mean() > 0.9


def write_image_with_halo(path):
    """Write an image whose object extends 2 px beyond MASK, and return the object's mask."""
    object_mask = dilate_mask(MASK, 2)
    write_image(Path(path), np.where(object_mask[..., None], np.uint8([255, 0, 0]), create_scene()))
    return object_mask


def test_fill_prints_mask_kind_and_ratio(run_fill):
    assert run_fill("image.png", "mask.png").stderr == "Mask: binary, 12.5% of the image\n"
    assert run_fill("image.png", "--box", "0,0,1,1").stderr == "Mask: box, under 0.1% of the image\n"


def test_fill_grows_over_halo_by_default(run_fill):
    object_mask = write_image_with_halo("tight.png")
    assert re.search(r"grown by \d px", run_fill("tight.png", "mask.png").stderr)
    assert (read_oriented(Path("tight_filled.png"))[object_mask] == FILL_COLOR).all()
    assert not read_changed_pixels("tight_filled.png")[~dilate_mask(object_mask, 4)].any()
    run_fill("tight.png", "mask.png", "--preview")
    np.testing.assert_array_equal(
        read_changed_pixels("tight_preview.png"), read_changed_pixels("tight_filled.png")
    )


@pytest.mark.parametrize(
    "arguments", [("mask.png", "--grow", 0), ("--box", "16,8,32,24"), ("empty.png", "--box", "16,8,32,24")]
)
def test_grow_zero_and_boxes_are_exact_despite_halo(run_fill, arguments):
    write_image_with_halo("tight.png")
    write_image(Path("empty.png"), MASK & False)
    assert "grown" not in run_fill("tight.png", *arguments).stderr
    np.testing.assert_array_equal((read_oriented(Path("tight_filled.png")) == FILL_COLOR).all(axis=2), MASK)


@pytest.mark.parametrize("value", ["-1", "1.5", "all", "10001"])
def test_invalid_grow_is_a_usage_error(run_fill, value):
    result = run_fill("image.png", "mask.png", "--grow", value)
    assert result.exit_code == 2 and "auto or a whole number" in result.stderr


@pytest.mark.parametrize(("flag", "value"), [("--seed", "-1"), ("--seed", "x"), ("--hole", "[red]")])
def test_invalid_option_value_is_a_usage_error(run_fill, flag, value):
    result = run_fill("image.png", "mask.png", flag, value)
    assert result.exit_code == 2 and flag in result.stderr and value in result.stderr


def test_directory_fill_summarizes_masks_by_kind(run_fill):
    write_image_with_halo("images/tight.png")
    labels = MASK.astype(np.uint8)
    labels[40:, 64:] = 7
    write_image(Path("masks/tight.png"), MASK)
    for name, mask in {"plain": MASK, "labels": labels}.items():
        write_image(Path(f"images/{name}.png"), create_scene())
        write_image(Path(f"masks/{name}.png"), mask)
    lines = [line for line in run_fill("images", "masks").stderr.splitlines() if line.startswith("Masks:")]
    assert re.fullmatch(r"Masks: 2 binary, 12.5% to .* \(largest: tight.png\), 1 grown by up to .*", lines[0])
    assert lines[1:] == ["Masks: 1 label map, 25.0% of the image"]


@pytest.mark.parametrize(
    "arguments", [("--hole", "black"), ("--hole", "white"), ("rotated.png", "--hole", "black")]
)
def test_hole_option_fills_transparent_corners(run_fill, arguments):
    opaque = np.dstack([create_scene(), np.full(MASK.shape, 255, np.uint8)])
    straightened = cv2.warpAffine(opaque, cv2.getRotationMatrix2D((48, 32), 8, 0.9), (96, 64))
    write_image(Path("rotated.png"), straightened)
    assert_rejected(run_fill("rotated.png"), "rotated.png", "--hole black")
    assert run_fill("rotated.png", *arguments).exit_code == 0
    result, is_opaque = read_oriented(Path("rotated_filled.png"), "RGBA"), straightened[..., 3] == 255
    assert (result[~is_opaque] == (*FILL_COLOR, 255)).all()
    np.testing.assert_array_equal(result[is_opaque], straightened[is_opaque])
