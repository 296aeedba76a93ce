"""`fill` with selection, detection, annotations, shapes, padding and keep masks."""

import json
import subprocess
import sys
from pathlib import Path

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

from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.morphology import dilate_mask

MASK = create_box_mask()
RED, WHITE = (255, 0, 0), (255, 255, 255)
KEEP = np.zeros_like(MASK)
KEEP[:, 40:60] = True


def write_scene(path, color=None, **options):
    """The fake models select red pixels and detect white ones."""
    pixels = create_scene() // 2
    if color:
        pixels[MASK] = color
    return write_image(Path(path), pixels, **options)


def write_coco(boxes_by_name):
    images = [{"id": name, "file_name": name, "width": 96, "height": 64} for name in boxes_by_name]
    objects = [
        {"image_id": name, "category_id": category_id, "bbox": box}
        for name, boxes in boxes_by_name.items()
        for category_id, box in boxes
    ]
    categories = [{"id": 1, "name": "car"}, {"id": 2, "name": "dog"}, {"id": 3, "name": "cat"}]
    Path("coco.json").write_text(
        json.dumps({"images": images, "annotations": objects, "categories": categories})
    )


def read_inpainted_mask(name="a_filled.png"):
    return (read_oriented(Path(name)) == FILL_COLOR).all(axis=2)


def read_records(result):
    return {Path(record["input"]).name: record for record in map(json.loads, result.stdout.splitlines())}


def get_statuses(result):
    return {name: record["status"] for name, record in read_records(result).items()}


@pytest.fixture(autouse=True)
def input_files(run_fill, fake_models):
    write_scene("a.png", RED)
    write_image(Path("mask.png"), MASK)
    write_image(Path("keep.png"), KEEP)


def test_sources_combine_as_union_and_saved_mask_matches_output(run_fill):
    pixels = read_oriented(Path("a.png"))
    pixels[60, 90] = WHITE
    write_image(Path("a.png"), pixels)
    arguments = "--select thing --detect dust --box 0,0,2,2 --polygon 60,0,70,0,70,10,60,10"
    result = run_fill(
        "a.png", *arguments.split(), "--line", "0,50,30,50", "--line-width", 1, "--save-mask", "m.png"
    )
    expected = MASK.copy()
    expected[60, 90] = expected[:2, :2] = expected[:10, 60:70] = expected[50, :31] = True
    np.testing.assert_array_equal(read_inpainted_mask(), expected)
    np.testing.assert_array_equal(read_oriented(Path("m.png"), "L"), expected * 255)
    assert result.stderr.startswith("Mask: box + shapes + selection + detection, ")


def test_points_and_within_refer_to_displayed_image(run_fill, fake_models):
    write_image(Path("b.png"), np.rot90(read_oriented(Path("a.png"))).copy(), exif=build_orientation_exif(6))
    run_fill("b.png", "--point", "25%,-48", "--select", "thing", "--within", "0,0,50%,50%")
    assert fake_models.selections == [(("thing",), [(24, 16)], (slice(0, 32), slice(0, 48)))]
    np.testing.assert_array_equal(read_inpainted_mask("b_filled.png"), MASK)


def test_selection_is_grown_only_by_explicit_radius(run_fill):
    pixels = np.where(dilate_mask(MASK, 2)[..., None], np.uint8([250, 0, 0]), create_scene())
    pixels[MASK] = RED
    write_image(Path("a.png"), pixels)
    write_image(Path("empty.png"), MASK & False)
    run_fill("a.png", "empty.png", "--select", "thing")
    run_fill("a.png", "--select", "thing", "--grow", 3, "-o", "grown.png")
    np.testing.assert_array_equal(read_inpainted_mask(), MASK)
    np.testing.assert_array_equal(read_inpainted_mask("grown.png"), dilate_mask(MASK, 3))


@pytest.mark.parametrize("other_source", [(), ("--box", "0,0,5,5")])
def test_unmatched_selection_fails_and_writes_nothing(run_fill, other_source):
    result = run_fill(
        write_scene("b.png"), "--select", "thing", "--save-mask", "m.png", "--json", *other_source
    )
    assert result.exit_code == 1 and "best score 0.03" in result.stderr
    assert get_statuses(result) == {"b.png": "no_match"}
    assert not Path("b_filled.png").exists() and not Path("m.png").exists()


def test_unmatched_image_in_directory_has_own_status_on_every_run(run_fill, fake_models):
    write_scene("images/a.png", RED)
    source = write_scene("images/b.png")
    first = run_fill("images", "--select", "thing")
    assert (first.exit_code, first.stdout) == (0, "1 filled, 1 with no match: images_filled\n")
    assert f"No match: {source}: Nothing matches" in first.stderr
    assert Path("images_filled/b.png").read_bytes() == source.read_bytes()
    second = run_fill("images", "--select", "thing", "--json")
    assert get_statuses(second) == {"a.png": "up_to_date", "b.png": "no_match"}
    assert read_records(second)["a.png"]["mask_ratio"] == MASK.mean() and len(fake_models.selections) == 2


def test_directory_without_any_match_fails_but_applies_other_sources(run_fill):
    write_scene("images/b.png")
    for _ in range(2):
        result = run_fill("images", "--select", "thing", "--box", "0,0,2,2")
        assert result.exit_code == 1 and result.stdout.startswith("0 filled, 1 with no match")
    assert read_inpainted_mask("images_filled/b.png").sum() == 4


def test_partial_match_is_noted_with_image_name(run_fill, fake_models):
    assert (
        "Note: a.png: nothing matches 'cat'.\n"
        in run_fill("a.png", "--select", "cat", "--select", "x").stderr
    )


def test_unavailable_selection_model_stops_directory_with_one_line(run_fill, fake_models):
    def raise_offline():
        raise InpaintError("The Hub cannot be reached.")

    for number in range(8):
        write_scene(f"images/{number}.png", RED)
    fake_models.before_selection = raise_offline
    result = run_fill("images", "--select", "thing")
    assert (result.exit_code, result.stderr) == (1, "Error: The Hub cannot be reached.\n")


def test_finished_directory_resumes_without_torch(run_fill):
    write_scene("images/a.png", RED)
    write_scene("images/b.png")
    arguments = ["images", "--select", "thing", "--preview", "--save-mask", "saved"]
    run_fill(*arguments)
    command = [sys.executable, "-X", "importtime", "-m", "pgdg_inpaint", "fill", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "1 already up to date" in result.stdout and " torch\n" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "version"),
    [
        (("--select", "thing"), "pgdg_inpaint.jobs.inpaint_options.SELECTION_VERSION"),
        (("--detect", "dust", "--box", "0,0,2,2"), "pgdg_inpaint.masks.defects.DETECTION_VERSION"),
    ],
)
def test_new_algorithm_version_invalidates_outputs(run_fill, monkeypatch, arguments, version):
    write_scene("images/a.png", RED)
    assert [run_fill("images", *arguments).call_count for _ in range(2)] == [1, 0]
    monkeypatch.setattr(version, "next")
    assert run_fill("images", *arguments).call_count == 1


def test_detection_on_clean_image_copies_it(run_fill):
    source = write_scene("b.jpg")
    result = run_fill(source, "--detect", "dust", "--detect", "text", "--save-mask", "m.png")
    assert (result.exit_code, result.stderr) == (0, "Note: b.jpg: found no dust or text.\n")
    assert Path("b_filled.jpg").read_bytes() == source.read_bytes() and not read_oriented(Path("m.png")).any()
    assert get_statuses(run_fill(source, "--detect", "dust", "--format", "png", "--json")) == {
        "b.jpg": "unchanged"
    }
    np.testing.assert_array_equal(read_oriented(Path("b_filled.png")), read_oriented(source))


def test_directory_of_clean_images_succeeds(run_fill):
    write_scene("images/b.png")
    for _ in range(2):
        result = run_fill("images", "--detect", "dust", "--json")
        assert (result.exit_code, get_statuses(result)) == (0, {"b.png": "unchanged"})


@pytest.mark.parametrize("source", [("--select", "thing"), ("--polygon", "16,8,48,8,48,32,16,32")])
def test_other_sources_preserve_transparency(run_fill, source):
    alpha = np.full(MASK.shape, 128, np.uint8)
    alpha[50:] = 0
    pixels = read_oriented(Path("a.png"))
    pixels[55:] = RED
    run_fill(write_image(Path("a.png"), np.dstack([pixels, alpha])), *source)
    np.testing.assert_array_equal(read_inpainted_mask(), MASK)
    np.testing.assert_array_equal(read_oriented(Path("a_filled.png"), "RGBA")[..., 3], alpha)


def test_keep_overrides_mask_and_growth(run_fill, fake_inpainter):
    run_fill("a.png", "mask.png", "--keep", "keep.png", "--grow", 4)
    np.testing.assert_array_equal(read_inpainted_mask(), dilate_mask(MASK, 4) & ~KEEP)
    np.testing.assert_array_equal(fake_inpainter.calls[0]["keep"], KEEP)


def test_keep_is_not_a_source_of_alpha_or_of_halo(run_fill):
    outputs = []
    for kept_value in (0, 255):
        pixels = np.dstack([create_scene(), np.full(MASK.shape, 128, np.uint8)])
        pixels[dilate_mask(MASK, 2), :3] = RED
        pixels[KEEP] = kept_value
        run_fill(
            write_image(Path("a.png"), pixels), "mask.png", "--keep", "keep.png", "-o", "b.png", "--overwrite"
        )
        outputs.append(read_oriented(Path("b.png"), "RGBA"))
        assert (outputs[-1][KEEP] == kept_value).all()
    np.testing.assert_array_equal(outputs[0][~KEEP], outputs[1][~KEEP])


def test_erased_image_with_keep_becomes_opaque_outside_keep(run_fill):
    run_fill(
        write_image(Path("a.png"), np.dstack([create_scene(), ~MASK * np.uint8(255)])), "--keep", "keep.png"
    )
    np.testing.assert_array_equal(read_oriented(Path("a_filled.png"), "RGBA")[..., 3] < 255, MASK & KEEP)


def test_keep_directory_is_paired_and_part_of_resume_key(run_fill):
    for name in "abc":
        write_scene(f"images/{name}.png")
    for name in "ab":
        write_image(Path(f"images/keep/{name}.png"), KEEP)
    arguments = ("images", "mask.png", "--keep", "images/keep", "--json")
    assert get_statuses(run_fill(*arguments)) == {"a.png": "filled", "b.png": "filled", "c.png": "failed"}
    write_image(Path("images/keep/b.png"), KEEP & False)
    assert run_fill(*arguments).call_count == 1
    np.testing.assert_array_equal(read_inpainted_mask("images_filled/a.png"), MASK & ~KEEP)
    np.testing.assert_array_equal(read_inpainted_mask("images_filled/b.png"), MASK)


def test_same_file_as_keep_instead_of_mask_invalidates_output(run_fill):
    write_scene("images/a.png")
    arguments = ("--box", "0,0,2,2", "--grow", 0)
    run_fill("images", "mask.png", *arguments)
    run_fill("images", "--keep", "mask.png", *arguments)
    assert read_inpainted_mask("images_filled/a.png").sum() == 4


def test_padding_is_not_grown_and_other_sources_use_original_coordinates(run_fill):
    run_fill(
        "a.png", "mask.png", "--pad", "1,2,3,4", "--grow", 1, "--keep", "keep.png", "--save-mask", "m.png"
    )
    expected = np.pad(dilate_mask(MASK, 1) & ~KEEP, ((2, 4), (1, 3)), constant_values=True)
    np.testing.assert_array_equal(read_inpainted_mask(), expected)
    np.testing.assert_array_equal(read_oriented(Path("m.png"), "1"), expected)


def test_annotations_are_grown_unless_grow_is_zero(run_fill):
    write_coco({"a.png": [(1, [16, 8, 32, 24]), (2, [70, 40, 9, 9])]})
    run_fill("a.png", "coco.json", "--class", "car", "--grow", 0)
    run_fill("a.png", "coco.json", "--class", "car", "-o", "auto.png")
    np.testing.assert_array_equal(read_inpainted_mask(), MASK)
    grown = read_inpainted_mask("auto.png")
    assert grown[dilate_mask(MASK, 2)].all() and not grown[~dilate_mask(MASK, 9)].any()


@pytest.mark.parametrize(("has_mask_image", "expected_box"), [(True, None), (False, np.s_[16:48, 48:72])])
def test_mask_images_take_precedence_over_labels_beside_them(run_fill, has_mask_image, expected_box):
    write_scene("labels/a.png")
    if has_mask_image:
        write_image(Path("labels/a.png"), MASK)
    Path("labels/a.txt").write_text("0 0.625 0.5 0.25 0.5\n")
    run_fill("a.png", "labels", "--grow", 0)
    expected = MASK
    if expected_box:
        expected = np.zeros_like(MASK)
        expected[expected_box] = True
    np.testing.assert_array_equal(read_inpainted_mask(), expected)


def test_annotation_edit_invalidates_only_its_image(run_fill):
    for name in "abcd":
        write_scene(f"images/{name}.png")
    boxes = {"a.png": [(1, [1, 1, 5, 5])], "b.png": [(1, [1, 1, 5, 5])], "c.png": [(2, [1, 1, 5, 5])]}
    write_coco(boxes)
    arguments = ("images", "coco.json", "--class", "car", "--json")
    expected = {"a.png": "filled", "b.png": "filled", "c.png": "unchanged", "d.png": "failed"}
    assert get_statuses(run_fill(*arguments)) == expected
    write_coco({**boxes, "b.png": [(1, [9, 9, 5, 5])]})
    assert get_statuses(run_fill(*arguments)) == {**expected, "a.png": "up_to_date"}


@pytest.mark.parametrize("image", ["images", "images/a.png"])
def test_class_that_selects_nothing_fails(run_fill, image):
    write_scene("images/a.png")
    write_coco({"a.png": [(1, [1, 1, 5, 5])]})
    result = run_fill(image, "coco.json", "--class", "cat")
    assert result.exit_code == 1 and "class" in result.stderr.splitlines()[-1]


def test_class_selects_from_label_map(run_fill):
    write_image(Path("labels.png"), np.where(MASK, 3, KEEP * 7).astype(np.uint8))
    run_fill("a.png", "labels.png", "--class", 3, "--grow", 0)
    np.testing.assert_array_equal(read_inpainted_mask(), MASK)
    assert "Its labels are: 0, 3, 7." in run_fill("a.png", "labels.png", "--class", 4).stderr


@pytest.fixture
def label_maps(input_files):
    for name, label in (("a", 3), ("b", 12)):
        write_scene(f"images/{name}.png")
        write_image(Path(f"labels/{name}.png"), MASK * np.uint8(label))


@pytest.mark.parametrize("image", ["images", "a.png"])
@pytest.mark.parametrize(("source", "labels"), [("labels/a.png", "0, 3"), ("labels", "0, 3, 12")])
def test_class_in_no_label_map_is_rejected_beside_matching_class(run_fill, label_maps, image, source, labels):
    result = run_fill(image, source, "--class", 3, "--class", 4)
    assert result.stderr == f"Error: --class 4 is not in {source}. Its labels are: {labels}.\n"
    assert result.exit_code == 1 and not list(Path().glob("*_filled*"))


@pytest.mark.parametrize(("image", "call_count"), [("images", 2), ("a.png", 1)])
def test_class_in_another_label_map_is_accepted(run_fill, label_maps, image, call_count):
    result = run_fill(image, "labels", "--class", 3, "--class", 12)
    assert (result.exit_code, result.call_count) == (0, call_count)


def test_damaged_label_map_fails_only_its_image(run_fill, label_maps):
    Path("labels/b.png").write_bytes(b"")
    result = run_fill("images", "labels", "--class", 3, "--class", 12, "--json")
    assert get_statuses(result) == {"a.png": "filled", "b.png": "failed"}


def test_scaled_shared_mask_is_noted_once(run_fill):
    write_scene("images/same.png")
    for name in "ab":
        write_image(Path(f"images/{name}.png"), create_scene(192, 128))
    notes = [line for line in run_fill("images", "mask.png").stderr.splitlines() if line.startswith("Note")]
    assert notes == ["Note: images/a.png and 1 more: the mask was scaled from 96x64 to the image's size."]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("a.png mask.png --within 0,0,9,9", "--within needs"),
        ("a.png --point 5,5 --within 0,0,9,9", "--within needs"),
        ("a.png --select thing --within 500,0,9,9", "--within 500,0,9,9 is outside"),
        ("a.png --point 500,5", "is outside"),
        ("a.png --class car", "--class needs"),
        ("a.png --select thing --class car", "--class needs"),
        ("images --class car", "--class needs"),
        ("a.png mask.png --class car", "no class car"),
        ("a.png mask.png --class 1 --hole white", "--hole has no effect"),
        ("a.png coco.json --hole black", "--hole has no effect"),
        ("a.png coco.json --class bus", "Its classes are"),
        ("a.png mask.png --line-width 3", "--line-width needs"),
        ("a.png --detect mold", "dust, scratches, text"),
        ("a.png mask.png --keep mask.png", "covers the whole mask"),
        ("a.png mask.png --keep missing.png", "missing.png does not exist"),
        ("a.png --box 0,0,45,64 --box 55,0,45,64 --keep keep.png", "no source pixels"),
        ("a.png --pad 999999999", "limit"),
    ],
)
def test_invalid_combination_prints_one_line(run_fill, arguments, expected_text):
    write_scene("images/a.png")
    write_coco({"a.png": [(1, [1, 1, 5, 5])]})
    result = run_fill(*arguments.split())
    assert result.exit_code == 1 and result.stderr.count("\n") == 1 and expected_text in result.stderr
    assert not list(Path().glob("*_filled*"))


def test_mask_saved_with_padding_is_reusable(run_fill):
    write_scene("a.png")
    run_fill("a.png", "--pad", "12,8,12,8", "--box", "5,5,9,9", "--save-mask", "first.png")
    run_fill("a.png", "first.png", "--pad", "12,8,12,8", "--grow", 0, "--save-mask", "second.png")
    assert Path("second.png").read_bytes() == Path("first.png").read_bytes()


def test_preview_stretches_narrow_range(run_fill):
    write_image(Path("dim.png"), create_scene()[..., 0].astype(np.uint16) * 4)
    run_fill("dim.png", "--box", "5,5,9,9", "--preview")
    assert np.ptp(np.asarray(read_oriented(Path("dim_preview.png")))[20:]) > 100
