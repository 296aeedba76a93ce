"""A replacement for `MaskModels` in the selection worker, which imports this module by name."""

import os
import time

import numpy as np

from pgdg_inpaint.segmentation.errors import NoMatchError


def select_color(rgb, point):
    return (rgb == rgb[point[1], point[0]]).all(axis=2)


class FakeModels:
    """An object is a region of one color. A negative point removes the rows from its own downward."""

    def __init__(self, device, on_progress):
        self.on_progress = on_progress

    def get_selector(self):
        return self

    def encode_image(self, rgb):
        return rgb

    def select_point_object(self, embedding, positive_points, negative_points):
        mask = np.any([select_color(embedding, point) for point in positive_points], axis=0)
        for _, y in negative_points:
            mask[y:] = False
        return mask

    def select_objects(self, rgb, texts, points, within):
        if texts == ["exit"]:
            os._exit(1)
        if texts == ["download"]:
            self.on_progress("Downloading the model", 5_000_000, 20_000_000)
            time.sleep(3600)
        if "red" not in texts:
            raise NoMatchError(f"Nothing matches {texts[0]!r}.")
        return (rgb == (255, 0, 0)).all(axis=2), [f"nothing matches {x!r}" for x in texts if x != "red"]


class UncachedModels(FakeModels):
    """Like the real models before their download, it fails while the Hub client is offline."""

    def encode_image(self, rgb):
        from huggingface_hub import is_offline_mode

        if is_offline_mode():
            raise NoMatchError("The model is not cached.")
        return rgb
