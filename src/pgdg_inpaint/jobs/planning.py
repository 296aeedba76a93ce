"""Build the list of jobs for an image directory and its masks."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TypeGuard

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io import IMAGE_SUFFIXES
from pgdg_inpaint.image_io.discovery import scan_directory
from pgdg_inpaint.image_io.formats import RAW_SUFFIXES
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions
from pgdg_inpaint.jobs.job_types import FillRequest, Job, JobResult
from pgdg_inpaint.jobs.journal import JOURNAL_FILE_NAME
from pgdg_inpaint.jobs.mask_files import (
    check_label_map_classes,
    load_mask_annotations,
    require_one_mask,
    require_record,
)
from pgdg_inpaint.jobs.output_paths import resolve_output_path
from pgdg_inpaint.jobs.pairing import MaskIndex, normalize_path
from pgdg_inpaint.jobs.skipped import describe_skipped_files, find_default_outputs

# RAW files are listed so that each is reported as a failure.
_INPUT_SUFFIXES = IMAGE_SUFFIXES | RAW_SUFFIXES


@dataclass
class DirectoryPlan:
    output_directory: Path
    saved_mask_directory: Path | None
    input_directories: list[Path]
    """The resolved image, mask and keep directories."""
    overwrite: bool
    input_paths: list[Path] = field(default_factory=list)
    """Every image, mask and annotation file found, paired or not."""
    shared_mask_path: Path | None = None
    """The mask image that applies to every image."""
    shared_keep_path: Path | None = None
    jobs: list[Job] = field(default_factory=list)
    rejected: list[JobResult] = field(default_factory=list)
    """A failed or skipped result for each image that has no job."""

    def add_failure(self, image_path: Path | None, message: str) -> None:
        self.rejected.append(JobResult(image_path, None, "failed", message=message))

    def add_skipped(self, image_path: Path | None, message: str) -> None:
        self.rejected.append(JobResult(image_path, None, "skipped", message=message))


def plan_directory(request: FillRequest, options: InpaintOptions) -> DirectoryPlan:
    """Pair each image with its masks and output paths.

    `request.mask_path` is annotations, a mask directory, one mask file for all images, or None if the masks
    are in the image directory or are not needed.
    """
    return _Planner(request, options).create_plan()


class _Planner:
    def __init__(self, request: FillRequest, options: InpaintOptions) -> None:
        self._request, self._options, self._image_directory = request, options, request.image_path
        input_paths = [path for path in (request.image_path, request.mask_path, request.keep_path) if path]
        for path in input_paths:
            if not path.exists():
                raise InpaintError(f"{path} does not exist.")
        self._directories = [path for path in input_paths if path.is_dir()]
        output_path = request.output_path or _get_default_output(request.image_path, options.output_suffix)
        self._plan = DirectoryPlan(
            self._resolve_directory(output_path, "-o"),
            request.saved_mask_path and self._resolve_directory(request.saved_mask_path, "--save-mask"),
            [directory.resolve() for directory in self._directories],
            request.overwrite,
        )
        output_directories = filter(None, (self._plan.output_directory, self._plan.saved_mask_directory))
        self._excluded_directories = {*self._plan.input_directories, *map(Path.resolve, output_directories)}
        self._annotations = load_mask_annotations(request.mask_path, request.image_path, options)
        self._mask_directory = None
        if self._annotations is not None:
            self._plan.input_paths += self._annotations.source_paths
        elif request.mask_path in self._directories:
            self._mask_directory = request.mask_path
        else:
            self._plan.shared_mask_path = request.mask_path
        if request.keep_path not in self._directories:
            self._plan.shared_keep_path = request.keep_path

    def create_plan(self) -> DirectoryPlan:
        plan, request, image_directory = self._plan, self._request, self._image_directory
        relative_paths = self._list_images()
        mask_index = keep_index = MaskIndex(relative_paths, relative_paths, require_mask_suffix=True)
        sidecar_masks = mask_index.get_paired_masks()
        mask_paths: list[Path] = []
        if self._is_separate_directory(self._mask_directory):
            mask_paths = self._list_masks(self._mask_directory)
            mask_index = MaskIndex(mask_paths, relative_paths, require_mask_suffix=False)
            # A file such as `face_mask.jpg` is an image if the mask directory has a mask for it.
            mask_stems = {path.with_suffix("") for path in mask_paths}
            sidecar_masks = {path for path in sidecar_masks if path.with_suffix("") not in mask_stems}
        if self._is_separate_directory(request.keep_path):
            keep_paths = self._list_masks(request.keep_path)
            keep_index = MaskIndex(keep_paths, relative_paths, require_mask_suffix=False)
        image_paths = [path for path in relative_paths if path not in sidecar_masks]
        if not image_paths:
            reasons = [result.message for result in plan.rejected]
            remainder = f" ({len(reasons) - 1} more skipped.)" if len(reasons) > 1 else ""
            raise InpaintError(
                " ".join([f"{image_directory} has no images to fill.", *reasons[:1]]) + remainder
            )
        use_pairing = self._mask_directory or not (request.mask_path or self._options.has_mask_source)
        if not use_pairing:
            for path in (image_directory / path for path in sorted(sidecar_masks)):
                plan.add_skipped(path, f"{path} is named like an image's mask (NAME_mask).")
        if self._options.classes and not request.mask_path and not sidecar_masks:
            raise InpaintError("--class needs annotations or label maps as MASK. Without them, use --select.")

        default_outputs = find_default_outputs(image_paths)
        for relative_path in image_paths:
            path = image_directory / relative_path
            try:
                masks = mask_index.find_masks(relative_path) if use_pairing else {}
                if relative_path in default_outputs and not (masks or self._is_annotated(relative_path)):
                    plan.add_skipped(
                        path, f"{path} is named like another image's output. Rename it to fill it."
                    )
                else:
                    plan.jobs += self._create_jobs(relative_path, masks, keep_index)
            except InpaintError as error:
                plan.add_failure(path, str(error))
        if self._annotations is None:
            source_path = request.mask_path or image_directory
            map_paths = [*(job.mask_path for job in plan.jobs), *(source_path / path for path in mask_paths)]
            check_label_map_classes(map_paths, self._options.classes, source_path)
        if plan.saved_mask_directory is not None:
            self._assign_saved_mask_paths(plan.saved_mask_directory)
        self._reject_duplicate_outputs()
        return plan

    def _resolve_directory(self, requested_path: Path, option: str) -> Path:
        path = resolve_output_path(requested_path)
        if not path.is_dir() and (path.exists() or path.suffix.lower() in IMAGE_SUFFIXES):
            raise InpaintError(
                f"{path} names a file, but a directory input needs a directory. Choose another {option}."
            )
        if path.exists() and any(map(path.samefile, self._directories)):
            raise InpaintError(
                f"{path} is an input directory, and inputs are never overwritten. Choose another {option}."
            )
        return path

    def _is_excluded(self, directory: Path) -> bool:
        is_output_directory = os.path.lexists(directory / JOURNAL_FILE_NAME)
        return is_output_directory or directory.resolve() in self._excluded_directories

    def _is_separate_directory(self, path: Path | None) -> TypeGuard[Path]:
        return path is not None and path.is_dir() and not path.samefile(self._image_directory)

    def _is_annotated(self, relative_path: Path) -> bool:
        if self._annotations is None:
            return False
        image_path = self._image_directory / relative_path
        return self._annotations.find_record(image_path, relative_path, in_directory=True) is not None

    def _list_images(self) -> list[Path]:
        """Return the relative paths in the image directory, except those of the shared masks."""
        plan, root = self._plan, self._image_directory
        listing = scan_directory(root, _INPUT_SUFFIXES, self._is_excluded)
        shared_paths = [path for path in (plan.shared_mask_path, plan.shared_keep_path) if path]
        plan.input_paths += [*listing.images, *shared_paths]
        for message in listing.errors:
            plan.add_failure(None, message)
        for path, message in describe_skipped_files(listing, _INPUT_SUFFIXES, self._directories):
            plan.add_skipped(path, message)
        resolved_root, resolved_paths = root.resolve(), {path.resolve() for path in shared_paths}
        relative_paths = (path.relative_to(root) for path in listing.images)
        return [path for path in relative_paths if resolved_root / path not in resolved_paths]

    def _list_masks(self, directory: Path) -> list[Path]:
        listing = scan_directory(directory, IMAGE_SUFFIXES, self._is_excluded)
        self._plan.input_paths += listing.images
        for message in listing.errors:
            self._plan.add_failure(None, message)
        return [path.relative_to(directory) for path in listing.images]

    def _create_jobs(self, relative_path: Path, masks: dict[str, Path], keep_index: MaskIndex) -> list[Job]:
        plan, request = self._plan, self._request
        image_path, output_path = self._image_directory / relative_path, plan.output_directory / relative_path
        if self._options.format_suffix:
            output_path = output_path.with_suffix(self._options.format_suffix)
        job = Job(image_path, plan.shared_mask_path, output_path, plan.shared_keep_path)
        if image_path.suffix.lower() in RAW_SUFFIXES and not masks:
            return [job]  # fails with a more specific message than that of a missing mask
        if request.keep_path and not plan.shared_keep_path:
            keep_path = require_one_mask(keep_index.find_masks(relative_path), request.keep_path, image_path)
            job = replace(job, keep_path=keep_path)
        if self._annotations is not None:
            record = self._annotations.find_record(image_path, relative_path, in_directory=True)
            record = require_record(record, request.mask_path, image_path)
            return [replace(job, mask_path=request.mask_path, record=record)]
        if not masks and self._mask_directory is not None:
            raise InpaintError(
                f"{image_path} has no mask with a matching file name in {self._mask_directory}."
            )
        jobs = []
        for number, path in masks.items():
            suffix = f"_mask{number}" if number and len(masks) > 1 else ""
            mask_path = (self._mask_directory or self._image_directory) / path
            numbered_path = output_path.with_stem(output_path.stem + suffix)
            jobs.append(replace(job, mask_path=mask_path, output_path=numbered_path))
        return jobs or [job]

    def _assign_saved_mask_paths(self, directory: Path) -> None:
        """Name each mask so that pairing finds it: `a.png`, or `a.jpg.png` if two outputs share a stem."""
        plan = self._plan
        ending = ".png"
        if directory.resolve() == plan.output_directory.resolve():
            directory, ending = plan.output_directory, "_mask.png"
        output_paths = {job.output_path for job in plan.jobs}
        stem_counts = Counter(normalize_path(path.with_suffix("")) for path in output_paths)
        for index, job in enumerate(plan.jobs):
            path = directory / job.output_path.relative_to(plan.output_directory)
            is_shared = stem_counts[normalize_path(job.output_path.with_suffix(""))] > 1
            name = (path.name if is_shared else path.stem) + ending
            plan.jobs[index] = replace(job, saved_mask_path=path.with_name(name))

    def _reject_duplicate_outputs(self) -> None:
        plan = self._plan
        jobs, plan.jobs = plan.jobs, []
        jobs_by_path: dict[Path, Job] = {}
        # One output directory may be inside the other, under another spelling.
        resolve_directory = cache(Path.resolve)
        for job in jobs:
            paths = {
                resolve_directory(path.parent) / path.name: path
                for path in (job.output_path, job.saved_mask_path)
                if path
            }
            if duplicate := next((path for path in paths if path in jobs_by_path), None):
                plan.add_failure(
                    job.image_path,
                    f"{job.image_path} and {jobs_by_path[duplicate].image_path} have the same output path, "
                    f"{paths[duplicate]}. Rename one.",
                )
            else:
                jobs_by_path |= dict.fromkeys(paths, job)
                plan.jobs.append(job)


def _get_default_output(image_directory: Path, suffix: str) -> Path:
    """Return the sibling of `image_directory` with `suffix` appended."""
    base = image_directory if image_directory.name not in ("", "..") else image_directory.resolve()
    return base.parent / f"{base.name}{suffix}"
