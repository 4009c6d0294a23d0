"""Intervals and sets that hold the truth as often as was asked, by the errors of held-out rows.

An error is measured against what the forecast expected of its row, so answers widen where the model is
likely to be wrong.
"""

import math
from decimal import ROUND_CEILING, Context
from typing import Self

import numpy as np
import pandas as pd

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError, check_number, setting
from elliptic_loss.stored import Record

# The steps that are kept of a tail: so many evenly, and as many again that crowd towards its end.
_STEPS = 200
# Scores are rounded up, so that the model holds no row's own error.
_ROUNDING = Context(prec=3, rounding=ROUND_CEILING)
_TINY = 1e-300
_FEWEST_FAR_ROWS, _LARGE_CUT = 20, 100


class Tail(Record):
    """A new row's score is at most `scores[i]` with a chance of at least `levels[i]`."""

    levels: tuple[float, ...]
    scores: tuple[float, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.levels) == len(self.scores):
            raise ValueError("a tail needs one score for each level")

    @classmethod
    def fit(cls, scores: np.ndarray, weights: np.ndarray, units: np.ndarray | None) -> Self:
        """With `units`, a level is the share of each unit's rows that the other units' quantile covers."""
        # Ties are broken at random, as they would else line up by unit.
        order = np.lexsort((np.random.default_rng(0).random(len(scores)), scores))
        scores, shares = scores[order], weights[order] / weights.sum()
        levels = shares.cumsum()
        if units is not None and (units != units[0]).any():
            by_unit = pd.Series(shares).groupby(units[order])
            places = ((levels - by_unit.cumsum()) / (1 - by_unit.transform("sum"))).to_numpy().clip(0, 1)
            covered = np.r_[0, shares[places.argsort()].cumsum()]
            levels = np.minimum(levels, covered[np.searchsorted(np.sort(places), levels + 1e-9)])
        rows, count = _effective_rows(weights), len(scores)
        ranks = np.r_[np.linspace(0, count - 1, _STEPS), count - np.geomspace(1, count, _STEPS)]
        kept = np.unique(ranks.round().astype(int))
        # The new row is one more among them, and may be the largest.
        levels = levels[kept] * rows / (rows + 1)
        rounded = map(_ROUNDING.create_decimal_from_float, scores[kept].tolist())
        return cls(tuple(levels.tolist()), tuple(map(float, rounded)))

    def at(self, level: float) -> float:
        return self.scores[min(int(np.searchsorted(self.levels, level - 1e-9)), len(self.scores) - 1)]


class Conformal(Record):
    """The tails of the held-out scores: one for classes, or a lower and an upper one for each output.

    Those of held-out periods or regions, if there are any, are `far`. They widen the answers of far rows.
    """

    rows: float
    tails: tuple[Tail, ...]
    far: tuple[Tail, ...] = ()

    @classmethod
    def fit(
        cls,
        held_out: Prediction,
        truth: np.ndarray,
        weights: np.ndarray | None = None,
        units: np.ndarray | None = None,
    ) -> Self:
        """Calibrate on rows that neither the network nor the forecast has learnt from."""
        scores = _scores(held_out, truth)
        weights = np.ones(len(truth)) if weights is None or not weights.any() else weights
        return cls(_effective_rows(weights), tuple(Tail.fit(each, weights, units) for each in scores))

    def supports(self, coverage: float) -> bool:
        return self._rows_needed(coverage) <= self.rows + 1e-6

    def check(self, coverage: float) -> None:
        if not 0 < check_number("coverage", coverage) < 1:
            raise InputError(f"{setting('coverage')} must lie between 0 and 1, such as 0.9, not {coverage}.")
        if not self.supports(coverage):
            raise InputError(
                f"A coverage of {coverage:g} needs at least {self._rows_needed(coverage):,} held-out rows, "
                f"but the model was calibrated on {int(self.rows + 1e-6):,}."
            )

    def _rows_needed(self, coverage: float) -> int:
        return math.ceil(min(len(self.tails), 2) / (1 - coverage) - 1 - 1e-6)

    def covering(self, prediction: Prediction, coverage: float) -> np.ndarray:
        """Return the classes (N, classes) that cannot be ruled out, or the ends (N, outputs, 2) of intervals.

        Both always hold the prediction. Each end is passed equally often, so they follow lopsided errors.
        """
        if prediction.proba is not None:
            return (_class_scores(prediction) <= self._reach(prediction, coverage)) | _chosen(prediction)
        reach = self._reach(prediction, (1 + coverage) / 2).clip(0).reshape(-1, len(self.tails) // 2, 2)
        return prediction.values[..., None] + _spread(prediction)[..., None] * reach * [-1, 1]

    def _reach(self, prediction: Prediction, level: float) -> np.ndarray:
        """Return each tail's score at this level, for each row or for all: (N or 1, tails)."""
        near = np.array([[tail.at(level) for tail in self.tails]])
        if prediction.far is None:
            return near
        far = np.array([[tail.at(level) for tail in self.far or self.tails]])
        reach = near + prediction.far[:, None] * (far - near).clip(0)
        if prediction.proba is None or prediction.untested is None:
            return reach
        # Sure rows make up for unsure ones only among rows like those of the calibration. Beyond them, a row
        # keeps every class that is likelier than the share that may be missed.
        return np.maximum(reach, -math.log(1 - level) * prediction.untested[:, None])


def far_tails(
    held_out: Prediction, truth: np.ndarray, weights: np.ndarray, cut: np.ndarray
) -> tuple[Tail, ...]:
    """Calibrate on rows beyond some cuts, so that each cut is covered by the others' quantiles."""
    if len(truth) < _FEWEST_FAR_ROWS:
        return ()
    scores = _scores(held_out, truth)
    if held_out.proba is None:
        # The next level may as well move the other way, so each cut also counts with its bias reversed.
        scores = [np.r_[each, each - 2 * pd.Series(each).groupby(cut).transform("median")] for each in scores]
        weights, cut = np.tile(weights, 2), np.tile(cut, 2)
    elif large := [rows for rows in pd.Series(cut).groupby(cut).indices.values() if len(rows) >= _LARGE_CUT]:
        # Classes have no bias to reverse, so the cut that was most surprised stands for all.
        rows = max(large, key=lambda rows: scores[0][rows].mean())
        scores, weights, cut = [scores[0][rows]], weights[rows], cut[rows]
    return tuple(Tail.fit(each, weights, cut) for each in scores)


def _scores(held_out: Prediction, truth: np.ndarray) -> list[np.ndarray]:
    if held_out.proba is not None:
        return [_class_scores(held_out)[np.arange(len(truth)), truth]]
    misses = (truth.reshape(held_out.values.shape) - held_out.values) / _spread(held_out)
    return [sign * output for output in misses.T for sign in (-1, 1)]


def _spread(prediction: Prediction) -> np.ndarray:
    loss = prediction.forecast if prediction.plain_loss is None else prediction.plain_loss
    return np.sqrt(loss.clip(_TINY))[:, None]


def _chosen(prediction: Prediction) -> np.ndarray:
    return prediction.values[:, None] == np.arange(prediction.outputs.shape[1])


def _class_scores(prediction: Prediction) -> np.ndarray:
    """Return each class's surprise, and 0 for the likeliest, where the forecast sets the chance of a miss."""
    wrong, chosen = prediction.forecast[:, None], _chosen(prediction)
    others = np.where(chosen, 0, prediction.outputs.clip(_TINY))
    chances = np.where(chosen, 1 - wrong, wrong * others / others.sum(1, keepdims=True).clip(_TINY))
    return np.where(chances == chances.max(1, keepdims=True), 0, -np.log(chances.clip(_TINY)))


def _effective_rows(weights: np.ndarray) -> float:
    """Kish's: the number of equally weighted rows that would tell as much."""
    return float(1 / np.square(weights / weights.sum()).sum())
