import numpy as np
import pytest
from PIL import Image

from pgdg_inpaint.benchmark.benchmark_config import BenchmarkConfig, parse_external_results, parse_ratio
from pgdg_inpaint.benchmark.samples import SampleSet
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.datasets.loading import open_dataset


def list_samples(directory, **options):
    samples = SampleSet(open_dataset(str(directory), "all"), BenchmarkConfig(**{"size": 64} | options))
    return list(samples.iter_samples(samples.ratio_bins[-1]))


def list_file_names(directory, **options):
    return [sample.file_name for sample in list_samples(directory, **options)]


def test_samples_depend_on_seed_but_not_on_limit_or_other_ratios(image_directory):
    ratios = ((0.3, 0.4),)
    expected = list_file_names(image_directory, ratios=ratios)
    assert len(set(expected)) == 3
    assert list_file_names(image_directory, ratios=ratios, limit=2) == expected[:2]
    assert list_file_names(image_directory, ratios=((0.1, 0.2), *ratios)) == expected
    assert not set(list_file_names(image_directory, ratios=ratios, seed=1)) & set(expected)


def test_mask_directory_is_exhausted_before_masks_repeat(image_directory, tmp_path):
    for row_count in (10, 42, 48, 90):
        Image.fromarray(np.arange(128).repeat(128).reshape(128, 128) < row_count).save(
            tmp_path / f"{row_count}.png"
        )
    masked_row_counts = [
        sample.mask.mean() * 128
        for sample in list_samples(image_directory, masks=str(tmp_path), ratios=((0.3, 0.4),))
    ]
    assert sorted(masked_row_counts[:2]) == [42, 48] and masked_row_counts[2] == masked_row_counts[0]


def test_full_resolution_samples_keep_image_size_and_box_contains_mask(create_images, tmp_path):
    directory = create_images(tmp_path / "large", ["a.png"], size=(1000, 820))
    lengths = []
    for sample in list_samples(directory, masks="object", native=True, holes=6):
        assert sample.target.shape == (820, 1000, 3)
        extent = sample.mask.any(1).sum(), sample.mask.any(0).sum()
        assert sample.mask[sample.box].shape == tuple(max(256, size) for size in extent)
        assert sample.mask[sample.box].sum() == sample.mask.sum()
        lengths.append(max(extent))
    assert len(lengths) == 6 and 100 <= min(lengths) < 200 and 500 < max(lengths) <= 600


@pytest.mark.parametrize("text", ["0.4-0.3", "0.3", "0.3-0.3", "30-40", "-0.1-0.2", "nan-1", "0.5-1.5", ""])
def test_parse_ratio_rejects_invalid_range(text):
    with pytest.raises(InpaintError, match=r"such as 0\.3-0\.4"):
        parse_ratio(text)


def test_parse_ratio_accepts_percentages():
    assert parse_ratio("30-40%") == parse_ratio("0.3-0.4") == (0.3, 0.4)


@pytest.mark.parametrize("texts", [["lama"], ["=out"], ["../up=out"], ["a/b=out"], ["a=x", "a=y"]])
def test_parse_results_rejects_invalid_argument(texts):
    with pytest.raises(InpaintError, match="--results"):
        parse_external_results(texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--masks", "center", "--ratio", "0.3-0.4"], "25%"),
        (["--native", "--ratio", "0.3-0.4"], "no --ratio"),
        (["--native", "--only", "telea"], "at least 256 px"),
        (["--only", "lama"], "Choose from"),
        (["--only", "telea", "--results", "Telea=elsewhere"], "Two methods"),
    ],
)
def test_bench_with_invalid_options_writes_no_files(run_bench, tmp_path, options, message):
    with pytest.raises(InpaintError, match=message):
        run_bench(*options, "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_sample_set_skips_and_reports_corrupt_mask(tmp_path):
    (tmp_path / "corrupt.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    config, dataset = BenchmarkConfig(masks=str(tmp_path), size=64, limit=2), open_dataset("sample", "all")
    with pytest.raises(InpaintError, match=r"can be read.*corrupt\.png"):
        SampleSet(dataset, config)
    Image.fromarray(mask := np.tri(64, k=-20, dtype=bool)).save(tmp_path / "a.png")
    samples = SampleSet(dataset, config)
    assert [np.array_equal(sample.mask, mask) for sample in samples.iter_samples(samples.ratio_bins[0])] == [
        True,
        True,
    ]
    assert ["corrupt.png" in note for note in samples.notes] == [True]
