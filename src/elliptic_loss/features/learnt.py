"""Features that are learnt from the targets, which a network must only ever see cross-fitted."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Self

import numpy as np
from msgspec.structs import replace

from elliptic_loss.features.base import LEARNT, Encoder, Workspace
from elliptic_loss.features.coded import CodedRows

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

    def learner(self, rows: CodedRows) -> Learner:
        """Do once what all sets of these training rows have in common."""
        raise NotImplementedError

    def features(self, arrays: Arrays, rows: CodedRows) -> np.ndarray:
        raise NotImplementedError

    def having_learnt(self, arrays: Arrays) -> Self:
        copy = replace(self)
        vars(copy)["arrays"] = arrays
        return copy

    def encode(self, rows: CodedRows, workspace: Workspace) -> np.ndarray:
        if "arrays" in vars(self):
            return self.features(vars(self)["arrays"], rows)
        return np.zeros((len(rows.numbers), self.width), np.float32)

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
