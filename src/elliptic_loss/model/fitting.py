"""The one way from a dataset to a fitted model."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from msgspec import structs

from elliptic_loss.archive import under
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import TrainingWarning, setting
from elliptic_loss.extrapolation.backtests import Backtests
from elliptic_loss.features.base import Progress, Workspace
from elliptic_loss.features.timeline import Timeline
from elliptic_loss.forecast.conformal import Conformal
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.labels.issues import LabelIssues
from elliptic_loss.model.backtesting import run_backtests
from elliptic_loss.model.checkpoint import Monitor, Saver, check_settings, read_checkpoint
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.plan import Plan, Run, plan_run
from elliptic_loss.model.relabelling import Relabelling
from elliptic_loss.model.summary import Summary
from elliptic_loss.model.supervision import Supervision, TargetScale
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.devices import ONE_BLAS_THREAD, choose_device, explaining_memory, torch_defaults
from elliptic_loss.settings import Settings
from elliptic_loss.shortcuts.search import NO_SHORTCUT
from elliptic_loss.training.job import Job
from elliptic_loss.training.neighbours import known_neighbours
from elliptic_loss.training.stage import train_stage

# Positions among the scored rows, and a calibration for them that has not seen them.
Calibrations = list[tuple[np.ndarray, Conformal | None]]
_UNWATCHED = Monitor()
_FIRST_STAGE_SHARE = 0.8
# Fewer checked rows than this cannot calibrate the usual intervals.
_FEWEST_TO_CALIBRATE = 20


@dataclass(frozen=True)
class Fit:
    """A fitted `model`, with its out-of-fold `errors` on the held-out `rows`, and the `fold` of each.

    `truth` has those rows' labels as the model takes them to be, and `issues` its findings on the given ones.
    With a `timeline`, the rows that are scored are its later ones, as the `backtests` predict them. `groups`
    are the inferred ones. Only the model is ever saved, since the rest has a value for each row.
    """

    model: FittedModel
    errors: HeldOutErrors
    rows: np.ndarray
    fold: np.ndarray
    truth: np.ndarray
    issues: LabelIssues
    timeline: Timeline | None = None
    backtests: Backtests | None = None
    groups: np.ndarray | None = None

    @property
    def halves(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.fold % 2 == half) for half in (0, 1)]

    def held_out(self, forecast: bool) -> Prediction:
        """Predict the scored rows. A half of the folds, or a period, has its forecast from the others."""
        if self.timeline is not None:
            return self._later[0]
        return self.errors.cross_fit(self.halves, seed=0) if forecast else self.errors.prediction

    def calibrations(self, prediction: Prediction) -> Calibrations:
        """Calibrate intervals for what `held_out` gave, so that no row sets its own."""
        if self.timeline is not None:
            return self._later[1]
        expected, (first, second) = prediction.forecast, self.halves
        pairs = (first, second), (second, first)
        return [(own, self.errors.conformal(self.truth, other, expected[other])) for own, other in pairs]

    @cached_property
    def _later(self) -> tuple[Prediction, Calibrations]:
        assert self.timeline is not None
        assert self.backtests is not None
        parts, calibrations = [], Calibrations()
        for cut, rows in enumerate(self.timeline.next_rows):
            prediction, tails = self.backtests.predict(cut, rows)
            parts.append(prediction)
            conformal = self.model.conformal and structs.replace(self.model.conformal, far=tails)
            calibrations.append((self.timeline.scored.searchsorted(rows), conformal))
        return Prediction.gathered(parts, self.timeline.next_rows), calibrations


@torch_defaults()
def fit_model(
    dataset: Dataset, settings: Settings, monitor: Monitor = _UNWATCHED
) -> tuple[FittedModel, LabelIssues, np.ndarray | None]:
    """Train a model on a dataset, or finish the run that the monitor's checkpoint holds.

    Returns the model, its findings on the labels, and each row's group if it looked for any.
    """
    Supervision(dataset, settings).require_applicable()  # before the inputs, which may take hours to encode
    fit = train(data := TrainingData(dataset, Workspace(settings)), settings, monitor)
    if data.source is None:
        return fit.model, fit.issues, fit.groups
    groups = fit.groups
    if groups is not None:
        groups = (np.bincount(data.source, groups, len(dataset)) > 0).astype(np.int64)
    return fit.model, fit.issues.by_source(data.source, dataset.y), groups


@torch_defaults()
def train(data: TrainingData, settings: Settings, monitor: Monitor = _UNWATCHED) -> Fit:
    """As `fit_model`, on data that other fits may share."""
    workspace = replace(data.workspace, settings=settings)
    if run := read_checkpoint(monitor.checkpoint, data.dataset, workspace):
        check_settings(monitor.checkpoint, run, settings)
        data = TrainingData(data.dataset, workspace, run.plan.featurizer, run.plan.target, run.plan.time)
    dataset, begun = data.dataset, (run.plan.target_scale, run.groups) if run else (_target_scale(data), None)
    supervision = Supervision(dataset, settings, bool(data.fine_tuned), *begun)
    supervision.warn_of_outliers()
    run = run or plan_run(data, settings, supervision)
    with Saver(monitor, run, dataset) as saver, explaining_memory(_with_less_memory(data)), ONE_BLAS_THREAD:
        return _train_stages(data, settings, supervision, run, monitor, saver)


def _with_less_memory(data: TrainingData) -> str:
    if data.fine_tuned:
        return f"Give a smaller {setting('batch_size')}, or split each step with {setting('accumulate', 4)}."
    return f"Give fewer {setting('folds')}, or leave columns out with {setting('drop')}."


def _train_stages(
    data: TrainingData,
    settings: Settings,
    supervision: Supervision,
    run: Run,
    monitor: Monitor,
    stages: Saver,
) -> Fit:
    dataset, last = data.dataset, _FIRST_STAGE_SHARE if run.plan.extrapolates else 1.0
    groups = _infer_groups(data, run, supervision) if run.plan.infers_groups else None
    middle = last if dataset.checked is None else last / 2

    job, after_step = _job(data, run, supervision, settings), stages.after_first(monitor.between(0, middle))
    stage = train_stage(job, supervision.fit_readout, stages.first_state, after_step)
    summary = Summary(data, settings, job, stage, supervision)
    relabelling = Relabelling(dataset, supervision, data.descriptors, job.seed)
    issues, plausible = relabelling.judge(summary.every_row, None if dataset.classes else summary.spread())
    if plausible is None:
        return replace(_finish(summary, run.plan, issues, None, monitor.between(last, 1)), groups=groups)

    targets = relabelling.targets(stage.by_fold(np.arange(len(dataset))), _known(run))
    scale = supervision.scale and supervision.scale.spanning(plausible.y.reshape(len(dataset), -1))
    supervision = Supervision(plausible, settings, bool(data.fine_tuned), scale, run.groups)
    if job.problem.attributes is not None:
        supervision.use_found(data.shortcuts.labelled(plausible.y), data.shortcuts.knowing(_known(run)))
    job = replace(job, scoring=supervision.scoring, fold_targets=targets)
    after_step = stages.after_second(monitor.between(middle, last))
    stage = train_stage(job, supervision.fit_readout, stages.second_state, after_step)
    summary = Summary(data, settings, job, stage, supervision)
    return replace(_finish(summary, run.plan, issues, relabelling, monitor.between(last, 1)), groups=groups)


def _infer_groups(data: TrainingData, run: Run, supervision: Supervision) -> np.ndarray:
    search = data.shortcuts
    if search.shortcut is not None:
        supervision.use_found(search.found, search.knowing(_known(run)))
    else:
        aim = (
            "the model aims at the worst class"
            if run.groups is None
            else "training balances the classes alone"
        )
        warnings.warn(f"{NO_SHORTCUT}, so {aim}.", TrainingWarning, stacklevel=2)
    return search.groups


def _finish(
    summary: Summary, plan: Plan, issues: LabelIssues, relabelling: Relabelling | None, progress: Progress
) -> Fit:
    """Make the model of the last stage. There is a `relabelling` if that learnt corrected labels."""
    data, stage, supervision, errors = summary.data, summary.stage, summary.supervision, summary.errors
    verified = np.isin(stage.rows, issues.checked)
    if relabelling and issues.representative and verified.sum() >= _FEWEST_TO_CALIBRATE:
        errors = replace(errors, verified=verified)
    truth, backtests = supervision.given[stage.rows], None
    model = summary.model(errors, truth, plan.time)
    if plan.extrapolates and (backtests := run_backtests(summary, model, errors, relabelling, progress)):
        correction, tails = backtests.fit_shift_correction()
        conformal = model.conformal and structs.replace(model.conformal, far=tails)
        model = replace(model, shift_correction=correction, conformal=conformal)
    progress(1)
    decided = stage.out_of_fold.at_threshold(supervision.threshold)
    errors = replace(errors, prediction=decided, losses=supervision.losses(decided, stage.rows))
    return Fit(
        model,
        errors,
        stage.rows,
        summary.job.fold.numpy()[stage.rows],
        truth,
        issues,
        data.timeline,
        backtests,
    )


def _known(run: Run) -> np.ndarray:
    """Mark the rows (F, N) that each fold's members train on."""
    return run.split.fold != np.arange(run.split.fold.max() + 1)[:, None]


def _target_scale(data: TrainingData) -> TargetScale | None:
    if data.dataset.classes:
        return None
    values = data.dataset.y.reshape(len(data.dataset), -1)
    return TargetScale.fit(values, data.dataset.weights, lambda: (data.descriptors, data.copies))


def _job(data: TrainingData, run: Run, supervision: Supervision, settings: Settings) -> Job:
    plan, state = run.plan, run.state
    # A resumed network needs no published weights, unless another stage will start afresh.
    restores = state is not None and data.fine_tuned and data.dataset.checked is None
    counted = _known(run) & (supervision.draws is None or supervision.draws.numpy() > 0)
    problem = supervision.problem
    if plan.spares_levels:
        problem = replace(problem, spreads=torch.from_numpy(data.spreads))
    return Job(
        data.inputs_knowing(_known(run), plan.seed, supervision.blind_to(supervision.problem)),
        problem,
        supervision.scoring,
        torch.tensor(run.split.fold),
        supervision.method,
        plan.candidates,
        (lambda _: plan.network.restore(under("network", state or {}))) if restores else plan.network.build,
        plan.recipe,
        plan.seed,
        supervision.draws,
        rates := supervision.at_overall_rates(run.split),
        folds_differ=rates is not None,
        device=choose_device(settings.device),
        linear_head=plan.linear_head,
        neighbours=known_neighbours(data.features, counted) if "neighbours" in plan.candidates[0] else None,
    )
