"""`--save-mask`, `--format`, `--json`, `--quiet`, stdin and stdout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from image_io.helpers import create_box_mask, create_scene, open_image, read_oriented, write_image

from pgdg_inpaint.jobs.journal import JOURNAL_FILE_NAME

MASK = create_box_mask()
COMMAND = [sys.executable, "-m", "pgdg_inpaint", "fill"]


@pytest.fixture(autouse=True)
def input_files(run_fill):
    write_image(Path("a.png"), create_scene())
    write_image(Path("images/a.jpg"), create_scene())
    write_image(Path("images/sub/b.png"), create_scene(seed=1))
    write_image(Path("mask.png"), MASK)


def list_names(directory):
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob("[!.]*.*"))


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("a.png mask.png --save-mask mask.png --overwrite", "is an input"),
        ("a.png mask.png --save-mask . --overwrite", "is an input"),
        ("a.png --box 0,0,2,2 --keep mask.png -o mask.png --overwrite", "is an input"),
        ("a.png --box 0,0,2,2 --save-mask mask.png", "exists"),
        ("a.png mask.png --save-mask a_filled.png", "also the output"),
        ("a.png mask.png --save-mask new/../b.png -o b.png --overwrite", "also the output"),
        ("a.png mask.png --save-mask m.jpg", ".png"),
        ("a.png mask.png --save-mask m.png -o a.png/b.png", "a.png"),
        ("a.png mask.png --save-mask -", "need a path"),
        ("a.png mask.png --format psd", "webp"),
        ("a.png mask.png --format webp -o b.png", "--format"),
        ("a.png mask.png -o - --json", "cannot both"),
        ("images mask.png -o -", "one image"),
        ("images mask.png --save-mask images --overwrite", "input directory"),
        ("images mask.png --save-mask m.png", "needs a directory"),
    ],
)
def test_invalid_output_changes_no_file(run_fill, arguments, expected_text):
    expected_files = read_files()
    result = run_fill(*arguments.split())
    assert result.exit_code == 1 and result.stderr.count("\n") == 1 and expected_text in result.stderr
    assert read_files() == expected_files


def test_format_sets_suffix_and_encoding(run_fill):
    run_fill("a.png", "mask.png", "--format", ".WEBP")
    run_fill("a.png", "mask.png", "--format", "tiff", "-o", "out/", "--save-mask", "out/")
    assert [open_image(Path(name)).format for name in ("a_filled.webp", "out/a.tiff")] == ["WEBP", "TIFF"]
    assert list_names("out") == ["a.png", "a.tiff"]


def test_format_rejects_second_image_with_same_output(run_fill):
    write_image(Path("images/a.png"), create_scene(seed=2))
    for _ in range(2):
        result = run_fill("images", "mask.png", "--format", "bmp", "--overwrite")
        assert result.exit_code == 1 and "images/a.png and images/a.jpg have the same output" in result.stderr
    assert list_names("images_filled") == ["a.bmp", "sub/b.bmp"]
    np.testing.assert_array_equal(
        read_oriented(Path("images_filled/a.bmp"))[~MASK], read_oriented(Path("images/a.jpg"))[~MASK]
    )


def test_saved_masks_have_distinct_names_and_reproduce_outputs(run_fill):
    write_image(Path("images/a.png"), create_scene(48, 80))
    run_fill("images", "--box", "10%,10%,30%,30%", "--save-mask", "saved")
    assert list_names("saved") == ["a.jpg.png", "a.png.png", "sub/b.png"]
    assert run_fill("images", "saved", "--grow", 0, "-o", "again").call_count == 3
    for name in list_names("again"):
        assert Path("again", name).read_bytes() == Path("images_filled", name).read_bytes()


@pytest.mark.parametrize(
    ("directory", "name"),
    [("saved", "a.png"), ("images/saved", "a.png"), ("out/masks", "a.png"), ("out", "a_mask.png")],
)
def test_missing_saved_mask_is_written_without_inpainting(run_fill, directory, name):
    run_fill("images", "mask.png", "-o", "out")
    for _ in range(2):
        result = run_fill("images", "mask.png", "-o", "out", "--save-mask", directory)
        assert (result.call_count, result.stdout) == (0, "0 filled, 2 already up to date: out\n")
        np.testing.assert_array_equal(read_oriented(Path(directory, name), "1"), MASK)
        Path(directory, name).unlink()


def test_saved_mask_replaces_only_its_own_unedited_file(run_fill):
    arguments = ("images", "mask.png", "--save-mask", "saved")
    run_fill(*arguments)
    assert run_fill(*arguments, "--preview", "--grow", 1).exit_code == 0
    assert read_oriented(Path("saved/a.png"), "1").sum() > MASK.sum()
    write_image(Path("saved/a.png"), ~MASK)
    assert "saved/a.png was edited" in run_fill(*arguments).stderr
    expected = Path("images_filled/sub/b.png").read_bytes()
    result = run_fill("images", "mask.png", "-o", "other", "--save-mask", "images_filled")
    assert "is an inpainted image" in result.stderr
    assert Path("images_filled/sub/b.png").read_bytes() == expected


def test_json_has_one_object_per_image_and_nothing_else(run_fill):
    Path("images/broken\n\udcff.png").write_bytes(b"text")
    Path("images/scan.jp2").touch()
    for status in ("filled", "up_to_date"):
        result = run_fill("images", "mask.png", "--json")
        records = [json.loads(line) for line in result.stdout.splitlines()]
        actual = {
            record["input"]: (record["output"], record["status"], record["mask_ratio"]) for record in records
        }
        assert (result.exit_code, len(records)) == (1, 4)
        assert actual == {
            "images/a.jpg": ("images_filled/a.jpg", status, 0.125),
            "images/sub/b.png": ("images_filled/sub/b.png", status, 0.125),
            "images/broken\n\udcff.png": (None, "failed", None),
            "images/scan.jp2": (None, "skipped", None),
        }


def test_journal_without_mask_ratios_resumes(run_fill):
    run_fill("images", "mask.png")
    journal = Path("images_filled", JOURNAL_FILE_NAME)
    lines = journal.read_text().strip().splitlines()
    journal.write_text("".join("\n" + json.dumps(json.loads(line)[:10]) for line in lines))
    records = map(json.loads, run_fill("images", "mask.png", "--json").stdout.splitlines())
    assert [(record["status"], record["mask_ratio"]) for record in records] == [("up_to_date", None)] * 2


def test_json_reports_single_image(run_fill):
    record = json.loads(run_fill("a.png", "mask.png", "--json", "--preview").stdout)
    assert (record["output"], record["status"], record["mask_ratio"]) == ("a_preview.png", "previewed", 0.125)
    record = json.loads(run_fill("missing.png", "mask.png", "--json").stdout)
    assert (record["status"], record["message"]) == ("failed", "missing.png does not exist.")


def test_quiet_prints_only_errors(run_fill):
    for image in ("a.png", "images"):
        result = run_fill(image, "mask.png", "--quiet")
        assert (result.exit_code, result.stdout, result.stderr) == (0, "", "")
    Path("images/empty.png").touch()
    assert run_fill("images", "mask.png", "-q").stderr == "Failed: images/empty.png is an empty file.\n"


@pytest.mark.parametrize(
    ("stream", "arguments"), [("stdout", "a.png mask.png -o -"), ("stdin", "- mask.png")]
)
def test_terminal_is_rejected_as_image_stream(run_fill, monkeypatch, stream, arguments):
    monkeypatch.setattr(getattr(sys, stream), "isatty", lambda: True)
    result = run_fill(*arguments.split())
    assert (result.exit_code, result.stdout) == (1, "") and stream in result.stderr


def test_detection_with_bundled_network_imports_no_torch():
    write_image(Path("flat.png"), np.full((64, 96, 3), 128, np.uint8))
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "-", "--detect", "dust", "--preview"]
    result = subprocess.run(command, input=Path("flat.png").read_bytes(), capture_output=True, check=True)
    assert result.stdout == Path("flat.png").read_bytes()
    assert b"Note: stdin: found no dust." in result.stderr and b" torch\n" not in result.stderr


def test_stdin_is_written_to_stdout(run_fill):
    run_fill("a.png", "mask.png", "--preview", "--format", "bmp")
    arguments = ["-", "mask.png", "--preview", "--format", "bmp"]
    result = subprocess.run(
        [*COMMAND, *arguments], input=Path("a.png").read_bytes(), capture_output=True, check=True
    )
    assert result.stdout == Path("a_preview.bmp").read_bytes()


def test_file_redirected_to_stdin_is_not_replaced():
    with Path("a.png").open("rb") as file:
        arguments = ["-", "mask.png", "--preview", "-o", "a.png", "--overwrite"]
        result = subprocess.run([*COMMAND, *arguments], stdin=file, capture_output=True, check=False)
    assert result.returncode == 1 and b"is an input" in result.stderr


@pytest.mark.parametrize("arguments", ["a.png mask.png -o -", "images mask.png --json"])
def test_closed_pipe_prints_nothing(arguments):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        command = [*COMMAND, *arguments.split(), "--preview"]
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, result.stderr) == (1, b"")
