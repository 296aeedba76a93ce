"""Inference for one image with any backend: inpaint each region with the network, then transfer texture."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from pgdg_inpaint.core.morphology import find_bounding_box, merge_masks
from pgdg_inpaint.core.resizing import run_resized
from pgdg_inpaint.core.types import Box, InpaintedRegion, IntegerRgb, Mask, Network
from pgdg_inpaint.image_io.decoded_image import get_max_value
from pgdg_inpaint.pipeline.defect_groups import find_defect_groups
from pgdg_inpaint.pipeline.defect_inpainting import inpaint_defects
from pgdg_inpaint.pipeline.face_crop import FaceCrop
from pgdg_inpaint.pipeline.halo_exclusion import extend_mask_over_halo
from pgdg_inpaint.pipeline.patch_voting import needs_patch_voting, refine_structure
from pgdg_inpaint.pipeline.pyramid import (
    PyramidLevel,
    build_pyramid,
    copy_masked,
    quantize_image,
    upsample_image,
)
from pgdg_inpaint.pipeline.regions import Region, plan_regions
from pgdg_inpaint.pipeline.small_components import has_only_small_components, interpolate_pixels
from pgdg_inpaint.pipeline.texture_energy import compute_texture_energy
from pgdg_inpaint.pipeline.texture_transfer import transfer_texture

_MIN_TEXTURED_FACE_RATIO = 0.7  # of the training size


def inpaint_regions(
    rgb: IntegerRgb,
    mask: Mask,
    network: Network,
    *,
    keep: Mask | None = None,
    network_only: bool = False,
    face_input_size: int | None = None,
    faces: Sequence[FaceCrop] | None = None,
    seed: int = 0,
    threads: int = 1,
) -> list[InpaintedRegion]:
    """Predict every pixel of `mask`. Only the regions' windows are read, and no pixel under `mask`.

    `keep`, which must not overlap `mask`, marks further pixels that are not read, and are not predicted.
    A region treats the results of earlier regions as known pixels, so that tiles join without a seam.
    `face_input_size` is the training size of a face model, or None. With it the predicted structure is
    preserved, since the image has no exemplar of a masked mouth. `faces` are the crops to inpaint as
    faces, or None for an aligned portrait. Up to `threads` regions are inpainted concurrently, which
    does not affect the result.
    """
    unknown_mask, defects = merge_masks(mask, keep), []
    if not (network_only or face_input_size) and (groups := find_defect_groups(mask, unknown_mask)):
        with ThreadPoolExecutor(threads) as pool:
            defects = inpaint_defects(rgb, unknown_mask, groups, pool.map if threads > 1 else map)
        mask = mask.copy()
        mask[groups.rows, groups.columns] = False
    regions = list(plan_regions(mask, face_input_size, keep, faces))

    def inpaint_region(index: int, dependency_results: list[InpaintedRegion]) -> InpaintedRegion:
        region = regions[index]
        preserve_structure = face_input_size is not None and (faces is None or region.face is not None)
        levels = build_pyramid(
            _extract_window(rgb, unknown_mask, region, defects + dependency_results, network_only),
            region.scale,
        )
        if region.face and face_input_size:
            predict: Network = partial(region.face.run_network, network, face_input_size)
        elif not network_only and has_only_small_components(levels[0].mask):
            predict = interpolate_pixels
        else:
            predict = partial(run_resized, network, factor=region.resize_factor)
        inpainted = _run_network(predict, levels[-1])
        # Patches would be as large as the features of a small face, whose prediction is supersampled.
        if network_only or (
            region.face and region.face.size < _MIN_TEXTURED_FACE_RATIO * (face_input_size or 0)
        ):
            for finer_level in reversed(levels[:-1]):
                inpainted = copy_masked(finer_level.image, upsample_image(inpainted), finer_level.mask)
        else:
            levels[-1] = levels[-1]._replace(texture_energy=compute_texture_energy(levels))
            rng = np.random.default_rng([seed, index])
            if not preserve_structure and (region.scale > 1 or needs_patch_voting(levels[-1].mask)):
                inpainted = refine_structure(levels[-1]._replace(image=inpainted), rng)
            inpainted = transfer_texture(levels, inpainted, rng, preserve_structure=preserve_structure)
        pixels = np.divide(
            inpainted[_to_relative_box(region.box, region.window)], get_max_value(rgb), dtype=np.float32
        )
        return InpaintedRegion(region.box, region.mask, pixels)

    dependencies = [
        [
            dependency
            for dependency in range(index)
            if _intersect_boxes(regions[dependency].box, region.window)
        ]
        for index, region in enumerate(regions)
    ]
    return defects + _run_in_dependency_order(inpaint_region, dependencies, threads)


def _run_in_dependency_order(
    inpaint_region: Callable[[int, list[InpaintedRegion]], InpaintedRegion],
    dependencies: list[list[int]],
    threads: int,
) -> list[InpaintedRegion]:
    """Inpaint each region after its `dependencies`. Regions of one dependency level run concurrently."""
    dependency_levels: list[int] = []
    for indices in dependencies:
        dependency_levels.append(
            max((dependency_levels[dependency] + 1 for dependency in indices), default=0)
        )
    results: dict[int, InpaintedRegion] = {}
    with ThreadPoolExecutor(threads) as pool:
        for current_level in range(max(dependency_levels, default=-1) + 1):
            ready_indices = [index for index, level in enumerate(dependency_levels) if level == current_level]
            map_function = pool.map if threads > 1 and len(ready_indices) > 1 else map
            dependency_results = [
                [results[dependency] for dependency in dependencies[index]] for index in ready_indices
            ]
            level_results = map_function(inpaint_region, ready_indices, dependency_results)
            results.update(zip(ready_indices, level_results, strict=True))
    return [results[index] for index in range(len(dependencies))]


def _extract_window(
    rgb: IntegerRgb, mask: Mask, region: Region, dependency_results: list[InpaintedRegion], keep_halo: bool
) -> PyramidLevel:
    """Return the finest pyramid level of `region`, with masked pixels zeroed and earlier results applied."""
    image, mask = np.array(rgb[region.window], order="C"), np.array(mask[region.window], order="C")
    box = find_bounding_box(mask)
    image[box] = copy_masked(np.zeros_like(image[box]), image[box], ~mask[box])
    target_mask = np.zeros_like(mask)
    target_mask[_to_relative_box(region.box, region.window)] = region.mask
    if not keep_halo:
        mask = extend_mask_over_halo(image, mask)
    for result in dependency_results:
        if intersection := _intersect_boxes(result.box, region.window):
            source_box = _to_relative_box(intersection, result.box)
            target_box = _to_relative_box(intersection, region.window)
            inpainted_mask = result.mask[source_box]
            image[target_box][inpainted_mask] = np.rint(
                result.pixels[source_box][inpainted_mask] * get_max_value(rgb)
            )
            mask[target_box] &= ~inpainted_mask
    return PyramidLevel(image, mask, target_mask)


def _run_network(network: Network, level: PyramidLevel) -> IntegerRgb:
    max_value = get_max_value(level.image)
    return quantize_image(
        network(np.divide(level.image, max_value, dtype=np.float32), level.mask) * max_value, level.image
    )


def _intersect_boxes(first: Box, second: Box) -> Box | None:
    top, bottom = max(first[0].start, second[0].start), min(first[0].stop, second[0].stop)
    left, right = max(first[1].start, second[1].start), min(first[1].stop, second[1].stop)
    return (slice(top, bottom), slice(left, right)) if top < bottom and left < right else None


def _to_relative_box(box: Box, outer: Box) -> Box:
    """Return `box` relative to the top left corner of `outer`."""
    top, left = outer[0].start, outer[1].start
    return slice(box[0].start - top, box[0].stop - top), slice(box[1].start - left, box[1].stop - left)
