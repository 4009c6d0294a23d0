"""Training a table's backtests, each as the model was trained but without a period or a region."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from msgspec import structs

from elliptic_loss.data.cuts import Cut, inside_rows, region_cuts
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.sampling import at_most
from elliptic_loss.extrapolation.backtests import Backtest, Backtests, Features, Predict
from elliptic_loss.extrapolation.correction import ShiftCorrection
from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.extrapolation.trend import History
from elliptic_loss.features.base import Progress
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.crossfit import HeldOutErrors, Vantage
from elliptic_loss.forecast.growth import Growth
from elliptic_loss.methods.erm import ERM
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.relabelling import Relabelling
from elliptic_loss.model.summary import Summary
from elliptic_loss.networks.members import Members, ensemble_outputs
from elliptic_loss.reasons.players import Players
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import Judge
from elliptic_loss.training.readout import Readout
from elliptic_loss.training.search import search

_SHARE_OF_STEPS, _MOST_STEPS, _CHECKS = 0.3, 1_500, 3
# A table with fewer rows and no time says too little about its own extent.
_FEWEST_ROWS = 100
# From so many units on, a few of them can be spared in every backtest, as single rows otherwise are.
_MANY_UNITS = 30
# Slopes are fitted to a sample of at least and at most so many rows, with about so many numbers.
_SLOPE_ROWS, _SLOPE_NUMBERS = (1_000, 5_000), 1_000_000


def run_backtests(
    summary: Summary,
    model: FittedModel,
    errors: HeldOutErrors,
    relabelling: Relabelling | None,
    progress: Progress,
) -> Backtests | None:
    """Backtest a `model`, whose `errors` are those on all rows."""
    data, job, supervision, features = summary.data, summary.job, summary.supervision, errors.features
    timeline, quantities, classes = data.timeline, data.featurizer.quantities, job.problem.classes
    usable = np.flatnonzero(data.inseparable >= 0) if timeline is None else timeline.usable
    if timeline is not None:
        ranges, splits = timeline.ranges(data.featurizer, features), timeline.cuts
    elif len(usable) >= _FEWEST_ROWS:
        ranges = Ranges.fit(features[usable, :quantities], quantities)
        splits = [] if classes else _region_splits(model, features, data.inseparable)
    else:
        return None

    def untested(
        rows: np.ndarray, ranges: Ranges, features_of: Features, predict: Predict
    ) -> ShiftCorrection:
        """Return the correction that these rows suggest, before any backtest."""
        correction = ShiftCorrection(ranges, Growth.untested(model.forecast.scales.reach, classes))
        moments = np.zeros(len(features)) if timeline is None else timeline.moments
        most = int(np.clip(_SLOPE_NUMBERS / features.shape[1], *_SLOPE_ROWS))
        rows = at_most(rows[~np.isnan(moments[rows])], most)
        if classes or not splits or len(rows) == 0 or (timeline and ranges.is_undated):
            return correction
        rows = rows[moments[rows].argsort(kind="stable")]
        x, scores = features_of(rows), model.readout.scores
        values, zero = (scores(Prediction(supervision.truth[rows] * factor)) for factor in (1, 0))
        weights = errors.weights_of(rows)
        if timeline is None:
            return structs.replace(correction, lines=Lines.fit(x, values, weights, ranges))
        times = ranges.times(x, moments[rows])
        history = History(times, x, values, weights, zero[0], ranges, lambda x: scores(predict(x)))
        return structs.replace(correction, trend=history.trend())

    # With few units, a backtest's model knows the units of its inside rows, where the model's folds do not.
    by_units = data.dataset.units is None or len(np.unique(data.inseparable)) >= _MANY_UNITS
    known, each = [split.known for split in splits], []
    inside = inside_rows(known, data.inseparable if by_units else data.copies, job.seed)
    if splits:
        job = _job(summary, model, known, inside)
        assert isinstance(job.inputs, TableInputs)
        members, parts = _train(job, relabelling, model, progress), range(len(splits))
        seen = [partial(job.inputs.of_folds, part) for part in parts]
        denied = [np.flatnonzero(inside == part) for part in parts]
        outputs = [ensemble_outputs(members[part], seen[part](denied[part]))[0] for part in parts]
        readout = supervision.fit_readout(np.concatenate(outputs), np.concatenate(denied))
        for split, rows, features_of, member in zip(splits, denied, seen, members, strict=True):
            vantage = Vantage.of(errors, model.forecast, ranges, np.setdiff1d(split.known, rows))
            predict = partial(_predict, member, readout)
            own = untested(split.known, vantage.ranges, features_of, predict)
            each.append(Backtest(split, rows, features_of, predict, vantage, own))
    return Backtests(
        each,
        untested(usable, ranges, features.__getitem__, partial(_predict, model.network, model.readout)),
        model.readout,
        errors,
        supervision.truth,
        supervision.given,
        comparable=by_units,
        in_time=timeline is not None,
        shrinks=classes > 0 and not job.scoring.worst,
        threshold=supervision.threshold,
    )


def _predict(network: Members, readout: Readout, features: np.ndarray) -> Prediction:
    return readout(ensemble_outputs(network, features)[0])


def _region_splits(model: FittedModel, features: np.ndarray, units: np.ndarray) -> list[Cut]:
    """Hold out the high end of the most important quantity, and the low end of the next."""
    players, importances = Players.of(model.featurizer), model.importances or {}
    quantities = players.of_feature[: model.featurizer.quantities]
    sizes = [importances.get(players.columns[player][0], 0) for player in quantities]
    first = np.argsort(np.negative(sizes), kind="stable")[: np.clip(np.count_nonzero(sizes), 1, 2)]
    return region_cuts([features[:, first[0]], -features[:, first[-1]]] if sizes else [], units)


def _job(summary: Summary, model: FittedModel, known: list[np.ndarray], inside: np.ndarray) -> Job:
    """Return the job of a member for each set of `known` rows. Its `inside` rows tell it when to stop."""
    data, job, every = summary.data, summary.job, np.arange(len(inside))
    taught = np.array([np.isin(every, rows) & (inside != part) for part, rows in enumerate(known)])
    trials = model.trials[: len(job.candidates)]
    ranks = [(not trial.weight, trial.dropped, trial.validation_loss or 0) for trial in trials]
    best = job.candidates[ranks.index(min(ranks))]
    # No bridge is drawn only to be left unused.
    if best.get("prob") == 0 and not best.get("tuned") and not job.problem.worst:
        job = replace(job, method=ERM())
    if job.problem.attributes is not None:
        job = replace(job, problem=job.problem.with_found(*map(torch.tensor, data.shortcuts.knowing(taught))))
    steps = min(math.ceil(_SHARE_OF_STEPS * job.recipe.steps), _MOST_STEPS)
    return replace(
        job,
        inputs=data.inputs_knowing(taught, job.seed, summary.supervision.blind_to(job.problem)),
        fold=torch.tensor(inside),
        candidates=[best],
        recipe=structs.replace(job.recipe, steps=steps, checks=_CHECKS, drop_after=None),
        fold_draws=torch.tensor(taught, dtype=torch.float32),
        fold_targets=None,
        folds_differ=False,
        linear_head=None,
        neighbours=None,
    )


def _train(
    job: Job, relabelling: Relabelling | None, model: FittedModel, progress: Progress
) -> list[Members]:
    """With a `relabelling`, each member corrects the labels of its own rows, and then trains again."""
    assert isinstance(job.inputs, TableInputs)
    assert job.fold_draws is not None
    if relabelling is not None:
        first = _train(job, None, model, lambda done: None)
        outputs = (ensemble_outputs(each, job.inputs.of_folds(part))[0] for part, each in enumerate(first))
        targets = relabelling.targets([model.readout(each) for each in outputs], job.fold_draws.numpy() > 0)
        job = replace(job, fold_targets=targets)
    network = search(job, Judge(job), after_step=lambda done, _: progress(done)).best.cpu().eval()
    return [network.take(torch.tensor([part])) for part in range(job.folds)]
