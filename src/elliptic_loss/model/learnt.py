"""Cross-fitting the features that are learnt from the targets, so that none carries its own row's label."""

from functools import cached_property

import numpy as np
import pandas as pd
from msgspec.structs import replace

from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.learnt import Learner

# The parts in which the rows that a network trains on are held out from its features.
INNER_FOLDS = 5


def overlap_weights(y: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Reweight the rows so that their class is independent of their group (Li and Li 2019).

    >>> y, groups = np.repeat([0, 1, 0, 1], [900, 100, 100, 900]), np.repeat([0, 1], 1000)
    >>> np.bincount(2 * groups + y, overlap_weights(y, groups, np.ones(2000))).round(-1)
    array([180., 180., 180., 180.])
    """
    counts = np.zeros((groups.max() + 1, y.max() + 1))
    np.add.at(counts, (groups, y), weights)
    prior = counts.sum(0).clip(1e-9) / counts.sum().clip(1e-9)
    rarity = (counts.sum(1, keepdims=True) + 1) / (counts / prior + 1)
    overlap = (rarity / rarity.mean(1, keepdims=True))[groups, y] * weights
    # The encoders shrink by the sum of the weights, which is to be the effective number of rows.
    scale = (overlap.sum() / np.square(overlap).sum().clip(1e-30)) / (
        weights.sum() / np.square(weights).sum().clip(1e-30)
    ).clip(1e-30)
    return (overlap * scale).astype(np.float32)


class LearntFeatures:
    """The last `width` features of the training rows, as any set of those rows would teach them.

    `y` holds class indices (N,) or values (N, outputs), and `weights` (N,) how much each row counts.
    """

    def __init__(
        self, featurizer: Featurizer, typed: pd.DataFrame, y: np.ndarray, weights: np.ndarray
    ) -> None:
        self._featurizer, self._typed, self._weights = featurizer, typed, weights.astype(np.float32)
        self._labels = y
        self.width = sum(encoder.width for encoder in featurizer.target_encoders)
        self._recent: dict[bytes, np.ndarray] = {}

    @cached_property
    def _y(self) -> np.ndarray:
        y = self._labels
        return y if y.ndim == 2 else y[:, None] if y.max() <= 1 else np.eye(y.max() + 1, dtype=np.float32)[y]

    @cached_property
    def _learners(self) -> list[Learner]:
        rows = self._featurizer.coded(self._typed)
        return [encoder.learner(rows) for encoder in self._featurizer.target_encoders]

    @cached_property
    def featurizer(self) -> Featurizer:
        """The one for new rows, which has learnt from all of these."""
        return self._taught(self._weights)

    def featurizer_blind_to(self, groups: np.ndarray | None) -> Featurizer:
        """The same, but without what any `groups` (N,) say about the class."""
        if groups is None or not self.width:
            return self.featurizer
        return self._taught(overlap_weights(self._labels, groups, self._weights))

    def _taught(self, weights: np.ndarray) -> Featurizer:
        waiting = self._featurizer.target_encoders
        pairs = zip(waiting, self._learners, strict=True)
        taught = [encoder.having_learnt(next(learn(self._y, weights[None]))[0]) for encoder, learn in pairs]
        others = self._featurizer.encoders[: len(self._featurizer.encoders) - len(waiting)]
        return replace(self._featurizer, encoders=(*others, *taught))

    def for_sets(self, known: np.ndarray, inner: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Return features (S, N, width) that use the labels of each set's `known` (S, N) rows alone.

        A known row's features also do without the labels of its own `inner` fold. One score cannot be parted
        into a shortcut and the rest afterwards, so it is learnt blind to any `groups`: (N,) or (S, N).
        """
        # Every method of one seed asks for the same two: its folds, and its cuts.
        key = known.tobytes() + inner.tobytes() + (b"" if groups is None else groups.tobytes())
        if key not in self._recent:
            self._recent = dict(list(self._recent.items())[-1:]) | {
                key: self._cross_fitted(known, inner, groups)
            }
        return self._recent[key]

    def _cross_fitted(self, known: np.ndarray, inner: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        # Where the sets are themselves folds, many parts learn from the same rows.
        served: dict[bytes, list[tuple[int, np.ndarray]]] = {}
        for place, own in enumerate(known):
            for rows in [~own, *(own & (inner == part) for part in np.unique(inner[own]))]:
                if rows.any():
                    weights = (own & ~rows) * self._weights
                    if groups is not None:
                        weights = overlap_weights(
                            self._labels, np.broadcast_to(groups, known.shape)[place], weights
                        )
                    served.setdefault(weights.tobytes(), []).append((place, np.flatnonzero(rows)))
        sets = np.array([np.frombuffer(weights, np.float32) for weights in served])
        features, start = np.zeros((*known.shape, self.width), np.float32), 0
        for encoder, learn in zip(self._featurizer.target_encoders, self._learners, strict=True):
            for pupils, (_, scores) in zip(served.values(), learn(self._y, sets), strict=True):
                for place, rows in pupils:
                    features[place, rows, start : start + encoder.width] = scores[rows]
            start += encoder.width
        return features
