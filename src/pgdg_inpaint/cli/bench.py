"""The `bench` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, Typer

from pgdg_inpaint.cli.console import escape_control_characters, print_lines, print_warnings, show_progress
from pgdg_inpaint.cli.options import DeviceOption, Polarity
from pgdg_inpaint.core.errors import InpaintError

if TYPE_CHECKING:
    from pgdg_inpaint.benchmark.tables import Table

_DEFAULT_SPEED_SIZES = (256, 512, 2048)

app = Typer()


@app.command("bench")
def evaluate_models(
    dataset: Annotated[
        str,
        Option("--data", metavar="DATA", help="celeba-hq, places2, sample, a directory or a Hub dataset."),
    ] = "sample",
    masks: Annotated[
        str | None,
        Option(
            metavar="MASKS",
            help="irregular (default), center, rectangle, object, large, mixed or a directory.",
        ),
    ] = None,
    ratios: Annotated[
        list[str] | None,
        Option("--ratio", metavar="LOW-HIGH", help="Mask ratio range, such as 0.3-0.4. Repeatable."),
    ] = None,
    polarity: Annotated[
        Polarity | None,
        Option("--hole", metavar="white|black", help="Polarity of a mask directory: the color to inpaint."),
    ] = None,
    size: Annotated[int, Option(min=64, max=4096, metavar="PX", help="Evaluation resolution.")] = 256,
    full_resolution: Annotated[
        bool, Option("--native", help="Evaluate object masks at each image's full resolution.")
    ] = False,
    masks_per_image: Annotated[
        int, Option("--holes", min=1, metavar="N", help="Masks per image, with --native.")
    ] = 4,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="MODEL", help="A model to evaluate. Repeatable. [default: scenes]"),
    ] = None,
    method_lists: Annotated[
        list[str] | None,
        Option(
            "--only",
            metavar="METHODS",
            help="Comma-separated methods to evaluate: names in the results table, texture or network.",
        ),
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Maximum number of images.")] = None,
    lpips: Annotated[
        Literal["vgg", "alex", "off"],
        Option(metavar="vgg|alex|off", help="LPIPS backbone. The paper uses alex."),
    ] = "vgg",
    seed: Annotated[int, Option(min=0, metavar="N", help="Random seed of the masks.")] = 0,
    device: DeviceOption = "auto",
    speed: Annotated[
        bool, Option("--speed", help="Also measure the latency of the models and big-LaMa.")
    ] = False,
    speed_sizes: Annotated[
        list[int] | None,
        Option(
            "--speed-size",
            min=64,
            max=8192,
            metavar="PX",
            help="Measure latency at this resolution instead of 256, 512 and 2048. Repeatable.",
        ),
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option(
            "--out", parser=Path, metavar="DIR", help="Output directory for the report, metrics and images."
        ),
    ] = None,
    export_directory: Annotated[
        Path | None,
        Option(
            "--export-pairs",
            parser=Path,
            metavar="DIR",
            help="Export masked images and masks for another tool.",
        ),
    ] = None,
    external_result_values: Annotated[
        list[str] | None,
        Option("--results", metavar="NAME=DIR", help="Evaluate another tool's outputs for them. Repeatable."),
    ] = None,
) -> None:
    """Evaluate models and baselines on the same images and masks."""
    from pgdg_inpaint.benchmark.benchmark_config import BenchmarkConfig, parse_external_results, parse_ratio

    config = BenchmarkConfig(
        data=dataset,
        masks=masks or ("object" if full_resolution else "irregular"),
        polarity=polarity,
        ratios=tuple(map(parse_ratio, ratios or ())),
        size=size,
        native=full_resolution,
        holes=masks_per_image,
        limit=limit,
        seed=seed,
        models=tuple(models or ["scenes"]),
        only=tuple(name.strip() for names in method_lists or () for name in names.split(",")),
        results=parse_external_results(tuple(external_result_values or ())),
        lpips=None if lpips == "off" else lpips,
        device=device,
        speed_sizes=tuple(speed_sizes or (_DEFAULT_SPEED_SIZES if speed else ())),
    )
    if config.speed_sizes and sys.platform == "win32":
        raise InpaintError("--speed requires Linux or macOS to measure memory usage.")

    from pgdg_inpaint.benchmark import external_results
    from pgdg_inpaint.benchmark.samples import SampleSet
    from pgdg_inpaint.datasets.loading import open_dataset
    from pgdg_inpaint.image_io import configure_decoders

    configure_decoders()
    if export_directory and output_directory and export_directory.resolve() == output_directory.resolve():
        raise InpaintError(
            f"--export-pairs and --out are both {output_directory}. Use different directories."
        )
    samples = SampleSet(open_dataset(dataset, "all", log=print_warnings), config)
    for warning in samples.notes:
        print_warnings(warning)
    if export_directory:
        with show_progress("Exporting", len(samples)) as advance:
            external_results.export_pairs(samples, export_directory, config.list_input_directories(), advance)
        print_lines(
            f"Wrote {len(samples)} pairs to {export_directory}; white mask pixels are to be inpainted. "
            "Save each output under its input's file name, then rerun this command with "
            "--results NAME=DIR instead of --export-pairs."
        )
        if not (output_directory or external_result_values or config.speed_sizes):
            return

    from pgdg_inpaint.benchmark.runner import run_benchmark
    from pgdg_inpaint.benchmark.tables import build_tables, list_notes

    results = run_benchmark(samples, config, output_directory, show_progress)
    print_lines(
        *list_notes(results),
        f"Report: {output_directory / 'report.html'}"
        if output_directory
        else "Add --out DIR for a report with images.",
    )
    for table in build_tables(results):
        _print_table(table)


def _print_table(table: "Table") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable

    rich_table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(table.header):
        rich_table.add_column(title, justify="right" if index else "left", overflow="fold", no_wrap=not index)
    for row in table.rows:
        rich_table.add_row(*map(escape_control_characters, row))
    # Rows are not wrapped when stdout is a file or a pipe.
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400)
    print_lines("", table.title)
    console.print(rich_table)
