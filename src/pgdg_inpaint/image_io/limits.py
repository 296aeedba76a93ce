"""Input limits, and the errors for rejected images."""

from pgdg_inpaint.core.errors import InpaintError

MAX_PIXELS = 2**28
MAX_BYTES = 2_500_000_000


class ImageRejectedError(InpaintError):
    """A rejected image. The message is a predicate, to which the caller prepends the file name."""


class UnsupportedVariantError(ImageRejectedError):
    """A valid file of a supported format, with a feature that is not decoded."""

    def __init__(self, format_name: str, feature: str) -> None:
        super().__init__(f"is an unsupported variant of {format_name} ({feature}). Save it as a plain PNG.")


TOO_LARGE_MESSAGE = f"exceeds the limit of {MAX_PIXELS // 10**6} megapixels. Crop or downscale it first."
TRUNCATED_MESSAGE = "is truncated: the file ends before the image data does. Copy or download it again."
ANIMATED_MESSAGE = "is an animation, and only still images are supported. Export one frame."
MULTI_PAGE_MESSAGE = "has several pages, and only single images are supported. Save each page as a file."
RAW_MESSAGE = "is a camera RAW file. Develop it to TIFF or JPEG first."


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageRejectedError(f"is {width}x{height}, which {TOO_LARGE_MESSAGE}")
    if width < 1 or height < 1:
        raise ImageRejectedError("has no pixels.")
