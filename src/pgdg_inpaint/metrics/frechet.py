"""Frechet distance between sets of feature vectors, from streaming moments in constant memory."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

Features = NDArray[np.float64]
"""(N, D), one feature vector per row."""


class Moments:
    """The running mean and covariance of a set of feature vectors."""

    def __init__(self) -> None:
        self.count = 0
        # Scalars until the first update broadcasts them to (D,) and (D, D).
        self._sum: Features = np.zeros(())
        self._outer_product_sum: Features = np.zeros(())

    def update(self, features: Features) -> None:
        self.count += len(features)
        self._sum = self._sum + features.sum(0)
        self._outer_product_sum = self._outer_product_sum + features.T @ features

    def compute_statistics(self) -> tuple[Features, Features]:
        """The mean and the unbiased covariance. Requires `count` >= 2."""
        mean = self._sum / self.count
        return mean, (self._outer_product_sum - self.count * np.outer(mean, mean)) / (self.count - 1)


class FrechetDistance:
    """Accumulates the ground truth's features and each method's features of the same samples."""

    def __init__(self, min_count: int = 2) -> None:
        self.target = Moments()
        self.predictions: dict[str, Moments] = defaultdict(Moments)
        self._min_count = min_count

    def compute_distances(self) -> dict[str, float]:
        """The squared distance by method, as in FID. Empty with fewer than `min_count` feature vectors."""
        if self.target.count < self._min_count:
            return {}
        target_mean, target_covariance = self.target.compute_statistics()
        eigenvalues, eigenvectors = np.linalg.eigh(target_covariance)
        factor = eigenvectors * np.sqrt(eigenvalues.clip(0))
        distances = {}
        for method, moments in self.predictions.items():
            mean, covariance = moments.compute_statistics()
            # This matrix has the spectrum of target_covariance @ covariance but is symmetric,
            # so its eigenvalues stay real when either covariance is singular.
            cross_trace = np.sqrt(np.linalg.eigvalsh(factor.T @ covariance @ factor).clip(0)).sum()
            covariance_term = target_covariance.trace() + covariance.trace() - 2 * cross_trace
            distances[method] = max(float(np.square(mean - target_mean).sum() + covariance_term), 0.0)
        return distances
