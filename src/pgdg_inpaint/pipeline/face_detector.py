"""BlazeFace (Bazarevsky et al.), which finds faces that span at least about a fifth of a 128 px image."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pgdg_inpaint.core.types import FloatRgb
from pgdg_inpaint.pipeline.face_crop import FaceCrop

INPUT_SIZE = 128
_MODEL_PATH = Path(__file__).with_name("blazeface.tflite")
_ANCHOR_GRIDS = ((16, 2), (8, 6))  # cells per side, anchors per cell
_MIN_SCORE = 0.2
# Calibrated so that a CelebA-HQ image is its own crop on average.
_CENTER_OFFSET = 0.045


class Detection(NamedTuple):
    score: float
    crop: FaceCrop


class FaceDetector:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._network = cv2.dnn.readNetFromTFLite(np.fromfile(_MODEL_PATH, np.uint8))
        anchors = []
        for cell_count, anchor_count in _ANCHOR_GRIDS:
            positions = (np.arange(cell_count) + 0.5) / cell_count - 0.5
            anchors.append((positions + 1j * positions[:, None]).ravel().repeat(anchor_count))
        self._anchors = np.concatenate(anchors)

    def detect_faces(self, pixels: FloatRgb, view: FaceCrop) -> list[Detection]:
        """Return the faces in `pixels`, which show `view` at `INPUT_SIZE`, in image coordinates."""
        self._network.setInput(np.ascontiguousarray(pixels.transpose(2, 0, 1)[None] * 2 - 1))
        regressions, logits = self._network.forward(["regressors", "classificators"])
        scores = 1 / (1 + np.exp(-logits.ravel().clip(-30, 30)))
        indices = np.argsort(-scores)[: np.count_nonzero(scores > _MIN_SCORE)]
        # Each row has the box's center and size, then the eyes, the nose, the mouth and the ears.
        offsets = regressions[0, indices, ::2] + 1j * regressions[0, indices, 1::2]
        points = view.center + view.axis * (self._anchors[indices, None] + offsets / INPUT_SIZE)
        return merge_detections(
            [
                Detection(float(score), _align_crop(*row[[2, 3, 5]].tolist()))
                for score, row in zip(scores[indices], points, strict=True)
            ]
        )


def merge_detections(detections: list[Detection]) -> list[Detection]:
    """Replace the detections of each face by their best score and their weighted mean crop, best first."""
    groups: list[list[Detection]] = []
    for detection in sorted(detections, key=lambda item: -item.score):
        for group in groups:
            if group[0].crop.overlaps(detection.crop):
                group.append(detection)
                break
        else:
            groups.append([detection])
    merged = []
    for group in groups:
        vectors = [(crop.center, crop.axis) for _, crop in group]
        mean = np.average(vectors, axis=0, weights=[score**4 for score, _ in group])
        merged.append(Detection(group[0].score, FaceCrop(*mean.tolist())))
    return merged


def _align_crop(left_eye: complex, right_eye: complex, mouth: complex) -> FaceCrop:
    """The CelebA-HQ alignment (Karras et al. 2018, appendix C)."""
    eye_center, eye_to_eye = (left_eye + right_eye) / 2, right_eye - left_eye
    eye_to_mouth = mouth - eye_center
    direction = eye_to_eye - 1j * eye_to_mouth
    size = max(4 * abs(eye_to_eye), 3.6 * abs(eye_to_mouth))
    return FaceCrop(eye_center + _CENTER_OFFSET * eye_to_mouth, direction / abs(direction) * size)
