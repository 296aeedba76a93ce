"""Removal and rotation of the regions in all of a file's metadata blocks."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pgdg_inpaint.image_io.metadata import exif, photoshop, regions, xmp
from pgdg_inpaint.image_io.metadata.geometry import Size, overlaps_mask

if TYPE_CHECKING:
    from pgdg_inpaint.image_io.metadata import Metadata

# Above this polygon count, regions are dropped without being rasterized.
_MAX_POLYGON_COUNT = 2000


class RegionEditor:
    """`size` is that of the stored pixels, and `orientation` is their EXIF orientation."""

    def __init__(self, metadata: "Metadata", size: Size, orientation: int) -> None:
        self.metadata, self.orientation = metadata, orientation
        self.tags = exif.parse_tags(metadata.exif)
        self.exif_ifd = self.tags.children.get(exif.EXIF_IFD, exif.Tags())
        self.packets = {
            name: xmp.parse_packet(data)
            for name in ("xmp", "extended_xmp")
            if (data := getattr(metadata, name))
        }
        self.original_blocks = self._serialize_blocks()
        # A resized image often keeps the camera's pixel dimensions, and the subject area that goes with them.
        width, height = (self.exif_ifd.get_number(tag) or 0 for tag in (exif.PIXEL_WIDTH, exif.PIXEL_HEIGHT))
        self.is_size_transposed = (width - height) * (size[0] - size[1]) < 0
        exif_size = (width, height) if width and height and not self.is_size_transposed else size
        self.regions = [
            *regions.find_exif_regions(self.exif_ifd, exif_size, orientation),
            *regions.find_exif_regions(self.tags, exif_size, orientation),
            *regions.find_path_regions(metadata.resources, orientation),
        ]
        for packet in self.packets.values():
            self.regions += regions.find_xmp_regions(packet.root, size, orientation)

    def remove_overlapping(self, mask: NDArray[np.bool_]) -> tuple[set[str], set[str]]:
        """Remove the regions that overlap `mask`. Return their names, and the names of those that remain."""
        removed_names: set[str] = set()
        kept_names: set[str] = set()
        removed_keys, polygon_count = set(), 0
        for region in self.regions:
            polygon_count += len(region.polygons or ())
            if (
                region.polygons is None
                or polygon_count > _MAX_POLYGON_COUNT
                or any(overlaps_mask(polygon, mask) for polygon in region.polygons)
            ):
                self.metadata.dropped.add(region.kind)
                removed_keys.add(region.key)
                removed_names |= region.names
            elif region.polygons:
                kept_names |= region.names
        for key in removed_keys:
            if isinstance(key, int):
                self._remove_tag_or_resource(key)
        for packet in self.packets.values():
            details = regions.find_person_details(packet.root, removed_names - kept_names)
            xmp.remove_elements(
                packet.root, details | {key for key in removed_keys if not isinstance(key, int)}
            )
        self._store_blocks()
        return removed_names, kept_names

    def normalize_orientation(self) -> None:
        for region in self.regions:
            region.apply_orientation()
        if self.tags.get_orientation() != 1:
            self.tags.normalize_orientation()
            if self.orientation >= 5 and self.is_size_transposed:  # The tags had the displayed size.
                self.exif_ifd.swap_entries(exif.PIXEL_WIDTH, exif.PIXEL_HEIGHT)
        for packet in self.packets.values():
            xmp.normalize_orientation(packet.root, self.orientation)
        self._store_blocks()

    def _remove_tag_or_resource(self, number: int) -> None:
        resources = self.metadata.resources
        if number in exif.SUBJECT_TAGS:
            for directory in (self.tags, self.exif_ifd):
                directory.entries.pop(number, None)
            return
        name, _ = photoshop.split_name(resources.pop(number))
        _, clipping_path = photoshop.split_name(resources.get(photoshop.CLIPPING_PATH_NAME, bytes(2)))
        if clipping_path.startswith(name[: name[0] + 1]):
            del resources[photoshop.CLIPPING_PATH_NAME]

    def _serialize_blocks(self) -> dict[str, bytes]:
        return {"exif": self.tags.serialize_block()} | {
            name: packet.serialize() for name, packet in self.packets.items()
        }

    def _store_blocks(self) -> None:
        """Write back only the blocks that changed, so that the others stay byte for byte."""
        for name, block in self._serialize_blocks().items():
            if block != self.original_blocks[name]:
                setattr(self.metadata, name, block)
