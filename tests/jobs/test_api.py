"""`select_objects`, `detect_defects`, `fill_file` and `fill_directory`."""

import os
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from image_io.helpers import build_orientation_exif, create_box_mask, create_scene, read_oriented, write_image
from PIL import Image

from pgdg_inpaint import (
    InpaintError,
    NoMatchError,
    api,
    detect_defects,
    fill_directory,
    fill_file,
    select_objects,
)

MASK = create_box_mask()
SCENE = np.where(MASK[..., None], np.uint8([255, 0, 0]), create_scene() // 2)


@pytest.fixture(autouse=True)
def input_files(run_fill, fake_models):
    write_image(Path("a.png"), np.rot90(SCENE).copy(), exif=build_orientation_exif(6))
    write_image(Path("mask.png"), MASK)


@pytest.mark.parametrize(
    "image", [SCENE, SCENE / 255, Image.fromarray(SCENE), torch.from_numpy(SCENE).permute(2, 0, 1), "a.png"]
)
def test_select_objects_accepts_every_image_type(image):
    np.testing.assert_array_equal(select_objects(image, text="thing"), MASK)


@pytest.mark.parametrize(
    "points",
    [(24, 16), [(24, 16)], np.array([[24.5, 16.0]]), torch.tensor([[24, 16]]), "25%,25%", ("25%", 16)],
)
def test_select_objects_accepts_point_forms(fake_models, points):
    select_objects(SCENE, points=points)
    assert fake_models.selections == [((), [(24, 16)], None)]


def test_select_objects_raises_without_match():
    with pytest.raises(NoMatchError):
        select_objects(SCENE, "thing", within=(60, 0, 30, 30))


def test_detect_defects_is_limited_by_within():
    gray = MASK * np.uint8(255)
    np.testing.assert_array_equal(detect_defects(gray, "dust"), MASK)
    assert not detect_defects(gray, ["dust", "text"], within="50%,0,50%,100%").any()


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"mask": "mask.png", "grow": 2, "pad": 3}, "mask.png --grow 2 --pad 3"),
        ({"mask": MASK, "keep": MASK[::-1] | (np.arange(96) < 20)}, "mask.png --keep keep.png"),
        ({"select": "thing", "within": (0, 0, 30, 30)}, "--select thing --within 0,0,30,30"),
        ({"box": [(1, 2, 3, 4), "-9,-9,5%,5%"]}, "--box 1,2,3,4 --box -9,-9,5%,5%"),
        ({"polygon": [(0, 0), (30, 0), (0, 30)]}, "--polygon 0,0,30,0,0,30"),
        (
            {"line": [[0, 9, 30, 9], [(9, 0), (9, 30)]], "line_width": 2},
            "--line 0,9,30,9 --line 9,0,9,30 --line-width 2",
        ),
    ],
)
def test_fill_file_writes_same_bytes_as_cli(run_fill, fake_inpainter, options, arguments):
    write_image(Path("keep.png"), MASK[::-1] | (np.arange(96) < 20))
    result = fill_file("a.png", output="api.png", save_mask="m.png", inpainter=fake_inpainter, **options)
    run_fill("a.png", *arguments.split())
    assert result.output_path.read_bytes() == Path("a_filled.png").read_bytes()
    assert (result.status, result.mask_ratio) == ("filled", read_oriented(Path("m.png"), "1").mean())


@pytest.mark.parametrize(
    "options",
    [
        {"output": "a.png", "overwrite": True},
        {"output": "mask.png"},
        {"grow": -1},
        {"seed": 0.5},
        {"hole": "red"},
    ],
)
def test_fill_file_rejects_invalid_arguments(fake_inpainter, options):
    with pytest.raises(InpaintError):
        fill_file("a.png", "mask.png", inpainter=fake_inpainter, **options)


RING_LAYER = cv2.circle(np.zeros((64, 96, 4), np.uint8), (48, 32), 25, (255, 0, 0, 255), 2)


@pytest.mark.parametrize(
    ("function", "options", "expected"),
    [
        (fill_file, {}, "Pass a mask, `select`, `point`, `detect` or `box`."),
        (fill_file, {"pad": 1, "line_width": 2}, "`line_width` needs `line`."),
        (fill_file, {"pad": 10**6}, "Reduce `pad`."),
        (fill_file, {"pad": 1, "classes": 1}, "`classes` needs annotations or a label map as `mask`."),
        (
            fill_file,
            {"pad": 1, "output": "mask.png"},
            "another `output`, or replace it with `overwrite=True`.",
        ),
        (fill_file, {"mask": "b --box -o c.png"}, '`hole="white"` or `hole="black"`.'),
        (fill_file, {"pad": 1, "save_mask": "b --box -o c.jpg"}, "`save_mask` b --box -o c.jpg does not"),
        (fill_file, {"mask": RING_LAYER}, "fill only the line with a boolean array."),
        (select_objects, {"points": (500, 5)}, "`points` 500,5 is outside"),
        (detect_defects, {"kind": "mold"}, "`kind` mold is not"),
        (fill_directory, {"pad": 1, "output": "mask.png"}, "Choose another `output`."),
    ],
)
def test_error_names_python_parameters(fake_inpainter, function, options, expected):
    write_image(Path("b --box -o c.png"), ~MASK)
    if function in (fill_file, fill_directory):
        options = {**options, "inpainter": fake_inpainter}
    with pytest.raises(InpaintError, match=re.escape(expected)):
        function("a.png", **options)


def test_failed_result_names_python_parameters_and_preserves_file_name(fake_inpainter):
    path = write_image(Path("images/a --box b.png"), SCENE)
    (result,) = fill_directory("images", box=(500, 0, 5, 5), inpainter=fake_inpainter)
    assert result.message == f"`box` 500,0,5,5 is outside {path}, which is 96x64."


def test_fill_file_rejects_unknown_option():
    with pytest.raises(TypeError, match="'selct'"):
        fill_file("a.png", selct="thing")


def test_model_is_cached_until_its_file_changes(tiny_model, monkeypatch, fake_inpainter):
    loaded_models = []
    monkeypatch.setattr(
        api, "Inpainter", lambda model, *_, **__: loaded_models.append(model) or fake_inpainter
    )
    model = Path(shutil.copy(tiny_model, Path.cwd()))
    for _ in range(2):
        fill_file("a.png", "mask.png", model=model)
    assert len(loaded_models) == 1
    os.utime(model, (0, 0))
    fill_file("a.png", "mask.png", model=model)
    assert len(loaded_models) == 2


def test_fill_directory_reports_each_image_and_shares_journal_with_cli(run_fill, fake_inpainter):
    write_image(Path("images/a.png"), SCENE)
    write_image(Path("images/b.png"), SCENE // 2)
    Path("images/c.png").touch()
    results = fill_directory("images", select="thing", inpainter=fake_inpainter)
    assert [result.status for result in results] == ["filled", "no_match", "failed"]
    assert run_fill("images", "--select", "thing").call_count == 0
