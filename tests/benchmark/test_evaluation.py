import csv
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from pgdg_inpaint.benchmark import methods, runner
from pgdg_inpaint.benchmark.evaluation import BinResults, SampleRecord
from pgdg_inpaint.benchmark.plot import compute_curve, render_plot
from pgdg_inpaint.checkpoints.model_file import read_model, write_model
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets import loading
from pgdg_inpaint.metrics import perceptual
from pgdg_inpaint.metrics.calculator import MetricCalculator


def read_images(directory):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(directory.iterdir())])


def raise_missing_weights(*args):
    raise InpaintError("No weights here.")


@pytest.fixture(scope="module")
def full_run(run_bench, tiny_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("full")
    model = shutil.copy(tiny_model, directory / "tiny.safetensors")
    stdout = run_bench("--model", model, "--ratio", "0.3-0.4", "--lpips", "vgg", "--out", directory / "out")
    return directory / "out", stdout


def test_metrics_match_recomputation_from_saved_images(full_run, read_results):
    output_directory = full_run[0]
    rows = read_results(output_directory)["results"]
    assert [row["method"] for row in rows] == ["tiny", "tiny-network-only", "telea", "patchmatch"]
    targets, masks = read_images(output_directory / "truth"), read_images(output_directory / "masks") > 0
    assert all(0.3 <= mask.mean() <= 0.4 for mask in masks)
    calculator = MetricCalculator(torch.device("cpu"), features=False)
    for row in rows:
        outputs = read_images(output_directory / "fills" / row["method"])
        assert (row["ratio"], row["count"]) == ("0.3-0.4", 3)
        assert np.array_equal(outputs[~masks], targets[~masks])
        assert row["psnr"] == pytest.approx(np.mean(list(map(peak_signal_noise_ratio, targets, outputs))))
        ssim_options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
        ssim_values = [
            structural_similarity(target, output, **ssim_options)
            for target, output in zip(targets, outputs, strict=True)
        ]
        assert row["ssim"] == pytest.approx(np.mean(ssim_values))
        assert row["lpips"] == pytest.approx(
            np.mean(calculator.compute(targets, masks, {"": outputs})[""]["lpips"])
        )
        assert row["psnr_ci"][0] < row["psnr"] < row["psnr_ci"][1]


def test_table_and_report_contain_metrics_and_protocol(full_run, read_results):
    output_directory, stdout = full_run
    document, page = read_results(output_directory), (output_directory / "report.html").read_text()
    for text in (stdout, page):
        assert "LPIPS-VGG" in text and "NVIDIA's but are not those" in text.replace("&#39;", "'")
        assert all(f"{row['psnr']:.2f} ±" in text for row in document["results"])
        assert "published" not in text
    assert document["protocol"]["data"]["pictures_hash"] in page and "bicubic" in page
    assert ">telea</text>" in page and all(rank in page for rank in ("Best", "Median", "Worst"))
    assert set(re.findall(r'(?:src|href)="(data:|.)', page)) == {"data:", "#"}
    with (output_directory / "scores.csv").open() as file:
        psnr_values = [float(line["psnr"]) for line in csv.DictReader(file) if line["method"] == "telea"]
    assert np.mean(psnr_values) == pytest.approx(document["results"][2]["psnr"])


def test_samples_and_baseline_outputs_are_independent_of_other_methods(
    full_run, run_bench, read_files, tmp_path
):
    run_bench("--only", "patchmatch", "--ratio", "0.3-0.4", "--out", tmp_path)
    for subdirectory in ("truth", "masks", "fills/patchmatch"):
        assert read_files(tmp_path / subdirectory) == read_files(full_run[0] / subdirectory)


def test_method_input_is_zero_under_mask(run_bench, monkeypatch, tmp_path):
    monkeypatch.setattr(methods, "_inpaint_telea", lambda image, mask: image)
    run_bench("--only", "telea", "--out", tmp_path)
    assert not read_images(tmp_path / "fills/telea")[read_images(tmp_path / "masks") > 0].any()


def test_models_with_same_name_get_unique_labels(run_bench, read_results, tiny_model, tmp_path):
    models = []
    for parent in "ab":
        (tmp_path / parent / "run").mkdir(parents=True)
        models += ["--model", shutil.copy(tiny_model, tmp_path / parent / "run/model.safetensors")]
    run_bench(*models, "--only", "network", "--limit", 1, "--out", tmp_path / "out")
    names = [row["method"] for row in read_results(tmp_path / "out")["results"]]
    assert names == ["run-network-only", "run-2-network-only"]


def test_bench_reports_metrics_without_weights_as_unavailable(run_bench, read_results, monkeypatch, tmp_path):
    monkeypatch.setattr(perceptual, "_load_alexnet", raise_missing_weights)
    monkeypatch.setattr(runner, "Inception", raise_missing_weights)
    monkeypatch.setattr(runner, "MIN_FID_SAMPLE_COUNT", 3)
    stdout = run_bench("--only", "telea", "--lpips", "alex", "--out", tmp_path)
    assert "LPIPS-Alex is unavailable" in stdout and "FID is unavailable" in stdout
    assert stdout.splitlines()[-1].count("unavailable") == 2
    (row,) = read_results(tmp_path)["results"]
    assert row["lpips"] is None and row["fid"] is None and row["psnr"] > 10


def test_bench_reports_frechet_with_large_masks(run_bench, read_results, tmp_path):
    options = ("--masks", "large", "--ratio", "0.5-0.6", "--size", 256, "--only", "telea")
    stdout = run_bench(*options, "--out", tmp_path)
    (row,) = read_results(tmp_path)["results"]
    assert row["frechet"] > 1 and 0.5 <= row["mean_hole_ratio"] <= 0.6
    for text in (stdout, (tmp_path / "report.html").read_text()):
        assert "Frechet" in text and f"{row['frechet']:.2f}" in text


def test_frechet_is_undefined_with_too_few_masked_cells(full_run, read_results):
    output_directory, stdout = full_run
    assert [row["frechet"] for row in read_results(output_directory)["results"]] == [None] * 4
    assert stdout.split()[-1] == "undefined"


def test_plot_curve_averages_equal_sized_mask_ratio_bins():
    samples = [SampleRecord("", index, "", (8 - index) / 10) for index in range(8)]
    bin_results = BinResults(None, samples, {"telea": {"psnr": list(range(8))}})
    assert compute_curve([bin_results], "telea", "psnr") == (pytest.approx([25, 65]), [5.5, 1.5])


def test_plot_hides_undefined_metric():
    bin_results = BinResults(
        None, [SampleRecord("", 0, "", 0.1)], {"telea": {"psnr": [20.0], "detail": [np.nan]}}
    )
    svg = render_plot([bin_results], {"psnr": "PSNR", "detail": "Detail"})
    assert ">PSNR<" in svg and ">Detail<" not in svg


def test_bench_reports_fid_at_min_sample_count(run_bench, read_results, monkeypatch, tmp_path):
    class FakeInception:
        def __init__(self, device):
            pass

        def embed(self, batch):
            return batch[:, 32, 32].astype(float)

    monkeypatch.setattr(runner, "Inception", FakeInception)
    monkeypatch.setattr(runner, "MIN_FID_SAMPLE_COUNT", 12)
    stdout = run_bench("--data", "sample", "--masks", "center", "--only", "telea", "--out", tmp_path)
    assert "FID" in stdout and "bundled sample" in stdout
    assert read_results(tmp_path)["results"][0]["fid"] > 0


def test_bench_on_celeba_hq_reports_published_result_and_leakage(
    run_bench, read_results, image_directory, tiny_model, monkeypatch, tmp_path
):
    dataset = loading.open_dataset(str(image_directory), "all")
    dataset.info = replace(dataset.info, name="celeba-hq", revision="abc123", split="validation")
    monkeypatch.setattr(loading, "open_dataset", lambda *args, **kwargs: dataset)
    metadata = ModelMetadata(datasets=[{"name": "faces", "derived_from": "celeba-hq"}])
    write_model(model := replace(read_model(tiny_model), path=tmp_path / "f.safetensors", metadata=metadata))
    stdout = run_bench("--data", "celeba-hq", "--model", model.path, "--only", "f", "--out", tmp_path / "out")
    assert (
        re.search(r"published, not measured\)\s+25\.54", stdout)
        and "Possible train/test leakage for f" in stdout
    )
    document = read_results(tmp_path / "out")
    assert [row["method"] for row in document["results"]] == ["f"]
    assert document["protocol"]["data"]["revision"] == "abc123"


def test_bench_escapes_names_in_terminal_html_and_csv(run_bench, create_images, tmp_path):
    directory = create_images(tmp_path / "<i>[bold]", ["=SUM(1)<script>.png"])
    run_bench("--data", directory, "--only", "telea", "--out", tmp_path / "first")
    results_value = f"_$x^$[red]<b>:smile:={tmp_path / 'first/truth'}"
    stdout = run_bench(
        "--data", directory, "--only", "telea", "--results", results_value, "--out", tmp_path / "out"
    )
    assert "<i>[bold]" in stdout and "[red]<b>:smile:" in stdout
    page = (tmp_path / "out/report.html").read_text()
    assert not any(tag in page for tag in ("<script>", "<i>", "[red]<b>"))
    assert ">_$x^$[red]&lt;b&gt;:smile:</text>" in page
    assert ",'=SUM(1)" in (tmp_path / "out/scores.csv").read_text()


def test_speed_reports_latency_and_memory_of_subprocess(run_bench, read_results, tiny_model, tmp_path):
    stdout = run_bench(
        "--model", tiny_model, "--only", "network", "--limit", 1, "--speed-size", 64, "--out", tmp_path
    )
    document = read_results(tmp_path)
    (row,) = document["speed"]
    assert row["size"] == 64 and row["runs"] >= 3 and row["failed"] is None
    assert 0 < row["median_ms"] <= row["p95_ms"] and row["pictures_per_second"] > 0
    # The pytest process has imported torch, which alone exceeds this bound.
    assert 20 < row["peak_mb"] < 300
    assert document["protocol"]["hardware"] in stdout


def test_big_lama_returns_uint8_batch():
    from pgdg_inpaint.benchmark.lama import BigLama

    outputs = BigLama("cpu").inpaint_batch(np.zeros((32, 32, 3), np.uint8), [np.eye(32, dtype=bool)] * 2)
    assert outputs.shape == (2, 32, 32, 3) and outputs.dtype == np.uint8


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_metrics_match_cpu_metrics(full_run, run_bench, read_results, tiny_model, tmp_path):
    options = (
        "--ratio",
        "0.3-0.4",
        "--lpips",
        "vgg",
        "--only",
        "network,telea,big-lama",
        "--speed-size",
        256,
    )
    run_bench("--model", tiny_model, *options, "--device", "cuda", "--out", tmp_path)
    document = read_results(tmp_path)
    for row, expected in zip(document["results"], read_results(full_run[0])["results"][1:3], strict=True):
        assert row["psnr"] == pytest.approx(expected["psnr"], abs=0.1)
        assert row["lpips"] == pytest.approx(expected["lpips"], abs=0.005)
    assert all(row["peak_gpu_mb"] > 0 and row["batch"] > 1 for row in document["speed"])
