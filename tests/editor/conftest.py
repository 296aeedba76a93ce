import shutil
import threading
from contextlib import ExitStack

import pytest
from editor.editor_helpers import EditorClient, create_object_scene
from editor.fake_models import FakeModels
from image_io.helpers import write_image

from pgdg_inpaint.editor.listener import Listener
from pgdg_inpaint.editor.model_cache import ModelCache
from pgdg_inpaint.editor.server import EditorServer
from pgdg_inpaint.editor.service import create_service
from pgdg_inpaint.editor.sources import find_sources


@pytest.fixture(scope="session")
def model_cache():
    return ModelCache("scenes", "auto")


@pytest.fixture
def start_editor(model_cache):
    """A function that serves a path in a thread, and returns a client."""
    with ExitStack() as stack:

        def start_server(path=None, models_factory=FakeModels, models=model_cache):
            listener = Listener(0)
            service = stack.enter_context(create_service(find_sources(path), models, models_factory))
            server = EditorServer(service, listener, print)
            thread = threading.Thread(target=server.run, args=([listener.socket],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return EditorClient(listener.url, service)

        yield start_server


@pytest.fixture
def photo_path(tmp_path):
    return write_image(tmp_path / "photos" / "photo.png", create_object_scene())


@pytest.fixture
def editor(start_editor, photo_path):
    return start_editor(photo_path)


@pytest.fixture(scope="module")
def chromium():
    if (executable_path := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable_path, args=["--disable-quic"])
        yield browser
        browser.close()
