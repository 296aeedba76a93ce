"""LabelMe files and directories."""

from base64 import b64encode

import numpy as np
import pytest
from image_io.helpers import encode_with_pillow
from masks.annotations.annotation_helpers import (
    create_mask,
    find_record,
    render_mask,
    write_file,
)
from numpy.testing import assert_array_equal

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.masks.annotations import load_annotations

BOX, OTHER_BOX = (10, 5, 30, 20), (60, 30, 10, 10)
CORNERS = [[10, 5], [40, 5], [40, 25], [10, 25]]


def encode_base64(pixels):
    return b64encode(encode_with_pillow(pixels)).decode()


def build_shape(shape_type, points, label="car", **fields):
    return {"label": label, "points": points, "group_id": None, "shape_type": shape_type} | fields


def build_rectangle(box, label="car"):
    return build_shape("rectangle", [box[:2], np.add(box[:2], box[2:]).tolist()], label)


def build_labelme(*shapes, **fields):
    return {"shapes": shapes, "imagePath": "a.jpg", "imageWidth": 100, "imageHeight": 50} | fields


@pytest.mark.parametrize(
    "shape",
    [
        build_shape("polygon", CORNERS),
        {"label": "car", "points": CORNERS},
        build_shape("oriented_rectangle", CORNERS),
        build_shape("rectangle", [[40, 5], [10, 25]]),
        build_shape("rectangle", CORNERS),
        build_shape(
            "mask", [[8, -2], [39, 24]], mask=encode_base64(create_mask((2, 7, 30, 20), size=(32, 27)))
        ),
    ],
)
def test_labelme_shape_renders_exactly(tmp_path, shape):
    assert_array_equal(render_mask(write_file(tmp_path / "a.json", build_labelme(shape))), create_mask(BOX))


@pytest.mark.parametrize(
    ("shape", "area"),
    [
        (build_shape("circle", [[50, 25], [62, 41]]), np.pi * 400),
        (build_shape("point", [[50, 25]]), np.pi * 25),
        (build_shape("line", [[20, 25], [80, 25]]), 600 + np.pi * 25),
        (build_shape("linestrip", [[20, 25], [50, 25], [80, 25]]), 600 + np.pi * 25),
    ],
)
def test_labelme_round_shape_has_expected_area(tmp_path, shape, area):
    mask = render_mask(write_file(tmp_path / "a.json", build_labelme(shape)))
    assert mask.sum() == pytest.approx(area, rel=0.03)
    assert np.argwhere(mask).mean(axis=0) == pytest.approx((24.5, 49.5), abs=0.2)


def test_background_shape_erases_earlier_shapes(tmp_path):
    content = build_labelme(build_rectangle(BOX), build_rectangle((20, 10, 5, 5), "_background_"))
    mask = render_mask(write_file(tmp_path / "a.json", content))
    assert_array_equal(mask, create_mask(BOX) & ~create_mask((20, 10, 5, 5)))


def test_size_comes_from_embedded_image(tmp_path):
    image_data = encode_base64(np.zeros((100, 200), np.uint8))
    content = {"shapes": [build_rectangle((20, 10, 60, 40))], "imagePath": "a.jpg", "imageData": image_data}
    assert_array_equal(render_mask(write_file(tmp_path / "a.json", content)), create_mask(BOX))


def test_directory_pairs_files_beside_images(tmp_path):
    for name in ("a.jpg", "a.png", "b.jpg", "c.jpg", "d.jpg", "sub/a.jpg"):
        write_file(tmp_path / name)
    write_file(tmp_path / "a.json", build_labelme(build_rectangle(BOX), imagePath="..\\images\\a.jpg"))
    write_file(tmp_path / "b.json", build_labelme(build_rectangle(OTHER_BOX, "Dog"), imagePath="c.jpg"))
    write_file(tmp_path / "export.json", build_labelme(build_rectangle(BOX), imagePath="C:\\data\\d.jpg"))
    write_file(tmp_path / "settings.json", {"theme": "dark"})
    assert_array_equal(render_mask(tmp_path, root=tmp_path), create_mask(BOX))
    assert_array_equal(render_mask(tmp_path, root=tmp_path, name="d.jpg"), create_mask(BOX))
    assert_array_equal(render_mask(tmp_path, ["dog"], root=tmp_path, name="b.jpg"), create_mask(OTHER_BOX))
    assert not render_mask(tmp_path, ["dog"], root=tmp_path).any()
    for name in ("a.png", "c.jpg", "sub/a.jpg"):
        assert find_record(tmp_path, root=tmp_path, name=name) is None
    with pytest.raises(InpaintError, match="classes are: Dog, car"):
        load_annotations(tmp_path, ["cat"])


def test_single_file_applies_to_any_name_except_in_directory(tmp_path):
    path = write_file(tmp_path / "labels.json", build_labelme(build_rectangle(BOX)))
    assert find_record(path, name="b.jpg") and find_record(path, in_directory=True)
    assert find_record(path, name="b.jpg", in_directory=True) is None


def test_damaged_file_fails_only_its_image(tmp_path):
    write_file(tmp_path / "a.json", build_labelme(build_rectangle(BOX)))
    write_file(tmp_path / "b.json", '{"shapes": [')
    assert render_mask(tmp_path).any()
    with pytest.raises(InpaintError, match=r"b\.json is not valid JSON"):
        find_record(tmp_path, name="b.jpg")


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (build_shape("cuboid", CORNERS), "unsupported shape_type cuboid"),
        (build_shape("circle", CORNERS), "4 points instead of 2"),
        (build_shape("mask", CORNERS[:2], mask="abc"), "not a base64 image"),
        (build_shape("polygon", [[1, None]]), "invalid value"),
    ],
)
def test_invalid_shape_is_rejected(tmp_path, shape, message):
    with pytest.raises(InpaintError, match=message):
        render_mask(write_file(tmp_path / "a.json", build_labelme(shape)))
