"""Write annotation files and render them."""

import json
from pathlib import Path

import numpy as np

from pgdg_inpaint.image_io.decoded_image import from_samples
from pgdg_inpaint.masks.annotations import load_annotations


def write_file(path, content="", encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
    return path


def create_image(size=(100, 50), orientation=1):
    """`size` is that of the stored pixels."""
    return from_samples(np.zeros(size[::-1], np.uint8), orientation=orientation)


def create_mask(*boxes, size=(100, 50)):
    mask = np.zeros(size[::-1], bool)
    for x, y, width, height in boxes:
        mask[y : y + height, x : x + width] = True
    return mask


def find_record(source, classes=(), name="a.jpg", root=None, **options):
    image_path = (root or source.parent / "images") / name
    return load_annotations(source, classes).find_record(image_path, Path(name), **options)


def render_mask(source, classes=(), image=None, **options):
    return find_record(source, classes, **options).render_mask(image or create_image())
