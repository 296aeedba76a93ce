"""The values of `--point`, `--polygon`, `--line` and `--pad`."""

import subprocess
import sys

import numpy as np
import pytest

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.jobs.rectangle import Rectangle
from pgdg_inpaint.jobs.shapes import Padding, Point, Polygon, Polyline


def draw_shape(shape, *arguments, size=(200, 100)):
    mask = np.zeros(size[::-1], bool)
    shape.draw(mask, "a.jpg", *arguments)
    return mask


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("12,34", (12, 34)),
        ("62%, 40%", (124, 40)),
        ("-1,-10%", (199, 90)),
        ("100%,100%", (199, 99)),
        ("3.9px,0", (3, 0)),
    ],
)
def test_point_resolves_to_pixel(text, expected):
    assert Point.parse(text).to_pixels(200, 100, "a.jpg") == expected


@pytest.mark.parametrize("text", ["201,5", "5,-101", "101%,5"])
def test_point_outside_image_is_rejected(text):
    with pytest.raises(InpaintError, match=r"--point .* is outside a\.jpg, which is 200x100"):
        Point.parse(text).to_pixels(200, 100, "a.jpg")


@pytest.mark.parametrize(
    ("shape_type", "text", "message"),
    [
        (Point, "1", "is not X,Y"),
        (Point, "1,2,3,4", "is not X,Y"),
        (Point, "nan,2", "is not X,Y"),
        (Point, "0.6,0.4", "Use percentages"),
        (Polygon, "1,2,3,4", "3 or more"),
        (Polygon, "1,2,3,4,5,6,7", "3 or more"),
        (Polyline, "1,2", "2 or more"),
        (Polyline, "", "2 or more"),
        (Padding, "1,2", "is not PX"),
        (Padding, "-4", "is not PX"),
        (Padding, "10%", "whole pixels"),
        (Padding, "1.5", "whole pixels"),
    ],
)
def test_parse_rejects_invalid_text(shape_type, text, message):
    with pytest.raises(InpaintError, match=message):
        shape_type.parse(text)


def test_rectangle_errors_name_their_option():
    with pytest.raises(InpaintError, match="--within 1,2 is not"):
        Rectangle.parse("1,2", "--within")
    with pytest.raises(InpaintError, match="--within 50,0,5,5 is outside"):
        Rectangle.parse("50,0,5,5", "--within").to_slices(20, 20, "a.jpg")


def test_rectangular_polygon_equals_box():
    expected = np.zeros((100, 200), bool)
    expected[Rectangle.parse("-25%,10,25%,30").to_slices(200, 100, "a.jpg")] = True
    np.testing.assert_array_equal(draw_shape(Polygon.parse("-25%,10,100%,10,-0,40,150,40")), expected)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (Polygon.parse("0,0,50,50,500,500"), "encloses no pixels"),
        (Polygon.parse("5,5,5,5,5,5"), "encloses no pixels"),
        (Polygon.parse("300,0,400,0,400,50"), "is outside a.jpg"),
        (Polyline.parse("5,5,5,5"), "has no length"),
        (Polyline.parse("0,200,999999999,200"), "is outside a.jpg"),
    ],
)
def test_draw_rejects_shape_without_pixels(shape, message):
    with pytest.raises(InpaintError, match=message):
        draw_shape(shape)


@pytest.mark.parametrize("line_width", [1, 2, 3, 8])
def test_line_has_exact_width(line_width):
    horizontal = draw_shape(Polyline.parse("0,50,100%,50"), line_width)
    vertical = draw_shape(Polyline.parse("50,20,50,80"), line_width)
    assert horizontal[50].all() and (horizontal.sum(axis=0) == line_width).all()
    assert vertical[20:81, 50].all() and vertical.any(axis=0).sum() == line_width


@pytest.mark.parametrize(("size", "expected"), [((200, 100), 5), ((4000, 100), 20)])
def test_default_line_width_follows_image_size(size, expected):
    assert draw_shape(Polyline.parse("0,50,100%,50"), None, size=size)[:, 100].sum() == expected


@pytest.mark.parametrize("line_width", [0, 201])
def test_line_rejects_width_out_of_range(line_width):
    with pytest.raises(InpaintError, match="between 1 and 200"):
        draw_shape(Polyline.parse("0,50,100%,50"), line_width)


def test_padding_takes_one_value_or_four():
    assert Padding.parse("8") == Padding("8", 8, 8, 8, 8)
    assert Padding.parse("1,0,3px,4") == Padding("1,0,3px,4", left=1, top=0, right=3, bottom=4)


def test_shapes_module_does_not_import_numpy():
    code = "import sys, pgdg_inpaint.jobs.shapes; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
