"""Inpaint one image file."""

import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.filesystem import atomic_write
from pgdg_inpaint.image_io import formats
from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.image_io.discovery import scan_directory
from pgdg_inpaint.image_io.files import read_image, read_integer_image
from pgdg_inpaint.image_io.limits import MAX_BYTES
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions
from pgdg_inpaint.jobs.job_types import FillRequest, Job, JobResult
from pgdg_inpaint.jobs.mask_building import MaskBuilder
from pgdg_inpaint.jobs.mask_files import (
    check_label_map_classes,
    find_mask_file,
    load_mask_annotations,
    require_record,
)
from pgdg_inpaint.jobs.mask_models import MaskModels
from pgdg_inpaint.jobs.output_paths import InputGuard, resolve_output_path
from pgdg_inpaint.jobs.pairing import normalize_path
from pgdg_inpaint.jobs.processing import InpainterProtocol, create_result, encode_mask, render_output
from pgdg_inpaint.segmentation.errors import NoMatchError


@dataclass(frozen=True)
class MemoryFiles:
    """Replacements for the files of a `FillRequest`, whose paths are then only names."""

    image_stream: BinaryIO | None = None
    output_stream: BinaryIO | None = None
    mask_image: DecodedImage | None = None
    keep_image: DecodedImage | None = None


def inpaint_file(
    request: FillRequest,
    options: InpaintOptions,
    load_inpainter: Callable[[], InpainterProtocol | None],
    models: MaskModels,
    memory_files: MemoryFiles | None = None,
) -> JobResult:
    """Write the output and the saved mask, or neither. `load_inpainter` returns None for a preview.

    Raises `NoMatchError` if a selection matches nothing, and `InpaintError` for any other empty mask unless
    the options include detection.
    """
    memory_files = memory_files or MemoryFiles()
    job, input_guard = _create_job(request, options, memory_files)
    output_format = formats.FORMATS_BY_SUFFIX.get(options.format_suffix or "")
    output_path = None
    if request.output_path is not None and memory_files.output_stream is None:
        output_format = _get_output_format(request.output_path, output_format)
        output_path = resolve_output_path(request.output_path)
    _check_output_paths(output_path, job.saved_mask_path, input_guard, request.overwrite)

    source = _read_source(job.image_path, memory_files.image_stream)
    # The decoders and the model loader release the GIL, so the image, mask and model load concurrently.
    with ThreadPoolExecutor(2) as pool:
        image_future = pool.submit(read_integer_image, source)
        inpainter_future = pool.submit(load_inpainter)
        try:
            mask_image = memory_files.mask_image or _read_optional(None if job.record else job.mask_path)
            keep_image = memory_files.keep_image or _read_optional(job.keep_path)
        finally:
            image = image_future.result()
        if options.has_selection:
            inpainter_future.result()  # An invalid model is reported before the slow selection.
        masked = MaskBuilder(job, image, options, mask_image, keep_image, models).build_masks()
        del image_future, image, mask_image, keep_image
        inpainter = inpainter_future.result()
    if masked.report.no_match_reason:
        raise NoMatchError(masked.report.no_match_reason)
    if masked.report.empty_reason:
        raise InpaintError(masked.report.empty_reason)
    output_format = output_format or formats.FORMATS_BY_NAME[masked.image.format]
    read_source = source.read_bytes if isinstance(source, Path) else lambda: source
    data, notes = render_output(masked, output_format, options, inpainter, read_source)

    if output_path is None and memory_files.output_stream is None:
        output_path = find_unused_path(
            job.image_path, options.output_suffix, output_format, options.format_suffix
        )
    _check_output_paths(output_path, job.saved_mask_path, input_guard, request.overwrite)
    with ExitStack() as stack:
        if job.saved_mask_path is not None:
            stack.enter_context(atomic_write(job.saved_mask_path)).write_bytes(encode_mask(masked.mask))
        if output_path is not None:
            stack.enter_context(atomic_write(output_path)).write_bytes(data)
    if memory_files.output_stream is not None:
        memory_files.output_stream.write(data)
        memory_files.output_stream.flush()
    return create_result(job, output_path or job.output_path, masked.report, options, notes)


def resolve_file_path(text: str | os.PathLike[str], image_path: Path, suffix: str | None) -> Path:
    """Return `text` as a path. If it is a directory, append the name of `image_path` with `suffix`."""
    path = Path(text)
    if not (path.is_dir() or os.fspath(text).endswith(("/", os.sep))):
        return path
    return path / (image_path.stem + (suffix or image_path.suffix))


def find_unused_path(
    image_path: Path, output_suffix: str, output_format: formats.Format, extension: str | None = None
) -> Path:
    """Return the first of `a_filled.jpg`, `a_filled_2.jpg`, ... that does not exist."""
    extensions = output_format.suffixes.split()
    extension = extension or image_path.suffix
    extension = extension if extension.lower() in extensions else extensions[0]
    counters = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    names = (f"{image_path.stem}{output_suffix}{counter}{extension}" for counter in counters)
    return next(path for path in map(image_path.with_name, names) if not os.path.lexists(path))


def _create_job(
    request: FillRequest, options: InpaintOptions, memory_files: MemoryFiles
) -> tuple[Job, InputGuard]:
    image_path, saved_mask_path = request.image_path, request.saved_mask_path
    if saved_mask_path is not None and saved_mask_path.suffix.lower() != ".png":
        raise InpaintError(f"--save-mask {saved_mask_path} does not end in .png. A saved mask is a PNG.")
    job = Job(
        image_path,
        request.mask_path,
        request.output_path or image_path,
        request.keep_path if memory_files.keep_image else find_mask_file(request.keep_path, image_path),
        saved_mask_path and resolve_output_path(saved_mask_path),
    )
    # This path resolves to the file that the shell has redirected to stdin.
    input_paths = [Path("/dev/stdin") if memory_files.image_stream else image_path, job.keep_path]
    if memory_files.mask_image:
        return job, InputGuard(input_paths)
    if annotations := load_mask_annotations(job.mask_path, image_path.parent, options):
        record = annotations.find_record(image_path, Path(image_path.name))
        job = replace(job, record=require_record(record, job.mask_path, image_path))
        return job, InputGuard([*input_paths, *annotations.source_paths])
    job = replace(job, mask_path=find_mask_file(job.mask_path, image_path))
    if options.classes and request.mask_path:
        other_paths = scan_directory(request.mask_path).images if request.mask_path.is_dir() else []
        check_label_map_classes([job.mask_path, *other_paths], options.classes, request.mask_path)
    return job, InputGuard([*input_paths, job.mask_path])


def _get_output_format(output_path: Path, requested_format: formats.Format | None) -> formats.Format:
    output_format = formats.get_format_for_path(output_path)
    if requested_format not in (None, output_format):
        raise InpaintError(f"{output_path} is a {output_format.name} name, but --format differs. Omit one.")
    return output_format


def _read_source(image_path: Path, stream: BinaryIO | None) -> Path | bytes:
    """Return `image_path`, or the contents of a stream or a pipe, which can be read only once."""
    if stream is None and not image_path.is_fifo():
        return image_path
    with nullcontext(stream) if stream else image_path.open("rb") as file:
        data = bytearray()
        while chunk := file.read(2**20):
            data += chunk
            if len(data) > MAX_BYTES:
                raise InpaintError(f"{image_path} exceeds the file size limit of {MAX_BYTES / 1e9} GB.")
    return bytes(data)


def _read_optional(path: Path | None) -> DecodedImage | None:
    return None if path is None else read_image(path)


def _check_output_paths(
    output_path: Path | None, saved_mask_path: Path | None, input_guard: InputGuard, overwrite: bool
) -> None:
    for path, option in ((output_path, "-o"), (saved_mask_path, "--save-mask")):
        if path is None:
            continue
        input_guard.check_not_input(path, option)
        if os.path.lexists(path) and not overwrite:
            raise InpaintError(f"{path} exists. Choose another {option}, or replace it with --overwrite.")
    if (
        output_path
        and saved_mask_path
        and normalize_path(output_path.resolve()) == normalize_path(saved_mask_path.resolve())
    ):
        raise InpaintError(f"{saved_mask_path} is also the output. Choose another --save-mask.")
