"""The page in headless Chromium."""

import base64
import webbrowser
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from editor.editor_helpers import (
    BLUE_BOX,
    BLUE_POINT,
    RED_BOX,
    RED_POINT,
    TIMEOUT_SECONDS,
    create_mask,
    create_object_scene,
    run_fill_command,
    wait_until,
)
from image_io.helpers import build_orientation_exif, create_scene, open_image, write_image
from PIL import ImageCms

from pgdg_inpaint.editor import saving
from pgdg_inpaint.editor.listener import open_browser

READ_CANVAS_SOURCE = """async ([id, width, height]) => {
  const { camera } = await import("./camera.js");
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const source = document.getElementById(id);
  canvas.getContext("2d").drawImage(source, -Math.round(camera.x), -Math.round(camera.y));
  return canvas.toDataURL().split(",")[1];
}"""
DISPATCH_FILE_SOURCE = """([type, name, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name));
  dispatchEvent(type === "drop" ? new DragEvent(type, { dataTransfer: data })
    : new ClipboardEvent(type, { clipboardData: data }));
}"""


class EditorPage:
    def __init__(self, page):
        self.page = page

    def wait_until_idle(self):
        self.page.wait_for_selector("#stage[aria-busy=false]")

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait_until_idle()

    def get_camera(self):
        return self.page.evaluate("async () => (await import('./camera.js')).camera")

    def to_page_point(self, point):
        camera, top = self.get_camera(), self.page.locator("#stage").bounding_box()["y"]
        return camera["x"] + (point[0] + 0.5) * camera["scale"], top + camera["y"] + (
            point[1] + 0.5
        ) * camera["scale"]

    def drag_mouse(self, *points):
        first_point, *other_points = map(self.to_page_point, points)
        self.page.mouse.move(*first_point)
        self.page.mouse.down()
        for point in other_points:
            self.page.mouse.move(*point, steps=2)
        self.page.mouse.up()
        self.wait_until_idle()

    def read_canvas(self, canvas_id="image-canvas"):
        """Return what is drawn of a test image at 100%, as RGBA."""
        data = self.page.evaluate(READ_CANVAS_SOURCE, [canvas_id, 160, 120])
        return np.array(open_image(base64.b64decode(data)))

    def read_pixels(self):
        return self.read_canvas()[..., :3]


@pytest.fixture
def open_page(chromium):
    """A function that opens a URL. A script error or a policy violation fails the test."""
    context = chromium.new_context(viewport={"width": 900, "height": 600}, has_touch=True)
    context.set_default_timeout(1000 * TIMEOUT_SECONDS)
    errors = []
    context.on("weberror", lambda event: errors.append(str(event.error)))
    context.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))

    def open_url(url):
        page = EditorPage(context.new_page())
        page.page.goto(url)
        page.wait_until_idle()
        return page

    yield open_url
    context.close()
    assert not errors


def test_brush_select_undo_and_save_match_fill(editor, open_page, photo_path, tmp_path):
    view = open_page(editor.url)
    view.press_keys("1", "]", "]")
    assert np.array_equal(view.read_pixels(), create_object_scene())
    view.drag_mouse((70, 20), (90, 40))
    brushed = view.read_pixels()
    assert np.array_equal(brushed, editor.read_pixels()) and (brushed != create_object_scene()).any()

    view.page.keyboard.down("c")
    view.wait_until_idle()
    assert np.array_equal(view.read_pixels(), create_object_scene())
    view.page.keyboard.up("c")
    view.press_keys("Control+z", "Control+Shift+z")
    assert np.array_equal(view.read_pixels(), brushed)
    view.press_keys("Control+z", "s")
    assert np.array_equal(view.read_pixels(), create_object_scene())

    view.drag_mouse(RED_POINT)
    view.drag_mouse(BLUE_POINT)
    assert np.array_equal(view.read_canvas("mask-canvas")[..., 3] > 0, create_mask(RED_BOX, BLUE_BOX))
    view.page.get_by_role("button", name="Subtract").click()
    view.drag_mouse(RED_POINT)
    assert np.array_equal(view.read_canvas("mask-canvas")[..., 3] > 0, create_mask(BLUE_BOX))
    view.press_keys("Enter", "r", "Control+s", "a")
    assert not view.read_canvas("mask-canvas").any()
    view.page.get_by_role("button", name="Save mask").click()
    view.wait_until_idle()
    expected = run_fill_command(view.page.inner_text("#image-command"), tmp_path / "expected.png")
    assert photo_path.with_name("photo_filled.png").read_bytes() == expected
    assert np.array_equal(view.read_pixels(), open_image(expected))


def test_manual_brush_eraser_and_line_on_rotated_jpeg_match_fill(start_editor, open_page, tmp_path):
    path = write_image(tmp_path / "a b.jpg", create_scene(120, 160), exif=build_orientation_exif(6))
    editor = start_editor(path)
    view = open_page(editor.url)
    view.page.get_by_label("Remove on release").click()
    view.drag_mouse((20, 20), (100, 20))
    view.press_keys("e", "]", "]")
    view.drag_mouse((60, 20))
    view.press_keys("l", "]", "]")
    for point in ((10, 100), (80, 80), (150, 100)):
        view.drag_mouse(point)
    view.press_keys("Enter")
    mask = editor.read_mask()
    assert mask[20, 30] and not mask[20, 60] and mask[90, 45] and mask[90, 115] and not mask[100, 80]
    view.press_keys("Enter", "Control+s")
    editor.run_action("save-mask")
    expected = run_fill_command(editor.run_action("commands")["imageCommand"], tmp_path / "expected.jpg")
    assert (tmp_path / "a b_filled.jpg").read_bytes() == expected


def test_reload_and_filmstrip_keep_work_and_closing_warns(start_editor, open_page, photo_path):
    name = "<img src=x> & 'z'.png"
    write_image(photo_path.with_name(name), create_scene())
    editor = start_editor(photo_path.parent)
    view = open_page(editor.url)
    assert view.page.inner_text("h1") == name
    view.page.get_by_role("button", name="photo.png").click()
    view.wait_until_idle()
    view.drag_mouse(RED_POINT, (60, 60))
    view.press_keys("ArrowLeft")
    view.press_keys("ArrowRight")
    dialog_types = []
    view.page.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
    view.page.reload()
    view.wait_until_idle()
    view.press_keys("1")
    assert dialog_types == ["beforeunload"] and view.page.get_by_label("photo.png (unsaved)").is_visible()
    assert np.array_equal(view.read_pixels(), editor.read_pixels(index=1))
    view.press_keys("Control+z")
    assert np.array_equal(view.read_pixels(), create_object_scene())


def test_dropped_and_pasted_files_open_and_save_as_downloads(start_editor, open_page, photo_path):
    editor = start_editor()
    view = open_page(editor.url)
    assert view.page.get_by_text("Drop a photo here").is_visible()
    view.page.evaluate(DISPATCH_FILE_SOURCE, ["drop", "<b>.txt", [1, 2, 3]])
    view.wait_until_idle()
    assert view.page.inner_text("#toast-text").startswith("<b>.txt is not an image")
    for event_type in ("drop", "paste"):
        view.page.evaluate(
            DISPATCH_FILE_SOURCE, [event_type, f"{event_type}.png", list(photo_path.read_bytes())]
        )
        view.wait_until_idle()
    view.drag_mouse(RED_POINT)
    with view.page.expect_download() as download:
        view.page.get_by_role("button", name="Save", exact=True).click()
    assert download.value.suggested_filename == "paste_filled.png"
    assert download.value.path().read_bytes() == editor.send_action("export-image", 1).body


def test_focus_shows_edits_and_uploads_of_another_window(editor, open_page, photo_path):
    view = open_page(editor.url)
    view.press_keys("1")
    editor.paint_stroke(RED_POINT)
    editor.upload_file("upload.png", photo_path.read_bytes())
    editor.paint_stroke(BLUE_POINT, index=1)
    view.page.evaluate("dispatchEvent(new Event('focus'))")
    view.page.get_by_label("upload.png (unsaved)").wait_for()
    view.wait_until_idle()
    assert np.array_equal(view.read_pixels(), editor.read_pixels())


def test_mask_dialog_reports_stale_file_and_offers_download(editor, open_page, monkeypatch):
    editor.paint_stroke(RED_POINT)
    editor.run_action("save-mask")
    editor.run_action("undo")
    editor.paint_stroke(BLUE_POINT)
    view = open_page(editor.url)
    view.press_keys("a")
    assert "earlier mask" in view.page.inner_text("#batch-note") and not view.page.is_visible("#merge")
    view.page.click("#save-mask")
    view.page.get_by_text("the same bytes as Save").wait_for()

    def fail_write(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(saving, "write_file", fail_write)
    view.page.click("#save-mask")
    with view.page.expect_download() as download:
        view.page.get_by_role("button", name="Download instead").click()
    assert download.value.path().read_bytes() == editor.send_action("export-mask").body


def test_progress_is_shown_until_tiles_load(editor, open_page):
    view, routes = open_page(editor.url), []
    view.page.route("**/tile?*", lambda route: routes.append(route))
    view.page.reload()
    view.page.get_by_text("Loading…").wait_for()
    view.page.unroute("**/tile?*")
    view.wait_until_idle()
    assert routes and not view.page.is_visible("#progress")


def test_stroke_requests_only_the_changed_region(start_editor, open_page, tmp_path):
    editor = start_editor(
        write_image(tmp_path / "large.jpg", create_scene(300, 200).repeat(8, 0).repeat(8, 1))
    )
    view = open_page(editor.url)
    view.press_keys("1", *"[" * 12)
    assert view.page.inner_text("#zoom-level") == "100%"
    urls = []
    view.page.on("request", lambda request: urls.append(request.url))
    view.drag_mouse((1200, 800), (1220, 800))
    queries = [parse_qs(urlsplit(url).query) for url in urls if "/tile?" in url]
    assert 0 < sum(int(query["width"][0]) * int(query["height"][0]) for query in queries) < 64 * 64
    assert all(url.startswith(editor.url) for url in urls)


def test_touch_paints_pinches_and_space_pans(editor, open_page):
    view = open_page(editor.url)
    session = view.page.context.new_cdp_session(view.page)

    def dispatch_touches(*frames):
        for event_type, points in zip(("touchStart", "touchMove", "touchEnd"), (*frames, []), strict=True):
            touches = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(points)]
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touches})
        view.wait_until_idle()

    scale = view.get_camera()["scale"]
    dispatch_touches([(400, 300), (500, 300)], [(375, 300), (525, 300)])
    camera = view.get_camera()
    assert camera["scale"] == pytest.approx(1.5 * scale)
    view.page.keyboard.down("Space")
    view.drag_mouse((50, 50), (60, 50))
    view.page.keyboard.up("Space")
    assert view.get_camera()["x"] == pytest.approx(camera["x"] + 10 * camera["scale"], abs=1)
    assert not editor.send_request("api/documents/0").json["canUndo"]

    dispatch_touches([view.to_page_point((60, 60))], [view.to_page_point((90, 60))])
    x, y = view.to_page_point((75, 90))
    for event_type in ("mousePressed", "mouseReleased"):
        event = {"type": event_type, "x": x, "y": y, "button": "left", "pointerType": "pen", "clickCount": 1}
        session.send("Input.dispatchMouseEvent", event)
    view.wait_until_idle()
    assert editor.read_mask()[60, 75] and editor.read_mask()[90, 75]


def test_download_progress_is_shown_and_escape_cancels(editor, open_page):
    view = open_page(editor.url)
    view.press_keys("t")
    view.page.keyboard.type("download\n")
    view.page.get_by_text("Downloading the model: 5 of 20 MB").wait_for()
    view.press_keys("Escape", "b")
    view.drag_mouse(RED_POINT)
    assert editor.read_mask()[RED_POINT[::-1]] and not view.page.is_visible("#progress")


def test_color_profile_is_applied(start_editor, open_page, tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    view = open_page(
        start_editor(write_image(tmp_path / "a.tif", create_object_scene(), icc_profile=swapped)).url
    )
    view.press_keys("1")
    assert np.abs(view.read_pixels().astype(int) - create_object_scene()[..., ::-1]).max() <= 2


def test_launch_file_opens_page_whose_controls_work_by_keyboard(editor, open_page, monkeypatch):
    urls = []
    monkeypatch.setattr(webbrowser, "open", urls.append)
    with open_browser(editor.url):
        wait_until(lambda: urls)
        view = open_page(urls[0])
    unlabeled_controls = view.page.evaluate(
        """[...document.querySelectorAll("button:not(#toast-action), input, select")]
          .filter((x) => !x.ariaLabel && !x.labels.length && !x.textContent.trim())"""
    )
    assert view.page.url == editor.url and not unlabeled_controls
    view.page.get_by_role("button", name="Brush").focus()
    view.press_keys("Tab", "Space")
    assert view.page.get_by_role("button", name="Erase from the mask", pressed=True).is_visible()
    view.press_keys("?")
    assert "Ctrl+Z" in view.page.get_by_role("dialog", name="Shortcuts").inner_text()
