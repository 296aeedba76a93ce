"""Identify the format of a file or a directory of annotations. The format modules are imported on demand."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.image_io.discovery import Listing, scan_directory
from pgdg_inpaint.masks.annotations.records import Annotations

_UNSUPPORTED_SUFFIXES = (".xml", ".csv", ".yaml", ".yml", ".jsonl", ".ndjson")
_EXPORT_HINT = "Pass a COCO file, LabelMe files or YOLO labels."


def load_annotations(path: Path, classes: Sequence[str] = ()) -> Annotations | None:
    """Return None if `path` is a mask image or a directory of them. An empty `classes` selects all."""
    if path.is_dir():
        return _load_directory(path, classes)
    suffix = path.suffix.lower()
    if suffix not in (".json", ".txt", *_UNSUPPORTED_SUFFIXES):
        return None
    if not path.is_file():
        raise InpaintError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}.")
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InpaintError(f"{path} is not in a supported annotation format. {_EXPORT_HINT}")
    if suffix == ".json":
        return _load_json_file(path, classes)
    from pgdg_inpaint.masks.annotations.yolo import YoloAnnotations

    return YoloAnnotations(path, [path], classes)


def _load_json_file(path: Path, classes: Sequence[str]) -> Annotations:
    from pgdg_inpaint.masks.annotations import annotation_files, coco, labelme

    fields = annotation_files.read_json_fields(path)
    if coco.is_coco(fields):
        return coco.CocoAnnotations(path, fields, classes)
    if labelme.is_labelme(fields):
        return labelme.LabelMeAnnotations(path, [labelme.parse_labelme_file(path, fields)], {}, classes)
    raise InpaintError(
        f'{path} has neither the "images" and "annotations" of COCO nor the "shapes" of LabelMe. '
        "Export it in one of those formats."
    )


def _load_directory(root: Path, classes: Sequence[str]) -> Annotations | None:
    listing = scan_directory(root)
    json_paths, text_paths = (
        [path for path in listing.other_files if path.suffix.lower() == suffix]
        for suffix in (".json", ".txt")
    )
    if not (json_paths or text_paths) or _has_mask_images(listing.images):
        return None
    from pgdg_inpaint.masks.annotations import annotation_files, coco, labelme, yolo, yolo_names

    files, errors, coco_paths = [], {}, []
    for path in json_paths:
        try:
            fields = annotation_files.read_json_fields(path)
            if labelme.is_labelme(fields):
                files.append(labelme.parse_labelme_file(path, fields))
            elif coco.is_coco(fields):
                coco_paths.append(path)
        except InpaintError as error:
            errors[path] = error
    label_paths = [path for path in text_paths if path.name not in yolo_names.NAME_LISTS]
    if files:
        annotations: Annotations = labelme.LabelMeAnnotations(root, files, errors, classes)
    elif _are_yolo_labels(label_paths, listing):
        annotations = yolo.YoloAnnotations(root, label_paths, classes)
    elif listing.images:
        return None
    elif coco_paths:
        example = min(coco_paths, key=lambda path: "instances" not in path.name)
        raise InpaintError(f"{root} is a directory. Pass the COCO file itself, such as {example}.")
    else:
        raise next(
            iter(errors.values()), InpaintError(f"{root} has no masks and no annotations. {_EXPORT_HINT}")
        )
    # The images whose labels are in an unreadable subdirectory would seem to have no objects. Beside the
    # images, that subdirectory is reported when they are listed.
    if listing.errors and not listing.images:
        raise InpaintError(listing.errors[0])
    return annotations


def _has_mask_images(image_paths: list[Path]) -> bool:
    """Whether an image has a `NAME_mask` file beside it, which takes precedence over annotations."""
    names = {(path.parent, name) for path in image_paths for name in (path.stem, path.name)}
    return any(
        (path.parent, match[1]) in names
        for path in image_paths
        if (match := re.fullmatch(r"(.+)_mask\d*", path.stem, re.IGNORECASE))
    )


def _are_yolo_labels(text_paths: list[Path], listing: Listing) -> bool:
    """Whether a file has a YOLO row, unlike captions and notes, or there is nothing but empty files."""
    from pgdg_inpaint.masks.annotations.annotation_files import read_lines
    from pgdg_inpaint.masks.annotations.yolo_rows import is_row

    has_text = False
    for path in text_paths:
        with suppress(InpaintError):
            lines = [line for line in read_lines(path) if line]
            if any(map(is_row, lines[:10])):
                return True
            has_text |= bool(lines)
    return bool(text_paths) and not has_text and not listing.images
