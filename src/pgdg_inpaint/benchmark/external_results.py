"""Export of samples for an external tool, and import of its outputs."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from pgdg_inpaint import image_io
from pgdg_inpaint.benchmark.samples import Sample, SampleSet
from pgdg_inpaint.benchmark.staging import stage_output_directory
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.types import Rgb


def export_pairs(
    samples: SampleSet,
    output_directory: Path,
    input_directories: Iterable[Path],
    advance_progress: Callable[[], None],
) -> None:
    """Write the masked images to `inputs/` and the masks to `masks/`. The ground truth is not exported."""
    entries = ["inputs", "masks", "pairs.json", *samples.subdirectories]
    with stage_output_directory(output_directory, entries, input_directories) as staging_directory:
        for ratio_bin in samples.ratio_bins:
            directory = staging_directory / ratio_bin.subdirectory
            for sample in samples.iter_samples(ratio_bin):
                image_io.write_png(directory / "inputs" / sample.file_name, sample.masked_image)
                image_io.write_png(directory / "masks" / sample.file_name, sample.mask)
                advance_progress()
        (staging_directory / "pairs.json").write_text(json.dumps(samples.describe_protocol(), indent=2))


class ExternalResults:
    """An external tool's outputs under `directory`, at any depth and in any format, matched by file stem."""

    def __init__(self, name: str, directory: Path) -> None:
        if not directory.is_dir():
            raise InpaintError(f"--results {name}: {directory} is not a directory.")
        self._name, self._directory = name, directory
        self._paths_by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in image_io.find_images(directory):
            self._paths_by_stem[path.stem].append(path)

    def read_output(self, sample: Sample) -> Rgb:
        """The output in `sample.box`. The file is the whole image, or that box as `--out` saves it."""
        paths = self._paths_by_stem.get(sample.file_name.removesuffix(".png"))
        if not paths:
            raise InpaintError(
                f"--results {self._name}: {sample.file_name} is missing from {self._directory}. Inpaint "
                "every input that --export-pairs writes with the same --data, --masks, --ratio and --seed, "
                "and keep its file name."
            )
        if len(paths) > 1:
            raise InpaintError(
                f"--results {self._name}: {paths[0]} and {paths[1]} match the same sample. "
                "Use a directory that contains only the tool's outputs."
            )
        output = image_io.read_rgb(paths[0])
        if output.shape == sample.target.shape:
            return output[sample.box]
        if output.shape == sample.cropped_target.shape:
            return output
        raise InpaintError(
            f"--results {self._name}: {paths[0]} is {output.shape[1]}x{output.shape[0]} but its input is "
            f"{sample.target.shape[1]}x{sample.target.shape[0]}. Each output must have the size of its input."
        )

    def validate_outputs(self, samples: SampleSet) -> None:
        """Raise for a missing or wrongly sized file before the evaluation starts."""
        for ratio_bin in samples.ratio_bins:
            for sample in samples.iter_samples(ratio_bin):
                self.read_output(sample)
