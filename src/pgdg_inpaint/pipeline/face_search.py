"""Find the faces that a mask touches, without reading the pixels under it.

The detector scans views along the mask at several scales, in which the mask is interpolated. Each candidate
is then confirmed and realigned on the face model's own prediction, which restores hidden landmarks.
"""

import cmath
import math
from collections.abc import Iterator

import cv2
import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.interpolation import interpolate_push_pull
from pgdg_inpaint.core.morphology import find_bounding_box, max_pool_mask
from pgdg_inpaint.core.types import FloatRgb, IntegerRgb, Mask, Network
from pgdg_inpaint.image_io.decoded_image import get_max_value
from pgdg_inpaint.pipeline.face_crop import FaceCrop
from pgdg_inpaint.pipeline.face_detector import INPUT_SIZE, Detection, FaceDetector, merge_detections
from pgdg_inpaint.pipeline.pyramid import PyramidLevel, build_pyramid

_ANGLE_GROUPS = ((0,), (-45, 45), (-90, 90, 180))  # a group is scanned only if the earlier ones find no face
_MIN_VIEW_SIZE = 56
_VIEW_SIZE_RATIO = 1.7
_MAX_VIEW_COUNT = 90  # for each group of angles; the finest scales are skipped beyond it
_MAX_VIEW_MASK_RATIO = 0.75
# The model draws a face in any large hole, so a face needs a score on the interpolated view too.
_MIN_CANDIDATE_SCORE, _MIN_INTERPOLATED_SCORE, _MIN_INPAINTED_SCORE = 0.35, 0.47, 0.8
_MIN_FACE_SIZE = 32
_MAX_REJECTED_COUNT = 4
_MIN_FACE_DISTANCE = 0.35  # as a fraction of the larger crop's size
_REFINEMENT_COUNT = 2
# A portrait is aligned if its face's crop differs from its central square by no more than this.
_MAX_PORTRAIT_ASPECT_RATIO = 1.5
_MAX_PORTRAIT_SHIFT, _MAX_PORTRAIT_SCALE, _MAX_PORTRAIT_ANGLE = 0.1, 1.4, math.radians(22)
_MIN_PORTRAIT_SCORE, _MIN_INPAINTED_PORTRAIT_SCORE, _MIN_PORTRAIT_SCORE_SUM = 0.5, 0.8, 0.95
_HIDDEN_FACE_RATIO = 0.8  # with more of its face area masked, a square image gives no evidence of a face


class NoFaceError(InpaintError):
    """A face model was given a mask that touches no face."""


def find_faces(
    rgb: IntegerRgb, mask: Mask, unknown_mask: Mask, network: Network, input_size: int
) -> list[FaceCrop] | None:
    """Return the crops of the faces that `mask` touches, or None if the image is an aligned portrait.

    `unknown_mask` includes `mask`, and marks the pixels not to read. Raises `NoFaceError`.
    """
    search = _FaceSearch(rgb, mask, unknown_mask, network, input_size)
    if search.is_portrait():
        return None
    for angles in _ANGLE_GROUPS:
        if faces := search.scan_faces(angles):
            return faces
    raise NoFaceError(
        "Found no face at the mask, and this model inpaints only faces. Use the default model, scenes."
    )


class _FaceSearch:
    def __init__(
        self, rgb: IntegerRgb, mask: Mask, unknown_mask: Mask, network: Network, input_size: int
    ) -> None:
        self._network, self._input_size, self._detector = network, input_size, FaceDetector()
        self._shape = mask.shape
        image = np.array(rgb, order="C")
        image[unknown_mask] = 0
        scale = 2 ** max(min(max(mask.shape) // INPUT_SIZE, min(mask.shape)).bit_length() - 1, 0)
        self._levels = build_pyramid(PyramidLevel(image, np.ascontiguousarray(unknown_mask), mask), scale)

    def is_portrait(self) -> bool:
        height, width = self._shape
        if max(height, width) > _MAX_PORTRAIT_ASPECT_RATIO * min(height, width):
            return False
        square = FaceCrop(complex(width, height) / 2, min(height, width))

        def is_aligned(detection: Detection) -> bool:
            log_ratio = cmath.log(detection.crop.axis / square.axis)
            return (
                abs(square.to_unit_points(detection.crop.center)) < _MAX_PORTRAIT_SHIFT
                and abs(log_ratio.real) < math.log(_MAX_PORTRAIT_SCALE)
                and abs(log_ratio.imag) < _MAX_PORTRAIT_ANGLE
            )

        def score_aligned(detections: list[Detection]) -> float:
            return max((detection.score for detection in filter(is_aligned, detections)), default=0)

        if (score := score_aligned(self._detect_interpolated(square))) > _MIN_PORTRAIT_SCORE:
            return True
        if height == width and self._measure_face_coverage(square, self._levels[0].mask) > _HIDDEN_FACE_RATIO:
            return True
        inpainted_score = score_aligned(self._detect_inpainted(square))
        return (
            inpainted_score > _MIN_INPAINTED_PORTRAIT_SCORE
            or score + inpainted_score > _MIN_PORTRAIT_SCORE_SUM
        )

    def scan_faces(self, angles: tuple[int, ...]) -> list[FaceCrop]:
        candidates = [
            detection
            for view in self._iter_views(_MAX_VIEW_COUNT // len(angles))
            for angle in angles
            for detection in self._detect_interpolated(view.rotate(angle))
            if detection.score > _MIN_CANDIDATE_SCORE
        ]
        faces: list[Detection] = []
        rejected_count = 0
        for candidate in merge_detections(candidates):
            # Inside a large hole, the model can predict a second face within the first.
            is_nested = any(
                abs(face.crop.center - candidate.crop.center)
                < _MIN_FACE_DISTANCE * max(face.crop.size, candidate.crop.size)
                for face in faces
            )
            if (
                not is_nested
                and rejected_count < _MAX_REJECTED_COUNT
                and candidate.crop.size >= _MIN_FACE_SIZE
                and self._touches_mask(candidate.crop)
                and self._score_interpolated(candidate.crop) > _MIN_CANDIDATE_SCORE
            ):
                if face := self._refine_face(candidate.crop):
                    faces.append(face)
                else:
                    rejected_count += 1
        return [face.crop for face in merge_detections(faces) if self._touches_mask(face.crop)]

    def _iter_views(self, max_count: int) -> Iterator[FaceCrop]:
        """Yield views whose central halves cover the mask, from coarse to fine."""
        mask = self._levels[0].target_mask
        rows, columns = find_bounding_box(mask)
        height, width = mask[rows, columns].shape
        size, view_count = 1.2 * max(self._shape), 0
        while size >= _MIN_VIEW_SIZE or not view_count:
            cell_size = math.ceil(size / 2)
            cells = np.argwhere(max_pool_mask(mask[rows, columns], cell_size))
            view_count += len(cells)
            if view_count > max_count:
                return
            starts = cells * cell_size
            centers = (starts + np.minimum(starts + cell_size, (height, width))) / 2
            yield from (FaceCrop(complex(x + columns.start, y + rows.start), size) for y, x in centers)
            size /= _VIEW_SIZE_RATIO

    def _refine_face(self, crop: FaceCrop) -> Detection | None:
        for _ in range(_REFINEMENT_COUNT):
            matches = [found for found in self._detect_inpainted(crop) if crop.overlaps(found.crop)]
            if not matches:
                return None
            score, crop = matches[0]
        is_face = score > _MIN_INPAINTED_SCORE and self._score_interpolated(crop) > _MIN_INTERPOLATED_SCORE
        return Detection(score, crop) if is_face else None

    def _score_interpolated(self, crop: FaceCrop) -> float:
        return max(
            (score for score, found in self._detect_interpolated(crop) if crop.overlaps(found)), default=0
        )

    def _detect_interpolated(self, view: FaceCrop) -> list[Detection]:
        pixels, mask = self._extract_view(view, INPUT_SIZE)
        if mask.mean() > _MAX_VIEW_MASK_RATIO:
            return []
        return self._detector.detect_faces(interpolate_push_pull(pixels, mask), view)

    def _detect_inpainted(self, view: FaceCrop) -> list[Detection]:
        pixels, mask = self._extract_view(view, self._input_size)
        if mask.all():
            return []
        pixels = self._network(pixels, mask) if mask.any() else pixels
        return self._detector.detect_faces(
            np.asarray(
                cv2.resize(pixels, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_AREA), np.float32
            ),
            view,
        )

    def _extract_view(self, view: FaceCrop, size: int) -> tuple[FloatRgb, Mask]:
        index = int(np.clip(round(math.log2(view.size / size)), 0, len(self._levels) - 1))
        level = self._levels[index]
        view = view.to_window((slice(0, None), slice(0, None)), 2**index)
        box = view.find_box(level.mask.shape)
        image = np.divide(level.image[box], get_max_value(level.image), dtype=np.float32)
        return view.to_window(box, 1).extract(image, level.mask[box], size)

    def _touches_mask(self, crop: FaceCrop) -> bool:
        return self._measure_face_coverage(crop, self._levels[0].target_mask) > 0

    def _measure_face_coverage(self, crop: FaceCrop, mask: Mask) -> float:
        box = crop.find_box(self._shape)
        face_mask = crop.to_window(box, 1).draw_face(mask[box].shape)
        return int(np.count_nonzero(face_mask & mask[box])) / max(int(np.count_nonzero(face_mask)), 1)
