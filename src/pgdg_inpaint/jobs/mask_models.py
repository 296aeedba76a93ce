"""Object selection and defect detection for jobs. Their modules are imported on first use."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pgdg_inpaint.core.cpu import count_usable_cores
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Box, IntegerRgb, Mask
from pgdg_inpaint.segmentation.errors import NoMatchError

if TYPE_CHECKING:
    from pgdg_inpaint.segmentation.selector import Selector


class SelectionUnavailableError(InpaintError):
    """Selection fails for every image: a model, the device or a text is unusable."""


class MaskModels:
    """Thread-safe. `threads` is for each call, and by default all cores. `on_progress` reports downloads."""

    def __init__(
        self,
        device: str = "cpu",
        threads: int | None = None,
        on_progress: Callable[[str, int, int | None], None] | None = None,
    ) -> None:
        self._device, self._threads, self._on_progress = device, threads, on_progress
        self._selector: Selector | None = None
        self._lock = threading.Lock()

    def get_selector(self) -> "Selector":
        with self._lock:
            if self._selector is None:
                from pgdg_inpaint.segmentation.selector import Selector

                self._selector = Selector(self._device, self._threads, self._on_progress)
            return self._selector

    def select_objects(
        self, rgb: IntegerRgb, texts: Sequence[str], points: Sequence[tuple[int, int]], within: Box | None
    ) -> tuple[Mask, list[str]]:
        """Return the mask, and a note for each text or point that matches nothing while another does.

        `points` and `within` must be inside `rgb`. Raises `NoMatchError` if nothing matches.
        """
        try:
            mask, unmatched_prompts = self.get_selector().find_objects(rgb, texts, points, within)
        except NoMatchError:
            raise
        except InpaintError as error:
            raise SelectionUnavailableError(str(error)) from error
        return mask, [f"nothing matches {prompt}" for prompt in unmatched_prompts]

    def find_defects(self, rgb: IntegerRgb, kinds: Sequence[str], within: Box | None) -> Mask:
        from pgdg_inpaint.masks.defects import find_defects

        return find_defects(rgb, kinds, within=within, threads=self._threads or count_usable_cores())
