"""Image discovery and atomic writes."""

import os

import pytest

from pgdg_inpaint.core.filesystem import atomic_write
from pgdg_inpaint.image_io import find_images


def test_find_images_sorts_and_skips_hidden_and_other_files(tmp_path):
    expected_names = ["a.JPG", "b/c.heic", "b/d.png", "e.webp"]
    for name in [*expected_names, ".hidden.jpg", ".git/x.png", "notes.txt", "png", "__MACOSX/a.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / name for name in expected_names]


def test_atomic_write_preserves_existing_file_on_failure(tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary_path:
        temporary_path.write_bytes(b"ne")
        raise KeyboardInterrupt
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_atomic_write_preserves_permissions(tmp_path, mode):
    path = tmp_path / "a.png"
    path.touch()
    path.chmod(mode)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(b"new")
        assert temporary_path.stat().st_mode & 0o077 == 0
    assert (path.stat().st_mode & 0o777, path.read_bytes()) == (mode, b"new")


def test_find_images_warns_about_fifo_and_link_loop(tmp_path, caplog):
    (tmp_path / "a.png").touch()
    os.mkfifo(tmp_path / "fifo.png")
    (tmp_path / "loop.png").symlink_to("loop.png")
    assert find_images(tmp_path) == [tmp_path / "a.png"]
    assert "fifo.png" in caplog.text and "loop.png" in caplog.text
