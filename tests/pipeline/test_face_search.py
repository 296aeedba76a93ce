"""Faces in uncropped images, with the bundled face model and scikit-image's astronaut photo."""

import cv2
import numpy as np
import pytest
from skimage.data import astronaut

from pgdg_inpaint import Inpainter, InpaintError
from pgdg_inpaint.pipeline.face_crop import FaceCrop
from pgdg_inpaint.pipeline.face_search import find_faces

FACE = FaceCrop(224 + 105j, 176 + 8j)
EYE_BOX = np.s_[90:112, 188:218]


@pytest.fixture(scope="module")
def inpainter():
    return Inpainter("faces", threads=1)


def create_eye_sample():
    mask = np.zeros((300, 512), bool)
    mask[EYE_BOX] = True
    return astronaut()[:300], mask


@pytest.mark.parametrize(("scale", "rotation_count"), [(1, 0), (0.5, 0), (3, 0), (1, 1)])
def test_fill_restores_eye_in_uncropped_image(inpainter, scale, rotation_count):
    image, mask = create_eye_sample()
    image, mask = (
        np.rot90(cv2.resize(array, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), rotation_count)
        for array in (image, mask.view(np.uint8))
    )
    mask = mask > 0
    aligned, unaligned = (
        np.corrcoef(candidate.fill(image * ~mask[..., None], mask)[mask][:, 1], image[mask][:, 1])[0, 1]
        for candidate in (inpainter, Inpainter("faces", threads=1, align_faces=False))
    )
    assert aligned > unaligned + 0.1


def test_fill_of_face_ignores_masked_pixels(inpainter):
    image, mask = create_eye_sample()
    np.testing.assert_array_equal(inpainter.fill(image, mask), inpainter.fill(image * ~mask[..., None], mask))


def test_find_faces_returns_only_faces_at_mask(inpainter):
    image, mask = create_eye_sample()
    image, mask = np.hstack([image] * 3), np.hstack([mask, mask & False, mask])
    faces = find_faces(image, mask, mask, inpainter._get_runner(), 256)
    faces.sort(key=lambda face: face.center.real)
    assert [face.center for face in faces] == pytest.approx([FACE.center, FACE.center + 1024], abs=15)
    assert [face.axis for face in faces] == pytest.approx([FACE.axis] * 2, abs=35)


def test_fill_rejects_mask_away_from_face(inpainter):
    image, mask = create_eye_sample()
    with pytest.raises(InpaintError, match=r"no face at the mask.*default model"):
        inpainter.fill(image, np.roll(mask, 140, axis=1))


@pytest.mark.parametrize("box", [np.s_[:30, :30], np.s_[64:192, 64:192], np.s_[:, :128], np.s_[8:-8, 8:-8]])
def test_fill_of_aligned_portrait_matches_fill_without_alignment(inpainter, box):
    image = FACE.extract(astronaut().astype(np.float32), np.zeros((512, 512), bool), 256)[0].astype(np.uint8)
    mask = np.zeros((256, 256), bool)
    mask[box] = True
    expected = Inpainter("faces", threads=1, align_faces=False).fill(image, mask)
    np.testing.assert_array_equal(inpainter.fill(image, mask), expected)


@pytest.mark.parametrize("axis", [60, 100 + 50j, -90j])
def test_run_network_maps_crop_back_to_its_position(axis):
    image = (np.indices((200, 200, 3)).sum(axis=0) / 400).astype(np.float32)
    mask = np.hypot(*np.ogrid[-100:100, -100:100]) < 20
    result = FaceCrop(100 + 100j, axis).run_network(lambda crop, _: crop, 128, image, mask)
    np.testing.assert_allclose(result, image, atol=5e-4)
