"""The evaluation's defect generator. It shares no code and no font with the training synthesis.

Defects are drawn with Pillow on a whole photo, and their size follows the photo's.
"""

import math
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont, ImageOps

FONT_NAMES = [
    "Lato-Regular.ttf", "Lato-Black.ttf", "Cantarell-Bold.otf", "Caladea-Regular.ttf", "Vollkorn-Bold.ttf",
    "Inconsolata.otf", "LeckerliOne-Regular.ttf", "Quicksand-Medium.ttf", "EBGaramond12-Italic.otf",
]  # fmt: skip
CAPTIONS = [
    "Summer at the lake, 1987", "I never said it would be easy.", "Grandma's 80th birthday",
    "Where were you last night?", "Day 4: the long way home", "BREAKING NEWS", "Greetings from Lisbon",
]  # fmt: skip
WATERMARKS = ["SAMPLE", "© Jane Miller Photography", "PROOF", "stockphotos.example", "DO NOT COPY"]
# The digits that light each segment, and the segment's box on a grid of 6 by 11 cells.
SEGMENTS = {
    "02356789": (1, 0, 5, 1), "2345689": (1, 5, 5, 6), "0235689": (1, 10, 5, 11), "045689": (0, 1, 1, 5),
    "01234789": (5, 1, 6, 5), "0268": (0, 6, 1, 10), "013456789": (5, 6, 6, 10), "'": (4, 0, 5, 3),
}  # fmt: skip


def create_pair(path, kind, seed):
    """Return the photo at `path` as a clean scan and with defects of `kind`, as uint8 arrays."""
    rng = random.Random(f"{Path(path).name} {kind} {seed}")
    clean = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    tone = rng.choice(["color", "color", "color", "gray", "sepia"])
    if tone != "color":
        tints = ("black", "white") if tone == "gray" else ("#24140a", "#fff0d2")
        clean = ImageOps.colorize(clean.convert("L"), *tints)
    damaged = clean.copy()
    scale = max(max(clean.size) / 900, 1) ** rng.uniform(0.5, 1)
    {"dust": add_dust, "scratches": add_scratches, "text": add_text}[kind](rng, damaged, scale)
    grain = np.random.default_rng(seed).normal(0, rng.choice([0, 0, 2, 5]), (clean.height, clean.width, 1))
    grain = grain.round().astype(np.int16)
    return tuple((np.asarray(image) + grain).clip(0, 255).astype(np.uint8) for image in (clean, damaged))


def paint_shapes(rng, image, alpha, is_light, scale):
    alpha = alpha.resize(image.size, Image.Resampling.BOX)
    alpha = alpha.filter(ImageFilter.GaussianBlur(rng.choice([0, 0.5, 0.8]) * scale))
    image.paste((rng.randint(225, 255) if is_light else rng.randint(0, 35),) * 3, mask=alpha)


def sample_bezier(rng, start, length, bend):
    heading = np.exp(2j * math.pi * rng.random())
    controls = [start + heading * length * complex(index / 3, rng.gauss(0, bend)) for index in range(4)]
    t = np.linspace(0, 1, 60)
    curve = sum(math.comb(3, i) * t**i * (1 - t) ** (3 - i) * point for i, point in enumerate(controls))
    return [(point.real, point.imag) for point in curve]


def add_dust(rng, image, scale):
    for is_light in rng.choice([[True], [False], [True, False]]):
        alpha = Image.new("L", (2 * image.width, 2 * image.height))
        draw = ImageDraw.Draw(alpha)
        for _ in range(rng.randint(20, 130)):
            x, y, opacity = rng.uniform(0, alpha.width), rng.uniform(0, alpha.height), rng.randint(160, 255)
            radius = 2 * scale * min(0.8 + rng.expovariate(0.9), 6)
            choice = rng.random()
            if choice < 0.06:
                fiber = sample_bezier(rng, complex(x, y), 2 * scale * rng.uniform(10, 45), 0.35)
                draw.line(fiber, opacity, round(scale * rng.uniform(2, 3.4)), "curve")
            elif choice < 0.4:
                draw.regular_polygon((x, y, 1.2 * radius), rng.randint(3, 7), rng.randint(0, 359), opacity)
            else:
                aspect = rng.uniform(0.6, 1.4)
                draw.ellipse((x - radius, y - radius * aspect, x + radius, y + radius * aspect), opacity)
        paint_shapes(rng, image, alpha, is_light, scale)


def add_scratches(rng, image, scale):
    for is_light in rng.choice([[True], [True], [False], [True, False]]):
        alpha = Image.new("L", (2 * image.width, 2 * image.height))
        draw = ImageDraw.Draw(alpha)
        for _ in range(rng.randint(2, 7)):
            start = complex(rng.uniform(0.1, 0.9) * alpha.width, rng.uniform(0.1, 0.9) * alpha.height)
            length = rng.uniform(0.15, 0.9) * max(alpha.size)
            points = sample_bezier(rng, start, length, rng.choice([0, 0.02, 0.1]))
            choice = rng.random()
            if choice < 0.15:
                points = [(start.real, 0), (start.real + rng.gauss(0, 8), alpha.height)]
            elif choice < 0.3:
                points = [(x + rng.gauss(0, 1.5 * scale), y + rng.gauss(0, 1.5 * scale)) for x, y in points]
            draw.line(points, rng.randint(150, 255), round(scale * rng.choice([2, 2, 3, 4, 6, 8])), "curve")
        paint_shapes(rng, image, alpha, is_light, scale)


def add_text(rng, image, scale):
    style = rng.choice(["segments", "date", "subtitle", "caption", "watermark"])
    if style == "segments":
        add_segment_stamp(rng, image)
        return
    text, height, position, anchor = {
        "date": (
            f"{rng.randint(1995, 2024)}/0{rng.randint(1, 9)}/{rng.randint(10, 28)}",
            0.05,
            (0.96, 0.95),
            "rs",
        ),
        "subtitle": (rng.choice(CAPTIONS), 0.055, (0.5, 0.92), "ms"),
        "caption": (rng.choice(CAPTIONS), 0.06, (0.05, rng.uniform(0.1, 0.9)), "ls"),
        "watermark": (rng.choice(WATERMARKS), 0.12, (0.5, rng.uniform(0.3, 0.7)), "mm"),
    }[style]
    size = max(round(height * rng.uniform(0.6, 1.5) * min(image.size)), 12)
    font = ImageFont.truetype(next(Path("/usr/share/fonts").rglob(rng.choice(FONT_NAMES))), size)
    color = rng.choice(
        ["#ff8c1a", "#ffd000"] if style == "date" else ["white"] * 4 + ["yellow", "black", "#d01818"]
    )
    overlay = Image.new("RGBA", image.size)
    draw = ImageDraw.Draw(overlay)
    x, y = position[0] * image.width, position[1] * image.height
    border = max(size // 16, 1)
    if style == "caption" and color != "black" and rng.random() < 0.5:
        draw.text((x + border, y + border), text, (0, 0, 0, 200), font, anchor)
    stroke_width = border if style == "subtitle" and color != "black" else 0
    draw.text((x, y), text, color, font, anchor, stroke_width=stroke_width, stroke_fill="black")
    if style == "watermark":
        overlay = overlay.rotate(rng.choice([0, 0, 30]), Image.Resampling.BICUBIC)
    image.paste(overlay, mask=overlay)


def add_segment_stamp(rng, image):
    text = f"'{rng.randint(80, 99)} {rng.randint(1, 12):2} {rng.randint(1, 28):2}"
    stamp = Image.new("L", (8 * 8 * len(text) + 16, 8 * 13))
    for index, character in enumerate(text):
        for digits, (left, top, right, bottom) in SEGMENTS.items():
            if character in digits:
                x = 8 * index + 1
                box = (8 * (x + left) - 2, 8 * top + 6, 8 * (x + right) + 2, 8 * bottom + 10)
                ImageDraw.Draw(stamp).rounded_rectangle(box, 5, 255)
    height = max(round(rng.uniform(0.035, 0.07) * min(image.size)), 14)
    stamp = stamp.resize((stamp.width * height // stamp.height, height), Image.Resampling.LANCZOS)
    stamp = ImageChops.lighter(stamp, stamp.filter(ImageFilter.GaussianBlur(height / 25)))
    image.paste(
        (255, rng.randint(90, 160), 30),
        (image.width - stamp.width - height, image.height - 2 * height),
        stamp,
    )
