"""Metrics of an inpainted image against the ground truth, shared by the benchmark and validation.

`pixels` does not import torch. `calculator.MetricCalculator` computes every per-image metric in batches.
"""
