import pickle
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.loading import SAMPLE_DIRECTORY, is_hub_dataset, open_dataset
from pgdg_inpaint.datasets.validation_split import compute_key, select_validation_keys


def write_images(directory, *files):
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 4), (200, 100, 0)).save(directory / file)


def list_names(directory, split, **options):
    dataset = open_dataset(str(directory), split, **options)
    return [dataset.get_name(index) for index in range(len(dataset))]


def test_directory_dataset_reads_nested_mixed_formats_and_pickles(tmp_path):
    write_images(tmp_path, "a.png", "b/c.JPG", "b/d/é.webp", "val/f.tiff")
    (tmp_path / "notes.txt").write_text("not an image")
    assert list_names(tmp_path, "all") == ["a.png", "b/c.JPG", "b/d/é.webp", "val/f.tiff"]
    dataset = pickle.loads(pickle.dumps(open_dataset(str(tmp_path), "all")))
    for index in range(4):
        np.testing.assert_allclose(dataset.read(index), np.full((4, 6, 3), (200, 100, 0)), atol=4)


@pytest.mark.parametrize(
    ("train", "validation", "unused"),
    [
        (["train/a.png"], ["val/b.png"], ["test/c.png", "masks/d.png"]),
        (["a.png", "trips/b.png"], ["Validation/c.png"], []),
        (
            ["data_256/t/train_station/1.jpg", "data_256/v/valley/1.jpg"],
            ["val_256/1.jpg"],
            ["test_256/1.jpg"],
        ),
        (["places365_standard/train/valley/1.jpg"], ["places365_standard/val/valley/2.jpg"], []),
        (["celeba_hq/train/male/1.jpg"], ["celeba_hq/val/female/2.jpg"], []),
    ],
)
def test_split_follows_train_and_val_directories(tmp_path, train, validation, unused):
    write_images(tmp_path, *train, *validation, *unused)
    lines = []
    assert list_names(tmp_path, "train", log=lines.append) == train
    assert list_names(tmp_path, "validation") == validation
    assert [line.split()[2] for line in lines] == ([str(len(unused))] if unused else [])


def test_train_directory_without_val_or_test_is_treated_as_class(tmp_path):
    write_images(tmp_path, "car/1.png", "car/2.png", "train/1.png", "train/2.png")
    assert len(list_names(tmp_path, "train") + list_names(tmp_path, "validation")) == 4
    write_images(tmp_path, "test/1.png")
    assert sorted(list_names(tmp_path, "train") + list_names(tmp_path, "validation")) == [
        "train/1.png",
        "train/2.png",
    ]


def test_celeba_hq_segmentation_maps_are_excluded(tmp_path):
    write_images(
        tmp_path, "CelebAMask-HQ/CelebA-HQ-img/0.jpg", "CelebAMask-HQ/CelebAMask-HQ-mask-anno/0/0_hair.png"
    )
    assert list_names(tmp_path, "all") == ["CelebAMask-HQ/CelebA-HQ-img/0.jpg"]


def test_split_is_stable_when_images_are_added(tmp_path):
    write_images(tmp_path, *(f"{index}.png" for index in range(100)))
    train, validation = set(list_names(tmp_path, "train")), set(list_names(tmp_path, "validation"))
    assert 1 <= len(validation) <= 15 and len(train | validation) == len(train) + len(validation) == 100
    write_images(tmp_path, *(f"{index}.jpg" for index in range(150)))
    assert train < set(list_names(tmp_path, "train"))
    assert validation | {name.replace("png", "jpg") for name in validation} <= set(
        list_names(tmp_path, "validation")
    )


def test_select_validation_keys_never_moves_training_key_to_validation():
    keys = np.array([compute_key(str(index).encode()) for index in range(30_000)], np.uint64)
    previous_validation = select_validation_keys(keys[:2])
    for count in (3, 5, 20, 100, 5000, 30_000):
        validation = select_validation_keys(keys[:count])
        assert 1 <= validation.sum() < count
        assert not (validation[: len(previous_validation)] & ~previous_validation).any()
        previous_validation = validation
    assert previous_validation.sum() == 1000


def test_single_image_directory_has_empty_validation_split(tmp_path):
    write_images(tmp_path, "a.png")
    assert (list_names(tmp_path, "train"), list_names(tmp_path, "validation")) == (["a.png"], [])


def test_dataset_info_depends_on_files_not_location(tmp_path):
    write_images(tmp_path, "first/images/a.png", "second/images/a.png")
    first, second = (str(tmp_path / parent / "images") for parent in ("first", "second"))
    assert open_dataset(first, "all").info == open_dataset(second, "all").info
    Image.effect_noise((9, 9), 50).save(f"{second}/a.png")
    assert open_dataset(first, "all").info != open_dataset(second, "all").info


def test_read_error_names_unreadable_image(tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"not a JPEG")
    with pytest.raises(InpaintError, match=r"broken\.jpg"):
        open_dataset(str(tmp_path), "all").read(0)


def test_directory_without_training_images_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path, "only/val/a.png")
    (tmp_path / "empty").mkdir()
    assert (
        not is_hub_dataset("only/typo") and is_hub_dataset("owner/name") and is_hub_dataset("only/name@main")
    )
    expected_messages = {
        "empty": "no images",
        "only": "only validation",
        "only/typo": "not a directory",
        "": "not a directory",
    }
    for data, message in expected_messages.items():
        with pytest.raises(InpaintError, match=message):
            open_dataset(data, "train")


def test_sample_images_are_credited_and_at_least_256_px():
    dataset = open_dataset("sample", "all")
    credits = (SAMPLE_DIRECTORY / "CREDITS.md").read_text()
    for index in range(len(dataset)):
        assert f"`{dataset.get_name(index)}`" in credits
        assert min(dataset.read(index).shape[:2]) >= 256
    assert len(list_names("sample", "train")) + len(list_names("sample", "validation")) == len(dataset) == 12


def test_open_directory_imports_neither_torch_nor_huggingface_hub():
    code = (
        "import sys; from pgdg_inpaint.datasets.loading import open_dataset;"
        "import pgdg_inpaint.checkpoints.resolution;"
        "open_dataset('sample', 'all').read(0); print({'torch', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
