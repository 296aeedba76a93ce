"""The `fill` command's parameters."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from pgdg_inpaint.cli.fast_command import FastCommand
from pgdg_inpaint.cli.options import (
    DeviceOption,
    Polarity,
    parse_grow,
    parse_line_width,
    parse_polarity,
    parse_seed,
)
from pgdg_inpaint.core.cpu import disable_blas_threads
from pgdg_inpaint.jobs.option_parsing import parse_options

# \b disables line wrapping for its paragraph.
_EPILOG = """Coordinates are pixels or percentages; negative ones count from the right or bottom edge. Mask
sources can be repeated, and combine as a union.

\b
Examples:
  pgdg-inpaint fill beach.jpg --select person     # writes beach_filled.jpg
  pgdg-inpaint fill street.jpg --point 62%,40% --preview
  pgdg-inpaint fill image.jpg mask.png
  pgdg-inpaint fill erased.png                    # fills transparent pixels
  pgdg-inpaint fill images/ masks/ -o output/     # pairs files by name
  pgdg-inpaint fill images/ instances.json --class car
  pgdg-inpaint fill scans/ --detect dust --detect scratches
  pgdg-inpaint fill scans/ --detect text --within 60%,80%,40%,20%
"""

app = Typer()


def _declare_option(group: str, flags: str, metavar: str | None, help_text: str, **kwargs: Any) -> Any:
    return Option(*flags.split(), metavar=metavar, help=help_text, rich_help_panel=group, **kwargs)


_source_option = partial(_declare_option, "Mask sources")
_mask_option = partial(_declare_option, "Mask options")
_output_option = partial(_declare_option, "Output")
_Texts = list[str] | None


@app.command("fill", cls=FastCommand, epilog=_EPILOG)
def fill_images(
    # Some paths are strings, because Path drops a trailing slash and does not distinguish `./-` from `-`.
    image: Annotated[str, Argument(metavar="IMAGE", help="An image, a directory of images, or - for stdin.")],
    mask_path: Annotated[
        Path | None,
        Argument(
            parser=Path,
            metavar="MASK",
            help="A mask (white is inpainted), a directory of masks, or COCO, LabelMe or YOLO annotations.",
        ),
    ] = None,
    select: Annotated[
        _Texts, _source_option("--select", "TEXT", "Every instance of the named object.")
    ] = None,
    point: Annotated[_Texts, _source_option("--point", "X,Y", "The object under a point.")] = None,
    detect: Annotated[_Texts, _source_option("--detect", "KIND", "dust, scratches or text.")] = None,
    box: Annotated[_Texts, _source_option("--box", "X,Y,W,H", "A rectangle.")] = None,
    polygon: Annotated[_Texts, _source_option("--polygon", "X,Y,X,Y,...", "A filled polygon.")] = None,
    line: Annotated[_Texts, _source_option("--line", "X,Y,X,Y,...", "A polyline, such as a wire.")] = None,
    pad: Annotated[
        str | None, _source_option("--pad", "PX|L,T,R,B", "A new border around the image.")
    ] = None,
    within: Annotated[
        str | None, _mask_option("--within", "X,Y,W,H", "Limit --select and --detect to a rectangle.")
    ] = None,
    classes: Annotated[
        _Texts, _mask_option("--class", "NAME|ID", "A class of the annotations or label map.")
    ] = None,
    line_width: Annotated[
        int | None, _mask_option("--line-width", "PX", "Width of each --line.", parser=parse_line_width)
    ] = None,
    keep_path: Annotated[
        Path | None,
        _mask_option("--keep", "MASK", "Pixels that are neither changed nor copied.", parser=Path),
    ] = None,
    # `int | Literal["auto"]`, but typer does not support union annotations.
    grow: Annotated[
        Any,
        _mask_option(
            "--grow", "auto|PX", "Dilate the mask. auto covers a tight MASK's halo.", parser=parse_grow
        ),
    ] = "auto",
    polarity: Annotated[
        Polarity | None,
        _mask_option("--hole", "white|black", "The color of MASK to inpaint.", parser=parse_polarity),
    ] = None,
    output: Annotated[
        str | None,
        _output_option("--out -o", "OUT", "A file, a directory or - for stdout. [default: IMAGE_filled]"),
    ] = None,
    format_suffix: Annotated[
        str | None, _output_option("--format", "SUFFIX", "Convert to png, jpg, webp, tif, avif, ...")
    ] = None,
    saved_mask: Annotated[
        str | None, _output_option("--save-mask", "PATH", "Also write the final mask: a PNG or a directory.")
    ] = None,
    preview: Annotated[
        bool, _output_option("--preview", None, "Write a mask overlay instead of inpainting.")
    ] = False,
    overwrite: Annotated[
        bool, _output_option("--overwrite", None, "Replace existing outputs, but never inputs.")
    ] = False,
    use_json: Annotated[bool, _output_option("--json", None, "Print one JSON object per image.")] = False,
    is_quiet: Annotated[bool, _output_option("--quiet -q", None, "Print only errors.")] = False,
    model: Annotated[
        str, Option(metavar="MODEL", help="scenes, faces, a model file, a run directory or a Hub repository.")
    ] = "scenes",
    device: DeviceOption = "auto",
    network_only: Annotated[bool, Option("--network-only", help="Skip texture transfer.")] = False,
    seed: Annotated[int, Option(parser=parse_seed, metavar="N", help="Random seed of texture transfer.")] = 0,
) -> None:
    """Inpaint an image, or every image in a directory."""
    disable_blas_threads()
    options = parse_options(
        has_mask=mask_path is not None,
        select=select or (),
        point=point or (),
        box=box or (),
        polygon=polygon or (),
        line=line or (),
        line_width=line_width,
        detect=detect or (),
        within=within,
        classes=classes or (),
        pad=pad,
        hole=polarity,
        grow=grow,
        format=format_suffix,
        network_only=network_only,
        preview=preview,
        seed=seed,
    )
    from pgdg_inpaint.cli.fill_report import Reporter
    from pgdg_inpaint.cli.fill_runner import FillRunner

    reporter = Reporter(use_json, is_quiet)
    FillRunner(
        image, mask_path, output, keep_path, saved_mask, overwrite, options, model, device, reporter
    ).run_command()
