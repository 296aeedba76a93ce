"""The benchmark: deterministic image and mask samples, models and baselines, metrics and latency."""
