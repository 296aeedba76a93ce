"""Selection through the worker process, with fake models."""

import numpy as np
from editor.editor_helpers import BLUE_BOX, BLUE_POINT, RED_BOX, RED_POINT, create_mask, wait_until
from editor.fake_models import UncachedModels


def click_point(editor, point, subtract=False):
    return editor.run_action("select-point", x=point[0], y=point[1], subtract=subtract)


def test_clicks_add_refine_and_subtract_objects(editor):
    click_point(editor, RED_POINT)
    click_point(editor, BLUE_POINT)
    assert np.array_equal(editor.read_mask(), create_mask(RED_BOX, BLUE_BOX))
    state = click_point(editor, (110, 90), subtract=True)
    assert (state["positivePoints"], state["negativePoints"]) == ([[*BLUE_POINT]], [[110, 90]])
    assert np.array_equal(editor.read_mask(), create_mask(RED_BOX, np.s_[70:90, 100:130]))
    click_point(editor, RED_POINT, subtract=True)
    assert np.array_equal(editor.read_mask(), create_mask(np.s_[70:90, 100:130]))
    assert "click inside" in editor.send_action("select-point", x=1, y=1, subtract=True).json["error"]


def test_click_on_removed_object_uses_current_pixels(editor):
    click_point(editor, RED_POINT)
    editor.run_action("remove")
    click_point(editor, RED_POINT)
    assert 0 < np.count_nonzero(editor.read_pixels("mask")) < create_mask(RED_BOX).sum() / 2


def test_text_selection_reports_misses_and_survives_worker_exit(editor):
    assert editor.send_action("select-text", text="dog").json["error"] == "Nothing matches 'dog'."
    click_point(editor, BLUE_POINT)
    assert "process exited" in editor.send_action("select-text", text="exit").json["error"]
    assert editor.run_action("select-text", text="red, dog")["notes"] == ["nothing matches 'dog'"]
    click_point(editor, BLUE_POINT)
    assert np.array_equal(editor.read_mask(), create_mask(RED_BOX, BLUE_BOX))


def test_background_embedding_stays_offline_until_a_selection_tool_is_chosen(
    start_editor, photo_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    editor = start_editor(photo_path, UncachedModels)
    editor.run_action("prepare-selection", allowDownload=False)
    future = editor.service.selection._requested.future
    wait_until(future.done)
    assert future.result() is False
    editor.run_action("prepare-selection", allowDownload=True)
    assert editor.service.selection._requested.future.result() is True
