"""Features that are learnt from the targets, which a network must only ever see cross-fitted."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from elliptic_loss.features.base import LEARNT, Encoder, Workspace

if TYPE_CHECKING:
    from torch import Tensor

Arrays = dict[str, np.ndarray]
# From targets (N, outputs) and S sets of row weights (S, N): for each set in turn, what is learnt from it,
# and the features (N, width) that this gives all rows.
Learner = Callable[[np.ndarray, np.ndarray], Iterator[tuple[Arrays, np.ndarray]]]
# A score explains only a part of its target's variance, and has to stand out beside whole vectors.
GAIN = 2.0


class TargetEncoder(Encoder, dict=True):
    """An encoder that scores each of the target's `outputs`. Until it has learnt, its features are zeros."""

    section = LEARNT

    outputs: int

    @property
    def width(self) -> int:
        return self.outputs

    def learner(self, values: pd.Series) -> Learner:
        """Do once what all sets of these training rows have in common."""
        raise NotImplementedError

    def features(self, arrays: Arrays, values: pd.Series) -> np.ndarray:
        raise NotImplementedError

    def having_learnt(self, arrays: Arrays) -> Self:
        copy = replace(self)
        vars(copy)["arrays"] = arrays
        return copy

    def fill(self, block: np.ndarray, values: pd.Series, workspace: Workspace) -> None:
        if "arrays" in vars(self):
            block[:] = self.features(vars(self)["arrays"], values)

    def tensors(self) -> "dict[str, Tensor]":
        import torch

        return {name: torch.from_numpy(array) for name, array in vars(self)["arrays"].items()}

    def restore(self, tensors: "dict[str, Tensor]") -> None:
        vars(self)["arrays"] = {name: tensor.numpy() for name, tensor in tensors.items()}


def weighted_deviations(y: np.ndarray, weights: np.ndarray, outputs: int) -> np.ndarray:
    """Return y (N, k), standardised on the rows that have weight, times that weight: (N, outputs).

    More columns than `outputs` are projected at random, as error-correcting codes do for many classes.
    """
    if y.shape[1] > outputs:
        y = y @ np.random.default_rng(0).standard_normal((y.shape[1], outputs), np.float32)
    share = weights / (weights.sum() or 1)
    centred = y - share @ y
    return centred * weights[:, None] / np.sqrt(share @ centred**2).clip(1e-6)


def lookup(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the place of each wanted key among the sorted `keys`, or their number for one that is absent."""
    place = keys.searchsorted(wanted)
    return np.where(np.append(keys, -1)[place] == wanted, place, len(keys))
