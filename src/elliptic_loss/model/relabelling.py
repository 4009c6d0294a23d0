"""What a stage's predictions say about the training labels, and the targets that checked rows then give."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.labels.correction import Corrected, correct
from elliptic_loss.labels.evidence import LabelEvidence, Refit, review_order, weigh_misses
from elliptic_loss.labels.issues import LabelIssues, confusion_of
from elliptic_loss.model.supervision import Supervision


@dataclass(frozen=True)
class Relabelling:
    """A `dataset`'s given and checked labels, with the `features` (N, d) by which rows are alike.

    The `supervision` is that of the given labels.
    """

    dataset: Dataset
    supervision: Supervision
    features: np.ndarray
    seed: int

    def evidence(
        self, prediction: Prediction, rows: np.ndarray, spread: tuple[np.ndarray, Refit] | None = None
    ) -> LabelEvidence:
        """Weigh these rows' labels. The `spread` has their expected squared errors, where those differ."""
        features = self.features if len(rows) == len(self.features) else self.features[rows]
        if self.dataset.classes:
            return LabelEvidence.of_classes(features, self.dataset.y[rows], prediction.outputs)
        # Training pulls outliers in, but it is the value as given that may be wrong.
        losses = np.square(prediction.values - self._given[rows]).mean(1)
        even = np.ones(len(rows))
        doubt = weigh_misses(losses, *spread or (even, lambda _: even)).chance
        given, predicted = map(
            self.supervision.standardised, (self.supervision.truth[rows], prediction.values)
        )
        return LabelEvidence(features, given, predicted, doubt)

    @property
    def _given(self) -> np.ndarray:
        return self.dataset.y if self.dataset.classes else self.dataset.y.reshape(len(self.dataset), -1)

    def corrected(self, evidence: LabelEvidence, rows: np.ndarray) -> Corrected:
        """Learn from those of these rows that are checked."""
        own = np.flatnonzero(np.isin(rows, self.dataset.checked_rows))
        truth = self.dataset.relabelled().y.reshape(self._given.shape)[rows[own]]
        if not self.dataset.classes:
            confirmed = truth == self._given[rows[own]]
            truth = np.where(confirmed, evidence.given[own], self.supervision.standardised(truth))
        return correct(evidence, own, truth, self.seed)

    def targets(self, predictions: list[Prediction], known: np.ndarray) -> Tensor:
        """Return targets (S, N, outputs) for S sets of members, each from its own `known` (S, N) rows alone.

        `predictions` are each set's own for all rows. Out-of-fold ones would carry the other rows' labels.
        """
        targets = torch.zeros(*known.shape, self.supervision.problem.outputs)
        for own, prediction, rows in zip(targets, predictions, map(np.flatnonzero, known), strict=True):
            corrected = self.corrected(self.evidence(prediction.take(rows), rows), rows)
            own[rows] = torch.from_numpy(corrected.targets).float()
        return targets

    def judge(
        self, prediction: Prediction, spread: tuple[np.ndarray, Refit] | None
    ) -> tuple[LabelIssues, Dataset | None]:
        """Return the findings on all rows and, if a checked label was wrong, one draw of the true labels."""
        evidence = self.evidence(prediction, every := np.arange(len(self.dataset)), spread)
        corrected = None if self.dataset.checked is None else self.corrected(evidence, every)
        issues = self._issues(evidence, prediction, corrected)
        if corrected is None or not corrected.chance_wrong[issues.checked].any():
            return issues, None
        drawn = corrected.drawn if self.dataset.classes else self.supervision.in_own_units(corrected.drawn)
        return issues, self.dataset.relabelled(drawn)

    def _issues(
        self, evidence: LabelEvidence, prediction: Prediction, corrected: Corrected | None
    ) -> LabelIssues:
        dataset, checked = self.dataset, self.dataset.checked_rows
        is_open = np.ones(len(dataset), bool) if dataset.weights is None else dataset.weights > 0
        is_open[checked] = False
        issues = LabelIssues(
            given=self._given,
            suggested=prediction.values,
            chance_wrong=evidence.doubt if corrected is None else corrected.chance_wrong,
            to_check=review_order(evidence, np.flatnonzero(is_open), checked, self.seed),
            checked=checked,
            representative=len(checked) > 0 and evidence.stand_for_all(checked),
            confusion=None,
        )
        if evidence.true is not None:
            true = evidence.true if corrected is None else corrected.targets
            return replace(issues, suggested=true.argmax(1), confusion=confusion_of(dataset.y, true))
        values = prediction.values if corrected is None else self.supervision.in_own_units(corrected.targets)
        return replace(issues, suggested=dataset.relabelled(values).y.reshape(self._given.shape))
