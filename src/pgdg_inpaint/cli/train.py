"""The `train` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from pgdg_inpaint.cli.console import print_lines, print_warnings, show_progress
from pgdg_inpaint.cli.options import DeviceOption

app = Typer()


@app.command("train")
def train_model(
    dataset: Annotated[
        str,
        Option(
            "--data",
            metavar="DATA",
            help="celeba-hq, places2, sample, a directory or a Hub dataset (owner/name).",
        ),
    ],
    preset: Annotated[str, Option(metavar="NAME", help="compact, base or paper.")] = "compact",
    pretrained_name: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Pretrained model to fine-tune.")
    ] = None,
    face_mode: Annotated[
        bool | None,
        Option(
            "--face-mode/--no-face-mode",
            help="Treat each image as one aligned portrait. [default: on for CelebA-HQ]",
        ),
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option(
            "--out",
            parser=Path,
            metavar="RUN",
            help="Run directory. An existing run is resumed. [default: runs/DATA-PRESET]",
        ),
    ] = None,
    masks: Annotated[
        str | None,
        Option(metavar="MASKS", help="A mask generator (mixed, irregular, large, ...) or a mask directory."),
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Total number of training steps.")] = None,
    minutes: Annotated[
        float | None, Option(metavar="M", help="Training time limit, summed over all resumes.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="Global batch size, over all devices.")
    ] = None,
    size: Annotated[int | None, Option(metavar="PX", help="Training crop size.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Random seed of weight initialization and data sampling.")
    ] = None,
    device: DeviceOption = "auto",
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a setting that --dry-run lists. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the settings, parameter count and compute cost, and exit.")
    ] = False,
    download_only: Annotated[
        bool, Option("--download-only", help="Download the dataset and backbones for offline use, and exit.")
    ] = False,
) -> None:
    """Train or fine-tune a model."""
    from pgdg_inpaint.checkpoints.model_file import read_model
    from pgdg_inpaint.checkpoints.resolution import resolve_model_path
    from pgdg_inpaint.training.overrides import flatten_keys, merge_overrides, resolve_config
    from pgdg_inpaint.training.run_directory import RunDirectory

    output_directory = output_directory or Path("runs", f"{Path(dataset).resolve().name}-{preset}")
    saved_run = None if dry_run else RunDirectory(output_directory).read_record()
    previous_config = saved_run["settings"] if saved_run else {}
    flags: dict[str, object] = {
        "data": dataset,
        "preset": preset,
        "start": pretrained_name,
        "face_mode": previous_config.get("face_mode") if face_mode is None else face_mode,
        "masks": masks,
        "steps": steps,
        "minutes": minutes,
        "batch_size": batch_size,
        "size": size,
        "seed": seed,
    }
    overrides = tuple(assignments or ())
    pretrained_name = merge_overrides(flags, overrides).get("start")
    # A resumed run has its own weights, so its pretrained model need not exist any more.
    pretrained_model, network_config = None, None
    if pretrained_name and pretrained_name != previous_config.get("start"):
        pretrained_model = read_model(resolve_model_path(pretrained_name))
        network_config = pretrained_model.settings
    elif pretrained_name:
        network_config = previous_config["network"]
    config = resolve_config(flags, overrides, network_config, saved_run["preset"] if saved_run else None)

    if dry_run:
        from pgdg_inpaint.datasets.loading import check_dataset_exists
        from pgdg_inpaint.datasets.mask_generators import open_mask_sampler
        from pgdg_inpaint.nn.complexity import describe_complexity
        from pgdg_inpaint.training.initialization import initialize_generator

        check_dataset_exists(config.data)
        open_mask_sampler(config.masks)
        complexity = describe_complexity(initialize_generator(config, pretrained_model), config.size)
        values = flatten_keys(config.model_dump(mode="json"))
        print_lines(*(f"{key} = {value}" for key, value in values.items()), complexity)
    elif download_only:
        from pgdg_inpaint.datasets.loading import open_dataset
        from pgdg_inpaint.training.feature_extractors import load_feature_extractors

        open_dataset(config.data, "train", log=print_lines, repositories=config.repositories)
        load_feature_extractors(config.loss)
        print_lines("The dataset and the backbones are cached. This run can start offline.")
    else:
        from pgdg_inpaint.image_io import configure_decoders
        from pgdg_inpaint.training.distributed import init_distributed
        from pgdg_inpaint.training.loop import run_training
        from pgdg_inpaint.training.monitor import Console

        configure_decoders()
        with init_distributed(device) as context:
            console = (
                Console(print_lines, print_warnings, show_progress)
                if context.is_main_process
                else Console(warning=print_warnings)
            )
            if not run_training(config, pretrained_model, output_directory, context, console):
                sys.exit(130)
