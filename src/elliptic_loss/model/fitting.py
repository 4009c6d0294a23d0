"""The one way from a dataset to a fitted model."""

from dataclasses import replace

import torch
from msgspec import structs

from elliptic_loss.archive import under
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.keys import codes_of
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.image import ImageEmbedding
from elliptic_loss.features.novelty import Novelty
from elliptic_loss.features.profile import Profile
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.outlook import Scatter
from elliptic_loss.model.checkpoint import Monitor, check_settings, read_checkpoint
from elliptic_loss.model.far_stage import rehearse
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.plan import Run, plan_run
from elliptic_loss.model.result import Fit
from elliptic_loss.model.supervision import Supervision, TargetScale
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.devices import choose_device, torch_defaults
from elliptic_loss.networks.image import first_body
from elliptic_loss.networks.linear import Linear
from elliptic_loss.networks.members import Members, ensemble_outputs
from elliptic_loss.settings import Settings
from elliptic_loss.training.job import Job
from elliptic_loss.training.stage import Stage, train_stage

_UNWATCHED = Monitor()
_FIRST_STAGE_SHARE = 0.8


@torch_defaults()
def fit_model(dataset: Dataset, settings: Settings, monitor: Monitor = _UNWATCHED) -> FittedModel:
    """Train a model on a dataset, or finish the run that the monitor's checkpoint holds."""
    Supervision(dataset, settings).require_applicable()  # before the inputs, which may take hours to encode
    return train(TrainingData(dataset, Workspace(settings)), settings, monitor).model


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
    job = _job(data, run, supervision, settings)
    first_share = _FIRST_STAGE_SHARE if run.plan.extrapolates else 1.0
    after_step = monitor.after_step(run, dataset, monitor.between(0, first_share))
    stage = train_stage(job, supervision.fit_readout, run.state, after_step)

    rows, featurizer, network, scaling = stage.rows, data.featurizer, stage.network, None
    if data.fine_tuned:
        featurizer, network = _body_as_encoder(featurizer, data.fine_tuned, stage)
        vectors = featurizer.transform(data.typed.iloc[rows], Workspace(settings))
        features, usual_variance = (scaling := VectorScaling.fit(vectors))(vectors), 0.0
    else:
        features = data.features if len(rows) == len(dataset) else data.features[rows]
        sample = data.features[:: len(dataset) // 2000 + 1]
        usual_variance = 0.0 if dataset.classes else float(ensemble_outputs(network, sample)[1].mean())

    novelty = Novelty.fit(featurizer, data.typed)
    beyond = novelty(featurizer, data.typed)[rows]

    def errors(prediction: Prediction) -> HeldOutErrors:
        by_row = (None if part is None else part[rows] for part in (codes_of(dataset.units), dataset.weights))
        return HeldOutErrors(features, beyond, prediction, supervision.losses(prediction, rows), *by_row)

    held_out = errors(stage.out_of_fold)
    forecast, read, expected = held_out.fit(run.plan.seed)
    conformal = held_out.conformal(dataset.y[rows], read, expected)
    model = FittedModel(
        settings=settings,
        featurizer=featurizer,
        network=network,
        readout=stage.readout,
        forecast=forecast,
        conformal=conformal,
        forecast_scaling=scaling,
        novelty=novelty,
        usual_variance=usual_variance,
        profile=Profile.of(data.typed),
        trials=stage.trials,
        labels=dataset.target.labels,
        flat=dataset.y.ndim == 1,
        time=run.plan.time,
        scatter=Scatter.fit(
            held_out.losses[read], expected, run.split.fold[rows][read], bool(dataset.classes)
        ),
    )
    rehearsals = None
    if run.plan.extrapolates:
        progress = monitor.between(first_share, 1)
        if rehearsals := rehearse(data, job, supervision, model, held_out, progress):
            extrapolation, tails = rehearsals.lessons()
            model = replace(
                model, extrapolation=extrapolation, conformal=structs.replace(conformal, far=tails)
            )
        progress(1)
    decided = errors(stage.out_of_fold.at_threshold(supervision.threshold))
    return Fit(model, decided, run.split.fold[rows], data.timeline, rehearsals)


def _target_scale(data: TrainingData) -> TargetScale | None:
    if data.dataset.classes:
        return None
    values = data.dataset.y.reshape(len(data.dataset), -1)
    return TargetScale.fit(values, data.dataset.weights, lambda: (data.descriptors, data.copies))


def _job(data: TrainingData, run: Run, supervision: Supervision, settings: Settings) -> Job:
    plan, state = run.plan, run.state
    return Job(
        data.inputs(),
        supervision.problem,
        supervision.scoring,
        torch.tensor(run.split.fold),
        supervision.method,
        plan.candidates,
        plan.network.build if state is None else lambda _: plan.network.restore(under("network", state)),
        plan.recipe,
        plan.seed,
        supervision.draws,
        rates := supervision.at_overall_rates(run.split),
        folds_differ=rates is not None,
        device=choose_device(settings.device),
    )


def _body_as_encoder(
    featurizer: Featurizer, untrained: ImageEmbedding, stage: Stage
) -> tuple[Featurizer, Members]:
    """Part a fine-tuned network into an encoder and a linear head, so that it predicts as all models do."""
    tensors = stage.network.state_dict()
    encoder = ImageEmbedding(untrained.column, untrained.backbone, tensors["weight"].shape[1])
    encoder.restore(first_body(tensors))
    return Featurizer(featurizer.schema, (encoder,)), Linear(tensors["weight"], tensors["bias"]).eval()
