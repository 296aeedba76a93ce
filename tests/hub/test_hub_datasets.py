"""Hub datasets, through the real libraries. Each image's color encodes its ID."""

import io
import shutil
import tarfile
import zipfile
from collections import Counter
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError

FIXTURES = Path(__file__).parent / "fixtures"


def encode_image(image_id: int) -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (3, 2), (image_id // 256, image_id % 256, 0)).save(file, "PNG")
    return file.getvalue()


def read_image_ids(dataset, count: int | None = None) -> list[int]:
    pixels = (dataset.read(index)[0, 0] for index in range(count or len(dataset)))
    return [256 * int(pixel[0]) + int(pixel[1]) for pixel in pixels]


def serialize_table(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=100)
    return file.getvalue()


def encode_parquet(images: list[dict | None], labels: list[int], column: str = "image") -> bytes:
    features = datasets.Features({"label": datasets.ClassLabel(num_classes=365), column: datasets.Image()})
    return serialize_table(pa.table({"label": labels, column: images}, features.arrow_schema))


def encode_shard(image_ids, column: str = "image") -> bytes:
    images = [{"bytes": encode_image(image_id), "path": None} for image_id in image_ids]
    return encode_parquet(images, [image_id % 365 for image_id in image_ids], column)


def build_split_files(**splits) -> dict[str, bytes]:
    """The files and the card that `push_to_hub` writes."""
    card = "".join(f"  - split: {split}\n    path: data/{split}-*\n" for split in splits)
    files = {"README.md": f"---\nconfigs:\n- config_name: default\n  data_files:\n{card}---\n".encode()}
    for split, groups in splits.items():
        for index, image_ids in enumerate(groups):
            files[f"data/{split}-{index:05d}-of-{len(groups):05d}.parquet"] = encode_shard(image_ids)
    return files


def test_celeba_hq_splits_27000_to_3000_and_downloads_only_required_shards(hub, client):
    files = build_split_files(
        train=[range(14_000), range(14_000, 28_000)], validation=[range(28_000, 30_000)]
    )
    repository = hub.add_repository("dataset", "korexyz/celeba-hq-256x256", files, license="cc-by-nc-4.0")

    validation, lines = client.open_dataset("celeba-hq", "all")
    assert sorted(hub.downloads) == [
        "data/train-00000-of-00002.parquet",
        "data/validation-00000-of-00001.parquet",
    ]
    assert lines[0].startswith(f"Downloading {sum(len(files[name]) for name in hub.downloads) / 1000:.1f} kB")
    assert "non-commercial" in lines[1] and "cc-by-nc-4.0" in lines[1]
    assert sorted(read_image_ids(validation)) == [*range(1000), *range(28_000, 30_000)]
    assert (validation.info.name, validation.info.revision) == ("celeba-hq", repository.refs["main"])

    train, _ = client.open_dataset("celeba-hq", "train")
    assert len(train) == 27_000
    assert read_image_ids(train, 2) == [1000, 1001]
    assert client.open_dataset("celeba-hq", "validation")[0].info == validation.info


def test_places2_validation_has_10000_unique_class_balanced_images(hub, client):
    overlapping_shards = [range(6000), range(6000), range(6000, 365 * 29)]
    hub.add_repository(
        "dataset", "dpdl-benchmark/Places365-Validation", build_split_files(train=overlapping_shards)
    )
    hub.add_repository(
        "dataset", "ljnlonoljpiljm/places365-256px", build_split_files(train=[[20_000, 5], [20_001]])
    )

    validation, _ = client.open_dataset("places2", "all")
    assert all(name.endswith("of-00003.parquet") for name in hub.downloads)
    image_ids = read_image_ids(validation)
    assert len(set(image_ids)) == len(image_ids) == 10_000
    assert set(Counter(image_id % 365 for image_id in image_ids).values()) == {27, 28}
    assert len({image_id % 365 for image_id in image_ids[:365]}) == 365
    assert len({validation.get_name(index) for index in range(len(validation))}) == 10_000

    assert read_image_ids(client.open_dataset("places2", "train")[0]) == [20_000, 20_001]


def test_repository_override_logs_smaller_validation_split(hub, client):
    hub.add_repository("dataset", "me/few-faces", build_split_files(train=[range(10)], validation=[[10, 11]]))
    validation, lines = client.open_dataset("celeba-hq", "all", **{"celeba-hq": "me/few-faces"})
    assert len(validation) == 7
    assert "not the paper's 3,000" in lines[-1]
    with pytest.raises(InpaintError, match="celeba is not a key of repositories"):
        client.open_dataset("celeba-hq", "all", celeba="me/few-faces")


def test_interrupted_download_resumes_at_same_commit_and_opens_offline(hub, client):
    repository = hub.add_repository(
        "dataset", "me/cut", build_split_files(train=[[1, 2], [3, 4]], test=[[5]])
    )
    first_commit = repository.refs["main"]
    hub.interrupted_files = {"data/train-00001-of-00002.parquet"}
    with pytest.raises(InpaintError, match=r"cannot be reached.*same command again"):
        client.open_dataset("me/cut", "train")

    hub.reset()
    repository.add_commit(build_split_files(train=[[6], [7]], test=[[8]]))
    train, _ = client.open_dataset("me/cut", "train")
    assert hub.downloads == ["data/train-00001-of-00002.parquet"]
    assert (read_image_ids(train), train.info.revision) == ([1, 2, 3, 4], first_commit)

    hub.reset()
    assert read_image_ids(client.open_dataset("me/cut", "validation")[0]) == [5]
    assert client.open_dataset("me/cut", "train")[1] == []
    assert hub.request_count == 0
    assert not list(client.home.rglob("*.parquet")), "each image is stored once"
    assert read_image_ids(client.open_dataset("me/cut@main", "train")[0]) == [6, 7]


def test_cache_of_5b5332e_opens_offline_without_download(hub, client):
    """The cache has the keys `licence` and `parts`, and the index field `pack`."""
    shutil.unpack_archive(FIXTURES / "dataset_cache_of_5b5332e.tar.xz", client.home, filter="data")
    hub.is_offline = True
    train, lines = client.open_dataset("me/cached", "train")
    validation, _ = client.open_dataset("me/cached", "validation")
    assert (read_image_ids(train), read_image_ids(validation)) == ([1, 2, 3, 4], [5])
    assert (train.get_name(3), train.info.pictures_hash) == ("00001-000001", "ff433f1dc0894e96")
    assert (hub.request_count, lines) == (0, [])


def test_offline_error_suggests_data_directory(hub, client):
    hub.is_offline = True
    with pytest.raises(InpaintError, match="--data DIRECTORY"):
        client.open_dataset("me/never-seen", "train")


def test_single_split_dataset_keeps_duplicates_in_same_split(hub, client):
    hub.add_repository(
        "dataset", "me/one", {"all [1].parquet": encode_shard([*range(100)] * 2, column="input")}
    )
    train, validation = (
        set(read_image_ids(client.open_dataset("me/one", split)[0])) for split in ("train", "all")
    )
    assert 1 <= len(validation) <= 15
    assert train == set(range(100)) - validation


def test_open_dataset_reads_image_files_zip_and_webdataset(hub, client):
    files = {
        "train/a/1.png": encode_image(1),
        "train/b/2.png": encode_image(2),
        "validation/a/3.png": encode_image(3),
    }
    hub.add_repository(
        "dataset", "me/loose", {**files, "train/metadata.csv": b"file_name,text\na/1.png,one\n"}
    )
    assert read_image_ids(client.open_dataset("me/loose", "train")[0]) == [1, 2]
    assert read_image_ids(client.open_dataset("me/loose", "all")[0]) == [3]

    zip_buffer, tar_buffer = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zip_buffer, "w") as zip_file, tarfile.open(fileobj=tar_buffer, mode="w") as tar_file:
        for image_id in range(6):
            zip_file.writestr(f"{image_id}.png", encode_image(image_id))
            member = tarfile.TarInfo(f"{image_id}.png")
            member.size = len(encode_image(image_id))
            tar_file.addfile(member, io.BytesIO(encode_image(image_id)))
        zip_file.writestr("notes.txt", "not an image")
    hub.add_repository("dataset", "me/zip", {"images.zip": zip_buffer.getvalue()})
    hub.add_repository("dataset", "me/tar", {"images.tar": tar_buffer.getvalue()})
    for name in ("me/zip", "me/tar"):
        image_ids = [
            image_id
            for split in ("train", "all")
            for image_id in read_image_ids(client.open_dataset(name, split)[0])
        ]
        assert sorted(image_ids) == [*range(6)]


def test_open_dataset_reads_parquet_without_image_feature(hub, client):
    table = pa.table({"input": [{"bytes": encode_image(7), "path": "7.png"}]})
    hub.add_repository("dataset", "me/plain", {"test.parquet": serialize_table(table)})
    assert read_image_ids(client.open_dataset("me/plain", "all")[0]) == [7]


def test_dataset_with_several_configs_requires_config_name(hub, client):
    card = "".join(f"- config_name: {name}\n  data_files: {name}.parquet\n" for name in ("day", "night"))
    files = {"day.parquet": encode_shard([1, 2]), "night.parquet": encode_shard([3, 4])}
    hub.add_repository(
        "dataset", "me/configs", {**files, "README.md": f"---\nconfigs:\n{card}---\n".encode()}
    )
    with pytest.raises(InpaintError, match=r"\(day, night\).*me/configs:day"):
        client.open_dataset("me/configs", "train")
    assert read_image_ids(client.open_dataset("me/configs:night", "train")[0]) in ([3], [4])


def test_unreadable_row_raises_and_its_local_path_is_not_read(hub, client, tmp_path):
    (tmp_path / "mine.png").write_bytes(encode_image(9))
    rows = [{"bytes": encode_image(1)}, {"bytes": b"broken"}, {"path": str(tmp_path / "mine.png")}, None]
    hub.add_repository(
        "dataset",
        "me/rows",
        {"train.parquet": encode_parquet(rows, [0] * 4), "test.parquet": encode_shard([2])},
    )
    train, _ = client.open_dataset("me/rows", "train")
    assert read_image_ids(train, 1) == [1]
    for index in (1, 2, 3):
        with pytest.raises(InpaintError, match=f"{train.get_name(index)} of me/rows"):
            train.read(index)


@pytest.mark.parametrize(
    ("name", "files", "options", "message"),
    [
        ("me/missing", None, {}, "is not on the Hub, or is private"),
        ("me/private", {"1.png": encode_image(1)}, {"private": True}, "is not on the Hub, or is private"),
        ("me/gated", {"1.png": encode_image(1)}, {"gated": True}, "is gated"),
        ("me/old@v9", {"1.png": encode_image(1)}, {}, "has no revision v9"),
        ("me/empty", {"README.md": b"Nothing yet"}, {}, "is not an image dataset"),
        ("me/script", {"script.py": b"raise SystemExit"}, {}, "is not an image dataset"),
        ("me/csv", {"train.csv": b"a,b\n1,2\n"}, {}, "contains csv files"),
        (
            "me/text",
            {"train.parquet": serialize_table(pa.table({"text": ["hello"]}))},
            {},
            r"none of its columns \(text\)",
        ),
        (
            "me/corrupt",
            {"train.parquet": encode_shard([1])[:-20]},
            {},
            "train.parquet of me/corrupt cannot be used",
        ),
        ("me/only-test", {"test.parquet": encode_shard([1])}, {}, "no images to train on"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("me/") else "",
)
def test_unusable_repository_raises_single_line_error(hub, client, name, files, options, message):
    if files is not None:
        hub.add_repository("dataset", name.partition("@")[0], files, **options)
    with pytest.raises(InpaintError, match=message) as exception_info:
        client.open_dataset(name, "train")
    assert "\n" not in str(exception_info.value)


def test_failed_xet_download_resumes_with_same_command(hub, client):
    hub.add_repository("dataset", "me/xet", build_split_files(train=[[1, 2]], test=[[3]]), xet=True)
    hub.xet_status = 500
    with pytest.raises(InpaintError, match=r"me/xet.*same command again"):
        client.open_dataset("me/xet", "train")
    hub.xet_status = 200
    assert read_image_ids(client.open_dataset("me/xet", "train")[0]) == [1, 2]


def test_revision_selects_hub_despite_local_directory(hub, client):
    (directory := client.home / "local" / "shadowed").mkdir(parents=True)
    (directory / "9.png").write_bytes(encode_image(9))
    hub.add_repository("dataset", "local/shadowed", build_split_files(train=[[1, 2]], test=[[3]]))
    assert read_image_ids(client.open_dataset("local/shadowed@main", "train")[0]) == [1, 2]
    assert read_image_ids(client.open_dataset("local/shadowed", "all")[0]) == [9]


@pytest.mark.parametrize("access", ["forbidden", "private"])
def test_error_for_built_in_dataset_does_not_blame_repository_name(hub, client, access):
    hub.add_repository("dataset", f"me/{access}-faces", {}, **{access: True})
    with pytest.raises(InpaintError, match=r"celeba-hq \(repository me/.*--data DIRECTORY") as exception_info:
        client.open_dataset("celeba-hq", "train", **{"celeba-hq": f"me/{access}-faces"})
    assert "Check the name" not in str(exception_info.value)
