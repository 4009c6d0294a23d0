"""The second stage of a fit to a table: rehearsing periods or regions that the model has not seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from elliptic_loss.data.cuts import inside_rows
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.sampling import at_most
from elliptic_loss.extrapolation.experts import Experts, scorer
from elliptic_loss.extrapolation.lessons import Rehearsals
from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.extrapolation.members import CutTraining, recency
from elliptic_loss.extrapolation.regions import MANY_UNITS, cuts_by_place
from elliptic_loss.extrapolation.rehearsal import Features, Rehearsal
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.vantage import Vantage
from elliptic_loss.methods.base import Hyperparameters
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.relabelling import Relabelling
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.members import ensemble_outputs
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.readout import Readout

# Each expert of the finished model is the mean of so many members.
_COPIES = 2
# A table with fewer rows and no time has too few in any region to learn from.
_FEWEST_ROWS = 100
_PLANE_ROWS, _PLANE_NUMBERS = (400, 2_000), 400_000


@dataclass(frozen=True)
class StandIns:
    """How the model was trained, so that networks that know fewer rows can be trained in the same way."""

    data: TrainingData
    job: Job
    supervision: Supervision
    config: MLPConfig
    relabelling: Relabelling | None
    progress: Callable[[float], None]

    def school(
        self, known: list[np.ndarray], inside: np.ndarray, best: Hyperparameters, readout: Readout
    ) -> CutTraining:
        """Each set's features and corrected targets are learnt from its own rows."""
        every = np.arange(len(inside))
        taught = np.array([np.isin(every, rows) & (inside != part) for part, rows in enumerate(known)])
        job = replace(self.job, fold_targets=None, linear_head=None, neighbours=None)
        if job.problem.attributes is not None:
            found = map(torch.tensor, self.data.shortcuts.knowing(taught))
            job = replace(job, problem=job.problem.with_found(*found))
        inputs = self.data.inputs_knowing(taught, job.seed, self.supervision.blind_to(job.problem))
        assert isinstance(inputs, TableInputs)
        school = CutTraining(job, inputs, self.config, known, inside, self.progress)
        if self.relabelling is None:
            return school
        first = replace(school, progress=lambda done: None).stand_ins(best, len(known))
        outputs = (ensemble_outputs(each, inputs.of_folds(part))[0] for part, each in enumerate(first))
        targets = self.relabelling.targets([readout(each) for each in outputs], taught)
        return replace(school, job=replace(job, fold_targets=targets))


def rehearse(
    stand_ins: StandIns,
    model: FittedModel,
    errors: HeldOutErrors,
) -> Rehearsals | None:
    """Train the stand-ins and experts of a `model` of the first stage. It is None if no cut can be made.

    `errors` are the model's on all rows.
    """
    data, job, supervision = stand_ins.data, stand_ins.job, stand_ins.supervision
    features, featurizer, timeline = errors.features, data.featurizer, data.timeline
    usable = np.flatnonzero(data.inseparable >= 0) if timeline is None else timeline.usable
    if timeline is not None:
        moments, ranges = timeline.moments, timeline.ranges(featurizer, features)
    elif len(usable) >= _FEWEST_ROWS:
        moments, ranges = None, Ranges.fit(features[usable, : featurizer.quantities], featurizer.quantities)
    else:
        return None

    def lines(
        scores_of: Callable[[np.ndarray], np.ndarray], known: np.ndarray, features_of: Features
    ) -> Lines:
        rows = at_most(known, int(np.clip(_PLANE_NUMBERS / features.shape[1], *_PLANE_ROWS)))
        x = features_of(rows)
        weights = np.ones(len(rows)) if errors.weights is None else errors.weights[rows]
        if moments is not None:  # A slope needs a longer memory than a level does.
            weights = weights * np.sqrt(recency(moments, known)[rows])
        if job.problem.classes:
            return Lines.fit(scores_of(x), x, ranges, weights, scores_of)
        # Values show their slopes themselves, where a network flattens at its edges.
        return Lines.fit(
            model.readout.scores(Prediction(supervision.truth[rows])), x, ranges, weights, scores_of
        )

    own_scores = scorer(model.network, model.readout, model.readout)
    own_lines, fold = lines(own_scores, usable, features.__getitem__), job.fold.numpy()
    cuts = (
        timeline.cuts if timeline else cuts_by_place(data.features, own_lines.slopes, data.inseparable, fold)
    )
    if not cuts:
        return None
    # Without enough units, a stand-in knows the units of its inside rows, where the model's folds do not.
    by_units = data.dataset.units is None or len(np.unique(data.inseparable)) >= MANY_UNITS
    known = [cut.known for cut in cuts] + [usable] * _COPIES
    inside = inside_rows(known, data.inseparable if by_units else data.copies, job.seed)
    # Experts aim at the average loss, so they have nothing to say for the worst cell.
    best = min(
        model.trials, key=lambda t: (t.linear, not t.weight, t.dropped, t.validation_loss or 0)
    ).settings
    settings = [] if job.scoring.worst else job.method.far_candidates(job.problem, best)
    school = stand_ins.school(known, inside, best, model.readout)
    members, seen = (
        school.stand_ins(best, len(cuts)),
        [partial(school.inputs.of_folds, p) for p in range(len(cuts))],
    )
    networks = school.experts(settings, moments, errors.weights) if settings else None

    def experts(parts: range, ranges: Ranges, lines: Lines) -> Experts:
        own = (torch.arange(len(settings))[:, None] * len(known) + torch.tensor(parts)).flatten()
        return Experts(None if networks is None else networks.take(own), len(parts), ranges, lines)

    denied = [np.flatnonzero(inside == part) for part in range(len(cuts))]
    outputs = [ensemble_outputs(members[part], seen[part](rows))[0] for part, rows in enumerate(denied)]
    readout = supervision.fit_readout(np.concatenate(outputs), np.concatenate(denied))
    rehearsals = []
    for part, (cut, stand_in, rows) in enumerate(zip(cuts, members, denied, strict=True)):
        vantage = Vantage.of(errors, model.forecast, ranges, np.setdiff1d(cut.known, rows))
        scores_of = scorer(stand_in, readout, model.readout)
        own = experts(range(part, part + 1), vantage.ranges, lines(scores_of, cut.known, seen[part]))
        rehearsals.append(Rehearsal(cut, rows, seen[part], scores_of, own, vantage))
    return Rehearsals(
        rehearsals,
        experts(range(len(cuts), len(known)), ranges, own_lines),
        tuple(settings),
        own_scores,
        model.readout,
        model.forecast,
        supervision.truth,
        supervision.given,
        usable,
        comparable=by_units,
        in_time=timeline is not None,
        threshold=supervision.threshold,
    )
