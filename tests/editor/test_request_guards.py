"""Access control, and the handling of invalid requests and files."""

import json
import os
from urllib.parse import urlsplit

import pytest
from editor.editor_helpers import RED_POINT, create_object_scene
from image_io.helpers import encode_with_pillow, write_image

from pgdg_inpaint.image_io import limits


def test_requests_without_token_are_rejected(editor):
    for path in ("/", "/main.js", "/api/workspace", "/wrong/api/workspace", "/%C3%A9/"):
        assert editor.send_request(path).status == 403
    assert editor.send_request("/api/documents/0/save-image", b"{}").status == 403


def test_foreign_host_and_origin_headers_are_rejected(editor):
    port = urlsplit(editor.url).port
    for headers, expected_status in [
        ({"Host": f"example.test:{port}"}, 403),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "http://127.0.0.1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": f"http://127.0.0.1:{port}"}, 200),
        ({"Host": f"localhost:{port}"}, 200),
    ]:
        assert editor.send_request("api/documents/0/undo", b"{}", headers).status == expected_status


def test_page_has_policy_headers_and_no_cookie(editor):
    response = editor.send_request("")
    assert response.status == 200 and b"<canvas" in response.body and "Set-Cookie" not in response.headers
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert response.headers["Cache-Control"] == "no-store"


def test_only_static_files_and_opened_images_are_served(editor, photo_path):
    write_image(photo_path.with_name("other.png"), create_object_scene())
    for path in ("../routes.py", "%2e%2e/routes.py", "other.png", "api/documents/1", "api/documents/-1"):
        assert editor.send_request(path).status == 404


def test_links_out_of_the_directory_are_not_served(start_editor, photo_path, tmp_path):
    outside_path = write_image(tmp_path / "outside" / "private.png", create_object_scene())
    photo_path.with_name("link.png").symlink_to(outside_path)
    photo_path.with_name("linked").symlink_to(outside_path.parent)
    write_image(photo_path.with_name("photo_mask.png"), create_object_scene())
    editor = start_editor(photo_path.parent)
    assert [entry["name"] for entry in editor.send_request("api/workspace").json["documents"]] == [
        "photo.png"
    ]
    photo_path.unlink()
    photo_path.symlink_to(outside_path)
    for path in ("api/documents/0", "api/documents/0/thumbnail"):
        assert "outside the opened directory" in editor.send_request(path).json["error"]


def test_invalid_parameters_get_a_message_and_change_nothing(editor):
    stroke = {"points": [RED_POINT], "diameter": 5, "removeOnRelease": True}
    invalid_values = {
        "points": [[], [1, 2], [[1], [2, 3]], [[float("nan"), 1]], [[1e30, 1]], "text", None],
        "diameter": [0, 10**9, True, 1.5],
        "grow": [-1, "wide"],
        "model": ["missing", 3],
    }
    for name, values in invalid_values.items():
        for value in values:
            response = editor.send_action("paint", **stroke | {name: value})
            assert response.status == 400 and f"Expected {name}" in response.json["error"]
    for body in (b"[", b"[]", b"\xff"):
        assert editor.send_request("api/documents/0/paint", body).status == 400
    for rectangle in ({"x": 160}, {"width": 5000}, {"level": 99}, {"layer": "other"}):
        assert editor.request_tile(**rectangle).status == 400
    assert not editor.send_request("api/documents/0").json["canUndo"]


def test_uploads_have_the_limits_of_files(start_editor, monkeypatch):
    editor, data = start_editor(), encode_with_pillow(create_object_scene())
    assert editor.upload_file("a.png", b"text").json["error"].startswith("a.png is not an image")
    assert editor.upload_file("a.nef", data).json["error"].startswith("a.nef is a camera RAW file")
    monkeypatch.setattr(limits, "MAX_PIXELS", 100)
    assert "megapixels" in editor.upload_file("a.png", data).json["error"]
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    for body in (bytes(200), iter([bytes(200)])):  # with and without Content-Length
        assert editor.upload_file("a.png", body).status == 413
    assert editor.send_request("api/workspace").json["documents"] == []
    assert not list(editor.service.workspace.spool.create_path().parent.iterdir())


def test_upload_name_is_never_used_as_a_path(start_editor, tmp_path):
    editor = start_editor()
    assert (
        editor.upload_file(f"{tmp_path}/a.jpg", encode_with_pillow(create_object_scene())).json["name"]
        == "a.jpg"
    )
    editor.paint_stroke(RED_POINT)
    assert editor.send_action("save-image").status == editor.send_action("save-mask").status == 400
    assert (
        json.loads(editor.send_action("export-image").headers["X-File-Description"])["name"] == "a_filled.png"
    )
    assert not list(tmp_path.iterdir())


def test_file_name_that_is_not_utf8_opens_and_saves(start_editor, photo_path):
    try:
        path = photo_path.rename(photo_path.with_name(os.fsdecode(b"caf\xe9.png")))
    except OSError:
        pytest.skip("the file system requires UTF-8 names")
    editor = start_editor(path)
    editor.paint_stroke(RED_POINT)
    assert editor.run_action("save-image")["savedPath"] == str(path.with_stem(f"{path.stem}_filled"))
