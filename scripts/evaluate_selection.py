"""Measure object selection against reference masks or COCO annotations.

    python scripts/evaluate_selection.py masks IMAGES MASKS --word STEM=TEXT... [--output DIRECTORY]
    python scripts/evaluate_selection.py presence IMAGES instances.json

`masks` prints the IoU of one point, the innermost of each mask, and of the given word. `presence` prints how
often each detector finds a class that is annotated in an image, and one that is not.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from pgdg_inpaint import Inpainter
from pgdg_inpaint.core.morphology import compute_distance_transform
from pgdg_inpaint.core.types import Mask, Rgb
from pgdg_inpaint.segmentation.errors import NoMatchError
from pgdg_inpaint.segmentation.model_set import ModelSet
from pgdg_inpaint.segmentation.object_search import ObjectSearch
from pgdg_inpaint.segmentation.queries import Query
from pgdg_inpaint.segmentation.selector import Selector

LARGE_OBJECT_AREA = 48 * 48


def read_rgb(path: Path) -> Rgb:
    return np.array(Image.open(path).convert("RGB"))


def find_innermost_point(mask: Mask) -> tuple[int, int]:
    distances = compute_distance_transform(np.pad(mask, 1))[1:-1, 1:-1]
    y, x = divmod(int(distances.argmax()), mask.shape[1])
    return x, y


def evaluate_masks(arguments: argparse.Namespace) -> None:
    words = dict(assignment.split("=", 1) for assignment in arguments.word)
    selector, inpainter = Selector(), Inpainter()
    results = defaultdict(list)
    print("image\tprompt\tIoU\trecall\tCPU seconds")
    for path in sorted(arguments.images.iterdir()):
        rgb, expected = read_rgb(path), read_rgb(arguments.masks / f"{path.stem}.png")[..., 0] > 127
        prompts: dict[str, list] = {"points": [find_innermost_point(expected)]}
        if path.stem in words:
            prompts["texts"] = [words[path.stem]]
        for kind, prompt in prompts.items():
            start = time.process_time()
            try:
                actual = selector.find_objects(rgb, **{kind: prompt}).mask  # type: ignore[arg-type]
            except NoMatchError as error:
                print(error)
                actual = np.zeros_like(expected)
            seconds = time.process_time() - start
            intersection = np.count_nonzero(actual & expected)
            iou, recall = (intersection / np.count_nonzero(mask) for mask in (actual | expected, expected))
            results[kind].append((iou, recall, seconds))
            print(f"{path.stem}\t{prompt[0]}\t{iou:.2f}\t{recall:.2f}\t{seconds:.1f}", flush=True)
            if arguments.output and actual.any():
                arguments.output.mkdir(parents=True, exist_ok=True)
                Image.fromarray(actual).save(arguments.output / f"{path.stem}_{kind}_mask.png")
                inpainted = Image.fromarray(inpainter.fill(rgb, actual))
                inpainted.save(arguments.output / f"{path.stem}_{kind}.jpg", quality=95)
    for kind, rows in results.items():
        ious, recalls, durations = np.transpose(rows)
        print(
            f"{kind}: mean IoU {ious.mean():.2f}, median {np.median(ious):.2f}, at least 0.5 in "
            f"{np.count_nonzero(ious >= 0.5)} of {len(ious)}; median recall {np.median(recalls):.2f}; "
            f"median {np.median(durations):.1f} CPU seconds"
        )


def evaluate_presence(arguments: argparse.Namespace) -> None:
    dataset = json.loads(arguments.annotations.read_text())
    max_areas: dict[tuple[int, int], float] = defaultdict(float)
    for annotation in dataset["annotations"]:
        key = annotation["image_id"], annotation["category_id"]
        max_areas[key] = max(max_areas[key], annotation["area"])
    models = ModelSet("cpu", None, None)
    outcomes = defaultdict(list)
    for image in dataset["images"][arguments.skip :]:
        search = ObjectSearch(models, read_rgb(arguments.images / image["file_name"]))
        for category in dataset["categories"]:
            name, area = category["name"], max_areas[image["id"], category["id"]]
            group = "large" if area > LARGE_OBJECT_AREA else "small" if area else "absent"
            outcomes["closed set", group].append(search.find_matches(Query(name, frozenset([name]))).matches)
            outcomes["open vocabulary", group].append(search.find_matches(Query(name)).matches)
    for (detector, group), matches in sorted(outcomes.items()):
        print(f"{detector}, {group}: matched {sum(map(bool, matches))} of {len(matches)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    masks = commands.add_parser("masks")
    masks.add_argument("images", type=Path)
    masks.add_argument("masks", type=Path)
    masks.add_argument("--word", nargs="*", default=[], metavar="STEM=TEXT")
    masks.add_argument("--output", type=Path, help="directory for the masks and the inpainted images")
    masks.set_defaults(evaluate=evaluate_masks)
    presence = commands.add_parser("presence")
    presence.add_argument("images", type=Path)
    presence.add_argument("annotations", type=Path)
    presence.add_argument("--skip", type=int, default=0, help="number of leading images to leave out")
    presence.set_defaults(evaluate=evaluate_presence)
    arguments = parser.parse_args()
    arguments.evaluate(arguments)


if __name__ == "__main__":
    main()
