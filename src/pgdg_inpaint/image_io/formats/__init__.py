"""The file formats and their capabilities. Each format's module defines `decode` and `encode`."""

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from pgdg_inpaint.core.errors import InpaintError


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: str
    signature: bytes
    colors: str
    depths: tuple[int, ...]
    alpha: bool
    metadata: str
    max_side_length: int = 2**31 - 1

    @property
    def codec(self) -> ModuleType:
        # Imported lazily, so that decoding one format does not load the libraries of the others.
        return import_module(f"{__name__}.{self.name.lower()}")


# fmt: off
FORMATS = (
    Format("JPEG", ".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff",
           "gray rgb cmyk", (8,), False, "exif xmp resources icc dpi", 65500),
    Format("PNG", ".png .apng", rb"\x89PNG",
           "gray rgb palette", (1, 2, 4, 8, 16), True, "exif xmp resources icc cicp dpi"),
    Format("WebP", ".webp", rb"RIFF....WEBP",
           "rgb", (8,), True, "exif xmp icc", 16383),
    Format("TIFF", ".tif .tiff", rb"II[*+]\0|MM\0[*+]",
           "gray rgb cmyk palette", (1, 8, 16), True, "exif xmp resources icc dpi"),
    Format("BMP", ".bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0",
           "gray rgb palette", (1, 8), True, "dpi"),
    Format("GIF", ".gif", rb"GIF8[79]a",
           "palette", (8,), True, "", 65535),
    Format("AVIF", ".avif", rb"....ftyp(?:....){0,8}avi[fs]",
           "gray rgb", (8, 10, 12), True, "exif xmp icc cicp", 32768),
    Format("HEIC", ".heic .heif .hif", rb"....ftyp(?:....){0,8}(?:he[iv].|mif[123]|msf1)",
           "gray rgb", (8, 10, 12), True, "exif xmp resources icc cicp", 32768),
)
# fmt: on
FORMATS_BY_NAME = {image_format.name: image_format for image_format in FORMATS}
FORMATS_BY_SUFFIX = {
    suffix: image_format for image_format in FORMATS for suffix in image_format.suffixes.split()
}
IMAGE_SUFFIXES = frozenset(FORMATS_BY_SUFFIX)

_RAW_SUFFIXES = (
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf "
    ".raw .rw2 .rwl .sr2 .srf .srw .x3f"
)
RAW_SUFFIXES = frozenset(_RAW_SUFFIXES.split())
_UNSUPPORTED_SUFFIXES = (
    ".afphoto .avifs .bpg .cin .cur .dcm .dds .dib .djvu .dpx .emf .eps .exr .fit .fits .flif .hdr .heics "
    ".heifs .icns .ico .j2c .j2k .jb2 .jls .jng .jp2 .jpc .jpf .jph .jpm .jpx .jxl .jxr .kra .ktx .ora .pam "
    ".pbm .pcd .pct .pcx .pfm .pgm .pict .pnm .ppm .psb .psd .qoi .ras .sgi .svg .tga .wbmp .wdp .wmf .xbm "
    ".xcf .xpm"
)
UNSUPPORTED_SUFFIXES = frozenset(_UNSUPPORTED_SUFFIXES.split())
RAW_SIGNATURE = re.compile(rb"II\*\0....CR|....ftypcrx |FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|FOVb", re.DOTALL)


def detect_format(data: bytes) -> Format | None:
    """Return the format whose signature matches `data`, or None."""
    return next(
        (image_format for image_format in FORMATS if re.match(image_format.signature, data, re.DOTALL)), None
    )


def get_format_for_path(path: Path) -> Format:
    """Return the output format for the suffix of `path`."""
    if image_format := FORMATS_BY_SUFFIX.get(path.suffix.lower()):
        return image_format
    suffixes = ", ".join(image_format.suffixes.split()[0] for image_format in FORMATS)
    raise InpaintError(f"{path} does not have a supported image suffix. Use one of {suffixes}.")
