"""Standardising numbers, so that one σ suits every feature and no outlier dominates a distance."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

import numpy as np

from elliptic_loss.arrays import in_blocks, zero_for_nan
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
        return _scaled(values, self.centre, self.spread)


def _scaled(values: np.ndarray, centre: float | np.ndarray, spread: float | np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return clipped(zero_for_nan((values - centre) / spread).clip(-1e6, 1e6))


def side_by_side(scalings: Iterable[Scaling]) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that gives each column of a float64 matrix its own scaling."""
    centre, spread = np.array([(each.centre, each.spread) for each in scalings]).T.copy()
    return partial(_scaled, centre=centre, spread=spread)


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
        if not self.dimensions:
            return np.zeros_like(vectors[:, :1], np.float32)
        kept = np.array([index for index, _ in self.dimensions])
        scaled = side_by_side(scaling for _, scaling in self.dimensions)
        return in_blocks(
            vectors,
            rows=128,
            compute=lambda some: scaled(some[:, kept].astype(np.float64)).astype(np.float32),
        )
