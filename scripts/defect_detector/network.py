"""The detector's U-Net, and its export to ONNX."""

import io

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn
from torch.nn import functional


def create_block(in_channels, out_channels, stride=1, kernel_size=3):
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, features):
        return features + super().forward(features)


def create_stage(in_channels, out_channels, residual_count):
    residuals = [Residual(create_block(out_channels, out_channels)) for _ in range(residual_count)]
    return nn.Sequential(create_block(in_channels, out_channels, stride=2), *residuals)


class DefectNetwork(nn.Module):
    """(N, 4, H, W) features to (N, 3, H, W) logits. H and W are multiples of 16."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleList([create_block(4, 32, stride=2, kernel_size=4)])
        self.encoder.extend([create_stage(32, 32, 1), create_stage(32, 64, 1), create_stage(64, 96, 2)])
        self.projections = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in ((96, 64), (64, 32), (32, 32)))
        self.decoder = nn.ModuleList(create_block(*pair) for pair in ((64, 64), (32, 32), (32, 16)))
        self.head = nn.Conv2d(16, 12, 3, padding=1)
        nn.init.constant_(self.head.bias, -4)

    def forward(self, features):
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        for projection, block, skip in zip(self.projections, self.decoder, skips[-2::-1], strict=True):
            features = block(skip + functional.interpolate(projection(features), scale_factor=2.0))
        return functional.pixel_shuffle(self.head(features), 2)


def export_network(network, path):
    """Write `network` with float16 kernels, which ONNX Runtime casts to float32 once, on loading."""
    buffer, axes = io.BytesIO(), {2: "height", 3: "width"}
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 4, 64, 64),),
        buffer,
        input_names=["features"],
        output_names=["logits"],
        dynamic_axes={"features": axes, "logits": axes},
        dynamo=False,
    )
    model = onnx.load_from_string(buffer.getvalue())
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4:
            name = tensor.name
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"{name}.half")
            )
            model.graph.node.insert(
                0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
    onnx.save(model, path)
