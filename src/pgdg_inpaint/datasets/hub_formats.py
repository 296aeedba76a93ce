"""Extracts encoded images from the files of a Hub dataset."""

import glob
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pgdg_inpaint.datasets.shards import EncodedImage
from pgdg_inpaint.image_io.formats import FORMATS_BY_SUFFIX


def iter_encoded_images(path: Path, file_format: str) -> Iterator[EncodedImage]:
    """Each image's bytes and class label, in file order. Raises ValueError if the file has no images."""
    if file_format != "imagefolder":
        yield from _iter_rows(path, file_format)
    elif path.suffix == ".zip":
        yield from _iter_zip_members(path)
    else:
        yield EncodedImage(path.read_bytes(), path.parent.name)


def _iter_rows(path: Path, file_format: str) -> Iterator[EncodedImage]:
    import datasets

    # Streamed, so that `datasets` writes no second copy.
    rows = datasets.load_dataset(
        file_format,
        data_files=glob.escape(str(path)),
        split="train",
        streaming=True,
        cache_dir=str(path.parent),
    )
    features = rows.features or {}
    # Parquet from other tools has the fields of an `Image` feature, but not its type.
    image_column = next(
        (
            column
            for column, feature in features.items()
            if isinstance(feature, datasets.Image) or (isinstance(feature, dict) and "bytes" in feature)
        ),
        None,
    )
    if image_column is None:
        raise ValueError(f"none of its columns ({', '.join(features)}) contains images")
    class_columns = (
        column for column, feature in features.items() if isinstance(feature, datasets.ClassLabel)
    )
    label_column = next(class_columns, "label")
    for row in rows.decode(False):
        # A row may have a path and no bytes. That path is on the author's machine, so it is never opened.
        yield EncodedImage((row[image_column] or {}).get("bytes") or b"", str(row.get(label_column)))


def _iter_zip_members(path: Path) -> Iterator[EncodedImage]:
    with zipfile.ZipFile(path) as archive:
        for member in sorted(archive.namelist()):
            member_path = PurePosixPath(member)
            if member_path.suffix.lower() in FORMATS_BY_SUFFIX and not member_path.name.startswith("."):
                yield EncodedImage(archive.read(member), member_path.parent.name)
