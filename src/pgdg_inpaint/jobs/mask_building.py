"""Combine a job's mask sources into the mask that is inpainted."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import merge_masks
from pgdg_inpaint.core.types import IntegerRgb, Mask
from pgdg_inpaint.image_io.compositing import extract_source_rgb
from pgdg_inpaint.image_io.decoded_image import DecodedImage
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions
from pgdg_inpaint.jobs.job_types import Job, MaskReport
from pgdg_inpaint.jobs.mask_models import MaskModels
from pgdg_inpaint.masks import (
    MaskKind,
    ParsedMask,
    ParseOptions,
    describe_labels,
    parse_erased_image,
    parse_mask,
    was_scaled,
)
from pgdg_inpaint.masks.mask_growth import grow_mask
from pgdg_inpaint.masks.pixels import compute_ratio
from pgdg_inpaint.segmentation.errors import NoMatchError


@dataclass(frozen=True)
class MaskedImage:
    """An image and its final masks, all on the padded canvas."""

    image: DecodedImage
    mask: Mask
    keep: Mask | None
    report: MaskReport


def extract_visible_rgb(image: DecodedImage) -> IntegerRgb:
    """Return the input of selection and detection, which must not find what is under transparent pixels."""
    return np.ascontiguousarray(extract_source_rgb(image, np.zeros(image.size[::-1], bool)))


@dataclass
class MaskBuilder:
    """Builds the masks of one job. `mask_image` and `keep_image` are the job's decoded files."""

    job: Job
    image: DecodedImage
    options: InpaintOptions
    mask_image: DecodedImage | None = None
    keep_image: DecodedImage | None = None
    models: MaskModels = field(default_factory=MaskModels)

    def __post_init__(self) -> None:
        self._name = str(self.job.image_path)
        self._notes: list[str] = []
        self._no_match_reason = ""
        self.mask_image, self.keep_image = map(self._crop_padding, (self.mask_image, self.keep_image))

    def build_masks(self) -> MaskedImage:
        """Return the grown union of the sources without the keep mask, which may be empty.

        Without any source, the mask is the image's transparent pixels. Raises `InpaintError` if no source
        pixel remains.
        """
        options, image = self.options, self._pad_image()
        keep = self._parse_keep_mask()
        parsed = self._parse_mask_file()
        exact_mask = np.zeros(self.image.size[::-1], bool)
        kinds = [parsed.kind] if parsed else []
        kinds += self._draw_shapes(exact_mask)
        kinds += self._draw_predictions(exact_mask)
        mask, halo_width = grow_mask(
            self.image,
            parsed.mask if parsed else np.zeros(exact_mask.shape, bool),
            options.grow,
            keep,
            exact_mask=exact_mask if options.has_mask_source else None,
            is_annotation=MaskKind.ANNOTATIONS in kinds,
        )
        is_empty = not mask.any()
        if keep is not None:
            mask = mask & ~keep
        if merge_masks(mask, keep).all() and mask.any():
            raise InpaintError(
                f"The mask covers all of {self._name}. Reduce {'--box' if options.boxes else 'it'} or --grow."
                if keep is None
                else f"The mask and --keep cover all of {self._name}, which leaves no source pixels."
            )
        if padding := options.padding:
            kinds.append(MaskKind.PADDING)
            widths = (padding.top, padding.bottom), (padding.left, padding.right)
            mask = np.pad(mask, widths, constant_values=True)
            keep = None if keep is None else np.pad(keep, widths)
        ratio = float(compute_ratio(mask))
        empty_reason = ""
        if not ratio and not options.defect_kinds:
            empty_reason = self._describe_empty_mask() if is_empty else self._describe_kept_mask()
        report = MaskReport(
            tuple(kinds), ratio, halo_width, empty_reason, self._no_match_reason, tuple(self._notes)
        )
        return MaskedImage(image, mask, keep, report)

    def _pad_image(self) -> DecodedImage:
        if (padding := self.options.padding) is None:
            return self.image
        from pgdg_inpaint.image_io.padding import pad_image

        return pad_image(self.image, padding.left, padding.top, padding.right, padding.bottom)

    def _crop_padding(self, mask_image: DecodedImage | None) -> DecodedImage | None:
        """A mask with the size of the padded canvas, as `--save-mask` writes it, is cropped to the image."""
        if mask_image is None or (padding := self.options.padding) is None:
            return mask_image
        width, height = self.image.size
        if mask_image.size != (padding.left + width + padding.right, padding.top + height + padding.bottom):
            return mask_image
        pixels = mask_image.displayed[padding.top : padding.top + height, padding.left : padding.left + width]
        return replace(mask_image, pixels=np.ascontiguousarray(pixels), orientation=1)

    def _parse_keep_mask(self) -> Mask | None:
        if self.keep_image is None:
            return None
        self._note_scaling("keep mask", self.keep_image)
        # Most of an image may be kept, so a mostly white mask is not rejected as inverted.
        options = ParseOptions("white")
        keep = parse_mask(self.keep_image, str(self.job.keep_path), options, self.image, self._name).mask
        return keep if keep.any() else None

    def _parse_mask_file(self) -> ParsedMask | None:
        """Parse MASK, or the image's own transparency if there is no other source."""
        job, options = self.job, self.options
        if job.record is not None:
            if job.record.was_scaled(self.image):
                self._notes.append("the annotations were scaled to the image's size")
            parsed = ParsedMask(MaskKind.ANNOTATIONS, job.record.render_mask(self.image))
            if parsed.mask.all():
                raise InpaintError(f"The annotations cover all of {self._name}. Select fewer with --class.")
            return parsed
        if self.mask_image is not None:
            self._note_scaling("mask", self.mask_image)
            parse_options = ParseOptions(options.polarity, classes=options.classes)
            parsed = parse_mask(self.mask_image, str(job.mask_path), parse_options, self.image, self._name)
            if parsed.mask.all():
                raise InpaintError(
                    f"{job.mask_path} is all hole: no known pixels remain. Mark only the region to fill."
                )
            return parsed
        if options.classes:
            raise InpaintError(
                f"--class needs annotations or a label map as MASK, and {self._name} has neither. "
                "Without them, use --select."
            )
        if options.has_mask_source:
            return None
        return parse_erased_image(self.image, self._name, options.polarity)

    def _draw_shapes(self, mask: Mask) -> Iterator[MaskKind]:
        options = self.options
        for box in options.boxes:
            mask[box.to_slices(*self.image.size, self._name)] = True
        for polygon in options.polygons:
            polygon.draw(mask, self._name)
        for line in options.lines:
            line.draw(mask, self._name, options.line_width)
        if options.boxes:
            yield MaskKind.BOX
        if options.polygons or options.lines:
            yield MaskKind.SHAPES

    def _draw_predictions(self, mask: Mask) -> Iterator[MaskKind]:
        options = self.options
        if not (options.has_selection or options.defect_kinds):
            return
        within = options.within.to_slices(*self.image.size, self._name) if options.within else None
        points = [point.to_pixels(*self.image.size, self._name) for point in options.points]
        rgb = extract_visible_rgb(self.image)
        if options.has_selection:
            try:
                selection, notes = self.models.select_objects(rgb, options.texts, points, within)
            except NoMatchError as error:
                self._no_match_reason = f"{self._name}: {error}"
            else:
                mask |= selection
                self._notes += notes
                yield MaskKind.SELECTION
        if options.defect_kinds:
            defects = self.models.find_defects(rgb, options.defect_kinds, within)
            if defects.any():
                mask |= defects
                yield MaskKind.DETECTION
            else:
                self._notes.append(f"found no {' or '.join(options.defect_kinds)}")

    def _note_scaling(self, label: str, mask_image: DecodedImage) -> None:
        if was_scaled(mask_image, self.image):
            width, height = mask_image.size
            self._notes.append(f"the {label} was scaled from {width}x{height} to the image's size")

    def _describe_empty_mask(self) -> str:
        mask_path, classes = self.job.mask_path, " or ".join(self.options.classes)
        if self.job.record is not None:
            return f"{mask_path} has no {f'class {classes}' if classes else 'objects'} for {self._name}."
        if classes and self.mask_image is not None:
            return f"{mask_path} has no class {classes}. Its labels are: {describe_labels(self.mask_image)}."
        return self._no_match_reason or f"{mask_path} is empty. Mark the region to fill in white on black."

    def _describe_kept_mask(self) -> str:
        return f"{self.job.keep_path} covers the whole mask of {self._name}. Mark what to keep in white."
