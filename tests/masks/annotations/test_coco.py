"""COCO files as the dataset and the annotation tools write them."""

import numpy as np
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
from pgdg_inpaint.image_io.decoded_image import apply_exif_orientation
from pgdg_inpaint.masks.annotations import load_annotations
from pgdg_inpaint.masks.annotations.run_lengths import decode_rle

BOX, OTHER_BOX = (10, 5, 30, 20), (60, 30, 10, 10)
POLYGON = [10, 5, 40, 5, 40, 25, 10, 25]
CATEGORIES = [
    {"id": 3, "name": "car", "supercategory": "vehicle"},
    {"id": 10, "name": "traffic light", "supercategory": "outdoor"},
    {"id": 6, "name": "bus", "supercategory": "vehicle"},
]


def build_coco(*objects, categories=CATEGORIES, **image):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50} | image],
        "annotations": [{"image_id": 1, "category_id": 3} | item for item in objects],
        "categories": categories,
    }


def count_runs(mask):
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return np.diff(changes, prepend=0, append=mask.size).tolist()


@pytest.fixture
def path(tmp_path):
    objects = {"bbox": BOX}, {"bbox": OTHER_BOX, "category_id": 10}
    return write_file(tmp_path / "instances.json", build_coco(*objects))


@pytest.mark.parametrize(
    "item",
    [
        {"segmentation": [POLYGON], "bbox": OTHER_BOX},
        {"segmentation": POLYGON},
        {"segmentation": np.reshape(POLYGON, (4, 2)).tolist()},
        {"segmentation": np.reshape(POLYGON, (1, 4, 2)).tolist()},
        {"segmentation": [POLYGON, POLYGON, [1, 1]]},
        {"segmentation": {"size": [50, 100], "counts": count_runs(create_mask(BOX))}, "iscrowd": 1},
        {
            "segmentation": {
                "size": [50, 100],
                "counts": "i?d0n0000000000000000000000000000000000000000000000000000000000cm2",
            }
        },
        {"segmentation": [], "bbox": BOX, "attributes": {"occluded": False, "rotation": 0.0}},
        {"segmentation": [[]], "bbox": BOX, "attributes": []},
        {"segmentation": None, "bbox": [str(value) for value in BOX]},
        {"bbox": (15, 0, 20, 30), "attributes": {"rotation": 90}},
        {"bbox": BOX, "image_id": "1", "category_id": 3.0},
    ],
)
def test_coco_object_renders_exactly(path, item):
    assert_array_equal(render_mask(write_file(path, build_coco(item)), ["car"]), create_mask(BOX))


def test_coco_box_rotates_clockwise(path):
    mask = render_mask(
        write_file(path, build_coco({"bbox": (30, 23, 40, 4), "attributes": {"rotation": 45}}))
    )
    assert mask[35, 60] and not mask[15, 60]


@pytest.mark.parametrize("seed", range(20))
def test_decode_rle_restores_random_mask(seed):
    mask = np.random.default_rng(seed).random((3, 7)) < seed / 19
    bitmap, left = decode_rle(count_runs(mask), 7, 3)
    assert_array_equal(np.pad(bitmap, [(0, 0), (left, 7 - left - bitmap.shape[1])]), mask)


def test_decode_rle_reads_negative_differences():
    bitmap, left = decode_rle("5hb0j2[]OXMa?", 40, 30)
    assert left == 0 and count_runs(bitmap) == [5, 600, 90, 3, 2, 500]


@pytest.mark.parametrize(
    ("classes", "boxes"),
    [
        ([], [BOX, OTHER_BOX]),
        (["CAR"], [BOX]),
        (["10"], [OTHER_BOX]),
        (["Traffic_Light", "3"], [BOX, OTHER_BOX]),
        (["vehicle"], [BOX]),
        (["bus"], []),
    ],
)
def test_class_selects_by_name_id_or_supercategory(path, classes, boxes):
    assert_array_equal(render_mask(path, classes), create_mask(*boxes))


def test_unknown_class_lists_known_classes(path):
    with pytest.raises(
        InpaintError, match=r"Did you mean car\? .*: car \(3\), traffic light \(10\), bus \(6\)"
    ):
        load_annotations(path, ["cars"])


@pytest.mark.parametrize(("project", "boxes"), [("car", [BOX]), ("vehicles", [BOX, OTHER_BOX])])
def test_class_ignores_roboflow_placeholder_category(path, project, boxes):
    categories = [{"id": 0, "name": project, "supercategory": "none"}]
    categories += [category | {"supercategory": project} for category in CATEGORIES]
    write_file(path, build_coco({"bbox": BOX}, {"bbox": OTHER_BOX, "category_id": 6}, categories=categories))
    assert_array_equal(render_mask(path, [project]), create_mask(*boxes))


@pytest.mark.parametrize(
    "image",
    [
        {"file_name": "images\\val\\A.JPG"},
        {"file_name": "..\\..\\media\\upload\\4\\cb0618f6-a.jpg"},
        {"file_name": "a.png"},
        {"file_name": None, "coco_url": "http://example.org/val2017/a.jpg"},
        {"width": None, "height": None},
        {"width": "100", "height": 50.0, "id": "1"},
    ],
)
def test_coco_image_entry_matches(path, image):
    assert_array_equal(render_mask(write_file(path, build_coco({"bbox": BOX}, **image))), create_mask(BOX))
    assert find_record(path, name="b.jpg") is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_coco_file_with_byte_order_mark_loads(path, encoding):
    assert_array_equal(render_mask(write_file(path, build_coco({"bbox": BOX}), encoding)), create_mask(BOX))


@pytest.mark.parametrize("scale", [0.2, 3])
@pytest.mark.parametrize(
    "segmentation", [[POLYGON], {"size": [50, 100], "counts": count_runs(create_mask(BOX))}]
)
def test_record_scales_to_resized_image(path, scale, segmentation):
    image = create_image((round(100 * scale), round(50 * scale)))
    record = find_record(write_file(path, build_coco({"segmentation": segmentation})))
    expected = create_mask([round(value * scale) for value in BOX], size=image.size)
    assert_array_equal(record.render_mask(image), expected)
    assert record.was_scaled(image) and not record.was_scaled(create_image())


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_record_follows_stored_or_displayed_size(path, orientation):
    expected = create_mask(BOX, OTHER_BOX)
    assert_array_equal(render_mask(path, image=create_image((50, 100), orientation)), expected)
    actual = render_mask(path, image=create_image((100, 50), orientation))
    assert_array_equal(actual, apply_exif_orientation(expected, orientation))


@pytest.mark.parametrize(("size", "cause"), [((50, 100), "rotated"), ((100, 100), "aspect ratios differ")])
def test_record_rejects_image_of_other_shape(path, size, cause):
    with pytest.raises(InpaintError, match=f"100x50.*{cause}"):
        render_mask(path, image=create_image(size))


def test_digest_changes_only_with_selected_objects(path):
    digests = [find_record(path, classes).digest for classes in (["car"], [])]
    write_file(path, build_coco({"bbox": BOX}, {"bbox": BOX, "category_id": 10}))
    assert find_record(path, ["3"]).digest == digests[0] and find_record(path).digest not in digests


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ('{"images": NaN}', "not valid JSON.* at 'NaN"),
        ('{"images": [', "not valid JSON"),
        ([{"image_id": 1, "bbox": BOX}], "neither"),
        (build_coco({"caption": "A car."}), "captions"),
        (build_coco({"bbox": BOX, "image_id": None}), "image_id"),
        (build_coco({"bbox": BOX}, file_name=""), "no file_name"),
        (build_coco({"bbox": [1, 2, 3]}), "is not .x, y, width, height"),
        (build_coco({"bbox": "wide"}), "malformed"),
        (build_coco({"bbox": [0.1, 0.1, 0.3, 0.4]}), "normalized"),
        (build_coco({"segmentation": [[0.1, 0.1, 0.3, 0.4, 0.5, 0.1]]}), "normalized"),
        (build_coco({"segmentation": [[*POLYGON, 1]]}), "9 numbers"),
        (build_coco({"segmentation": [[*POLYGON, 1e300, 1]]}), "coordinate"),
        (build_coco({"segmentation": {"size": [50, 100], "counts": "11"}}), "do not add up"),
        (build_coco({"segmentation": {"size": [50, 100], "counts": [10**30]}}), "malformed"),
        (build_coco({"segmentation": {"size": [50, 100], "counts": "é~"}}), "compressed format"),
        (build_coco({"segmentation": {"size": [10**6, 10**6], "counts": [10**12]}}), "has the size"),
        (build_coco({"segmentation": {"size": [100, 50], "counts": [0, 5000]}}), "RLE is 50x100"),
    ],
)
def test_invalid_coco_file_is_rejected(path, content, message):
    with pytest.raises(InpaintError, match=message):
        render_mask(write_file(path, content))


def test_images_with_one_id_are_rejected(path):
    content = build_coco({"bbox": BOX})
    content["images"].append({"id": 1, "file_name": "b.jpg"})
    with pytest.raises(InpaintError, match="must be unique"):
        find_record(write_file(path, content))
