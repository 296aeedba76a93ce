"""Inpaint an image with an exported model, using only ONNX Runtime, NumPy and Pillow.

pgdg-inpaint export scenes scenes.onnx
python examples/run_onnx.py scenes.onnx examples/photo.png examples/mask.png filled.png
"""

import argparse
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime starts its telemetry at import time.

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

parser = argparse.ArgumentParser(description="Inpaint the white pixels of a mask with an exported model.")
for name in ("model", "image", "mask", "output"):
    parser.add_argument(name)
arguments = parser.parse_args()

image = np.asarray(ImageOps.exif_transpose(Image.open(arguments.image)).convert("RGB"))
mask = np.asarray(Image.open(arguments.mask).convert("L")) > 127
if mask.shape != image.shape[:2]:
    parser.error(f"expected a mask of the image's height and width, {image.shape[:2]}, got {mask.shape}")

inputs = {
    "image": image.transpose(2, 0, 1)[None].astype(np.float32) / 255,  # (1, 3, H, W), from 0 to 1
    "hole": mask[None, None].astype(np.float32),  # (1, 1, H, W), 1 where pixels are masked
}
session = onnxruntime.InferenceSession(arguments.model, providers=["CPUExecutionProvider"])
(output,) = session.run(["filled"], inputs)

pixels = np.rint(output[0].transpose(1, 2, 0).clip(0, 1) * 255).astype(np.uint8)
Image.fromarray(np.where(mask[..., None], pixels, image)).save(arguments.output)
