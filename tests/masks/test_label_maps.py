"""`--class` selects the IDs or colors of a label map."""

import numpy as np
import pytest
from image_io.helpers import build_orientation_exif, create_scene, encode_with_pillow
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io.decoded_image import from_samples
from pgdg_inpaint.image_io.files import read_image
from pgdg_inpaint.masks import MaskKind, ParseOptions, describe_labels, parse_mask, was_scaled

IDS = np.zeros((40, 60), np.uint8)
IDS[5:15, 5:25], IDS[20:35, 10:50], IDS[:3] = 1, 2, 3
COLORS = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)], np.uint8)


def encode_palette_map(**options):
    image = Image.fromarray(IDS)
    image.putpalette(COLORS.tobytes())
    return encode_with_pillow(image, **options)


def select_classes(data, *classes, image=None):
    kind, mask = parse_mask(read_image(data), "labels.png", ParseOptions(classes=classes), image, "a.jpg")
    assert kind is MaskKind.LABEL_MAP
    return mask


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (encode_with_pillow(IDS), "2"),
        (encode_with_pillow(np.dstack([IDS] * 3)), "2"),
        (encode_with_pillow(IDS * np.uint16(13000)), "26000"),
        (encode_with_pillow(IDS.astype(np.int32) * 100000, "TIFF"), "200000"),
        (encode_with_pillow(IDS.astype(np.float32), "TIFF"), "2"),
        (encode_palette_map(), "2"),
        (encode_palette_map(transparency=0), "2"),
        (encode_palette_map(), "#008000"),
        (encode_with_pillow(COLORS[IDS]), "008000"),
        (encode_with_pillow(COLORS[IDS]), "0, 128, 0"),
        (encode_with_pillow(COLORS[IDS]), "Green"),
        (encode_with_pillow(IDS == 2), "1"),
        (encode_with_pillow(np.rot90(IDS), exif=build_orientation_exif(6)), "2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_class_selects_one_label(data, value):
    np.testing.assert_array_equal(select_classes(data, value), IDS == 2)


def test_classes_combine_and_absent_class_selects_nothing():
    np.testing.assert_array_equal(select_classes(encode_with_pillow(IDS), "0", "3", "300"), IDS % 3 == 0)
    assert describe_labels(read_image(encode_with_pillow(IDS))) == "0, 1, 2, 3"


def test_label_map_is_scaled_to_image():
    data, image = encode_with_pillow(IDS), from_samples(create_scene(120, 80))
    np.testing.assert_array_equal(
        select_classes(data, "3", image=image), (IDS == 3).repeat(2, 0).repeat(2, 1)
    )
    assert was_scaled(read_image(data), image) and not was_scaled(image, image)


@pytest.mark.parametrize(
    ("data", "value", "message"),
    [
        (encode_with_pillow(IDS), "person", "no class person.*labels are: 0, 1, 2, 3"),
        (encode_with_pillow(COLORS[IDS]), "2", "must be a color.*#000000, #008000, #800000, #808000"),
        (encode_with_pillow(COLORS[IDS]), "300,0,0", "must be a color"),
        (encode_with_pillow(IDS, "JPEG"), "2", "is a JPEG"),
        (encode_with_pillow(create_scene()), "red", "not a label map"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_class_that_cannot_apply_is_rejected(data, value, message):
    with pytest.raises(InpaintError, match=message):
        select_classes(data, value)
