"""Learning a `ShiftCorrection` from backtests: models that are scored on a period or region they lack."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs
from scipy.special import log_softmax

from elliptic_loss.data.cuts import Cut
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.sampling import at_most
from elliptic_loss.extrapolation.correction import ShiftCorrection
from elliptic_loss.forecast.conformal import Tail, far_tails
from elliptic_loss.forecast.crossfit import HeldOutErrors, Vantage
from elliptic_loss.forecast.growth import INSIDE, Gate, Growth, Remoteness, Signs
from elliptic_loss.training.readout import Readout

Features = Callable[[np.ndarray], np.ndarray]
Predict = Callable[[np.ndarray], Prediction]
# More rows of one backtest than this would cost time, and hardly change what is learnt.
_MOST_ROWS, _MOST_OUTPUTS = 2_000, 20_000
# The least share of a backtest's loss that is put down to the shift, and not to its model's shorter training.
_LEAST_OWN_LOSS = 0.5
_BLOCK = 16_384
# Where a gate starts to open, and where it is wide open, as `Gate.between` takes them.
_RAMPS = ((1.0, 1.6), (0.55, 1.2), (0.3, 0.9), (0.0, 0.55))
_SHRINKAGES = np.linspace(0, 0.8, 17)
# The share by which lines have to lower the squared error in the regions.
_LEAST_GAIN_OF_LINES = 0.05
# The share by which the log loss may rise within the data, and has to fall beyond it.
_MOST_HARM, _LEAST_GAIN = 0.02, 0.01


@dataclass(frozen=True)
class Backtest:
    """A model of the training rows of one `split`.

    Attributes:
        split: Its training rows are `known`, and its test rows lie `beyond`.
        inside: Training rows that it was denied at random, to compare with.
        features: Gives the features of some rows, with those that are learnt from its own rows' labels.
        predict: From features, by a network that was trained as the model's, but for less long.
        vantage: The expected loss and the ranges, as its rows give them.
        untested: The ranges and the trend or lines of its rows.
    """

    split: Cut
    inside: np.ndarray
    features: Features
    predict: Predict
    vantage: Vantage
    untested: ShiftCorrection

    @cached_property
    def _bounds(self) -> np.ndarray:
        blocks = map(self.features, np.array_split(self.split.known, len(self.split.known) // _BLOCK + 1))
        lows, highs = zip(*((block.min(0), block.max(0)) for block in blocks), strict=True)
        return np.array([np.min(lows, 0), np.max(highs, 0)])

    def seen(self, rows: np.ndarray) -> np.ndarray:
        """Return the features as its own encoding would: with no new category, and no new quantity."""
        features, (low, high) = self.features(rows), self._bounds
        varies = (low < high) & (np.arange(len(low)) < len(self.vantage.ranges.low))
        return np.where(varies, features, features.clip(low, high))


class _Rows(NamedTuple):
    """Some `rows` of the backtest numbered `source`, with their `features` as it has them."""

    source: int
    is_inside: bool
    rows: np.ndarray
    features: np.ndarray
    remoteness: Remoteness

    def without(self, unseen: np.ndarray) -> "_Rows":
        kept = np.flatnonzero(~np.isin(self.rows, unseen))
        parts = self.rows[kept], self.features[kept], self.remoteness.take(kept)
        return _Rows(self.source, self.is_inside, *parts)


@dataclass(frozen=True)
class Backtests:
    """The backtests of a model. Those in time are in its order.

    Attributes:
        each: There may be none.
        untested: The correction that holds without them, with the trend or lines of all rows.
        readout: The model's.
        errors: The model's, on all rows.
        truth: Class indices (N,), or winsorised values (N, outputs).
        given: The same as they were given, which is what intervals have to hold.
        comparable: Whether the model's out-of-fold predictions were made as those of the inside rows are.
        in_time: Whether the splits are in time, and not by region.
        shrinks: Whether probabilities may shrink. That aims at the mean loss, and not at the worst cell's.
        threshold: The user's, between two classes.
    """

    each: list[Backtest]
    untested: ShiftCorrection
    readout: Readout
    errors: HeldOutErrors
    truth: np.ndarray
    given: np.ndarray
    comparable: bool
    in_time: bool
    shrinks: bool
    threshold: float | None

    def fit_shift_correction(self) -> tuple[ShiftCorrection, tuple[Tail, ...]]:
        """Return the model's correction, and the conformal quantiles of far rows."""
        return self._fit(self.untested, self._sample, self._excess_loss)

    def predict(self, source: int, rows: np.ndarray) -> tuple[Prediction, tuple[Tail, ...]]:
        """Return one backtest's prediction and quantiles for some test rows, on which no choice is made."""
        others = [rest for part in self._sample if len((rest := part.without(rows)).rows)]
        correction, tails = self._fit(self.each[source].untested, others, 0.0)
        prediction, signs = self._answers(self._ask(source, rows, is_inside=False), correction)
        prediction = correction.growth.added_to(prediction.at_threshold(self.threshold), signs)
        return replace(prediction, features=self.errors.features[rows]), tails

    def _fit(
        self, correction: ShiftCorrection, parts: list[_Rows], excess: float
    ) -> tuple[ShiftCorrection, tuple[Tail, ...]]:
        reach = correction.growth.reach
        if not (tested := [part for part in parts if not part.is_inside]):
            return correction.staying_level(), ()
        if self.shrinks:
            gate, shrinkage = self._shrinkage(parts, reach)
            correction = structs.replace(correction, gate=gate, shrinkage=shrinkage)
        if correction.goes_on and not self._beats_staying_level(tested, correction):
            correction = correction.staying_level()

        predictions, each_signs = zip(*(self._answers(part, correction) for part in parts), strict=True)
        split = np.concatenate([np.full(len(p.rows), INSIDE if p.is_inside else p.source) for p in parts])
        places = np.split(np.arange(len(split)), np.cumsum([len(part.rows) for part in parts[:-1]]))
        rows, signs = np.concatenate([part.rows for part in parts]), Signs.joined(each_signs)
        prediction = Prediction.gathered(list(predictions), places)
        losses, truth = self._misses(rows, split, prediction, excess)
        classes = 0 if prediction.proba is None else prediction.proba.shape[1]
        undated = self.in_time and correction.ranges.is_undated
        growth = Growth.fit(signs, losses, split, reach, classes, undated)
        far = (split != INSIDE) & (growth.share(signs.remoteness) >= 0.5)
        held_out = replace(prediction, expected_loss=growth.expected(signs)).take(far)
        tails = far_tails(held_out, truth[far], self.errors.weights_of(rows[far]), split[far])
        return structs.replace(correction, growth=growth.with_reserve() if self.in_time else growth), tails

    @cached_property
    def _sample(self) -> list[_Rows]:
        most = max(min(_MOST_ROWS, _MOST_OUTPUTS // self.errors.prediction.outputs.shape[1]), 200)
        return [
            self._ask(source, at_most(rows, most), is_inside)
            for source, backtest in enumerate(self.each)
            for rows, is_inside in ((backtest.split.beyond, False), (backtest.inside, True))
            if len(rows)
        ]

    def _ask(self, source: int, rows: np.ndarray, is_inside: bool) -> _Rows:
        backtest = self.each[source]
        features, remoteness = backtest.seen(rows), backtest.vantage.remoteness(rows)
        horizon = remoteness.horizon * (not is_inside)
        return _Rows(source, is_inside, rows, features, remoteness._replace(horizon=horizon))

    def _corrected(self, part: _Rows, correction: ShiftCorrection) -> tuple[Prediction, np.ndarray]:
        """Apply the choices of a correction, with the ranges and the slopes of the rows' own backtest."""
        backtest = self.each[part.source]
        own = structs.replace(backtest.untested, gate=correction.gate, shrinkage=correction.shrinkage)
        if part.is_inside:
            own = structs.replace(own, trend=None, lines=None)
            plain = (
                self.errors.prediction.take(part.rows) if self.comparable else backtest.predict(part.features)
            )
        else:
            own = own if correction.goes_on else own.staying_level()
            plain = backtest.predict(own.network_inputs(part.features))
        return own.corrected(plain, part.features, part.remoteness, self.readout)

    def _answers(self, part: _Rows, correction: ShiftCorrection) -> tuple[Prediction, Signs]:
        prediction, rise = self._corrected(part, correction)
        expected = self.each[part.source].vantage.expected(part.rows, prediction, part.remoteness.distance)
        return prediction, Signs(expected, part.remoteness, rise)

    def _beats_staying_level(self, parts: list[_Rows], going_on: ShiftCorrection) -> bool:
        """A trend has to do so on the latest backtest, and lines clearly over all regions."""

        def log_error(part: _Rows, correction: ShiftCorrection) -> float:
            misses = self._corrected(part, correction)[0].values - self.truth[part.rows]
            return float(np.log(self.errors.weights_of(part.rows) @ np.square(misses) + 1e-300).mean())

        counted, least = (parts[-1:], 0.0) if self.in_time else (parts, _LEAST_GAIN_OF_LINES)
        gains = [log_error(part, going_on.staying_level()) - log_error(part, going_on) for part in counted]
        return bool(np.mean(gains) > least)

    def _shrinkage(self, parts: list[_Rows], reach: float) -> tuple[Gate | None, float]:
        """Return the gate and the shrinkage with the least log loss beyond the data, if any gains there."""
        scores = [self.readout.scores(self._corrected(part, self.untested)[0]) for part in parts]
        inside, least = np.array([part.is_inside for part in parts]), -_LEAST_GAIN
        best: tuple[Gate | None, float] = None, 0.0

        def losses(part: _Rows, scores: np.ndarray, gate: Gate) -> np.ndarray:
            logits = scores.T[:, None] * (1 - _SHRINKAGES[:, None] * gate(part.remoteness))
            at_truth = log_softmax(logits, 0)[self.truth[part.rows], :, np.arange(len(part.rows))]
            return self.errors.weights_of(part.rows) @ (1e-4 - at_truth)

        for ramp in _RAMPS:
            gate = Gate.between(*ramp, reach, later=1.0)
            totals = np.array([losses(*each, gate) for each in zip(parts, scores, strict=True)])
            costs, within = np.log(totals / totals[:, :1])[~inside].mean(0), totals[inside].sum(0)
            costs[within > (1 + _MOST_HARM) * within[0]] = np.inf
            if costs.min() < least:
                best, least = (gate, round(float(_SHRINKAGES[costs.argmin()]), 2)), costs.min()
        return best

    def _misses(
        self, rows: np.ndarray, split: np.ndarray, prediction: Prediction, excess: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the losses and the truth. Values move towards the prediction by the backtests' `excess`."""
        truth = self.truth[rows]
        if prediction.proba is not None:
            return (prediction.values != truth).astype(float), truth
        losses, kept = np.square(prediction.values - truth).mean(1), np.ones(len(split))
        for own in (split == part for part in np.unique(split[split != INSIDE])):
            kept[own] = max(1 - excess / (losses[own].mean() or 1), _LEAST_OWN_LOSS)
        misses = self.given[rows].reshape(truth.shape) - prediction.values
        return losses * kept, prediction.values + misses * np.sqrt(kept)[:, None]

    @cached_property
    def _excess_loss(self) -> float:
        """How much more squared error the backtests' models have than the model, on the same inside rows."""
        excess = [
            np.square(self.each[part.source].predict(part.features).values - self.truth[part.rows]).mean(1)
            - self.errors.losses[part.rows]
            for part in self._sample
            if part.is_inside and self.comparable and self.truth.ndim == 2
        ]
        return max(float(np.concatenate(excess).mean()), 0.0) if excess else 0.0
