"""Image datasets (directories and Hub repositories) and mask samplers, for training and benchmarks."""
