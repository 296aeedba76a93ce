"""The steps that file and directory jobs share once the mask is built: inpaint, and encode the outputs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from pgdg_inpaint.core.morphology import merge_masks
from pgdg_inpaint.core.types import InpaintedRegion, Mask
from pgdg_inpaint.image_io.compositing import composite_regions, extract_source_rgb
from pgdg_inpaint.image_io.decoded_image import DecodedImage, Samples
from pgdg_inpaint.image_io.files import encode_image
from pgdg_inpaint.image_io.formats import FORMATS_BY_NAME, Format
from pgdg_inpaint.image_io.preview import render_preview
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions
from pgdg_inpaint.jobs.job_types import Job, JobResult, JobStatus, MaskReport
from pgdg_inpaint.jobs.mask_building import MaskedImage
from pgdg_inpaint.masks import MaskKind


class InpainterProtocol(Protocol):
    """The subset of `Inpainter` that jobs use."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def concurrency(self) -> int: ...

    def predict_regions(
        self, rgb: Samples, mask: Mask, /, *, network_only: bool, seed: int, keep: Mask | None
    ) -> Sequence[InpaintedRegion]: ...


def render_output(
    masked: MaskedImage,
    output_format: Format | None,
    options: InpaintOptions,
    inpainter: InpainterProtocol | None,
    read_source: Callable[[], bytes],
) -> tuple[bytes, list[str]]:
    """Inpaint `masked.image` in place and return (file contents, notes), or a preview without `inpainter`.

    `output_format` defaults to the image's. If the mask is empty, the output in that format is the input
    file, which `read_source` returns.
    """
    image, mask = masked.image, masked.mask
    output_format = output_format or FORMATS_BY_NAME[image.format]
    if not masked.report.ratio:
        if output_format.name == image.format:
            return read_source(), []
    elif inpainter is None:
        return encode_image(render_preview(image, mask), output_format)[0], []
    else:
        opaque = MaskKind.ERASED_IMAGE in masked.report.kinds
        inpaint_image(image, mask, options, inpainter, keep=masked.keep, opaque=opaque)
    return encode_image(image, output_format)


def inpaint_image(
    image: DecodedImage,
    mask: Mask,
    options: InpaintOptions,
    inpainter: InpainterProtocol,
    *,
    keep: Mask | None = None,
    opaque: bool = False,
) -> None:
    """Inpaint `image` in place. `mask` and `keep` are disjoint. `opaque` is as in `composite_regions`."""
    rgb = extract_source_rgb(image, merge_masks(mask, keep))
    regions = inpainter.predict_regions(
        rgb, mask, network_only=options.network_only, seed=options.seed, keep=keep
    )
    composite_regions(image, regions, keep=keep, opaque=opaque)


def encode_mask(mask: Mask) -> bytes:
    """Return an 8-bit gray PNG that is white under `mask`."""
    data: bytes = FORMATS_BY_NAME["PNG"].codec.encode_samples(mask * np.uint8(255))
    return data


def create_result(
    job: Job, output_path: Path, report: MaskReport, options: InpaintOptions, notes: Sequence[str]
) -> JobResult:
    """Return the result of a job that wrote `output_path`. `notes` are from `render_output`."""
    status: JobStatus = "previewed" if options.preview else "filled"
    if report.no_match_reason:
        status = "no_match"
    elif not report.ratio:
        status = "unchanged"
    return JobResult(
        job.image_path,
        output_path,
        status,
        report.ratio,
        report.no_match_reason,
        [*report.notes, *notes],
        job.saved_mask_path,
        report,
    )
