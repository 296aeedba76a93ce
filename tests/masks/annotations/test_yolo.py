"""YOLO label files, their class names and their directory layouts."""

from pathlib import Path

import pytest
from masks.annotations.annotation_helpers import (
    create_image,
    create_mask,
    find_record,
    render_mask,
    write_file,
)
from numpy.testing import assert_array_equal

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.masks.annotations import load_annotations

BOX, OTHER_BOX = (10, 5, 30, 20), (60, 30, 10, 10)
ROW, OTHER_ROW = "0 0.25 0.3 0.3 0.4", "1 0.65 0.7 0.1 0.2"
POLYGON_ROW = "0 0.1 0.1 0.4 0.1 0.4 0.5 0.1 0.5"
PREDICTED_KEYPOINTS = " ".join(f"{0.2 + i % 3 / 20} {0.15 + i / 50} {0.95 - i % 4 / 10:g}" for i in range(17))


@pytest.mark.parametrize(
    "text",
    [
        ROW,
        f"\r\n{ROW} \r\n\r\n",
        f"\ufeff{ROW}",
        f"{ROW} 0.87",
        f"{ROW} 0.87 1",
        f"{ROW} 0.87 1\n{ROW} 0.6 14",
        f"{ROW} 7",
        "0.0\t2.5e-1\t.3\t.3\t.4",
        ROW.replace(" ", ","),
        ROW.replace(" ", ", "),
        ROW.replace(".", ","),
        POLYGON_ROW,
        f"{POLYGON_ROW} 0.9\n0 0.4",
        f"{POLYGON_ROW}\n{ROW}",
        f"{ROW} 0.2 0.2 2 0 0 0",
        f"{ROW} 0.2 0.2 2.000000 0.3 0.3 2.000000",
        f"{ROW} {PREDICTED_KEYPOINTS} 0.9",
    ],
)
def test_yolo_row_renders_exactly(tmp_path, text):
    assert_array_equal(render_mask(write_file(tmp_path / "labels.txt", text)), create_mask(BOX))


def test_yolo_polygon_on_image_border_is_not_a_pose(tmp_path):
    path = write_file(tmp_path / "a.txt", "0 0.5 0.5 0.75 0.5 1 0.5 1 1 0.5 1")
    assert_array_equal(render_mask(path), create_mask((50, 25, 50, 25)))


def test_declared_keypoint_shape_identifies_pose(tmp_path):
    write_file(tmp_path / "data.yaml", "names: [hand]\nkpt_shape: [2, 2]")
    path = write_file(tmp_path / "labels/a.txt", f"{ROW} 0.2 0.2 0.3 0.3")
    assert_array_equal(render_mask(path), create_mask(BOX))


def test_yolo_coordinates_refer_to_displayed_image(tmp_path):
    path = write_file(tmp_path / "a.txt", ROW, "utf-16")
    assert_array_equal(render_mask(path, image=create_image((50, 100), 6)), create_mask(BOX))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels/train/classes.txt", "car\r\nno\r\n"),
        ("obj.names", "\ufeffcar\nno"),
        ("data.yaml", "nc: 2\nnames: ['car', 'no']"),
        ("coco8.yaml", "names:\n  0: car\n  1: no"),
    ],
)
def test_class_names_are_found(tmp_path, name, text):
    paths = [
        write_file(tmp_path / "labels/train/a.txt", f"{ROW}\n{OTHER_ROW}"),
        write_file(tmp_path / name, text),
    ]
    for source in (tmp_path, tmp_path / "labels", tmp_path / "labels/train", paths[0]):
        assert_array_equal(render_mask(source, ["No"]), create_mask(OTHER_BOX))
        assert_array_equal(render_mask(source, ["0"]), create_mask(BOX))
        assert load_annotations(source).source_paths == paths
    with pytest.raises(InpaintError, match=r"classes are: car \(0\), no \(1\)\.$"):
        load_annotations(tmp_path, ["2"])


@pytest.mark.parametrize(("directory", "source"), [("train/images", "../labels"), ("train/labels/x", "..")])
def test_class_names_are_found_above_path_with_parent_component(tmp_path, monkeypatch, directory, source):
    write_file(tmp_path / "train/labels/a.txt", f"{ROW}\n{OTHER_ROW}")
    write_file(tmp_path / "data.yaml", "names: [car, dog]")
    monkeypatch.chdir(write_file(tmp_path / directory / "data.yaml", "names: [dog, car]").parent)
    assert_array_equal(render_mask(Path(source), ["car"], root=tmp_path / "train/images"), create_mask(BOX))


@pytest.mark.parametrize("directory", ["labels/train", "labels/val"])
def test_split_is_matched_from_any_working_directory(tmp_path, monkeypatch, directory):
    write_file(tmp_path / "labels/train/a.txt", ROW)
    write_file(tmp_path / "labels/val/a.txt", OTHER_ROW)
    monkeypatch.chdir(tmp_path / directory)
    for source in map(Path, ("..", "../train", "." if directory == "labels/train" else "../train")):
        assert_array_equal(
            render_mask(source, name="train/a.jpg", root=Path("../../images")), create_mask(BOX)
        )
        assert not render_mask(source, name="test/a.jpg", root=Path("../../images")).any()


def test_image_path_with_parent_component_is_not_in_working_directory(tmp_path, monkeypatch):
    write_file(tmp_path / "labels/train/a.txt", ROW)
    write_file(tmp_path / "labels/val/a.txt", OTHER_ROW)
    monkeypatch.chdir(write_file(tmp_path / "train/val/notes.md").parent)
    assert_array_equal(render_mask(tmp_path / "labels", root=Path("../images")), create_mask(BOX))


def test_each_directory_uses_its_own_class_names(tmp_path):
    for directory, names in (("x", "car\ndog"), ("y", "dog\ncar")):
        write_file(tmp_path / directory / "a.txt", f"{ROW}\n{OTHER_ROW}")
        write_file(tmp_path / directory / "classes.txt", names)
    assert_array_equal(render_mask(tmp_path, ["car"], name="x/a.jpg"), create_mask(BOX))
    assert_array_equal(render_mask(tmp_path, ["car"], name="y/a.jpg"), create_mask(OTHER_BOX))


def test_class_without_names_must_be_an_id(tmp_path):
    write_file(tmp_path / "labels/a.txt", f"{ROW}\n{OTHER_ROW}")
    assert_array_equal(render_mask(tmp_path / "labels", ["1"]), create_mask(OTHER_BOX))
    with pytest.raises(InpaintError, match=r"classes are: 0, 1\. To use names, put classes\.txt"):
        load_annotations(tmp_path / "labels", ["car"])


def test_empty_or_missing_label_file_has_no_objects(tmp_path):
    write_file(tmp_path / "labels/train/a.txt", ROW)
    write_file(tmp_path / "labels/train/b.txt")
    for source in (tmp_path / "labels", tmp_path / "labels/train"):
        assert render_mask(source, name="train/a.jpg").any()
        for name in ("train/b.jpg", "train/c.jpg", "val/a.jpg"):
            assert not render_mask(source, name=name).any()


def test_digest_changes_with_labels_and_classes(tmp_path):
    path = write_file(tmp_path / "a.txt", f"{ROW}\n{OTHER_ROW}")
    digests = {find_record(path, classes).digest for classes in ([], ["0"], ["1"])}
    assert len(digests | {find_record(write_file(path, ROW)).digest}) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 25 15 30 20", "Line 2 .* coordinate 30"),
        ("0 0.5 0.5 nan 0.5", "coordinate nan"),
        ("car 0.5 0.5 0.2 0.2", "Line 2 .* not a YOLO row"),
        ("0 0.5", "not a YOLO row"),
    ],
)
def test_invalid_row_is_rejected(tmp_path, text, message):
    with pytest.raises(InpaintError, match=message):
        render_mask(write_file(tmp_path / "a.txt", f"{ROW}\n{text}"))
