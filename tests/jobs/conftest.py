"""Run `fill` in this process, in an empty directory, with a fake inpainter that outputs a constant color."""

import sys
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
from image_io.helpers import create_constant_regions
from PIL import Image

# Importing api binds the real Inpainter there, before a fixture replaces it.
from pgdg_inpaint import api, inpainter  # noqa: F401
from pgdg_inpaint.cli import main
from pgdg_inpaint.jobs.mask_models import MaskModels
from pgdg_inpaint.segmentation.errors import NoMatchError


@dataclass
class FakeInpainter:
    fingerprint: str = "flat"
    concurrency: int = 2
    device: str = "cpu"
    calls: list = field(default_factory=list)
    before_call: object = None

    def predict_regions(self, rgb, mask, **options):
        assert rgb.shape == (*mask.shape, 3)
        if self.before_call:
            self.before_call()
        self.calls.append(options)
        return create_constant_regions(mask)


@dataclass
class FakeModels:
    """Selects red pixels for any text but `cat`, and detects white ones."""

    selections: list = field(default_factory=list)
    before_selection: object = None

    def find_objects(self, rgb, texts, points, within):
        self.selections.append((tuple(texts), points, within))
        if self.before_selection:
            self.before_selection()
        if not (mask := find_color(rgb, (1, 0, 0), within)).any():
            raise NoMatchError("Nothing matches (best score 0.03).")
        return mask, [repr(text) for text in texts if text == "cat"]

    def find_defects(self, rgb, kinds, *, within, threads):
        return find_color(rgb, (1, 1, 1), within)


def find_color(rgb, color, within):
    mask = np.zeros(rgb.shape[:2], bool)
    mask[within or ...] = (rgb[within or ...] / np.iinfo(rgb.dtype).max == color).all(axis=2)
    return mask


@pytest.fixture
def fake_models(monkeypatch):
    fake = FakeModels()
    monkeypatch.setattr(MaskModels, "get_selector", lambda _: fake)
    monkeypatch.setattr("pgdg_inpaint.masks.defects.find_defects", fake.find_defects)
    return fake


@pytest.fixture
def fake_inpainter(monkeypatch):
    fake = FakeInpainter()
    monkeypatch.setattr(inpainter, "Inpainter", lambda *_, **__: fake)
    return fake


@pytest.fixture
def run_fill(fake_inpainter, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)

    def run_command(*arguments):
        fake_inpainter.calls.clear()
        monkeypatch.setattr(sys, "argv", ["pgdg-inpaint", "fill", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(
            exit_code=exit_info.value.code or 0,
            stdout=stdout,
            stderr=stderr,
            call_count=len(fake_inpainter.calls),
        )

    return run_command
