"""Which paths are annotations, and which image each entry belongs to."""

from pathlib import Path

import pytest
from masks.annotations.annotation_helpers import (
    write_file,
)

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.masks.annotations import load_annotations
from pgdg_inpaint.masks.annotations.image_index import ImageIndex


def find_paths(root, entries, name):
    return ImageIndex(((entry, entry) for entry in entries), "x.json").find_values(root / name, Path(name))


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"a.png": ""},
        {"a.png": "", "a.txt": "A photo of a dog.", "README.txt": "", "meta.json": "{"},
        {"a.png": "", "panoptic.json": {"images": [], "annotations": []}},
        {"a.jpg": "", "a_mask.png": "", "a.txt": "0 0.5 0.5 0.2 0.2"},
    ],
)
def test_mask_images_are_not_annotations(tmp_path, files):
    for name, content in files.items():
        write_file(tmp_path / name, content)
    assert load_annotations(tmp_path) is None and load_annotations(tmp_path / "a.png") is None


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("a.xml", "a.xml", "not in a supported annotation format"),
        ("a.json", "b.json", "does not exist"),
        ("a.json", "", "Pass the COCO file itself"),
        ("a.txt", "", "no masks and no annotations"),
    ],
)
def test_unusable_source_is_rejected(tmp_path, name, source, message):
    write_file(tmp_path / name, {"images": [], "annotations": []})
    with pytest.raises(InpaintError, match=message):
        load_annotations(tmp_path / source)


@pytest.mark.parametrize(
    ("root", "name", "entries", "expected"),
    [
        ("", "x/a.jpg", ["x/a.jpg", "y/a.jpg", "a.jpg"], ["x/a.jpg"]),
        ("", "a.jpg", ["x/a.jpg", "a.jpg"], ["a.jpg"]),
        ("", "y/a.jpg", ["x/a.jpg"], []),
        ("y", "a.jpg", ["x/a.jpg", "y/a.jpg"], ["y/a.jpg"]),
        ("y", "a.jpg", ["x/a.jpg", "y/b.jpg"], []),
        ("copy", "a.jpg", ["D:\\data\\x\\a.jpg"], ["D:\\data\\x\\a.jpg"]),
        ("", "val/images/a.jpg", ["val/labels/a", "train/labels/a"], ["val/labels/a"]),
        ("", "val2017/a.jpg", ["a.jpg"], ["a.jpg"]),
        ("", "a.png", ["a.jpg", "a.png"], ["a.png"]),
        ("", "A.jpg", ["a.jpg", "A.jpg"], ["A.jpg"]),
        ("", "a.v2.jpg", ["a", "a.v2"], ["a.v2"]),
        ("", "e\u0301.jpg", ["\u00e9.jpg"], ["\u00e9.jpg"]),
        ("", "a.jpg", ["20240131-a.jpg"], []),
    ],
)
def test_index_finds_best_path(tmp_path, root, name, entries, expected):
    write_file(tmp_path / root / name)
    assert find_paths(tmp_path / root, entries, name) == expected


def test_index_rejects_ambiguous_match(tmp_path):
    with pytest.raises(InpaintError, match=r"x/a\.jpg and y/a\.jpg match"):
        find_paths(tmp_path, ["x/a.jpg", "y/a.jpg"], "a.jpg")
    write_file(tmp_path / "train/a.jpg"), write_file(tmp_path / "val/a.jpg")
    with pytest.raises(InpaintError, match="several directories"):
        find_paths(tmp_path, ["a.jpg"], "val/a.jpg")
