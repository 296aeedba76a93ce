"""Measures detection followed by inpainting, on photos with and without synthetic defects."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from evaluation_defects import create_pair

from pgdg_inpaint import Inpainter
from pgdg_inpaint.masks.defects import DEFECT_KINDS, find_defects


def compute_psnr(image, target):
    """Return the PSNR in decibels, which is infinite for equal images."""
    squared_error = cv2.norm(image, target, cv2.NORM_L2SQR) / target.size
    return 10 * np.log10(255**2 / squared_error) if squared_error else np.inf


def evaluate_photo(inpainter, path, kind, seed):
    """Return the PSNR gain of the photo with defects, and the PSNR of the photo without."""
    clean, damaged = create_pair(path, kind, seed)
    processed, restored = (inpainter.fill(image, find_defects(image, [kind])) for image in (clean, damaged))
    return compute_psnr(restored, clean) - compute_psnr(damaged, clean), compute_psnr(processed, clean)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+", help="photos that the detector did not train on")
    parser.add_argument("--kinds", nargs="+", choices=DEFECT_KINDS, default=DEFECT_KINDS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    inpainter = Inpainter(device="cpu", threads=1)
    print("| Kind | Median gain | First quartile | Median clean PSNR | Clean above 45 dB | Clean unchanged |")
    print("|---|---|---|---|---|---|")
    for kind in arguments.kinds:
        results = [evaluate_photo(inpainter, path, kind, arguments.seed) for path in arguments.photos]
        gains, clean_psnrs = np.transpose(results)
        print(
            f"| {kind} | {np.median(gains):.1f} dB | {np.quantile(gains, 0.25, method='lower'):.1f} dB "
            f"| {np.median(clean_psnrs):.1f} dB | {np.mean(clean_psnrs > 45):.0%} "
            f"| {np.mean(np.isinf(clean_psnrs)):.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
