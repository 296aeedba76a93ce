"""Find and load the files behind MASK and `--keep`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io import IMAGE_SUFFIXES, find_images
from pgdg_inpaint.image_io.discovery import scan_directory
from pgdg_inpaint.image_io.files import read_image
from pgdg_inpaint.jobs.inpaint_options import InpaintOptions
from pgdg_inpaint.jobs.pairing import MaskIndex
from pgdg_inpaint.masks import MaskKind, ParseOptions, check_classes, parse_mask

if TYPE_CHECKING:
    from pgdg_inpaint.masks.annotations import Annotations, Record

_SAMPLED_IMAGE_COUNT = 3


def load_mask_annotations(
    mask_path: Path | None, image_directory: Path, options: InpaintOptions
) -> "Annotations | None":
    """Return None unless `mask_path` is annotations."""
    if mask_path is None or (mask_path.suffix.lower() in IMAGE_SUFFIXES and not mask_path.is_dir()):
        return None
    from pgdg_inpaint.masks.annotations import load_annotations

    annotations = load_annotations(mask_path, options.classes)
    if annotations is None or (not options.classes and _is_mask_directory(mask_path, image_directory)):
        return None
    if options.polarity:
        raise InpaintError(f"--hole has no effect on the annotations in {mask_path}. Omit it.")
    return annotations


def _is_mask_directory(path: Path, image_directory: Path) -> bool:
    """Whether the images beside the annotation files in `path` are masks, and not the annotated images."""
    if not path.is_dir() or path.resolve() == image_directory.resolve():
        return False
    for image_path in scan_directory(path).images[:_SAMPLED_IMAGE_COUNT]:
        with suppress(InpaintError):
            kind = parse_mask(read_image(image_path), str(image_path), ParseOptions("white")).kind
            if kind in (MaskKind.BINARY, MaskKind.LABEL_MAP, MaskKind.STROKE_LAYER):
                return True
    return False


def check_label_map_classes(paths: Iterable[Path | None], classes: Sequence[str], source_path: Path) -> None:
    """Raise `InpaintError` if one of `classes` is in none of the label maps at `paths`."""
    if classes:
        # A pipe could not be read again for the job itself.
        file_paths = (path for path in dict.fromkeys(paths) if path and path.is_file())
        check_classes(map(read_image, file_paths), classes, str(source_path))


def require_record(record: "Record | None", mask_path: Path | None, image_path: Path) -> "Record":
    if record is None:
        raise InpaintError(f"{image_path} is not listed in the annotations in {mask_path}.")
    return record


def find_mask_file(path: Path | None, image_path: Path) -> Path | None:
    """Return `path`, or the mask that pairs with `image_path` if `path` is a directory."""
    if path is None or not path.is_dir():
        return path
    relative_path = Path(image_path.name)
    mask_index = MaskIndex(
        [mask_path.relative_to(path) for mask_path in find_images(path, skip=lambda _: True)],
        [relative_path],
        require_mask_suffix=path.samefile(image_path.parent),
    )
    return require_one_mask(mask_index.find_masks(relative_path), path, image_path)


def require_one_mask(masks: Mapping[str, Path], directory: Path, image_path: Path) -> Path:
    """Return the only one of `masks`, which are relative to `directory`."""
    if len(masks) != 1:
        raise InpaintError(f"{directory} has {len(masks) or 'no'} masks for {image_path}, but needs one.")
    return directory / next(iter(masks.values()))
