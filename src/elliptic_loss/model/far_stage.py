"""The second stage of a fit to a table: rehearsing periods or regions that the model has not seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from elliptic_loss.data.cuts import inside_rows
from elliptic_loss.extrapolation.cuts import MANY_UNITS, cuts_by_place
from elliptic_loss.extrapolation.experts import Experts, slopes_of
from elliptic_loss.extrapolation.lessons import Rehearsals
from elliptic_loss.extrapolation.members import recency, train_experts, train_stand_ins
from elliptic_loss.extrapolation.rehearsal import Rehearsal
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.vantage import Vantage
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.members import Members, ensemble_outputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.readout import Readout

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
    features, quantities, time = data.features, data.featurizer.quantities, data.timeline
    moments = None if time is None else time.moments
    ranges = (
        Ranges.fit(features, quantities) if time is None else time.order.ranges(data.featurizer, features)
    )
    everything = np.flatnonzero(data.inseparable >= 0)

    def slopes(network: Members, readout: Readout, known: np.ndarray) -> np.ndarray:
        rows = known[:: len(known) // int(np.clip(_PLANE_NUMBERS / features.shape[1], *_PLANE_ROWS)) + 1]
        scores = model.readout.scores(readout(ensemble_outputs(network, features[rows])[0]))
        return slopes_of(
            scores, features[rows], ranges, None if moments is None else recency(moments, known)[rows]
        )

    if time is None and len(everything) < _FEWEST_ROWS:
        return None
    own_slopes = slopes(model.network, model.readout, everything)
    if time is not None:
        cuts = time.cuts
    else:
        cuts = cuts_by_place(
            features, own_slopes, data.inseparable, job.fold.numpy(), min(max(job.folds - 1, 3), 4)
        )
    if not cuts:
        return None

    # Without enough units, a stand-in knows the units of its inside rows, where the model's folds do not.
    by_units = data.dataset.units is None or len(np.unique(data.inseparable)) >= MANY_UNITS
    known = [cut.known for cut in cuts] + [everything] * _COPIES
    inside = inside_rows(known, data.inseparable if by_units else data.copies, job.seed)
    stand_ins = train_stand_ins(
        job, model.best.settings, known[: len(cuts)], inside, lambda done: progress(done / 2)
    )
    # Experts aim at the average, and their outputs are mixed with calibrated ones, so classes are unweighted.
    settings = [] if job.scoring.worst else job.method.far_candidates(job.problem, model.best.settings)
    plain = replace(
        job, weight=None if errors.weights is None else torch.tensor(errors.weights, dtype=torch.float32)
    )
    networks = None
    if settings:
        networks = train_experts(
            plain,
            model.network.config,
            settings,
            known,
            inside,
            moments,
            lambda done: progress(0.5 + done / 2),
        )

    def experts(parts: range, ranges: Ranges, slopes: np.ndarray) -> Experts:
        members = (torch.arange(len(settings))[:, None] * len(known) + torch.tensor(parts)).flatten()
        return Experts(None if networks is None else networks.take(members), len(parts), ranges, slopes)

    members = [stand_ins.take(torch.tensor([part])) for part in range(len(cuts))]
    denied = [np.flatnonzero(inside == part) for part in range(len(cuts))]
    outputs = [
        ensemble_outputs(member, features[rows])[0] for member, rows in zip(members, denied, strict=True)
    ]
    readout = supervision.fit_readout(np.concatenate(outputs), np.concatenate(denied))
    rehearsals = []
    for part, (cut, member, rows) in enumerate(zip(cuts, members, denied, strict=True)):
        vantage = Vantage.of(errors, model.forecast, ranges, np.setdiff1d(cut.known, rows))
        own = experts(range(part, part + 1), vantage.ranges, slopes(member, readout, cut.known))
        rehearsals.append(Rehearsal(cut, rows, member, readout, own, vantage))
    return Rehearsals(
        rehearsals,
        experts(range(len(cuts), len(known)), ranges, own_slopes),
        tuple(settings),
        model.readout,
        supervision.truth,
        data.dataset.y,
        comparable=by_units,
        in_time=time is not None,
        undated=time is not None and ranges.is_undated,
        threshold=supervision.threshold,
    )
