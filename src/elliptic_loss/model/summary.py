"""From a trained stage to a model: its held-out errors, and the forecast and intervals that they give."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.data.keys import codes_of
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.sampling import at_most
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.image import ImageEmbedding
from elliptic_loss.features.novelty import Novelty
from elliptic_loss.features.profile import Profile
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.features.time_order import TimeOrder
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.loss import FittedForecast
from elliptic_loss.forecast.outlook import Scatter
from elliptic_loss.labels.evidence import Refit
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.image import first_body
from elliptic_loss.networks.members import Members, ensemble_outputs
from elliptic_loss.networks.mlp import Linear
from elliptic_loss.reasons.importance import added_losses, rows_to_shuffle
from elliptic_loss.reasons.players import Players
from elliptic_loss.reasons.shapley import background_of
from elliptic_loss.settings import Settings
from elliptic_loss.training.inputs import TableInputs
from elliptic_loss.training.job import Job
from elliptic_loss.training.judge import rows_by_fold
from elliptic_loss.training.stage import Stage

_VARIANCE_ROWS = 2_000


class Summary:
    """A `stage` with what follows from it. Each part is computed on first use."""

    def __init__(
        self, data: TrainingData, settings: Settings, job: Job, stage: Stage, supervision: Supervision
    ) -> None:
        self.data, self._settings, self.job, self.stage = data, settings, job, stage
        self.supervision = supervision

    @cached_property
    def every_row(self) -> Prediction:
        """Out of fold wherever a row is held out. With a single validation part, most rows never are."""
        stage, others = self.stage, np.flatnonzero(self.job.fold.numpy() < 0)
        if len(others) == 0:
            return stage.out_of_fold
        return Prediction.gathered([stage.out_of_fold, stage.by_fold(others)[0]], [stage.rows, others])

    @cached_property
    def _parts(self) -> tuple[Featurizer, Members, np.ndarray, VectorScaling | None]:
        """The featurizer and network that predict, the held-out rows' features, and any scaling of those."""
        data, stage, inputs = self.data, self.stage, self.job.inputs
        if isinstance(inputs, TableInputs):
            rows = slice(None) if len(stage.rows) == len(data.dataset) else stage.rows
            return (
                data.learnt.featurizer_blind_to(self.supervision.balanced_groups),
                stage.network,
                inputs.of_folds(self.job.fold.numpy()[rows], rows),
                None,
            )
        # A fine-tuned network is parted into an encoder and a linear head, to predict as all models do.
        tensors = stage.network.state_dict()
        encoder = ImageEmbedding("image", inputs.backbone, tensors["weight"].shape[1])
        encoder.restore(first_body(tensors))
        featurizer = Featurizer(data.schema, (encoder,))
        vectors = featurizer.transform(data.typed.iloc[stage.rows], Workspace(self._settings))
        scaling = VectorScaling.fit(vectors)
        return featurizer, Linear(tensors["weight"], tensors["bias"]).eval(), scaling(vectors), scaling

    @cached_property
    def _novelty(self) -> Novelty:
        return Novelty.fit(self._parts[0], self.data.typed)

    @cached_property
    def errors(self) -> HeldOutErrors:
        (featurizer, _, features, _), stage, dataset = self._parts, self.stage, self.data.dataset
        beyond = self._novelty(featurizer, featurizer.coded(self.data.typed))[stage.rows]
        units, weights = (
            None if a is None else a[stage.rows] for a in (codes_of(dataset.units), dataset.weights)
        )
        losses = self.supervision.losses(stage.out_of_fold, stage.rows)
        return HeldOutErrors(features, beyond, stage.out_of_fold, losses, units, weights)

    @cached_property
    def _forecast(self) -> FittedForecast:
        return self.errors.fit(self.job.seed)

    def spread(self) -> tuple[np.ndarray, Refit] | None:
        """Return every row's expected loss and a way to refit it, if every row was held out."""
        if len(self.stage.rows) < len(self.data.dataset):
            return None

        def refit(losses: np.ndarray) -> np.ndarray:
            return self.errors.expected_apart(replace(self.errors, losses=losses).fit(self.job.seed))

        return self.errors.expected_apart(self._forecast), refit

    def _importances(self, players: Players) -> dict[str, float]:
        """Each held-out row is answered by its own fold's members, which never saw it."""
        (_, network, features, _), stage, folds = self._parts, self.stage, self.job.folds
        weights = self.errors.weights_of(np.arange(len(features)))
        rows = at_most(np.flatnonzero(weights > 0), rows_to_shuffle(players))
        padded, real = rows_by_fold(self.job.fold[stage.rows[rows]], folds)
        truth, weights = (
            part[padded[real].numpy()] for part in (self.supervision.truth[stage.rows[rows]], weights[rows])
        )

        def outputs(x: Tensor) -> Tensor:
            return (
                network(x[padded].repeat(len(network) // folds, 1, 1)).unflatten(0, (-1, folds)).mean(0)[real]
            )

        @torch.no_grad()
        def loss(x: np.ndarray) -> float:
            found = stage.readout(outputs(torch.from_numpy(x)).double().numpy())
            if found.proba is None:
                return float(weights @ np.square(found.values - truth).mean(1))
            return float(weights @ -np.log(found.proba[np.arange(len(truth)), truth]))

        if len(rows) == 0:
            return {}
        x, scoring = torch.tensor(features[rows], requires_grad=True), self.job.scoring
        losses = scoring.loss.per_row(
            outputs(x), scoring.targets(torch.tensor(stage.rows[rows])[padded[real]])
        )
        added = added_losses(loss, features[rows], players, torch.autograd.grad(losses.sum(), x)[0].numpy())
        total = sum(max(each, 0.0) for each in added.values())
        return {name: max(each, 0.0) / (total or 1) for name, each in added.items()}

    def model(self, errors: HeldOutErrors, truth: np.ndarray, time: TimeOrder | None) -> FittedModel:
        """`errors` are this stage's, with any rows marked as verified, and `truth` has their labels."""
        (featurizer, network, features, scaling), stage, dataset = (
            self._parts,
            self.stage,
            self.data.dataset,
        )
        forecast, read, expected = self._forecast
        calibrating = read, expected
        if errors.verified is not None:  # The forecast reads only a sample of many rows.
            calibrating = np.arange(len(truth)), errors.expected_apart(self._forecast)
        varies = not dataset.classes and scaling is None
        sample = features[:: len(features) // _VARIANCE_ROWS + 1]
        fold = self.job.fold.numpy()[stage.rows]
        players = None if self.data.schema.is_image_set else Players.of(featurizer)
        return FittedModel(
            settings=self._settings,
            featurizer=featurizer,
            network=network,
            readout=stage.readout,
            forecast=forecast,
            conformal=errors.conformal(truth, *calibrating),
            forecast_scaling=scaling,
            novelty=self._novelty,
            usual_variance=float(ensemble_outputs(network, sample)[1].mean()) if varies else 0.0,
            profile=Profile.of(self.data.typed),
            trials=stage.trials,
            labels=dataset.target.labels,
            flat=dataset.y.ndim == 1,
            time=time,
            scatter=Scatter.fit(errors.losses[read], expected, fold[read], bool(dataset.classes)),
            background=players and background_of(features, players),
            importances=players and self._importances(players),
        )
