"""What the rehearsals teach: the mixture, the growth of the loss, and the tails of far errors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.extrapolation.experts import Experts
from elliptic_loss.extrapolation.extrapolation import Extrapolation, mixed
from elliptic_loss.extrapolation.mixture import Evidence, Mixture
from elliptic_loss.extrapolation.rehearsal import Rehearsal
from elliptic_loss.forecast.conformal import Tail, far_tails
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.gate import INSIDE
from elliptic_loss.forecast.growth import Growth, Signs
from elliptic_loss.training.readout import Readout

# More rows of one cut than this would cost time, and hardly change what is learnt.
_MOST_ROWS, _MOST_OUTPUTS = 2_000, 20_000
# The least share of a cut's loss that is put down to the cut, and not to its stand-in's shorter training.
_LEAST_OWN_LOSS = 0.5


class Asked(NamedTuple):
    """The `evidence` on some `rows`, each from the rehearsal that `source` numbers."""

    rows: np.ndarray
    source: np.ndarray
    evidence: Evidence

    def take(self, kept: np.ndarray) -> "Asked":
        return Asked(self.rows[kept], self.source[kept], self.evidence.take(kept))


@dataclass(frozen=True)
class Rehearsals:
    """The rehearsal of every cut, and the finished model's own `experts` with their `settings`.

    Attributes:
        readout: The model's.
        truth: Class indices (N,), or winsorised values (N, outputs).
        given: The same as they were given, which is what intervals have to hold.
        comparable: Whether the model's out-of-fold predictions were made as the inside rows' are.
        in_time: Whether the cuts are periods.
        undated: Whether they are, though new rows will not tell whether they are later.
        threshold: The user's, between two classes.
    """

    each: list[Rehearsal]
    experts: Experts
    settings: tuple[dict[str, float], ...]
    readout: Readout
    truth: np.ndarray
    given: np.ndarray
    comparable: bool
    in_time: bool
    undated: bool
    threshold: float | None

    def lessons(self, unseen: np.ndarray | None = None) -> tuple[Extrapolation, tuple[Tail, ...]]:
        """Learn from the rows of all cuts, except for those that are to stay `unseen`."""
        asked = self._sample if unseen is None else self._sample.take(~np.isin(self._sample.rows, unseen))
        reach, cut = self.each[0].vantage.forecast.scales.reach, asked.evidence.cut
        mixture = Mixture.fit(asked.evidence, reach)
        prediction, signs = self._answers(asked, mixture)
        shrink = np.ones(len(cut))
        if prediction.proba is None:
            losses = np.square(prediction.values - self.truth[asked.rows]).mean(1)
            for part in np.unique(cut[cut != INSIDE]):
                own = cut == part
                shrink[own] = max(1 - self._stand_in_excess / (losses[own].mean() or 1), _LEAST_OWN_LOSS)
            given = self.given[asked.rows].reshape(prediction.values.shape)
            losses, truth = (
                losses * shrink,
                prediction.values + (given - prediction.values) * np.sqrt(shrink)[:, None],
            )
        else:
            truth = self.truth[asked.rows]
            losses = (prediction.values != truth).astype(float)
        classes = 0 if prediction.proba is None else prediction.proba.shape[1]
        growth = Growth.fit(signs, losses, cut, reach, classes, self.undated)
        far = (cut != INSIDE) & (growth.share(signs.remoteness) >= 0.5)
        held_out = replace(prediction, expected_loss=growth.expected(signs)).take(far)
        tails = far_tails(held_out, truth[far], asked.evidence.weights[far], cut[far])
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
        rehearsal, weights = self.each[source], self._errors.weights
        opinions, remoteness = rehearsal.opinions(rows, self.readout), rehearsal.vantage.remoteness(rows)
        if cut == INSIDE:
            remoteness = remoteness._replace(horizon=np.zeros(len(rows)))
            if self.comparable:
                opinions = opinions._replace(near=self.readout.scores(self._errors.prediction.take(rows)))
        truth = self.truth[rows]
        truth = truth if self._errors.prediction.proba is not None else self.readout.scores(Prediction(truth))
        counts = np.ones(len(rows)) if weights is None else weights[rows]
        return Asked(
            rows,
            np.full(len(rows), source),
            Evidence(opinions, remoteness, truth, np.full(len(rows), cut), counts),
        )

    @cached_property
    def _sample(self) -> Asked:
        most = max(min(_MOST_ROWS, _MOST_OUTPUTS // self._errors.prediction.outputs.shape[1]), 200)
        parts = [
            self._ask(source, rows[:: len(rows) // most + 1], cut)
            for source, rehearsal in enumerate(self.each)
            for rows, cut in ((rehearsal.cut.beyond, source), (rehearsal.inside, INSIDE))
            if len(rows)
        ]
        rows, sources, evidence = zip(*parts, strict=True)
        return Asked(np.concatenate(rows), np.concatenate(sources), Evidence.joined(list(evidence)))

    @cached_property
    def _stand_in_excess(self) -> float:
        """How much more squared error the stand-ins have than the model, on the same rows inside the cuts."""
        gaps = [
            np.square(
                self.readout.from_scores(each.opinions(rows, self.readout).near).values - self.truth[rows]
            ).mean(1)
            - self._errors.losses[rows]
            for each in self.each
            if self.comparable and len(rows := each.inside[:_MOST_ROWS])
        ]
        return max(float(np.concatenate(gaps).mean()), 0.0) if gaps else 0.0

    def _answers(self, asked: Asked, mixture: Mixture) -> tuple[Prediction, Signs]:
        remoteness = asked.evidence.remoteness
        prediction, disagreement = mixed(asked.evidence.opinions, remoteness, mixture, self.readout)
        expected = np.zeros(len(asked.rows))
        for source in np.unique(asked.source):
            own = asked.source == source
            expected[own] = self.each[source].vantage.expected(asked.rows[own], prediction.take(own))
        return prediction, Signs(expected, remoteness, disagreement)
