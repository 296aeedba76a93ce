import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from pgdg_inpaint.benchmark import methods
from pgdg_inpaint.core.errors import InpaintError

ONLY_TELEA = ("--only", "telea")
TWO_RATIOS = ("--ratio", "0.1-0.2", "--ratio", "0.3-0.4")


def run_external_tool(export_directory, output_directory):
    """Run Telea on the exported inputs, corrupt the known pixels, and return the `--results` value."""
    output_directory.mkdir()
    for path in export_directory.rglob("inputs/*.png"):
        image, mask = (
            np.asarray(Image.open(file_path)) for file_path in (path, path.parents[1] / "masks" / path.name)
        )
        assert not image[mask > 0].any()
        output = cv2.inpaint(image, mask, 3, cv2.INPAINT_TELEA)
        output[mask == 0] //= 2
        Image.fromarray(output).save(output_directory / path.name)
    return f"tool={output_directory}"


@pytest.mark.parametrize("protocol", [TWO_RATIOS, ("--native", "--holes", 2)])
def test_external_results_match_built_in_method(run_bench, read_results, create_images, tmp_path, protocol):
    options = ("--data", create_images(tmp_path / "images", ["a.png"], (300, 280)), *protocol)
    run_bench(*options, "--export-pairs", tmp_path / "pairs")
    results_value = run_external_tool(tmp_path / "pairs", tmp_path / "outputs")
    run_bench(*options, *ONLY_TELEA, "--results", results_value, "--out", tmp_path / "out")
    rows = read_results(tmp_path / "out")["results"]
    assert [row | {"method": "tool"} for row in rows[::2]] == rows[1::2] != []


def test_external_results_reject_missing_or_wrongly_sized_outputs(run_bench, tmp_path):
    run_bench("--export-pairs", tmp_path / "pairs")
    options = ("--results", run_external_tool(tmp_path / "pairs", tmp_path / "outputs"), *ONLY_TELEA)
    with pytest.raises(InpaintError, match="is missing"):
        run_bench(*options, "--seed", 1)
    path = max((tmp_path / "outputs").iterdir())
    Image.new("RGB", (32, 64)).save(path)
    with pytest.raises(InpaintError, match="is 32x64 but its input is 64x64"):
        run_bench(*options)
    path.unlink()
    with pytest.raises(InpaintError, match=f"{path.name} is missing"):
        run_bench(*options)


def test_rerun_removes_stale_outputs_and_preserves_user_files(run_bench, read_files, tmp_path):
    (tmp_path / "notes.txt").write_text("user data")
    run_bench(*ONLY_TELEA, *TWO_RATIOS, "--out", tmp_path)
    assert (
        len(read_files(tmp_path / "0.1-0.2/fills/telea")) == len(read_files(tmp_path / "0.3-0.4/truth")) == 3
    )
    run_bench(*ONLY_TELEA, "--limit", 1, "--out", tmp_path)
    assert len(list(tmp_path.rglob("*.png"))) == 3 and not (tmp_path / "0.1-0.2").exists()
    assert (tmp_path / "notes.txt").read_text() == "user data"


@pytest.mark.parametrize("name", ["masks/user.png", "report.html"])
@pytest.mark.parametrize("has_previous_run", [False, True])
def test_bench_rejects_user_file_at_output_path(run_bench, read_files, tmp_path, name, has_previous_run):
    if has_previous_run:
        run_bench(*ONLY_TELEA, "--limit", 1, "--out", tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("user data")
    expected_files = read_files(tmp_path)
    with pytest.raises(InpaintError, match="would be overwritten"):
        run_bench(*ONLY_TELEA, "--out", tmp_path)
    assert read_files(tmp_path) == expected_files


def test_failed_run_preserves_previous_outputs(run_bench, read_files, monkeypatch, tmp_path):
    def raise_disk_full(image, mask):
        raise OSError("The disk is full")

    run_bench(*ONLY_TELEA, "--limit", 1, "--out", tmp_path)
    expected_files = read_files(tmp_path)
    monkeypatch.setattr(methods, "_inpaint_telea", raise_disk_full)
    with pytest.raises(OSError, match="full"):
        run_bench(*ONLY_TELEA, "--out", tmp_path)
    assert read_files(tmp_path) == expected_files


def test_bench_rejects_output_directory_that_overlaps_input(run_bench, image_directory, tmp_path):
    input_directory = shutil.copytree(image_directory, tmp_path / "images")
    run_bench(*ONLY_TELEA, "--limit", 1, "--out", tmp_path)
    for input_path, output_path in (
        (input_directory, input_directory / "out"),
        (tmp_path / "truth", tmp_path),
    ):
        with pytest.raises(InpaintError, match="overlaps the input"):
            run_bench(*ONLY_TELEA, "--data", input_path, "--out", output_path)
