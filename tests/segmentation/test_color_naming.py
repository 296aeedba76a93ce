import pytest
from segmentation.fake_models import render_scene

from pgdg_inpaint.segmentation.bounds import Bounds
from pgdg_inpaint.segmentation.color_naming import name_colors

BOUNDS = Bounds(100, 100, 300, 200)


@pytest.mark.parametrize(
    ("color", "expected"),
    [
        ((110, 20, 30), "red"),
        ((250, 130, 10), "orange"),
        ((110, 70, 40), "brown"),
        ((240, 220, 30), "yellow"),
        ((30, 120, 50), "green"),
        ((30, 60, 160), "blue"),
        ((255, 180, 190), "pink"),
        ((15, 18, 25), "black"),
        ((235, 235, 245), "white"),
    ],
)
def test_name_colors_names_uniform_object(color, expected):
    assert name_colors(render_scene((color, BOUNDS)), BOUNDS) == {expected}


def test_name_colors_ignores_dark_windows_of_colored_object():
    rgb = render_scene(((200, 20, 20), BOUNDS), ((10, 10, 10), (100, 100, 300, 155)))
    assert name_colors(rgb, BOUNDS) == {"red"}
