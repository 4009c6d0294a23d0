"""The one way from a dataset to a fitted model."""

from dataclasses import replace

import numpy as np
import torch
from msgspec import structs

from elliptic_loss.archive import under
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.features.base import Workspace
from elliptic_loss.labels.issues import LabelIssues
from elliptic_loss.model.checkpoint import Monitor, TwoStages, check_settings, read_checkpoint
from elliptic_loss.model.far_stage import StandIns, rehearse
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.plan import Run, plan_run
from elliptic_loss.model.relabelling import Relabelling
from elliptic_loss.model.result import Fit
from elliptic_loss.model.summary import Summary
from elliptic_loss.model.supervision import Supervision, TargetScale
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.devices import choose_device, torch_defaults
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.settings import Settings
from elliptic_loss.training.job import Job
from elliptic_loss.training.stage import train_stage

_UNWATCHED = Monitor()
_FIRST_STAGE_SHARE = 0.8
# Fewer checked rows than this cannot calibrate the usual intervals.
_FEWEST_TO_CALIBRATE = 20


@torch_defaults()
def fit_model(
    dataset: Dataset, settings: Settings, monitor: Monitor = _UNWATCHED
) -> tuple[FittedModel, LabelIssues]:
    """Train a model on a dataset, or finish the run that the monitor's checkpoint holds."""
    Supervision(dataset, settings).require_applicable()  # before the inputs, which may take hours to encode
    fit = train(data := TrainingData(dataset, Workspace(settings)), settings, monitor)
    return fit.model, fit.issues if data.source is None else fit.issues.by_source(data.source, dataset.y)


@torch_defaults()
def train(data: TrainingData, settings: Settings, monitor: Monitor = _UNWATCHED) -> Fit:
    """As `fit_model`, on data that other fits may share."""
    workspace = replace(data.workspace, settings=settings)
    if run := read_checkpoint(monitor.checkpoint, data.dataset, workspace):
        check_settings(monitor.checkpoint, run, settings)
        data = TrainingData(data.dataset, workspace, run.plan.featurizer, run.plan.target, run.plan.time)
    dataset, begun = data.dataset, (run.plan.target_scale, run.groups) if run else (_target_scale(data), None)
    supervision = Supervision(dataset, settings, bool(data.fine_tuned), *begun)
    supervision.warn_of_outliers(dataset.y)
    run = run or plan_run(data, settings, supervision)
    stages, seed, fold = TwoStages(monitor, run, dataset), run.plan.seed, run.split.fold
    every, known = np.arange(len(dataset)), fold != np.arange(fold.max() + 1)[:, None]
    job = _job(data, run, supervision, settings, known)
    last = _FIRST_STAGE_SHARE if run.plan.extrapolates else 1.0
    middle = last if dataset.checked is None else last / 2
    stage = train_stage(
        job, supervision.fit_readout, stages.first_state, stages.after_first(monitor.between(0, middle))
    )
    summary = Summary(data, settings, job, stage, supervision, seed)

    relabelling, corrected = Relabelling(dataset, supervision, data.descriptors, seed), None
    evidence = relabelling.evidence(summary.every_row, every, None if dataset.classes else summary.spread())
    if dataset.checked is not None:
        corrected = relabelling.corrected(evidence, every)
    issues = relabelling.issues(evidence, summary.every_row, corrected)
    relabels = corrected is not None and bool(issues.chance_wrong[issues.checked].any())
    if corrected is not None and relabels:
        targets = relabelling.targets(stage.by_fold(every), known)
        dataset = relabelling.plausible(corrected)
        scale = supervision.scale and structs.replace(supervision.scale, exceptions=())
        supervision = Supervision(dataset, settings, bool(data.fine_tuned), scale, run.groups)
        job = replace(job, scoring=supervision.scoring, fold_targets=targets)
        after_step = stages.after_second(monitor.between(middle, last))
        stage = train_stage(job, supervision.fit_readout, stages.second_state, after_step)
        summary = Summary(data, settings, job, stage, supervision, seed)

    calibrates = (
        relabels
        and issues.representative
        and np.isin(stage.rows, issues.checked).sum() >= _FEWEST_TO_CALIBRATE
    )
    held_out = replace(summary.errors, verified=np.isin(stage.rows, issues.checked) if calibrates else None)
    model, rehearsals = summary.model(held_out, dataset.y[stage.rows], run.plan.time), None
    if run.plan.extrapolates and isinstance(config := run.plan.network, MLPConfig):
        stand_ins = StandIns(data, job, config, relabelling if relabels else None, monitor.between(last, 1))
        if rehearsals := rehearse(stand_ins, supervision, dataset.y, model, held_out):
            extrapolation, tails = rehearsals.lessons()
            conformal = model.conformal and structs.replace(model.conformal, far=tails)
            model = replace(model, extrapolation=extrapolation, conformal=conformal)
    monitor.between(last, 1)(1)
    decided = stage.out_of_fold.at_threshold(supervision.threshold)
    errors = replace(held_out, prediction=decided, losses=supervision.losses(decided, stage.rows))
    return Fit(model, errors, fold[stage.rows], dataset.y[stage.rows], issues, data.timeline, rehearsals)


def _target_scale(data: TrainingData) -> TargetScale | None:
    if data.dataset.classes:
        return None
    values = data.dataset.y.reshape(len(data.dataset), -1)
    return TargetScale.fit(values, data.dataset.weights, lambda: (data.descriptors, data.copies))


def _job(
    data: TrainingData, run: Run, supervision: Supervision, settings: Settings, known: np.ndarray
) -> Job:
    plan, state = run.plan, run.state
    # Only a first stage that has begun can do without a network's published weights.
    restores = state is not None and data.dataset.checked is None
    return Job(
        data.inputs_knowing(known, plan.seed),
        supervision.problem,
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
    )
