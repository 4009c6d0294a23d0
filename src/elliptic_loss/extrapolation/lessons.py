"""What the rehearsals teach: the mixture, the growth of the loss, and the tails of far errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.sampling import at_most
from elliptic_loss.extrapolation.experts import Experts, Opinions
from elliptic_loss.extrapolation.extrapolation import Extrapolation
from elliptic_loss.extrapolation.mixture import KNOWN, Hearing, Mixture
from elliptic_loss.extrapolation.rehearsal import Rehearsal
from elliptic_loss.forecast.conformal import Tail, far_tails
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.gate import INSIDE, Remoteness
from elliptic_loss.forecast.growth import Growth, Signs
from elliptic_loss.forecast.loss import LossForecast
from elliptic_loss.training.readout import Readout

# More rows of one cut than this would cost time, and hardly change what is learnt.
_MOST_ROWS, _MOST_OUTPUTS = 2_000, 20_000
# The least share of a cut's loss that is put down to the cut, and not to its stand-in's shorter training.
_LEAST_OWN_LOSS = 0.5
_MEASURED_ROWS = 20_000


class Asked(NamedTuple):
    """The `hearing` on some `rows`, each from the rehearsal that `source` numbers."""

    rows: np.ndarray
    source: np.ndarray
    hearing: Hearing

    def take(self, kept: np.ndarray) -> "Asked":
        return Asked(self.rows[kept], self.source[kept], self.hearing.take(kept))


@dataclass(frozen=True)
class Rehearsals:
    """The rehearsal of every cut, and the finished model's own `experts` with their `settings`.

    Attributes:
        model: Gives its scores for features.
        readout: The model's.
        forecast: The model's.
        truth: Class indices (N,), or winsorised values (N, outputs).
        given: The same as they were given, which is what intervals have to hold.
        usable: The rows that have some weight, and no stray time.
        comparable: Whether the model's out-of-fold predictions were made as the inside rows' are.
        in_time: Whether the cuts are periods.
        threshold: The user's, between two classes.
    """

    each: list[Rehearsal]
    experts: Experts
    settings: tuple[dict[str, float], ...]
    model: Callable[[np.ndarray], np.ndarray]
    readout: Readout
    forecast: LossForecast
    truth: np.ndarray
    given: np.ndarray
    usable: np.ndarray
    comparable: bool
    in_time: bool
    threshold: float | None

    def lessons(self, unseen: np.ndarray | None = None) -> tuple[Extrapolation, tuple[Tail, ...]]:
        """Learn from the rows of all cuts, except for any that are to stay `unseen`.

        With none, the lessons are for the model. Otherwise they are for the stand-ins that answer those.
        """
        asked, own = self._sample, self._own_rows
        if unseen is not None:
            asked, own = (each.take(~np.isin(each.rows, unseen)) for each in (asked, own))
        reach, cut = self.forecast.scales.reach, asked.hearing.cut
        mixture = Mixture.fit(Hearing.joined([asked.hearing, own.hearing]), reach)
        prediction, signs = self._answers(asked, mixture)
        losses, truth = self._misses(asked, prediction, self._stand_in_excess if unseen is None else 0.0)
        classes = 0 if prediction.proba is None else prediction.proba.shape[1]
        growth = Growth.fit(
            signs, losses, cut, reach, classes, self.in_time and self.experts.ranges.is_undated
        )
        far = (cut != INSIDE) & (growth.share(signs.remoteness) >= 0.5)
        held_out = replace(prediction, expected_loss=growth.expected(signs)).take(far)
        tails = far_tails(held_out, truth[far], asked.hearing.weights[far], cut[far])
        growth = growth.with_reserve() if self.in_time else growth
        return Extrapolation(self.experts, self.settings, mixture, growth), tails

    def predict(self, source: int, rows: np.ndarray, learnt: Extrapolation) -> Prediction:
        """Return one rehearsal's prediction for rows beyond its cut, with its forecast."""
        prediction, signs = self._answers(self._ask(source, rows, source), learnt.mixture)
        features = self._errors.features[rows]
        return replace(
            learnt.growth.added_to(prediction.at_threshold(self.threshold), signs), features=features
        )

    @property
    def _errors(self) -> HeldOutErrors:
        return self.each[0].vantage.errors

    def _ask(self, source: int, rows: np.ndarray, cut: int) -> Asked:
        rehearsal = self.each[source]
        opinions, remoteness = rehearsal.opinions(rows), rehearsal.vantage.remoteness(rows)
        if cut == INSIDE:
            remoteness = remoteness._replace(horizon=np.zeros(len(rows)))
            opinions = opinions._replace(near=self._out_of_fold(rows)) if self.comparable else opinions
        return Asked(rows, np.full(len(rows), source), self._hearing(rows, opinions, remoteness, cut))

    def _out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        return self.readout.scores(self._errors.prediction.take(rows))

    def _hearing(self, rows: np.ndarray, opinions: Opinions, remoteness: Remoteness, cut: int) -> Hearing:
        truth, weights = self.truth[rows], self._errors.weights
        truth = truth if self._errors.prediction.proba is not None else self.readout.scores(Prediction(truth))
        counts = np.ones(len(rows)) if weights is None else weights[rows]
        return Hearing(opinions, remoteness, truth, np.full(len(rows), cut), counts)

    @property
    def _most_rows(self) -> int:
        return max(min(_MOST_ROWS, _MOST_OUTPUTS // self._errors.prediction.outputs.shape[1]), 200)

    @cached_property
    def _own_rows(self) -> Asked:
        """All of the farthest training rows, and a sample that stands for the rest.

        A rare kind of row is far from every cluster, though the model knows it. The inside rows may lack it.
        """
        errors, most = self._errors, self._most_rows // 4
        rows = at_most(self.usable, _MEASURED_ROWS)
        distance = self.forecast.distance(errors.features[rows], errors.novelty[rows])
        # A row is nearer to its own cluster than a new row like it will be.
        distance *= max(self.forecast.scales.reach / (np.quantile(distance, 0.99) or np.inf), 1)
        order, step = np.argsort(-distance, kind="stable"), len(rows) // most + 1
        rows, distance = (each[np.r_[order[:most], order[most::step]]] for each in (rows, distance))
        near = self.model(self.experts.ranges.within_period(features := errors.features[rows]))
        opinions = self.experts.opinions(near, features, self.model)._replace(near=self._out_of_fold(rows))
        hearing = self._hearing(rows, opinions, Remoteness(distance, np.zeros(len(rows))), KNOWN)
        weights = hearing.weights * np.where(np.arange(len(rows)) < most, 1, step)
        return Asked(rows, hearing.cut, replace(hearing, weights=weights))

    def _misses(self, asked: Asked, prediction: Prediction, excess: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the losses and the truth. Values move towards the prediction by the stand-ins' `excess`."""
        truth, cut = self.truth[asked.rows], asked.hearing.cut
        if prediction.proba is not None:
            return (prediction.values != truth).astype(float), truth
        losses, kept = np.square(prediction.values - truth).mean(1), np.ones(len(cut))
        for own in (cut == part for part in np.unique(cut[cut != INSIDE])):
            kept[own] = max(1 - excess / (losses[own].mean() or 1), _LEAST_OWN_LOSS)
        misses = self.given[asked.rows].reshape(truth.shape) - prediction.values
        return losses * kept, prediction.values + misses * np.sqrt(kept)[:, None]

    @cached_property
    def _sample(self) -> Asked:
        most = self._most_rows
        parts = [
            self._ask(source, at_most(rows, most), cut)
            for source, rehearsal in enumerate(self.each)
            for rows, cut in ((rehearsal.cut.beyond, source), (rehearsal.inside, INSIDE))
            if len(rows)
        ]
        rows, sources, hearing = zip(*parts, strict=True)
        return Asked(np.concatenate(rows), np.concatenate(sources), Hearing.joined(list(hearing)))

    @cached_property
    def _stand_in_excess(self) -> float:
        """How much more squared error the stand-ins have than the model, on the same rows inside the cuts."""
        gaps = [
            np.square(self.readout.from_scores(each.opinions(rows).near).values - self.truth[rows]).mean(1)
            - self._errors.losses[rows]
            for each in self.each
            if self.comparable and self.truth.ndim == 2 and len(rows := at_most(each.inside, _MOST_ROWS))
        ]
        return max(float(np.concatenate(gaps).mean()), 0.0) if gaps else 0.0

    def _answers(self, asked: Asked, mixture: Mixture) -> tuple[Prediction, Signs]:
        remoteness = asked.hearing.remoteness
        prediction = self.readout.from_scores(mixture(asked.hearing.opinions, remoteness))
        expected = np.zeros(len(asked.rows))
        for source in np.unique(asked.source):
            own = asked.source == source
            rows, distance = asked.rows[own], remoteness.distance[own]
            expected[own] = self.each[source].vantage.expected(rows, prediction.take(own), distance)
        return prediction, Signs(expected, remoteness, asked.hearing.opinions.disagreement(self.readout))
