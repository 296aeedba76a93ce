import numpy as np
import pytest
from segmentation.fake_models import (
    BACKPACK,
    BLUE_CAR,
    HAT,
    KIOSK,
    PERSON,
    RED_CAR,
    create_fake_selector,
    render_scene,
)

from pgdg_inpaint import select_objects
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import dilate_mask
from pgdg_inpaint.jobs.mask_models import MaskModels
from pgdg_inpaint.segmentation.bounds import Bounds
from pgdg_inpaint.segmentation.encoded_window import EncodedWindow
from pgdg_inpaint.segmentation.errors import NoMatchError

OBJECTS = {
    "left_person": (PERSON, (30, 40, 80, 160)),
    "hat": (HAT, (40, 46, 70, 60)),
    "right_person": (PERSON, (200, 40, 250, 160)),
    "backpack": (BACKPACK, (240, 70, 275, 110)),
    "distant_backpack": (BACKPACK, (130, 120, 155, 150)),
    "kiosk": (KIOSK, (320, 30, 380, 150)),
    "red_car": (RED_CAR, (30, 220, 130, 270)),
    "blue_car": (BLUE_CAR, (200, 220, 300, 270)),
}
SCENE = render_scene(*OBJECTS.values())
LEFT_PERSON, RIGHT_PERSON = ["left_person", "hat"], ["right_person", "backpack"]


@pytest.fixture
def selector():
    return create_fake_selector()


def assert_selects(mask, names):
    expected = np.zeros(SCENE.shape[:2], bool)
    for name in names:
        expected[Bounds(*OBJECTS[name][1]).to_box()] = True
    assert mask.dtype == bool
    assert mask[dilate_mask(expected, 1)].all()
    assert not mask[~dilate_mask(expected, 9)].any()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("People", LEFT_PERSON + RIGHT_PERSON),
        ("all the cars", ["red_car", "blue_car"]),
        ("red car", ["red_car"]),
        ("car on the right", ["blue_car"]),
        ("man in a hat", LEFT_PERSON),
        ("person with a backpack", RIGHT_PERSON),
        ("a kiosk", ["kiosk"]),
        ("kiosk and cars", ["kiosk", "red_car", "blue_car"]),
    ],
)
def test_find_objects_selects_every_match_and_nothing_else(selector, text, names):
    assert_selects(selector.find_objects(SCENE, [text]).mask, names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dog", r"'dog' \(best score 0.00, threshold 0.90\)"),
        ("statue", r"'statue' \(best score 0.03, threshold 0.17\)"),
        ("green car", "best score 0.99 for 'car', but none is green"),
        ("car with a hat", "none overlaps a matching 'hat'"),
    ],
)
def test_find_objects_reports_best_score_without_match(selector, text, message):
    with pytest.raises(NoMatchError, match=message):
        selector.find_objects(SCENE, [text])


def test_select_objects_warns_of_unmatched_text_among_matches(selector, caplog, monkeypatch):
    monkeypatch.setattr(MaskModels, "get_selector", lambda _: selector)
    assert_selects(select_objects(SCENE, ["dog", "kiosk"]), ["kiosk"])
    assert "Nothing matches 'dog'" in caplog.text


def test_find_objects_returns_unmatched_text_without_logging(selector, caplog):
    mask, unmatched_prompts = selector.find_objects(SCENE, ["dog", "kiosk"])
    assert_selects(mask, ["kiosk"])
    assert unmatched_prompts == ["'dog' (best score 0.00, threshold 0.90)"] and not caplog.records


def test_detected_object_with_empty_mask_is_reported_as_unmatched(selector, monkeypatch):
    monkeypatch.setattr(
        EncodedWindow, "segment_box", lambda window, _: np.zeros(window.thumbnail.shape[:2], bool)
    )
    with pytest.raises(NoMatchError, match=r"Nothing matches 'kiosk' \(detected, but its mask is empty\)"):
        selector.find_objects(SCENE, ["kiosk"])


def test_find_objects_runs_detector_once_for_texts_and_points(selector):
    mask = selector.find_objects(SCENE, ["red car", "blue car"], [(350, 50)]).mask
    assert_selects(mask, ["red_car", "blue_car", "kiosk"])
    assert selector._models.closed_set_detector.call_count == 1


def test_within_limits_texts_but_not_points(selector):
    mask = selector.find_objects(SCENE, ["car"], [(350, 50)], within=np.s_[200:300, 170:400]).mask
    assert_selects(mask, ["blue_car", "kiosk"])


def test_find_objects_finds_small_object_in_large_image(selector):
    rgb = render_scene((PERSON, (1500, 900, 1512, 930)), shape=(1500, 2000))
    mask = selector.find_objects(rgb, ["person"]).mask
    assert mask[899:931, 1499:1513].all()
    assert mask.sum() < 4 * 12 * 30


@pytest.mark.parametrize("white_level", [1023, 65535])
def test_find_objects_accepts_16_bit_samples(selector, white_level):
    rgb = np.round(SCENE * (white_level / 255)).astype(np.uint16)
    assert_selects(selector.find_objects(rgb, ["red car"]).mask, ["red_car"])


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2)])
def test_point_accepts_degenerate_image_size(selector, shape):
    assert selector.find_objects(render_scene(shape=shape), points=[(0, 0)]).mask[0, 0]


@pytest.mark.parametrize(
    ("point", "names"), [((220, 150), RIGHT_PERSON), ((260, 90), ["backpack"]), ((350, 50), ["kiosk"])]
)
def test_point_selects_whole_object(selector, point, names):
    assert_selects(selector.find_objects(SCENE, points=[point]).mask, names)
    assert_selects(selector.select_point_object(selector.encode_image(SCENE), [point]), names)


def test_negative_point_removes_part(selector):
    mask = selector.select_point_object(selector.encode_image(SCENE), [(350, 50)], [(350, 140)])
    assert mask[30:85, 320:380].all()
    assert not mask[100:].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to select"),
        ({"points": [(400, 10)]}, r"\(400, 10\) is outside the image, which is 400x300"),
        ({"points": [(float("nan"), 10)]}, "outside the image"),
        ({"texts": [" ?! "]}, "contains no word"),
        ({"texts": ["car, " * 100]}, "limit is 200"),
        ({"texts": ["car"], "within": np.s_[10:10, 0:50]}, "contains no pixel"),
    ],
)
def test_find_objects_rejects_invalid_arguments(selector, arguments, message):
    with pytest.raises(InpaintError, match=message):
        selector.find_objects(SCENE, **arguments)
