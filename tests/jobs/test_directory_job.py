"""`fill` on a directory: pairing, failures and resuming."""

import errno
import hashlib
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
from image_io.helpers import (
    FILL_COLOR,
    build_orientation_exif,
    create_box_mask,
    create_scene,
    read_oriented,
    write_image,
)
from image_io.metadata_builders import build_exif
from PIL import Image

from pgdg_inpaint.core.filesystem import TEMPORARY_PREFIX
from pgdg_inpaint.jobs.journal import JOURNAL_FILE_NAME, open_journal

MASK = create_box_mask()
FLIPPED_MASK = MASK[::-1, ::-1].copy()
OUTPUT_DIRECTORY = Path("images_filled")
INPUT_DIRECTORIES = ("images", "masks")
BOX_ARGUMENTS = ("--box", "1,1,5,5")


def write_images(*names):
    return [write_image(Path("images", name), create_scene()) for name in names]


def write_masks(*names, mask=MASK, directory="masks"):
    return [write_image(Path(directory, name), mask * np.uint8(255)) for name in names]


def list_output_names(directory=OUTPUT_DIRECTORY):
    files = (path for path in directory.rglob("[!.]*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in files)


def read_inpainted_mask(name):
    return (read_oriented(OUTPUT_DIRECTORY / name) == FILL_COLOR).all(axis=2)


@pytest.fixture
def three_images(run_fill):
    write_images("a.png", "b.png", "sub/c.png")
    write_masks("a.png", "b.png", "sub/c.png")


def test_pairing_matches_relative_path_variants(run_fill):
    names = ["a.JPG", "b.png", "café.png", "d.v2.png", "same.jpg", "same.png", "sub/a.png"]
    write_images(*names, ".hidden.png")
    Path("images/notes.txt").touch()
    write_masks("a.PNG", "b_mask.bmp", "cafe\u0301.png", "D.v2_mask001.png", "same.png", "unused.png")
    write_masks("sub/a.tif", mask=FLIPPED_MASK)
    result = run_fill(*INPUT_DIRECTORIES)
    assert (result.exit_code, result.stdout, list_output_names()) == (0, "7 filled: images_filled\n", names)
    np.testing.assert_array_equal(read_inpainted_mask("sub/a.png"), FLIPPED_MASK)


@pytest.mark.parametrize("arguments", [BOX_ARGUMENTS, ["masks/a.png"], ["masks"]])
def test_default_outputs_beside_their_image_are_skipped(run_fill, arguments):
    names = ["a.jpg", "glass_filled.png", "sub/a_filled.png"]
    output_names = ["a_filled.png", "a_filled_2.jpg", "a_filled_filled.png", "a_mask_2.png"]
    write_images(*names, *output_names)
    write_masks("a.png", *names[1:])
    result = run_fill("images", *arguments)
    assert (result.exit_code, result.stdout) == (0, "3 filled, 4 skipped: images_filled\n")
    assert list_output_names() == names


def test_default_output_with_its_own_mask_is_filled(run_fill):
    names = ["a.png", "a_filled.png"]
    write_images(*names)
    write_masks(*names)
    run_fill(*INPUT_DIRECTORIES)
    assert list_output_names() == names


@pytest.mark.parametrize("arguments", [["images"], ["images", "images"]])
def test_pairing_finds_numbered_masks_in_image_directory(run_fill, arguments):
    write_images("a.png", "b.png", "ski_mask.png")
    write_masks("a_mask.png", "b_mask001.png", "ski_mask_mask.png", directory="images")
    write_masks("b_mask002.png", mask=FLIPPED_MASK, directory="images")
    assert run_fill(*arguments).exit_code == 0
    assert list_output_names() == ["a.png", "b_mask001.png", "b_mask002.png", "ski_mask.png"]
    np.testing.assert_array_equal(read_inpainted_mask("b_mask002.png"), FLIPPED_MASK)


def test_nested_mask_directory_is_not_inpainted(run_fill):
    write_images("a.png")
    write_masks("a.png", directory="images/masks")
    assert (run_fill("images", "images/masks").exit_code, list_output_names()) == (0, ["a.png"])


def test_pairing_distinguishes_same_stem(run_fill):
    write_images("same.bmp", "same.png")
    write_masks("same.bmp")
    write_masks("same.png", mask=FLIPPED_MASK)
    run_fill(*INPUT_DIRECTORIES)
    np.testing.assert_array_equal(
        [read_inpainted_mask("same.bmp"), read_inpainted_mask("same.png")], [MASK, FLIPPED_MASK]
    )


def test_pairing_rejects_ambiguous_masks(run_fill):
    write_images("a.jpg")
    write_masks("a.png", "a_mask.png")
    result = run_fill(*INPUT_DIRECTORIES)
    assert result.exit_code == 1 and "a.png and a_mask.png" in result.stderr


def test_shared_mask_applies_to_every_image(run_fill):
    write_images("a.png")
    write_image(Path("images/large.png"), create_scene(192, 128))
    assert run_fill("images", *write_masks("stamp.png", directory="images")).exit_code == 0
    assert list_output_names() == ["a.png", "large.png"]
    assert read_inpainted_mask("large.png").sum() == pytest.approx(4 * MASK.sum(), abs=8)


def test_box_selects_same_corner_for_every_size_and_orientation(run_fill):
    for orientation in range(1, 9):
        write_image(
            Path(f"images/{orientation}.png"),
            create_scene(20 * orientation, 40),
            exif=build_orientation_exif(orientation),
        )
    assert run_fill("images", "--box", "-25%,-10,25%,10").exit_code == 0
    for name in list_output_names():
        mask = read_inpainted_mask(name)
        assert mask[-10:, -mask.shape[1] // 4 :].all() and mask.sum() == 10 * mask.shape[1] // 4


def test_image_with_empty_mask_is_copied_and_counted(run_fill):
    (image_path,) = write_images("a.jpg")
    write_masks("a.png", mask=MASK & False)
    for is_touched in (False, False, True):
        if is_touched:
            image_path.touch()
        result = run_fill(*INPUT_DIRECTORIES)
        assert result.exit_code == 0 and "1 copied" in result.stdout
        assert f"Copied: {image_path} " in result.stderr
    assert (OUTPUT_DIRECTORY / "a.jpg").read_bytes() == image_path.read_bytes()


def test_failures_are_reported_and_other_jobs_complete(run_fill, three_images):
    write_images("unpaired.png", "inverted.png")
    write_masks("broken.png")
    write_masks("inverted.png", mask=~MASK)
    Path("images/broken.png").write_bytes(Path("images/a.png").read_bytes()[:500])
    Path("images/camera.CR2").write_bytes(b"raw")
    result = run_fill(*INPUT_DIRECTORIES)
    assert (result.exit_code, list_output_names()) == (1, ["a.png", "b.png", "sub/c.png"])
    assert "3 filled, 4 failed" in result.stdout
    for name, expected_text in {
        "unpaired": "no mask",
        "broken": "truncated",
        "inverted": "--hole",
        "camera": "RAW",
    }.items():
        assert any(name in line and expected_text in line for line in result.stderr.splitlines())


def test_progress_without_terminal_prints_plain_lines(run_fill, three_images):
    stderr = run_fill(*INPUT_DIRECTORIES).stderr
    assert "Filling 3/3, 0:00:00 left\n" in stderr and "\x1b" not in stderr and "\r" not in stderr


def test_directory_jobs_run_concurrently(run_fill, fake_inpainter):
    write_images("a.png", "b.png")
    fake_inpainter.before_call = threading.Barrier(2, timeout=10).wait
    assert run_fill("images", "--box", "1,1,5,5").exit_code == 0


def test_rerun_processes_only_changed_jobs(run_fill, fake_inpainter, three_images):
    assert [
        run_fill(*INPUT_DIRECTORIES).call_count,
        run_fill(*INPUT_DIRECTORIES).call_count,
        run_fill(*INPUT_DIRECTORIES, "--overwrite").call_count,
    ] == [3, 0, 0]
    Path("images/a.png").touch()
    shutil.copytree(OUTPUT_DIRECTORY, "moved", copy_function=shutil.copy)
    assert [
        run_fill(*INPUT_DIRECTORIES).call_count,
        run_fill(*INPUT_DIRECTORIES, "-o", "moved").call_count,
    ] == [0, 0]
    write_image(Path("images/a.png"), create_scene() // 2)
    assert run_fill(*INPUT_DIRECTORIES).call_count == 1
    write_masks("b.png", mask=FLIPPED_MASK)
    assert run_fill(*INPUT_DIRECTORIES).call_count == 1
    np.testing.assert_array_equal(read_inpainted_mask("b.png"), FLIPPED_MASK)
    (OUTPUT_DIRECTORY / "a.png").unlink()
    assert run_fill(*INPUT_DIRECTORIES).call_count == 1
    fake_inpainter.fingerprint = "retrained"
    assert [
        run_fill(*INPUT_DIRECTORIES).call_count,
        run_fill(*INPUT_DIRECTORIES, "--grow", 1).call_count,
        run_fill(*INPUT_DIRECTORIES).call_count,
    ] == [3, 3, 3]


def test_preview_replaces_previews_but_not_inpainted_outputs(run_fill, three_images):
    run_fill(*INPUT_DIRECTORIES)
    assert run_fill(*INPUT_DIRECTORIES, "--preview", "-o", OUTPUT_DIRECTORY).exit_code == 1
    np.testing.assert_array_equal(read_inpainted_mask("a.png"), MASK)
    run_fill(*INPUT_DIRECTORIES, "--preview")
    assert run_fill(*INPUT_DIRECTORIES, "--preview", "--grow", "2").stdout == "3 previewed: images_preview\n"


def test_fill_replaces_preview_outputs(run_fill, three_images):
    assert run_fill(*INPUT_DIRECTORIES, "--preview").stdout == "3 previewed: images_preview\n"
    assert run_fill(*INPUT_DIRECTORIES, "-o", "images_preview").call_count == 3


def test_untracked_and_modified_outputs_require_overwrite(run_fill, three_images):
    write_image(OUTPUT_DIRECTORY / "a.png", create_scene(seed=2))
    assert "a.png was not written by" in run_fill(*INPUT_DIRECTORIES).stderr
    write_image(OUTPUT_DIRECTORY / "b.png", create_scene(seed=3))
    result = run_fill(*INPUT_DIRECTORIES, "--seed", 1)
    assert (result.exit_code, result.call_count) == (1, 1) and "b.png was edited" in result.stderr
    np.testing.assert_array_equal(
        [read_oriented(OUTPUT_DIRECTORY / "a.png"), read_oriented(OUTPUT_DIRECTORY / "b.png")],
        [create_scene(seed=2), create_scene(seed=3)],
    )
    result = run_fill(*INPUT_DIRECTORIES, "--seed", 1, "--overwrite")
    assert (result.exit_code, result.call_count) == (0, 2)


@pytest.fixture
def default_sigint():
    """A shell's background job inherits an ignored SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("default_sigint")
def test_rerun_after_sigint_completes_remaining_jobs(run_fill, fake_inpainter):
    write_images(*(f"{number:02}.png" for number in range(30)))
    first_call_lock = threading.Lock()
    fake_inpainter.before_call = lambda: (
        first_call_lock.acquire(blocking=False) and os.kill(os.getpid(), signal.SIGINT)
    )
    interrupted = run_fill("images", "--box", "1,1,5,5")
    finished_count = len(list_output_names())
    assert interrupted.exit_code == 130 and "Traceback" not in interrupted.stderr and finished_count < 30
    assert run_fill("images", "--box", "1,1,5,5").call_count == 30 - finished_count


def test_rerun_after_full_disk_completes_remaining_jobs(run_fill, three_images, monkeypatch):
    write_bytes = Path.write_bytes

    def write_until_full(path, data):
        if path.parent.name != "sub":
            return write_bytes(path, data)
        write_bytes(path, data[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        result = run_fill(*INPUT_DIRECTORIES)
    assert (
        result.exit_code == 1
        and "No space left" in result.stderr
        and not list((OUTPUT_DIRECTORY / "sub").iterdir())
    )
    assert (run_fill(*INPUT_DIRECTORIES).call_count, len(list_output_names())) == (1, 3)


def test_rerun_after_kill_during_write_completes_remaining_jobs(run_fill, three_images):
    run_fill(*INPUT_DIRECTORIES)
    previous_bytes = (OUTPUT_DIRECTORY / "a.png").read_bytes()
    write_masks("a.png", mask=FLIPPED_MASK)
    run_fill(*INPUT_DIRECTORIES)
    # Simulate kills between a.png's record and its rename, during a record, and during a temporary file.
    (OUTPUT_DIRECTORY / "a.png").write_bytes(previous_bytes)
    with (OUTPUT_DIRECTORY / JOURNAL_FILE_NAME).open("ab") as journal:
        journal.write(b'\n["b.png", "12')
    (OUTPUT_DIRECTORY / "sub" / f"{TEMPORARY_PREFIX}1.png").touch()
    result = run_fill(*INPUT_DIRECTORIES)
    assert (result.exit_code, result.call_count, run_fill(*INPUT_DIRECTORIES).call_count) == (0, 1, 0)
    assert [path.name for path in (OUTPUT_DIRECTORY / "sub").iterdir()] == ["c.png"]


def test_nested_output_directory_is_not_read_as_input(run_fill):
    write_images("a.png")
    for output in ("images/out", "images/out", "images/again"):
        assert run_fill("images", "--box", "1,1,5,5", "-o", output).exit_code == 0
        assert list_output_names(Path(output)) == ["a.png"]


@pytest.mark.parametrize("output", ["images", "masks", "images/sub", ".", "new/../images"])
def test_overwrite_never_replaces_input(run_fill, output):
    files = write_images("a.png", "sub/a.png", "images/a.png") + write_masks(
        "a.png", "sub/a.png", "images/a.png"
    )
    expected_contents = [file.read_bytes() for file in files]
    assert run_fill(*INPUT_DIRECTORIES, "-o", output, "--overwrite").exit_code == 1
    assert [file.read_bytes() for file in files] == expected_contents


def test_locked_output_directory_rejects_second_run(run_fill, three_images):
    with open_journal(OUTPUT_DIRECTORY):
        assert "Another run" in run_fill(*INPUT_DIRECTORIES).stderr


def test_current_directory_input_writes_to_sibling_directory(run_fill, monkeypatch):
    write_images("a.png")
    monkeypatch.chdir("images")
    run_fill(".", "--box", "1,1,5,5")
    assert list_output_names(Path("..") / OUTPUT_DIRECTORY) == ["a.png"]


@pytest.mark.parametrize("options", [(), ("--seed", 1), ("--preview",)])
def test_second_input_directory_preserves_outputs(run_fill, options):
    write_image(Path("card_a/1.png"), create_scene())
    write_image(Path("card_b/1.png"), create_scene(seed=1))
    write_image(Path("card_b/2.png"), create_scene(seed=2))
    run_fill("card_a", *BOX_ARGUMENTS, "-o", OUTPUT_DIRECTORY)
    expected = (OUTPUT_DIRECTORY / "1.png").read_bytes()
    result = run_fill("card_b", *BOX_ARGUMENTS, "-o", OUTPUT_DIRECTORY, *options)
    assert result.exit_code == 1 and "--overwrite" in result.stderr
    assert (OUTPUT_DIRECTORY / "1.png").read_bytes() == expected and list_output_names() == ["1.png", "2.png"]
    assert run_fill("card_b", *BOX_ARGUMENTS, "-o", OUTPUT_DIRECTORY, *options, "--overwrite").exit_code == 0
    assert run_fill("card_a", *BOX_ARGUMENTS, "-o", OUTPUT_DIRECTORY).exit_code == 1


@pytest.mark.parametrize(("second_year", "expected_code"), [(2020, 0), (2021, 1)])
def test_different_capture_time_at_same_path_preserves_output(run_fill, second_year, expected_code):
    for seed, year in enumerate((2020, second_year)):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[36867] = f"{year}:01:01 12:00:00"
        write_image(Path("images/1.jpg"), create_scene(seed=seed), exif=exif.tobytes())
        result = run_fill("images", *BOX_ARGUMENTS)
    assert (result.exit_code, result.call_count) == (expected_code, 1 - expected_code)


@pytest.mark.parametrize(
    "capture_times",
    [("", ""), ("2020:01:01 10:00:00", ""), ("0000:00:00 00:00:00",) * 2, ("2000:01:01 00:00:00",) * 2],
)
def test_different_image_without_capture_time_requires_overwrite(run_fill, capture_times):
    outputs = []
    for seed, capture_time in enumerate(capture_times):
        exif = build_exif({36867: capture_time} if capture_time else {})
        write_image(Path("images/1.jpg"), create_scene(seed=seed), exif=exif)
        result = run_fill("images", *BOX_ARGUMENTS)
        outputs.append((OUTPUT_DIRECTORY / "1.jpg").read_bytes())
    assert (result.exit_code, result.call_count) == (1, 0) and outputs[0] == outputs[1]
    assert run_fill("images", *BOX_ARGUMENTS, "--overwrite").call_count == 1


def test_edited_image_replaces_its_output(run_fill):
    original, retouched = create_scene(), create_scene()
    retouched[20:32, 30:45] = 255
    for pixels, quality in ((original, 95), (original, 30), (original // 2 + 100, 95), (retouched, 95)):
        write_image(Path("images/1.jpg"), pixels, quality=quality)
        result = run_fill("images", *BOX_ARGUMENTS)
        assert (result.exit_code, result.call_count) == (0, 1)


def test_moved_input_directory_resumes(run_fill):
    write_images("a.png", "b.png")
    run_fill("images", *BOX_ARGUMENTS)
    shutil.copytree("images", "copy")
    Path("images").rename("moved")
    assert run_fill("moved", *BOX_ARGUMENTS, "-o", OUTPUT_DIRECTORY).stdout.startswith(
        "0 filled, 2 already up to date"
    )
    write_image(Path("moved/a.png"), create_scene() // 2)
    assert run_fill("moved", *BOX_ARGUMENTS, "-o", OUTPUT_DIRECTORY).call_count == 1
    # In the copy, only b.png still matches its recorded input.
    assert run_fill("copy", *BOX_ARGUMENTS, "-o", OUTPUT_DIRECTORY, "--seed", 1).stdout.startswith(
        "1 filled, 1 failed"
    )


@pytest.fixture
def legacy_output(run_fill):
    """An output of images/a.png with `BOX_ARGUMENTS`, recorded as version 0.1.0 did."""

    def compute_digest(data):
        return hashlib.sha256(data).hexdigest()[:32]

    lengths = ", ".join(
        f"_Length(amount=Fraction({n}, 1), is_percentage=False, is_negative=False)" for n in (1, 1, 5, 5)
    )
    run_key = (
        f"(Settings(polarity=None, boxes=(Rectangle(text='1,1,5,5', lengths=({lengths})),), "
        "grow=0, network_only=False, preview=False, seed=0), 'flat')"
    )
    (image_path,), output = (
        write_images("a.png"),
        write_image(OUTPUT_DIRECTORY / "a.png", 255 - (255 - create_scene()) // 2),
    )
    digest = compute_digest(repr((run_key, [compute_digest(image_path.read_bytes())])).encode())
    record = ["a.png", "", digest, "", compute_digest(output.read_bytes()), False]
    (OUTPUT_DIRECTORY / JOURNAL_FILE_NAME).write_text("\n" + json.dumps(record))


def test_legacy_journal_resumes_and_is_upgraded(run_fill, legacy_output):
    assert run_fill("images", *BOX_ARGUMENTS).stdout.startswith("0 filled, 1 already up to date")
    write_image(Path("images/a.png"), create_scene(seed=1))
    assert run_fill("images", *BOX_ARGUMENTS).exit_code == 1
    write_image(Path("images/a.png"), create_scene() // 2)
    assert run_fill("images", *BOX_ARGUMENTS).call_count == 1


def test_legacy_journal_allows_only_same_input_to_replace_output(run_fill, legacy_output):
    write_image(Path("other/a.png"), create_scene(seed=1))
    assert run_fill("other", *BOX_ARGUMENTS, "-o", OUTPUT_DIRECTORY).exit_code == 1
    np.testing.assert_array_equal(
        read_oriented(OUTPUT_DIRECTORY / "a.png"), 255 - (255 - create_scene()) // 2
    )
    assert run_fill("images", *BOX_ARGUMENTS, "--seed", 1).call_count == 1


def test_unreadable_entries_are_reported_and_other_jobs_complete(run_fill, monkeypatch):
    write_images("a.png", "locked/b.png", "z/c.png")
    os.mkfifo("images/fifo.png")
    links = {"loop.png": "loop.png", "loop": "loop", "gone.png": "nowhere", "z/root": "..", "up": ".."}
    for name, target in links.items():
        Path("images", name).symlink_to(target)
    scandir = os.scandir

    def scandir_unless_locked(path):
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_unless_locked)
    result = run_fill("images", *BOX_ARGUMENTS)
    assert (result.exit_code, list_output_names()) == (1, ["a.png", "z/c.png"])
    assert result.stdout.startswith("2 filled, 1 skipped, 4 failed")
    assert all(f"images/{name} " in result.stderr for name in ("locked", "fifo.png", "loop.png", "gone.png"))


def test_summary_lists_every_skipped_image(run_fill):
    write_image(Path("new/output.png"), create_scene())
    write_images(
        "a.png", "a_mask.png", "trip/day/original.png", "current/first.png", "scan.jp2", "trip/bitmap.ppm"
    )
    write_image(Path("images/download"), create_scene(), format="JPEG")
    Path("images/notes.txt").write_text("BMW, blue, parked at the left")
    run_fill("new", *BOX_ARGUMENTS, "-o", "images/trip")
    result = run_fill("images", *BOX_ARGUMENTS, "-o", "images/current")
    actual = {line.split()[1] for line in result.stderr.splitlines() if line.startswith("Skipped:")}
    names = (
        "a_mask.png",
        "trip/day/original.png",
        "current/first.png",
        "scan.jp2",
        "trip/bitmap.ppm",
        "download",
    )
    assert actual == {f"images/{name}" for name in names}
    assert result.exit_code == 0 and result.stdout.startswith("1 filled, 6 skipped")


def test_directory_of_unsupported_images_reports_file_name(run_fill):
    write_images("scan.jp2")
    result = run_fill("images", *BOX_ARGUMENTS)
    assert result.exit_code == 1 and "scan.jp2 is in an unsupported format" in result.stderr


@pytest.mark.parametrize("image", ["images", "images/a.png"])
@pytest.mark.parametrize("failing_step", ["decode", "fill"])
@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        cv2.error("error: (-4:Insufficient memory) Failed to allocate 9 bytes\nin function"),
        Exception("[ONNXRuntimeError] : 6 : RUNTIME_EXCEPTION : Status Message: std::bad_alloc"),
        RuntimeError("can't start new thread"),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
    ],
)
def test_allocation_failure_prints_one_line(
    run_fill, fake_inpainter, monkeypatch, image, failing_step, error
):
    def raise_error(*_):
        raise error

    write_images("a.png")
    if failing_step == "decode":
        monkeypatch.setattr("pgdg_inpaint.image_io.formats.png.decode", raise_error)
    fake_inpainter.before_call = raise_error
    result = run_fill(image, *BOX_ARGUMENTS)
    (line,) = (line for line in result.stderr.splitlines() if not line.startswith("Filling"))
    assert result.exit_code == 1 and "Out of memory." in line and "damaged" not in line


def test_file_name_is_not_mistaken_for_allocation_failure(run_fill):
    assert "does not exist" in run_fill("out of memory.png", *BOX_ARGUMENTS).stderr
