"""Standardising numbers, so that one σ suits every feature and no outlier dominates a distance."""

import math
from typing import Self

import numpy as np

from elliptic_loss.stored import Record

# Features level off towards this many standard deviations.
_CLIP = 5.0


def clipped(z: np.ndarray) -> np.ndarray:
    return z / np.hypot(1, z / _CLIP)


def unclipped(features: np.ndarray) -> np.ndarray:
    """Return the z-scores of clipped features, as far as single precision has kept them."""
    x = features.astype(np.float64)
    return x / np.sqrt((1 - (x / _CLIP) ** 2).clip(1e-6))


class Scaling(Record):
    """A z-score followed by smooth clipping, as in RealMLP (Holzmüller et al. 2024). A gap becomes 0."""

    centre: float
    spread: float

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Take the mean and standard deviation, after winsorising the outer hundredth on each side."""
        low, high = np.quantile(values, 0.01, method="higher"), np.quantile(values, 0.99, method="lower")
        inner = values.clip(low, high) if low < high else values
        size = np.abs(inner).max()
        if inner.min() == inner.max():
            return cls(float(inner[0]), 0.0)
        # Dividing first keeps the squares of huge or minute values within range.
        return cls(float((inner / size).mean() * size), float((inner / size).std() * size))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            z = np.nan_to_num((values - self.centre) / self.spread).clip(-1e6, 1e6)
        return clipped(z)


class VectorScaling(Record):
    """A scaling for each of a vector's dimensions that varies. The others are left out."""

    dimensions: tuple[tuple[int, Scaling], ...]

    @classmethod
    def fit(cls, vectors: np.ndarray) -> Self:
        present = (values[~np.isnan(values)].astype(np.float64) for values in vectors.T)
        scalings = ((index, Scaling.fit(values)) for index, values in enumerate(present) if len(values))
        return cls(tuple((index, scaling) for index, scaling in scalings if scaling.spread > 0))

    @classmethod
    def fit_as_block(cls, vectors: np.ndarray, spread: float = 1.0) -> Self:
        """Give all dimensions one scale, which keeps an embedding's distances and inflates no faint noise."""
        own = cls.fit(vectors).dimensions
        shared = math.hypot(*(scaling.spread for _, scaling in own)) / math.sqrt(len(own) or 1) / spread
        return cls(tuple((index, Scaling(scaling.centre, shared)) for index, scaling in own))

    @property
    def width(self) -> int:
        return max(len(self.dimensions), 1)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        scaled = np.zeros((len(vectors), self.width), np.float32)
        for position, (index, scaling) in enumerate(self.dimensions):
            scaled[:, position] = scaling(vectors[:, index].astype(np.float64))
        return scaled
