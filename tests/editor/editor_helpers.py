"""Test images, an HTTP client of the editor, and a runner for the commands that it displays."""

import json
import shlex
import time
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import numpy as np
from image_io.helpers import create_scene, open_image
from typer.testing import CliRunner

from pgdg_inpaint.cli import app

WIDTH, HEIGHT = 160, 120
RED_BOX, BLUE_BOX = np.s_[20:50, 20:50], np.s_[70:100, 100:130]
RED_POINT, BLUE_POINT = (30, 30), (110, 80)
TIMEOUT_SECONDS = 120


def create_object_scene():
    rgb = create_scene(WIDTH, HEIGHT)
    rgb[RED_BOX], rgb[BLUE_BOX] = (255, 0, 0), (0, 0, 255)
    return rgb


def create_mask(*boxes):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    for box in boxes:
        mask[box] = True
    return mask


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, "The condition did not become true."
        time.sleep(0.02)


def run_fill_command(command, output_path):
    """Run a displayed command, and return the contents of its output file."""
    program, *arguments = shlex.split(command)
    result = CliRunner().invoke(app, [*arguments, "-o", str(output_path)], catch_exceptions=False)
    assert program == "pgdg-inpaint" and result.exit_code == 0, result.output
    return output_path.read_bytes() if output_path.is_file() else None


@dataclass
class Response:
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class EditorClient:
    url: str
    service: object = None

    def send_request(self, path, body=None, headers=None):
        """POST if there is a `body`. A relative `path` is sent with the token."""
        address = urlsplit(self.url)
        connection = HTTPConnection(address.hostname, address.port, timeout=TIMEOUT_SECONDS)
        target = path if path.startswith("/") else address.path + path
        try:
            connection.request("GET" if body is None else "POST", target, body, headers or {})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def send_action(self, action, index=0, **parameters):
        body = json.dumps({"model": "scenes", **parameters})
        return self.send_request(f"api/documents/{index}/{action}", body)

    def run_action(self, action, index=0, **parameters):
        response = self.send_action(action, index, **parameters)
        assert response.status == 200, response.body
        return response.json

    def paint_stroke(self, *points, index=0, diameter=14, remove=True, **parameters):
        return self.run_action(
            "paint", index, points=points, diameter=diameter, removeOnRelease=remove, **parameters
        )

    def upload_file(self, name, data, path="api/documents"):
        return self.send_request(f"{path}?{urlencode({'name': name})}", data)

    def request_tile(self, layer="image", index=0, **rectangle):
        query = {"layer": layer, "level": 0, "x": 0, "y": 0, "width": 1024, "height": 1024, **rectangle}
        return self.send_request(f"api/documents/{index}/tile?{urlencode(query)}")

    def read_pixels(self, layer="image", index=0, **rectangle):
        return np.array(open_image(self.request_tile(layer, index, **rectangle).body))

    def read_mask(self, index=0):
        """Return everything that has been removed or marked."""
        return np.array(open_image(self.send_action("export-mask", index).body)) > 0
