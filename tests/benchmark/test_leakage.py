import pytest

from pgdg_inpaint.benchmark.leakage import detect_leakage
from pgdg_inpaint.core.dataset_names import REPOSITORIES
from pgdg_inpaint.datasets.image_dataset import DatasetInfo


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"name": "celeba-hq", "revision": "r1", "split": "train"}, False),
        ({"name": "celeba-hq", "revision": "r0", "split": "train"}, False),
        ({"name": "celeba-hq", "revision": "r1", "split": "validation"}, True),
        ({"name": "faces", "derived_from": "celeba-hq"}, True),
        ({"name": "copy", "pictures_hash": "h"}, True),
        ({"name": "places2", "revision": "r1", "split": "train"}, False),
    ],
)
def test_leakage_on_validation_split_depends_on_training_source(source, expected):
    dataset_info = DatasetInfo("celeba-hq", "r1", "validation", "h", 2000)
    assert bool(detect_leakage([{"name": "unrelated"}, source], dataset_info, None)) == expected


CELEBA, PLACES, PLACES_VALIDATION = REPOSITORIES.values()


@pytest.mark.parametrize(
    ("training_name", "evaluation_name", "expected"),
    [
        (CELEBA, "celeba-hq", True),
        (f"{CELEBA.upper()}:default@main", "celeba-hq", True),
        ("celeba-hq", CELEBA, False),
        (f"{CELEBA}@main", CELEBA, False),
        (PLACES_VALIDATION, "places2", True),
        ("places2", PLACES, True),
        (PLACES, "places2", False),
        ("me/images:day", "me/images:all", True),
        ("me/images", "you/images", False),
    ],
)
def test_leakage_is_detected_across_dataset_aliases(training_name, evaluation_name, expected):
    source = {"name": training_name, "revision": "r1", "split": "train"}
    assert (
        bool(detect_leakage([source], DatasetInfo(evaluation_name, "r1", "validation", "h", 9), None))
        == expected
    )


def test_leakage_is_detected_for_directory_named_like_hub_dataset():
    source = {"name": "celeba-hq", "revision": None, "split": "train"}
    assert detect_leakage([source], DatasetInfo("celeba-hq", "r1", "validation", "h", 9), None)


def test_leakage_is_detected_for_repository_name_or_changed_revision():
    dataset_info = DatasetInfo(REPOSITORIES["celeba-hq"], "r1", "validation", "h", 2000)
    assert detect_leakage([{"name": "faces", "derived_from": "celeba-hq"}], dataset_info, None)
    assert detect_leakage(
        [{"name": dataset_info.name, "revision": "r0", "split": "train"}], dataset_info, None
    )


@pytest.mark.parametrize(
    ("relative_path", "expected"), [("project", True), ("project/train", True), ("project/val", False)]
)
def test_leakage_is_detected_in_training_directory_except_validation(tmp_path, relative_path, expected):
    (directory := tmp_path / relative_path).mkdir(parents=True)
    dataset_info = DatasetInfo(directory.name, None, "all", "h", 9)
    assert bool(detect_leakage([{"name": "project", "split": "train"}], dataset_info, directory)) == expected
