"""Inpaint a directory concurrently. A failure in one image does not stop the others."""

import errno
import re
from collections.abc import Generator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import ExifTags, Image

from pgdg_inpaint.core.cpu import count_usable_cores
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.memory import OUT_OF_MEMORY, is_out_of_memory
from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.image_io.files import read_image, read_integer_image
from pgdg_inpaint.image_io.formats import FORMATS_BY_SUFFIX
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions, serialize_run_key
from pgdg_inpaint.jobs.job_types import Job, JobResult
from pgdg_inpaint.jobs.journal import CacheKey, Journal, MaskOutcome, OutputState, open_journal
from pgdg_inpaint.jobs.legacy_journal import build_legacy_run_keys
from pgdg_inpaint.jobs.mask_building import MaskBuilder, MaskedImage
from pgdg_inpaint.jobs.mask_models import MaskModels, SelectionUnavailableError
from pgdg_inpaint.jobs.output_paths import InputGuard
from pgdg_inpaint.jobs.perceptual_hash import compute_perceptual_hash
from pgdg_inpaint.jobs.planning import DirectoryPlan
from pgdg_inpaint.jobs.processing import InpainterProtocol, create_result, encode_mask, render_output
from pgdg_inpaint.jobs.thread_pool import map_unordered

# Two threads overlap one image's I/O with another's inference.
_MIN_THREAD_COUNT = 2
# Every remaining job would fail with the same error.
_FATAL_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS}
_CONFLICT_MESSAGES = {
    OutputState.UNTRACKED: "was not written by pgdg-inpaint",
    OutputState.MODIFIED: "was edited since it was written",
    OutputState.INPAINTED: "is an inpainted image, not a preview or a mask",
    OutputState.OTHER_INPUT: "is not recorded as the output of this input, and may belong to another",
}


def inpaint_directory(
    plan: DirectoryPlan, options: InpaintOptions, inpainter: InpainterProtocol | None, models: MaskModels
) -> Generator[JobResult, None, None]:
    """Run the jobs of `plan` and yield results in completion order. `inpainter` is None for a preview."""
    thread_count = max(inpainter.concurrency if inpainter else count_usable_cores(), _MIN_THREAD_COUNT)
    runner = _JobRunner(plan, options, inpainter, models)
    with ExitStack() as stack:
        journal = mask_journal = stack.enter_context(open_journal(plan.output_directory))
        if (
            directory := plan.saved_mask_directory
        ) and directory.resolve() != plan.output_directory.resolve():
            mask_journal = stack.enter_context(open_journal(directory, "--save-mask"))
        yield from map_unordered(
            lambda job: runner.run_job(job, journal, mask_journal), plan.jobs, thread_count
        )


@dataclass(frozen=True)
class _Target:
    """A file that a job writes."""

    path: Path
    journal: Journal
    key: CacheKey
    option: str
    """The option that error messages name."""


class _JobRunner:
    def __init__(
        self,
        plan: DirectoryPlan,
        options: InpaintOptions,
        inpainter: InpainterProtocol | None,
        models: MaskModels,
    ) -> None:
        self._plan, self._options, self._inpainter, self._models = plan, options, inpainter, models
        self._input_guard = InputGuard(plan.input_paths)
        self._fingerprint = inpainter.fingerprint if inpainter else None
        self._legacy_run_keys = build_legacy_run_keys(options, self._fingerprint)
        self._shared_images = {
            path: read_image(path) for path in (plan.shared_mask_path, plan.shared_keep_path) if path
        }
        self._selection_error: SelectionUnavailableError | None = None

    def run_job(self, job: Job, journal: Journal, mask_journal: Journal) -> JobResult:
        """Process `job`, and convert any non-fatal exception to a failed result."""
        if self._selection_error:  # Each queued job would wait for another connection timeout.
            raise self._selection_error
        try:
            return self._process_job(job, *self._create_targets(job, journal, mask_journal))
        except SelectionUnavailableError as error:
            self._selection_error = error
            raise
        except Exception as error:
            if is_out_of_memory(error):
                message = OUT_OF_MEMORY
            elif isinstance(error, InpaintError):
                message = str(error)
            elif not isinstance(error, OSError):
                message = f"{type(error).__name__}: {error}"
            elif error.errno in _FATAL_ERRNOS:
                raise InpaintError(
                    f"{job.output_path}: {error.strerror}. Run the same command to resume."
                ) from error
            else:
                message = f"{error.filename or job.output_path}: {error.strerror or error}."
        if str(job.image_path) not in message:
            message = f"{job.image_path}: {message}"
        return JobResult(job.image_path, None, "failed", message=message)

    def _create_targets(
        self, job: Job, journal: Journal, mask_journal: Journal
    ) -> tuple[_Target, _Target | None]:
        """Return the output and the saved mask."""
        paths = [
            path for path in (job.image_path, None if job.record else job.mask_path, job.keep_path) if path
        ]
        job_values: dict[str, object] = {"keep": True} if job.keep_path else {}
        if job.record:
            job_values["annotations"] = job.record.digest
        legacy_run_keys = dict.fromkeys(self._legacy_run_keys, False) if job_values else self._legacy_run_keys
        run_key = serialize_run_key(self._options, self._fingerprint, job_values)
        key = CacheKey(run_key, paths, self._options.preview, legacy_run_keys)
        output = _Target(job.output_path, journal, key, "-o")
        if job.saved_mask_path is None:
            return output, None
        mask_options = replace(self._options, network_only=False, preview=False, seed=0, format_suffix=None)
        run_key = serialize_run_key(mask_options, None, {**job_values, "save-mask": True})
        # Recorded as a preview, so that a mask never replaces an inpainted image.
        return output, _Target(
            job.saved_mask_path, mask_journal, CacheKey(run_key, paths, True, {}), "--save-mask"
        )

    def _process_job(self, job: Job, output: _Target, saved_mask: _Target | None) -> JobResult:
        output_outcome = self._check_target(output)
        if saved_mask and self._check_target(saved_mask):
            saved_mask = None
        targets = [target for target in (None if output_outcome else output, saved_mask) if target]
        if output_outcome and not targets:
            return self._describe_current_output(job, output_outcome)
        # Hash the files before decoding them, so that a modification in between makes the output stale.
        _ = [target.key.digest for target in targets]
        image = read_integer_image(job.image_path)
        capture_time, perceptual_hash = (
            _read_capture_time(image.metadata.exif),
            compute_perceptual_hash(image),
        )
        for target in targets:
            target.key.set_capture_time(capture_time)
            target.key.perceptual_hash = perceptual_hash
            self._check_target(target)
        masked = self._build_masks(job, image)
        outcome = MaskOutcome(masked.report.ratio, bool(masked.report.no_match_reason))
        files = [(saved_mask, encode_mask(masked.mask))] if saved_mask else []
        if output_outcome:
            result = self._describe_current_output(job, outcome)
        else:
            output_format = FORMATS_BY_SUFFIX.get(self._options.format_suffix or "")
            data, notes = render_output(
                masked, output_format, self._options, self._inpainter, job.image_path.read_bytes
            )
            files.append((output, data))
            result = create_result(job, job.output_path, masked.report, self._options, notes)
        # Another process may have written to a path during inference.
        for target in targets:
            self._check_target(target)
        for target, data in files:
            target.journal.write_output(target.path, data, target.key, outcome)
        return result

    def _build_masks(self, job: Job, image: DecodedImage) -> MaskedImage:
        mask_image, keep_image = (
            None if path is None else self._shared_images.get(path) or read_image(path)
            for path in (None if job.record else job.mask_path, job.keep_path)
        )
        masked = MaskBuilder(job, image, self._options, mask_image, keep_image, self._models).build_masks()
        report = masked.report
        if report.empty_reason and not report.no_match_reason and self._plan.shared_mask_path:
            raise InpaintError(report.empty_reason)
        return masked

    def _describe_current_output(self, job: Job, outcome: MaskOutcome) -> JobResult:
        result = JobResult(
            job.image_path, job.output_path, "up_to_date", outcome.ratio, saved_mask_path=job.saved_mask_path
        )
        if outcome.is_unmatched:
            return replace(
                result,
                status="no_match",
                message=f"{job.image_path}: Nothing matched in the run that wrote its output.",
            )
        return replace(result, status="unchanged") if outcome.ratio == 0 else result

    def _check_target(self, target: _Target) -> MaskOutcome | None:
        """Return None unless `target` is up to date. Raise `InpaintError` if it must not be replaced."""
        path, option = target.path, target.option
        self._input_guard.check_not_input(path, option)
        state, outcome = target.journal.check_output(path, target.key)
        if state is OutputState.UNTRACKED and any(
            map(target.journal.directory.resolve().is_relative_to, self._plan.input_directories)
        ):
            raise InpaintError(
                f"{path} is inside an input directory and was not written by pgdg-inpaint, so "
                f"--overwrite does not replace it. Move it, or choose another {option}."
            )
        if state in _CONFLICT_MESSAGES and not self._plan.overwrite:
            raise InpaintError(
                f"{path} {_CONFLICT_MESSAGES[state]}. "
                f"Move it, choose another {option}, or replace it with --overwrite."
            )
        return outcome if state is OutputState.CURRENT else None


def _read_capture_time(exif_block: bytes) -> str:
    """Return EXIF DateTimeOriginal, or an empty string if it is absent, malformed or a placeholder."""
    exif = Image.Exif()
    with suppress(Exception):
        exif.load(exif_block)
        capture_time = str(exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal])
        # A camera whose clock is not set writes blanks, zeros, or midnight of a default date.
        if re.match(r"[12]\d{3}\D\d\d\D\d\d\D(?!00:00:00)\d\d:\d\d", capture_time):
            return capture_time
    return ""
