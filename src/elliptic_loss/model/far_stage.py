"""The second stage of a fit to a table: rehearsing periods or regions that the model has not seen."""

from collections.abc import Callable

import numpy as np
import torch

from elliptic_loss.data.cuts import inside_rows
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.extrapolation.cuts import MANY_UNITS, cuts_by_place
from elliptic_loss.extrapolation.experts import Experts, scorer, slopes_of
from elliptic_loss.extrapolation.lessons import Rehearsals
from elliptic_loss.extrapolation.members import CutTraining, recency
from elliptic_loss.extrapolation.rehearsal import Rehearsal
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.vantage import Vantage
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.members import ensemble_outputs
from elliptic_loss.training.job import Job

# Each expert of the finished model is the mean of so many members.
_COPIES = 2
# A table with fewer rows and no time has too few in any region to learn from.
_FEWEST_ROWS = 100
_PLANE_ROWS, _PLANE_NUMBERS = (400, 2_000), 400_000


def rehearse(
    data: TrainingData,
    job: Job,
    supervision: Supervision,
    model: FittedModel,
    errors: HeldOutErrors,
    progress: Callable[[float], None],
) -> Rehearsals | None:
    """Train the stand-ins and experts of a `model` of the first stage. It is None if no cut can be made.

    `job` is that stage's, and `errors` are the model's on all rows.
    """
    features, timeline, everything = data.features, data.timeline, np.flatnonzero(data.inseparable >= 0)
    if timeline is None and len(everything) < _FEWEST_ROWS:
        return None
    featurizer, moments = data.featurizer, None if timeline is None else timeline.moments
    ranges = (
        timeline.order.ranges(featurizer, features)
        if timeline
        else Ranges.fit(features, featurizer.quantities)
    )

    def slopes(scores_of: Callable[[np.ndarray], np.ndarray], known: np.ndarray) -> np.ndarray:
        rows = known[:: len(known) // int(np.clip(_PLANE_NUMBERS / features.shape[1], *_PLANE_ROWS)) + 1]
        # A slope needs a longer memory than a level does.
        weights = None if moments is None else np.sqrt(recency(moments, known)[rows])
        # Values show their slopes themselves, where a network flattens at its edges. Classes have no logits.
        scores = (
            scores_of(features[rows])
            if job.problem.classes
            else model.readout.scores(Prediction(supervision.truth[rows]))
        )
        return slopes_of(scores, features[rows], ranges, weights)

    own_scores = scorer(model.network, model.readout, model.readout)
    own_slopes = slopes(own_scores, everything)
    cuts = (
        timeline.cuts if timeline else cuts_by_place(features, own_slopes, data.inseparable, job.fold.numpy())
    )
    if not cuts:
        return None
    # Without enough units, a stand-in knows the units of its inside rows, where the model's folds do not.
    by_units = data.dataset.units is None or len(np.unique(data.inseparable)) >= MANY_UNITS
    known = [cut.known for cut in cuts] + [everything] * _COPIES
    inside = inside_rows(known, data.inseparable if by_units else data.copies, job.seed)
    # Experts aim at the average loss, so they have nothing to say for the worst cell.
    settings = [] if job.scoring.worst else job.method.far_candidates(job.problem, model.best.settings)
    school = CutTraining(job, model.network.config, known, inside, progress)
    stand_ins = school.stand_ins(model.best.settings, len(cuts))
    networks = school.experts(settings, moments, errors.weights) if settings else None

    def experts(parts: range, ranges: Ranges, slopes: np.ndarray) -> Experts:
        members = (torch.arange(len(settings))[:, None] * len(known) + torch.tensor(parts)).flatten()
        return Experts(None if networks is None else networks.take(members), len(parts), ranges, slopes)

    denied = [np.flatnonzero(inside == part) for part in range(len(cuts))]
    outputs = [
        ensemble_outputs(each, features[rows])[0] for each, rows in zip(stand_ins, denied, strict=True)
    ]
    readout = supervision.fit_readout(np.concatenate(outputs), np.concatenate(denied))
    rehearsals = []
    for part, (cut, stand_in, rows) in enumerate(zip(cuts, stand_ins, denied, strict=True)):
        vantage = Vantage.of(errors, model.forecast, ranges, np.setdiff1d(cut.known, rows))
        scores_of = scorer(stand_in, readout, model.readout)
        own = experts(range(part, part + 1), vantage.ranges, slopes(scores_of, cut.known))
        rehearsals.append(Rehearsal(cut, rows, scores_of, own, vantage))
    return Rehearsals(
        rehearsals,
        experts(range(len(cuts), len(known)), ranges, own_slopes),
        tuple(settings),
        own_scores,
        model.readout,
        model.forecast,
        supervision.truth,
        data.dataset.y,
        comparable=by_units,
        in_time=timeline is not None,
        threshold=supervision.threshold,
    )
