"""A directory of masks, such as NVIDIA's, sampled by mask ratio."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from pgdg_inpaint import image_io
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Mask
from pgdg_inpaint.datasets.image_directory import hash_file_list
from pgdg_inpaint.masks import Polarity, read_mask

Ratio = tuple[float, float]
"""An inclusive range of mask ratios. The mask ratio is the fraction of the pixels that are masked."""

# NVIDIA's white-hole test set stops at 60% white, and its black-hole training set is mostly white.
_MAX_WHITE_HOLE_FRACTION = 0.7
_POLARITY_SAMPLE_COUNT = 64


def is_within_ratio(mask_ratio: float, ratio: Ratio) -> bool:
    return ratio[0] <= mask_ratio <= ratio[1]


def format_ratio_range(ratio: Ratio) -> str:
    return f"{ratio[0]:g}-{ratio[1]:g}"


class MaskDirectory:
    """All files have the same polarity, because in a single file a large hole can resemble the background."""

    def __init__(self, directory: Path, polarity: Polarity | None = None) -> None:
        self.directory = directory
        self.files = list(image_io.find_images(directory))
        if not self.files:
            raise InpaintError(f"{directory} contains no masks. Pass a directory of black-and-white images.")
        self._names = [path.relative_to(directory).as_posix() for path in self.files]
        self.errors: dict[str, str] = {}
        self.polarity = polarity or self._detect_polarity()
        self._mask_ratios: dict[tuple[int, int], float] = {}

    def describe(self, exclude: Collection[str] = ()) -> str:
        names = [name for name in self._names if name not in exclude]
        return f"{len(names):,} files with hash {hash_file_list(self.directory, names)}"

    def read(self, index: int, size: int) -> Mask:
        """Nearest-neighbor resizing, unlike thresholding, does not bias the mask ratio."""
        mask = read_mask(self.files[index], polarity=self.polarity).astype(np.uint8)
        return cv2.resize(mask, (size, size), interpolation=cv2.INTER_NEAREST_EXACT) > 0

    def iter_matching_indices(self, size: int, rng: Generator, ratio: Ratio | None) -> Iterator[int]:
        """The index of each readable mask whose mask ratio at `size` is in `ratio`, in random order.

        Raises InpaintError if there is none.
        """
        has_match = False
        for index in map(int, rng.permutation(len(self.files))):
            if self._names[index] in self.errors:
                continue
            if (index, size) not in self._mask_ratios:
                with self._record_error(index):
                    self._mask_ratios[index, size] = float(self.read(index, size).mean())
            mask_ratio = self._mask_ratios.get((index, size), 0)
            if 0 < mask_ratio < 1 and is_within_ratio(mask_ratio, ratio or (0, 1)):
                has_match = True
                yield index
        if len(self.errors) == len(self.files):
            raise InpaintError(f"No mask in {self.directory} can be read. {min(self.errors.values())}")
        if not has_match:
            mask_ratios = [
                mask_ratio for (_, mask_size), mask_ratio in self._mask_ratios.items() if mask_size == size
            ]
            expected = f"a ratio of {format_ratio_range(ratio)}" if ratio else "both masked and known pixels"
            raise InpaintError(
                f"No mask in {self.directory} has {expected} at {size} px: with {self.polarity} as the hole "
                f"they cover {min(mask_ratios):.1%} to {max(mask_ratios):.1%}."
            )

    def sample(self, size: int, rng: Generator, ratio: Ratio | None = None) -> Mask:
        """A random mask, with a random rotation by a multiple of 90 degrees and a random flip."""
        while True:  # A file can become unreadable after `iter_matching_indices` has measured it.
            index = next(self.iter_matching_indices(size, rng, ratio))
            with self._record_error(index):
                mask = np.rot90(self.read(index, size), int(rng.integers(4)))
                return np.ascontiguousarray(mask[::-1] if rng.random() < 0.5 else mask)

    @contextmanager
    def _record_error(self, index: int) -> Iterator[None]:
        """Suppress a failure to read the file at `index`, and add it to `errors`."""
        try:
            yield
        except (InpaintError, OSError) as error:
            self.errors[self._names[index]] = str(error)

    def _detect_polarity(self) -> Polarity:
        white_fractions: list[float] = []
        for index in range(0, len(self.files), max(1, len(self.files) // _POLARITY_SAMPLE_COUNT)):
            with self._record_error(index):
                white_fractions.append(read_mask(self.files[index], polarity="white").mean())
        return "black" if np.mean(white_fractions or [0]) > _MAX_WHITE_HOLE_FRACTION else "white"
