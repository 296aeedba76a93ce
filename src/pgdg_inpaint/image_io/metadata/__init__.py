"""Image metadata, filtered by an allowlist of descriptive values.

The `load_*` methods filter each block as it is read, and `finalize` applies the rules that need the whole
file or the mask. Modules that parse XML are imported only for a file that needs them.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.image_io.metadata import exif, exif_filter, icc, photoshop
from pgdg_inpaint.image_io.metadata.names import NameMatcher
from pgdg_inpaint.image_io.metadata.values import ValueFilter

XMP_KEYWORD = "XML:com.adobe.xmp"
_REGION_MARKERS = (b"Region", b"SubjectArea", b"SubjectLocation")


class TextField(NamedTuple):
    """A comment or a PNG text chunk."""

    container: str
    keyword: str
    text: str
    raw: bytes = b""
    """The encoded field, which the source format writes back unchanged."""


@dataclass
class Metadata:
    exif: bytes = b""
    """A TIFF header and its directories."""
    xmp: bytes = b""
    extended_xmp: bytes = b""
    """The extended XMP packet of a JPEG."""
    resources: dict[int, bytes] = field(default_factory=dict)
    """Photoshop's image resources, IPTC among them."""
    texts: list[TextField] = field(default_factory=list)
    icc: bytes = b""
    cicp: tuple[int, int] | None = None
    """Primaries and transfer curve as numbered by ITU-T H.273, unless they are sRGB's."""
    dpi: tuple[float, float] | None = None
    format_specific: set[str] = field(default_factory=set)
    """Names of other metadata that only the source format preserves."""
    dropped: set[str] = field(default_factory=set)
    """Names of the data that was dropped because it could reveal the removed object."""

    def __post_init__(self) -> None:
        self._filter = ValueFilter(self.dropped)

    def load_exif(self, data: bytes | None, container: str = "EXIF") -> int:
        """Filter and store the EXIF block `data`, and return its orientation."""
        self.exif, tags = exif_filter.filter_exif(data or b"", self._filter, container)
        self.dpi = self.dpi or tags.get_dpi()
        return tags.get_orientation()

    def load_xmp(self, data: bytes | None) -> None:
        self.xmp = self._filter_xmp(data)

    def load_extended_xmp(self, data: bytes) -> None:
        self.extended_xmp = self._filter_xmp(data)

    def load_resources(self, data: bytes) -> None:
        self.resources |= photoshop.filter_resources(photoshop.parse_resources(data), self._filter)

    def load_text(self, text: TextField) -> None:
        if re.search("blur_?hash|thumb_?hash|lqip", text.keyword, re.IGNORECASE):
            self.dropped.add("thumbnail")
        elif all(self._filter.accept_text(part, text.container) for part in (text.keyword, text.text)):
            self.texts.append(text)

    def load_raw_profile(self, keyword: str, text: str) -> None:
        """Load an ImageMagick raw profile from PNG `text`: a name, a length, then hexadecimal data."""
        name = keyword.split()[-1].lower()
        try:
            data = bytes.fromhex("".join(text.split()[2:]))
        except ValueError:
            name = ""
        if name in ("exif", "app1"):
            self.load_exif(data)
        elif name in ("iptc", "8bim"):
            self.load_resources(data)
        elif name == "xmp":
            self.load_xmp(data)
        elif name in ("icc", "icm"):
            self.icc = data
        else:
            self.dropped.add("opaque data in text")

    def load_cicp(self, primaries: int, transfer: int) -> None:
        # 1 and 13 are sRGB's numbers, and 2 is "unspecified".
        if primaries not in (1, 2) or transfer not in (2, 13):
            self.cicp = (primaries, transfer)

    def get_orientation(self) -> int:
        return exif.parse_tags(self.exif).get_orientation()

    def finalize(self, mask: NDArray[np.bool_] | None, orientation: int) -> None:
        """Drop regions that overlap `mask` (as stored), their names, and payloads split over many fields."""
        self.icc = icc.filter_profile(self.icc, self.dropped)
        name_matcher = None
        if mask is not None and self._has_regions() and mask.any():
            from pgdg_inpaint.image_io.metadata.region_editor import RegionEditor

            editor = RegionEditor(self, (mask.shape[1], mask.shape[0]), orientation)
            removed_names, kept_names = editor.remove_overlapping(mask)
            if removed_names := removed_names - kept_names:
                name_matcher = NameMatcher(removed_names, kept_names)
        if second_pass := self._filter.create_second_pass(name_matcher):
            self._filter = second_pass
            self.exif, _ = exif_filter.filter_exif(self.exif, second_pass)
            self.xmp, self.extended_xmp = self._filter_xmp(self.xmp), self._filter_xmp(self.extended_xmp)
            self.resources = photoshop.filter_resources(self.resources, second_pass)
            texts, self.texts = self.texts, []
            for text in texts:
                is_utf8 = not text.raw or text.text.isascii() or text.text.encode() in text.raw
                if is_utf8 or second_pass.accept_legacy_text():
                    self.load_text(text)

    def normalize_orientation(self, size: tuple[int, int], orientation: int) -> None:
        """Update the metadata after `orientation` was applied to the pixels. `size` is the new size."""
        if orientation == 1 and b"Orientation" not in self.xmp:
            return
        from pgdg_inpaint.image_io.metadata.region_editor import RegionEditor

        stored_size = (size[1], size[0]) if orientation >= 5 else size
        RegionEditor(self, stored_size, orientation).normalize_orientation()

    def _has_regions(self) -> bool:
        tags = exif.parse_tags(self.exif)
        return (
            any(marker in self.xmp + self.extended_xmp for marker in _REGION_MARKERS)
            or not photoshop.PATHS.isdisjoint(self.resources)
            or any(tag in ifd.entries for ifd in (tags, *tags.children.values()) for tag in exif.SUBJECT_TAGS)
        )

    def _filter_xmp(self, data: bytes | None) -> bytes:
        if not data:
            return b""
        from pgdg_inpaint.image_io.metadata import xmp

        return xmp.filter_packet(data, self._filter)
