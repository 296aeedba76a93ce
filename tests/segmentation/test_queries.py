import pytest

from pgdg_inpaint.segmentation.queries import Query, parse_query, split_text
from pgdg_inpaint.segmentation.vocabulary import CLASSES_BY_NAME, COCO_CLASSES

PERSON = frozenset(["person"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  The PEOPLE. ", {"person"}),
        ("ladies", {"person"}),
        ("passers-by", {"person"}),
        ("bus", {"bus"}),
        ("buses", {"bus"}),
        ("benches", {"bench"}),
        ("ties", {"tie"}),
        ("wine glasses", {"wine glass"}),
        ("traffic_light", {"traffic light"}),
        ("hot dogs", {"hot dog"}),
        ("an orange", {"orange"}),
        ("all of the cars", {"car", "truck"}),
        ("glasses", set()),
        ("toy car", set()),
        ("car door", set()),
        ("hat", set()),
    ],
)
def test_parse_query_finds_closed_set_classes(text, expected):
    assert parse_query(text).classes == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("grey tent", Query("tent", colors=("gray",))),
        ("woman in red", Query("woman", PERSON, colors=("red",))),
        ("man in a blue hat", Query("man", PERSON, accessory=Query("hat", colors=("blue",)))),
        ("the person on the far left", Query("person", PERSON, side="left")),
        ("black and white tent", Query("tent", colors=("black", "white"))),
        ("red, white or blue tent", Query("tent", colors=("red", "white", "blue"))),
        ("woman in red and white", Query("woman", PERSON, colors=("red", "white"))),
        ("blackboard", Query("blackboard")),
        ("rightmost tent", Query("tent", side="right")),
    ],
)
def test_parse_query_separates_conditions_from_subject(text, expected):
    assert parse_query(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("people, cars, and dogs", ["people", "cars", "dogs"]),
        ("red car and blue car", ["red car", "blue car"]),
        ("black and white cat", ["black and white cat"]),
        ("man in a hat and coat", ["man in a hat and coat"]),
        ("red, white and blue flag, dog", ["red, white and blue flag", "dog"]),
        ("orange and apple", ["orange", "apple"]),
        ("people, cars on the left", ["people", "cars on the left"]),
        ("car on the left and dog", ["car on the left", "dog"]),
        ("man in a hat, dog", ["man in a hat", "dog"]),
        ("dog and man in a hat", ["dog", "man in a hat"]),
        ("sandwich", ["sandwich"]),
    ],
)
def test_split_text_splits_only_lists(text, expected):
    assert split_text(text) == expected


def test_synonyms_name_only_coco_classes():
    assert len(COCO_CLASSES) == 80
    assert set().union(*CLASSES_BY_NAME.values()) == COCO_CLASSES
