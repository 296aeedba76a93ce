"""Training text: captions, subtitles, watermarks and date stamps."""

import math
import string
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sampling import Layer, apply_blur, draw_polyline

FONT_DIRECTORY = Path("/usr/share/fonts")
# The evaluation's fonts are not among these.
FONT_PATTERNS = [
    "DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuS*.ttf", "LiberationSans-*.ttf", "Liberation*.ttf",
    "Free*.ttf", "Nimbus*.otf", "URW*.otf", "C059*.otf", "P052*.otf", "Z003*.otf", "Roboto*.ttf",
    "OpenSans*.ttf", "ComicNeue*.otf", "DancingScript*.otf", "[Ll]obster*.otf", "LeagueSpartan*.otf",
    "Kaushan*.otf", "Cabin*.otf", "Carlito*.ttf", "Inter-*.otf", "wqy-microhei.ttc",
]  # fmt: skip
LETTER_FREQUENCIES = "eeeeeetttttaaaaooooiiiinnnnsssshhhrrrdddllccuummwwffggyyppbvkjxqz"
SEGMENT_ENDS = [
    (0, 0, 1, 0),
    (1, 0, 1, 1),
    (1, 1, 1, 2),
    (0, 2, 1, 2),
    (0, 1, 0, 2),
    (0, 0, 0, 1),
    (0, 1, 1, 1),
]
DIGIT_SEGMENTS = ["012345", "12", "01346", "01236", "1256", "02356", "023456", "012", "0123456", "012356"]


@cache
def find_fonts(pattern):
    paths = sorted(FONT_DIRECTORY.rglob(pattern))
    if not paths:
        raise FileNotFoundError(f"No font matches {pattern} under {FONT_DIRECTORY}.")
    return paths


def sample_date(rng):
    separator = rng.choice([" ", " ", "/", "-", ".", "  "])
    year = rng.choice([f"'{rng.randint(0, 99):02}", str(rng.randint(1980, 2030))])
    fields = [year, f"{rng.randint(1, 12):0{rng.randint(1, 2)}}", f"{rng.randint(1, 31):02}"]
    time = rng.choice(["", f" {rng.randint(0, 23):02}:{rng.randint(0, 59):02}"])
    return separator.join(fields[:: rng.choice([1, -1])]) + time


def sample_phrase(rng, length):
    words = []
    while len(" ".join(words)) < length:
        word = "".join(rng.choices(LETTER_FREQUENCIES, k=rng.randint(2, 9)))
        decorated = [word, word.title(), word + rng.choice(string.punctuation + ",,..!?"), f"© {word}"]
        words.append(
            rng.choices([*decorated, f"www.{word}.com", str(rng.randint(0, 2030))], [9, 5, 3, 1, 0.4, 1])[0]
        )
    phrase = " ".join(words)[:length]
    return phrase.upper() if rng.sample_bool(0.3) else phrase


def render_font(rng, text, height, pattern=None):
    """Return the uint8 coverage of `text`."""
    if pattern is None and rng.sample_bool(0.1):
        arguments = (rng.choice([0, 0, 2, 3, 4]), height / 30)
        thickness, text = max(round(height / rng.uniform(9, 25)), 1), text.replace("©", "(c)")
        (width, ascent), descent = cv2.getTextSize(text, *arguments, thickness)
        canvas = np.zeros((ascent + descent + 8, width + 8), np.uint8)
        return cv2.putText(canvas, text, (4, ascent + 4), *arguments, 255, thickness, cv2.LINE_AA)
    if pattern is None and rng.sample_bool(0.1):
        font = ImageFont.load_default(height)
    else:
        pattern = pattern or rng.choice(FONT_PATTERNS)
        font = ImageFont.truetype(
            rng.choice(find_fonts(pattern)), height, layout_engine=ImageFont.Layout.BASIC
        )
        if pattern.startswith("wqy"):
            first, last = rng.choice([(0x4E00, 0x6FFF), (0x410, 0x44F), (0x3041, 0x3093)])
            text = "".join(chr(rng.randint(first, last)) for _ in text)
    canvas = Image.new("L", (round(font.getlength(text)) + height, round(1.5 * height)))
    draw = ImageDraw.Draw(canvas)
    draw.fontmode = "1" if rng.sample_bool(0.05) else "L"
    draw.text((height // 2, 0), text, 255, font)
    return np.asarray(canvas)


def render_segments(rng, text, height):
    """Return the coverage of `text` on a seven-segment display."""
    half, width = 1.5 * height, 3 * height * rng.uniform(0.4, 0.62)
    thickness, slant = 3 * height * rng.uniform(0.06, 0.18), rng.choice([0, rng.uniform(0, 0.2)])
    advance = width + thickness + 3 * height * rng.uniform(0.1, 0.3)
    gap = rng.choice([0, rng.uniform(0.1, 0.25)])
    canvas = np.zeros((4 * height, round(advance * (len(text) + 1))), np.uint8)
    marks = {
        "'": [(0.7, 0, 0.6, 0.5)],
        "-": [SEGMENT_ENDS[6]],
        ".": [(0.5, 1.9, 0.5, 2)],
        "/": [(0.9, 0, 0.1, 2)],
    }
    marks |= {":": [(0.5, 0.5, 0.5, 0.6), (0.5, 1.4, 0.5, 1.5)], " ": []}
    marks |= {
        str(digit): [SEGMENT_ENDS[int(i)] for i in indices] for digit, indices in enumerate(DIGIT_SEGMENTS)
    }
    for index, character in enumerate(text):
        for segment in marks[character]:
            ends = np.reshape(segment, (2, 2)) * [width, half]
            ends += gap * (ends[::-1] - ends)
            ends[:, 0] -= slant * ends[:, 1]
            draw_polyline(canvas, np.add(ends, [(index + 0.6) * advance, height / 2]), thickness)
    return cv2.resize(canvas, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA)


def render_dots(rng, text, height):
    """Return the coverage of `text` on a dot matrix, or in a magnified bitmap font."""
    canvas = Image.new("L", (6 * len(text) + 2, 12))
    ImageDraw.Draw(canvas).text((1, 0), text, 255, ImageFont.load_default_imagefont())
    rows, columns = np.mgrid[:8, :8] - 3.5
    dot = np.hypot(rows, columns) < rng.choice([3, 3.6, 4.2, 6])
    dots = np.kron(np.asarray(canvas), dot.astype(np.uint8))
    return cv2.resize(dots, None, fx=height / 64, fy=height / 64, interpolation=cv2.INTER_AREA)


def render_glyphs(rng, size, height, is_stamp):
    length = min(max(round(rng.uniform(0.8, 2.6) * size / height), 4), 26)
    if is_stamp:
        text = sample_date(rng)[: max(length, 5)]
        style = rng.choices(["font", "segments", "segment font", "dots"], [4, 3, 1, 2])[0]
        if style == "segments":
            return render_segments(rng, text, height)
        if style == "dots":
            return render_dots(rng, text, height)
        return render_font(rng, text, height, "DSEG7*.ttf" if style == "segment font" else None)
    render = render_dots if rng.sample_bool(0.03) else render_font
    glyphs = render(rng, sample_phrase(rng, length), height)
    if rng.sample_bool(0.04):  # A watermark's frame.
        corner = (glyphs.shape[1] - 3, len(glyphs) - 3)
        glyphs = cv2.rectangle(glyphs.copy(), (2, 2), corner, 255, max(height // 14, 1))
    return glyphs


def sample_color(rng, is_stamp):
    level = rng.uniform(0.82, 1)
    colors = [
        (1, 1, 1),
        (level, level, level),
        (rng.choice([0, 1 - level]),) * 3,
        (rng.uniform(0.9, 1), rng.uniform(0.25, 0.72), rng.uniform(0, 0.28)),
        (1, rng.uniform(0.78, 1), rng.uniform(0, 0.4)),
        (level, rng.uniform(0, 0.2), rng.uniform(0, 0.2)),
        (rng.random(), rng.random(), rng.random()),
    ]
    return np.float32(
        rng.choices(colors, [1.5, 0.5, 0.5, 7, 1.5, 1, 0.5] if is_stamp else [5, 1.5, 2, 0.7, 1.5, 0.8, 2])[0]
    )


def sample_text(rng, size):
    """Return the layers of a line of text, from the lowest, and the translucent bar behind it, if any."""
    height, is_stamp = round(rng.sample_log_uniform(9, 76)), rng.sample_bool(0.3)
    glyphs = render_glyphs(rng, size, height, is_stamp)
    angle = rng.choices([0, rng.uniform(-50, 50), rng.choice([90, -90, 180])], [8, 1.3, 0.5])[0]
    center = [glyphs.shape[1] // 2, len(glyphs) // 2]
    transform = cv2.getRotationMatrix2D(center, angle, 1)
    transform[:, 2] += np.round(rng.arrays.uniform(0.15, 0.85, 2) * size) - center
    coverage = cv2.warpAffine(glyphs, transform, (size, size)).astype(np.float32) / 255
    color, layers, bar = sample_color(rng, is_stamp), [], None
    contrast = np.float32(rng.choice([0, rng.uniform(0, 0.2)]) if color.max() > 0.5 else 1)
    opacity = rng.choice([1, 1, 1, rng.uniform(0.75, 1), rng.uniform(0.5, 1)])
    effect = rng.choices(
        ["none", "outline", "shadow", "glow", "bar"], [5, 1, 0.7, 2, 0.1] if is_stamp else [5, 3, 2, 0.3, 0.4]
    )[0]
    radius = max(height * rng.uniform(0.025, 0.1), 1)
    if effect == "outline":
        kernel_radius = math.floor(radius + 0.5)
        rows, columns = np.mgrid[-kernel_radius : kernel_radius + 1, -kernel_radius : kernel_radius + 1]
        outline = cv2.dilate(
            coverage, (np.hypot(rows, columns) < radius + rng.uniform(0.1, 0.7)).astype(np.uint8)
        )
        layers.append(Layer(outline, contrast, opacity))
    elif effect == "shadow":
        offset = np.float32([[1, 0, round(radius) * rng.choice([1, 1, 1, 0, -1])], [0, 1, round(radius)]])
        shadow = apply_blur(cv2.warpAffine(coverage, offset, (size, size)), rng.choice([0.1, 0.6 * radius]))
        layers.append(Layer(shadow, contrast, rng.choice([1, rng.uniform(0.5, 1)]) * opacity))
    elif effect == "glow":
        glow_color = color * np.float32([1, 0.7, 0.6]) if is_stamp else contrast
        layers.append(
            Layer(np.minimum(1.5 * apply_blur(coverage, radius), 1), glow_color, rng.uniform(0.3, 0.9))
        )
    elif effect == "bar":
        box = cv2.warpAffine(np.ones(glyphs.shape, np.float32), transform, (size, size))
        bar = Layer(box, contrast, rng.uniform(0.4, 1))
    if rng.sample_bool(0.45 if is_stamp else 0.1):
        coverage = apply_blur(coverage, rng.uniform(0.3, 0.6 + height / 50))
    if is_stamp and color[0] > 0.8 and rng.sample_bool(0.2):  # Film stamps are a second exposure.
        return [*layers, Layer(coverage, (1 + color) / 2, opacity, is_additive=True)], bar
    return [*layers, Layer(coverage, color, opacity)], bar
