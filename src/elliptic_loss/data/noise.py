"""Label noise, as the paper makes it."""

import numpy as np


def shuffle_half(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Permute the labels of a random half of the rows among themselves."""
    half = rng.permutation(len(labels))[: len(labels) // 2]
    noisy = labels.copy()
    noisy[half] = labels[rng.permutation(half)]
    return noisy
