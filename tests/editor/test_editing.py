"""Editing, history and saving, through the HTTP interface."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from editor.editor_helpers import (
    BLUE_BOX,
    BLUE_POINT,
    HEIGHT,
    RED_BOX,
    RED_POINT,
    WIDTH,
    create_mask,
    create_object_scene,
    run_fill_command,
)
from image_io.helpers import (
    build_orientation_exif,
    create_scene,
    encode_heic,
    encode_with_pillow,
    open_image,
    read_oriented,
    write_image,
)
from PIL import Image

from pgdg_inpaint import InpaintError
from pgdg_inpaint.editor.fill_command import format_fill_command
from pgdg_inpaint.editor.history import FillOptions
from pgdg_inpaint.editor.model_cache import ModelCache
from pgdg_inpaint.editor.spool import Spool
from pgdg_inpaint.editor.workspace import MAX_CANVAS_COUNT
from pgdg_inpaint.masks import defects


def encode_tiff16(rgb):
    file = io.BytesIO()
    tifffile.imwrite(file, rgb * np.uint16(257), photometric="rgb")
    return file.getvalue()


def encode_rgba(rgb):
    alpha = np.broadcast_to(np.linspace(0, 255, WIDTH).astype(np.uint8), rgb.shape[:2])
    return encode_with_pillow(np.dstack([rgb, alpha]))


ENCODERS = {
    "rotated.jpg": lambda rgb: encode_with_pillow(rgb, "JPEG", exif=build_orientation_exif(6)),
    "cmyk.jpg": lambda rgb: encode_with_pillow(Image.fromarray(rgb).convert("CMYK"), "JPEG"),
    "palette.png": lambda rgb: encode_with_pillow(Image.fromarray(rgb).quantize()),
    "rgba.png": encode_rgba,
    "deep.tif": encode_tiff16,
    "phone.heic": encode_heic,
}


def assert_save_matches_fill(editor, tmp_path):
    saved_path = Path(editor.run_action("save-image")["savedPath"])
    editor.run_action("save-mask")
    commands = editor.run_action("commands")
    expected = run_fill_command(commands["imageCommand"], tmp_path / f"expected{saved_path.suffix}")
    assert commands["isExact"] and saved_path.read_bytes() == expected


@pytest.mark.parametrize("name", ENCODERS)
def test_save_after_undo_and_redo_matches_fill(start_editor, tmp_path, name):
    path, original = tmp_path / name, ENCODERS[name](create_object_scene())
    path.write_bytes(original)
    editor = start_editor(path)
    editor.paint_stroke((25, 30), (60, 45))
    editor.paint_stroke((90, 90))
    for action in ("undo", "undo", "redo"):
        editor.run_action(action)
    assert_save_matches_fill(editor, tmp_path)
    assert path.read_bytes() == original and path.with_stem(f"{path.stem}_filled").exists()


def test_retry_uses_next_seed_and_current_options(editor, tmp_path):
    editor.paint_stroke((70, 40), (90, 60), diameter=30)
    first_attempt = editor.read_pixels()
    editor.run_action("retry")
    assert not np.array_equal(editor.read_pixels(), first_attempt)
    editor.run_action("retry", grow=3)
    assert editor.run_action("commands")["imageCommand"].endswith("--grow 3 --seed 2")
    assert_save_matches_fill(editor, tmp_path)
    editor.run_action("undo")
    editor.run_action("undo")
    assert np.array_equal(editor.read_pixels(), first_attempt)


def test_retry_after_undo_uses_unused_seed(editor):
    editor.paint_stroke(RED_POINT)
    for action in ("retry", "undo", "retry"):
        editor.run_action(action)
    assert editor.run_action("commands")["imageCommand"].endswith("--seed 2")
    editor.paint_stroke(BLUE_POINT)
    editor.run_action("retry")
    assert editor.run_action("commands")["imageCommand"].endswith("--seed 1")


def test_commands_with_stale_mask_file_are_not_exact(editor, tmp_path):
    editor.paint_stroke(RED_POINT)
    editor.run_action("save-mask")
    editor.run_action("retry")
    assert not editor.run_action("commands")["isMaskFileStale"]
    for _ in range(2):
        editor.run_action("undo")
    assert not editor.run_action("commands")["isMaskFileStale"]
    editor.paint_stroke(BLUE_POINT)
    commands = editor.run_action("commands")
    assert commands["isMaskFileStale"] and not commands["isExact"]
    assert_save_matches_fill(editor, tmp_path)


def test_second_removal_keeps_first_and_merge_matches_fill(editor, tmp_path):
    editor.paint_stroke(RED_POINT, grow=0)
    first_mask, first_result = editor.read_mask(), editor.read_pixels()
    editor.paint_stroke((60, 40), grow=0)
    assert np.array_equal(editor.read_pixels()[first_mask], first_result[first_mask])
    assert not editor.run_action("commands")["isExact"]
    editor.run_action("merge")
    assert_save_matches_fill(editor, tmp_path)


def test_accumulated_jpeg_edits_are_encoded_once(start_editor, tmp_path):
    path = write_image(tmp_path / "a.jpg", create_object_scene(), exif=build_orientation_exif(3), quality=95)
    editor = start_editor(path)
    editor.paint_stroke((20, 20), grow=0)
    editor.run_action("save-image")
    editor.paint_stroke((130, 90), grow=0)
    output = read_oriented(Path(editor.run_action("save-image")["savedPath"]))
    mask, displayed = editor.read_mask(), editor.read_pixels().astype(int)
    assert np.abs(output - displayed)[mask].mean() < np.abs(read_oriented(path) - displayed)[mask].mean() / 2
    assert np.array_equal(output[:, 56:104], read_oriented(path)[:, 56:104])
    assert sorted(p.name for p in tmp_path.iterdir()) == ["a.jpg", "a_filled.jpg"]


def test_random_history_restores_pixels_and_mask(editor):
    rng = np.random.default_rng(0)

    def read_state():
        return editor.request_tile().body, editor.request_tile("mask").body

    states, index = [read_state()], 0
    for action in rng.choice(["remove", "mark", "undo", "undo", "redo", "clear"], 30):
        if action in ("remove", "mark"):
            editor.paint_stroke(rng.integers(5, 115, 2).tolist(), diameter=4, remove=bool(action == "remove"))
        else:
            editor.run_action(action)
        if action in ("undo", "redo"):
            index = int(np.clip(index + (1 if action == "redo" else -1), 0, len(states) - 1))
            assert read_state() == states[index]
        elif action != "clear" or states[index][1]:
            index += 1
            states[index:] = [read_state()]
    assert np.array_equal(editor.read_pixels("original"), create_object_scene())


def test_manual_mode_builds_mask_without_inpainting(editor):
    editor.paint_stroke((20, 60), (140, 60), remove=False)
    state = editor.run_action("erase", points=[(80, 60)], diameter=30)
    mask = editor.read_mask()
    assert mask[60, 30] and mask[60, 130] and not mask[60, 80] and not mask[30, 30]
    assert state["hasPendingMask"] and np.array_equal(editor.read_pixels(), create_object_scene())
    editor.run_action("remove", grow=0)
    is_changed = (editor.read_pixels() != create_object_scene()).any(axis=2)
    assert is_changed[mask].mean() > 0.9 and not is_changed[~mask].any()


def test_changes_enclose_only_the_edited_region(editor):
    state = editor.paint_stroke((80, 60), grow=0)
    ((left, top, right, bottom),) = state["changes"]["image"]
    is_changed = (editor.read_pixels() != create_object_scene()).any(axis=2)
    assert is_changed[top:bottom, left:right].sum() == is_changed.sum() > 0
    assert right - left < 20 and bottom - top < 20


def test_failed_removal_changes_nothing(editor, monkeypatch):
    response = editor.send_action("paint", points=[(80, 60)], diameter=999, removeOnRelease=True)
    assert response.status == 400 and "whole image" in response.json["error"]
    editor.paint_stroke(RED_POINT)
    expected = editor.read_pixels()

    def fail_write(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Spool, "write_record", fail_write)
    assert "No space left" in editor.send_action("retry").json["error"]
    assert np.array_equal(editor.read_pixels(), expected)
    assert not editor.run_action("undo")["canUndo"]


def test_switching_photos_keeps_work_with_bounded_canvases(start_editor, photo_path):
    for index in range(4):
        write_image(photo_path.with_name(f"z{index}.png"), create_scene(seed=index))
    editor = start_editor(photo_path.parent)
    editor.paint_stroke(RED_POINT)
    editor.paint_stroke(BLUE_POINT, remove=False)
    expected = editor.read_pixels(), editor.read_mask()
    photo_path.unlink()
    for index in range(1, 5):
        assert np.array_equal(editor.read_pixels(index=index), create_scene(seed=index - 1))
    assert len(editor.service.workspace._canvases) == MAX_CANVAS_COUNT
    assert np.array_equal(open_image(editor.send_request("api/documents/0/thumbnail").body), expected[0])
    assert np.array_equal(editor.read_pixels(), expected[0]) and np.array_equal(
        editor.read_mask(), expected[1]
    )
    editor.run_action("undo")
    editor.run_action("undo")
    assert np.array_equal(editor.read_pixels(), create_object_scene())


def test_save_replaces_only_its_own_unchanged_output(editor, photo_path):
    existing_path = photo_path.with_name("photo_filled.png")
    existing_path.write_text("earlier")
    assert editor.send_action("save-image").status == 400
    assert editor.paint_stroke(RED_POINT)["hasUnsavedWork"]
    state = editor.run_action("save-image")
    saved_path = Path(state["savedPath"])
    assert saved_path.name == "photo_filled_2.png" and not state["hasUnsavedWork"]
    assert editor.run_action("save-image")["savedPath"] == str(saved_path)
    saved_path.write_text("retouched")
    assert editor.run_action("save-image")["savedPath"].endswith("photo_filled_3.png")
    assert (existing_path.read_text(), saved_path.read_text()) == ("earlier", "retouched")


@pytest.mark.parametrize("is_inverted", [False, True])
def test_load_mask_parses_like_fill(editor, is_inverted):
    expected = create_mask(RED_BOX, BLUE_BOX)
    half_size = encode_with_pillow(expected[::2, ::2] ^ is_inverted)
    assert editor.upload_file("mask.png", half_size, "api/documents/0/load-mask").json["hasPendingMask"]
    # `fill` rejects a mostly white mask as ambiguous. The page shows its white part, and can invert that.
    if is_inverted:
        editor.run_action("invert")
    assert (editor.read_mask() != expected).mean() < 0.02 and editor.read_mask()[expected].all()


def test_load_mask_with_other_aspect_ratio_names_both_files(editor):
    response = editor.upload_file("m.png", encode_with_pillow(np.eye(50) > 0), "api/documents/0/load-mask")
    assert f"m.png is 50x50 but photo.png is {WIDTH}x{HEIGHT}" in response.json["error"]


def test_directory_command_fills_every_photo_but_no_saved_output(start_editor, photo_path, tmp_path):
    shutil.copy(photo_path, photo_path.with_name("second.png"))
    editor = start_editor(photo_path.parent)
    editor.paint_stroke(RED_POINT)
    editor.run_action("save-mask")
    editor.run_action("save-image")
    run_fill_command(editor.run_action("commands")["directoryCommand"], tmp_path / "output")
    outputs = {path.name: path.read_bytes() for path in (tmp_path / "output").glob("*.png")}
    assert outputs == dict.fromkeys(["photo.png", "second.png"], editor.send_action("export-image").body)


def test_detector_marks_what_find_defects_returns(editor, monkeypatch):
    monkeypatch.setattr(
        defects, "find_defects", lambda rgb, kinds, **_: create_mask(RED_BOX) & ("dust" in kinds)
    )
    assert editor.send_action("detect", kind="scratches").json["error"] == "Found no scratches in this image."
    assert editor.send_action("detect", kind="fog").status == 400
    editor.run_action("detect", kind="dust")
    assert np.array_equal(editor.read_mask(), create_mask(RED_BOX))


def test_model_switch_matches_fill(start_editor, photo_path, tiny_model, tmp_path):
    editor = start_editor(photo_path, models=ModelCache(str(tiny_model), "cpu"))
    assert editor.send_request("api/workspace").json["models"] == [str(tiny_model), "faces", "scenes"]
    editor.paint_stroke(RED_POINT, model="scenes")
    editor.run_action("retry", model=str(tiny_model))
    assert f"--model {tiny_model} --device cpu" in editor.run_action("commands")["imageCommand"]
    assert_save_matches_fill(editor, tmp_path)


def test_merge_with_mixed_models_changes_nothing(start_editor, photo_path, tiny_model):
    editor = start_editor(photo_path, models=ModelCache(str(tiny_model), "cpu"))
    editor.paint_stroke(RED_POINT)
    editor.paint_stroke(BLUE_POINT, model=str(tiny_model))
    expected = editor.read_pixels()
    assert editor.run_action("commands")["hasMixedModels"]
    assert "different models" in editor.send_action("merge").json["error"]
    assert np.array_equal(editor.read_pixels(), expected)


def test_load_model_succeeds_for_every_bundled_model(start_editor, photo_path):
    models = ModelCache("scenes", "auto")
    editor = start_editor(photo_path, models=models)
    statuses = {name: editor.send_action("load-model", model=name).status for name in models.names}
    assert statuses == {"scenes": 200, "faces": 200}


def test_model_cache_rejects_unlisted_model(model_cache, photo_path):
    with pytest.raises(InpaintError, match="Expected model to be one of"):
        model_cache.load_inpainter(str(photo_path))


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    "name", ["a b.png", "it's $(echo x) `y` *.png", "line\nbreak's\\.png", "\udcff7é.png"]
)
def test_fill_command_quotes_file_names(name):
    command = format_fill_command(Path("/", name), Path("-m.png"), FillOptions("scenes"), "auto")
    script = command.replace("pgdg-inpaint fill", "printf '%s\\0'", 1)
    output = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert output.split(b"\0")[:2] == [os.fsencode(f"/{name}"), b"./-m.png"] and command.isprintable()
