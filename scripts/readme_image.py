"""Render docs/examples.jpg: each example image with its `fill` option, above the default model's output."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from pgdg_inpaint import fill_file
from pgdg_inpaint.core.morphology import find_bounding_box
from pgdg_inpaint.image_io import read_rgb
from pgdg_inpaint.masks import read_mask

ROOT = Path(__file__).parents[1]
EXAMPLES = (
    ("src/pgdg_inpaint/datasets/sample/rocket.jpg", "select", "rocket"),
    ("examples/photo.png", "point", "54%,58%"),
    ("examples/meadow.jpg", "point", "74%,53%"),
    ("examples/summit.jpg", "point", "78%,71%"),
)
PANEL_SIZE = (400, 320)


def render_column(image_path: Path, option: str, value: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as directory:
        output_path, mask_path = Path(directory, "output.png"), Path(directory, "mask.png")
        fill_file(image_path, output=output_path, save_mask=mask_path, **{option: value})
        output, mask = read_rgb(output_path), read_mask(mask_path)
    box = find_bounding_box(mask, margin=int(1.5 * mask.sum() ** 0.5))
    before, after = (
        ImageOps.fit(Image.fromarray(array[box]), PANEL_SIZE, Image.Resampling.LANCZOS)
        for array in (read_rgb(image_path), output)
    )
    ImageDraw.Draw(before).text((12, 8), f"--{option} {value}", font_size=24, stroke_width=2, stroke_fill=0)
    return np.vstack([before, after])


def main() -> None:
    columns = [render_column(ROOT / name, option, value) for name, option, value in EXAMPLES]
    Image.fromarray(np.hstack(columns)).save(ROOT / "docs" / "examples.jpg", quality=88)


if __name__ == "__main__":
    main()
