"""Run `fill` on one image or a directory, with its streams, progress and exit code."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pgdg_inpaint.cli.console import describe_error, print_warnings, show_downloads, show_progress
from pgdg_inpaint.cli.fill_report import Reporter
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.memory import OUT_OF_MEMORY, is_out_of_memory
from pgdg_inpaint.image_io import configure_decoders
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions
from pgdg_inpaint.jobs.job_types import FillRequest, JobResult, JobStatus
from pgdg_inpaint.jobs.mask_models import MaskModels
from pgdg_inpaint.jobs.processing import InpainterProtocol
from pgdg_inpaint.segmentation.errors import NoMatchError

_STANDARD_STREAM = "-"


@dataclass(frozen=True)
class FillRunner:
    """The paths that are strings may be `-` or end in a slash, which `Path` does not preserve."""

    image: str
    mask_path: Path | None
    output: str | None
    keep_path: Path | None
    saved_mask: str | None
    overwrite: bool
    options: InpaintOptions
    model: str
    device: str
    reporter: Reporter

    def run_command(self) -> None:
        configure_decoders()
        if _STANDARD_STREAM in (self.saved_mask, str(self.mask_path), str(self.keep_path)):
            raise InpaintError("Only IMAGE and -o can be -. MASK, --keep and --save-mask need a path.")
        with ExitStack() as stack:
            on_progress = None
            if self.reporter.is_quiet:
                stack.enter_context(_hide_log_messages())
            else:
                on_progress = stack.enter_context(show_downloads())
            if self.image != _STANDARD_STREAM and Path(self.image).is_dir():
                # One image per core has a higher throughput than all cores per image.
                self._fill_directory(MaskModels(self.device, 1, on_progress))
                return
            with self._report_file_failure():
                result = self._fill_file(
                    MaskModels("cpu" if self.device == "auto" else self.device, None, on_progress)
                )
            self.reporter.print_file_result(result, is_stdout_free=not self._writes_stdout)

    @property
    def _writes_stdout(self) -> bool:
        return (self.image if self.output is None else self.output) == _STANDARD_STREAM

    def _load_inpainter(self, **kwargs: Any) -> InpainterProtocol | None:
        if self.options.preview:
            return None
        from pgdg_inpaint.inpainter import Inpainter

        return Inpainter(self.model, device=self.device, **kwargs)

    def _fill_file(self, models: MaskModels) -> JobResult:
        from pgdg_inpaint.jobs.file_job import MemoryFiles, inpaint_file, resolve_file_path

        reads_stdin = self.image == _STANDARD_STREAM
        image_path = Path("stdin" if reads_stdin else self.image)
        if not reads_stdin and not image_path.exists():
            raise InpaintError(f"{image_path} does not exist.")
        if reads_stdin and (sys.stdin is None or sys.stdin.isatty()):
            raise InpaintError("IMAGE is -, but stdin is not a pipe or a file. Redirect it: < image.jpg")
        if self._writes_stdout and self.reporter.use_json:
            raise InpaintError("--json and the image cannot both use stdout. Write the image with -o FILE.")
        if self._writes_stdout and sys.stdout.isatty():
            raise InpaintError(
                "stdout is a terminal, which cannot show an image. Redirect it, or use -o FILE."
            )

        def resolve_path(text: str | None, suffix: str | None) -> Path | None:
            path = None if text is None else resolve_file_path(text, image_path, suffix)
            if reads_stdin and text is not None and path != Path(text):
                raise InpaintError(f"{text} is a directory, but stdin has no file name. Specify a file.")
            return path

        request = FillRequest(
            image_path,
            self.mask_path,
            Path("-") if self._writes_stdout else resolve_path(self.output, self.options.format_suffix),
            self.keep_path,
            resolve_path(self.saved_mask, ".png"),
            self.overwrite,
        )
        streams = MemoryFiles(
            sys.stdin.buffer if reads_stdin else None, sys.stdout.buffer if self._writes_stdout else None
        )
        result = inpaint_file(request, self.options, self._load_inpainter, models, streams)
        return replace(result, input_path=Path(self.image))

    @contextmanager
    def _report_file_failure(self) -> Iterator[None]:
        """Print the JSON object of a single image that fails. `main` prints the error itself."""
        try:
            yield
        except Exception as error:
            message = OUT_OF_MEMORY if is_out_of_memory(error) else describe_error(error)
            status: JobStatus = "no_match" if isinstance(error, NoMatchError) else "failed"
            mask_ratio = 0.0 if status == "no_match" else None
            self.reporter.print_json(JobResult(Path(self.image), None, status, mask_ratio, message))
            raise

    def _fill_directory(self, models: MaskModels) -> None:
        from pgdg_inpaint.jobs.directory_job import inpaint_directory
        from pgdg_inpaint.jobs.planning import plan_directory

        if self._writes_stdout:
            raise InpaintError(f"{self.image} is a directory, but stdout holds one image. Use -o DIRECTORY.")
        options, reporter = self.options, self.reporter
        output_path, saved_mask_path = (
            Path(text) if text else None for text in (self.output, self.saved_mask)
        )
        request = FillRequest(
            Path(self.image), self.mask_path, output_path, self.keep_path, saved_mask_path, self.overwrite
        )
        plan = plan_directory(request, options)
        job_results = inpaint_directory(plan, options, self._load_inpainter(many=True, threads=1), models)
        results = list(plan.rejected)
        for result in results:
            reporter.print_json(result)
        failure_count = sum(result.status == "failed" for result in results)
        try:
            with self._show_progress(len(plan.jobs)) as advance, closing(job_results):
                for result in job_results:
                    results.append(result)
                    reporter.print_json(result)
                    failure_count += result.status == "failed"
                    advance(status=f"{failure_count} failed" if failure_count else "")
        except KeyboardInterrupt:
            print_warnings("Interrupted. Run the same command to resume.")
            raise
        finally:
            if not isinstance(sys.exception(), BrokenPipeError):
                reporter.print_notes(results)
        reporter.print_totals(results, plan.output_directory, is_preview=options.preview)
        statuses = {result.status for result in results} - {"skipped", "failed"}
        if statuses == {"no_match"}:
            raise InpaintError(f"The selection matches nothing in any image of {self.image}.")
        if (
            statuses == {"unchanged"}
            and not options.has_mask_source
            and (options.classes or plan.jobs[0].record)
        ):
            raise InpaintError(f"No image of {self.image} has an object of the selected classes.")
        if failure_count:
            sys.exit(1)

    def _show_progress(self, total: int) -> AbstractContextManager[Callable[..., None]]:
        if self.reporter.is_quiet:
            return nullcontext(lambda **_: None)
        return show_progress("Previewing" if self.options.preview else "Filling", total)


@contextmanager
def _hide_log_messages() -> Iterator[None]:
    """Any handler disables the fallback that prints warnings to stderr."""
    logger, handler = logging.getLogger("pgdg_inpaint"), logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
