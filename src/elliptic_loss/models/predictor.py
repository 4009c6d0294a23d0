"""A trained model's numerical core, whatever its inputs: the members, their readout and the forecast."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from elliptic_loss.forecast.loss import Forecast, LossForecast
from elliptic_loss.methods.base import Problem
from elliptic_loss.models.labels import Labels
from elliptic_loss.models.options import Options
from elliptic_loss.networks.members import Members
from elliptic_loss.networks.mlp import MLP
from elliptic_loss.training.devices import choose_device
from elliptic_loss.training.ensemble import Ensemble, Trial, fit_ensemble
from elliptic_loss.training.job import Inputs, Job, TableInputs, Watch
from elliptic_loss.training.readout import Answers, Readout
from elliptic_loss.training.recipe import Recipe, table_folds, table_recipe


class Outputs(NamedTuple):
    """The members' mean output and their variance about it, and the features that the forecast works in."""

    mean: np.ndarray
    variance: np.ndarray
    features: np.ndarray


@dataclass(frozen=True)
class Predictor:
    """`usual_variance` is the members' on the training rows, or 0 where the forecast does without it."""

    network: Members
    readout: Readout
    forecast: LossForecast
    trials: tuple[Trial, ...]
    usual_variance: float = 0.0

    @property
    def best(self) -> Trial:
        """The best candidate in the model."""
        return min((trial for trial in self.trials if trial.weight), key=lambda trial: trial.loss or 0)

    def anticipate(self, outputs: Outputs, answers: Answers) -> Forecast:
        """Summaries of ten rows miss what changes from row to row, so disagreement tilts them a little."""
        forecast = self.forecast.predict(outputs.features, *answers)
        if not self.usual_variance:
            return forecast
        return forecast._replace(loss=forecast.loss * (0.1 + outputs.variance / self.usual_variance) ** 0.2)


class HeldOut(NamedTuple):
    """Answers for training rows, from members that did not train on them. It is never saved."""

    rows: np.ndarray
    fold: np.ndarray
    answers: Answers


class Explained(NamedTuple):
    """All that a model can say about some rows."""

    answers: Answers
    forecast: Forecast
    features: np.ndarray


def learn(
    options: Options,
    labels: Labels,
    inputs: Inputs,
    fold: np.ndarray,
    network: Callable[[Problem, int], Members],
    recipe: Recipe,
    features: Callable[[Ensemble], np.ndarray],
    seed: int,
    watch: Watch,
) -> tuple[Predictor, HeldOut]:
    """Train, then fit the forecast to the held-out losses at the `features` of the held-out rows."""
    scoring, reader = labels.problem(options._worst(), images=not isinstance(inputs, TableInputs))
    job = Job(
        inputs,
        options._known_in_training(scoring),
        scoring,
        torch.tensor(fold),
        options._method(),
        lambda members: network(scoring, members),
        recipe,
        seed,
        labels.draw_weights(),
        choose_device(options.device),
        watch,
    )
    labels.warn_of_wild_values()
    ensemble = fit_ensemble(job, reader)
    rows, answers = ensemble.rows, ensemble.held_out
    forecast = fit_forecast(labels, rows, features(ensemble), answers, seed)
    predictor = Predictor(ensemble.network, ensemble.readout, forecast, tuple(ensemble.trials))
    return predictor, HeldOut(rows, fold[rows], answers)


def fit_forecast(
    labels: Labels, rows: np.ndarray, features: np.ndarray, answers: Answers, seed: int
) -> LossForecast:
    """Fit to the held-out answers for `rows`. A row of no weight is as good as absent, whatever its label."""
    if labels.weight is not None and (counted := labels.weight[rows] > 0).any():
        rows, features, answers = rows[counted], features[counted], answers.take(counted)
    return LossForecast.fit(
        features,
        answers.values,
        labels.losses(rows, *answers),
        classification=labels.classes is not None,
        chosen=answers.chosen,
        units=None if labels.units is None else labels.units[rows],
        seed=seed,
    )


def learn_from_features(
    options: Options, labels: Labels, features: np.ndarray, numbers: int, copies: np.ndarray, watch: Watch
) -> tuple[Predictor, HeldOut]:
    """Train the table network on standardised features, of which the first `numbers` are numbers."""
    seed = options._seed()
    fold = labels.folds(copies, options._folds() or table_folds(len(features)), seed)
    x = torch.from_numpy(features)

    def network(problem: Problem, members: int) -> MLP:
        return MLP.for_table(x, numbers, problem.outputs, members)

    def held_out_features(ensemble: Ensemble) -> np.ndarray:
        return features if len(ensemble.rows) == len(features) else features[ensemble.rows]

    recipe = table_recipe(int((fold != 0).sum()), options._epochs())
    predictor, held_out = learn(
        options, labels, TableInputs(x), fold, network, recipe, held_out_features, seed, watch
    )
    if labels.classes is None:
        variance = table_outputs(predictor.network, features[:: len(features) // 2000 + 1]).variance
        predictor = replace(predictor, usual_variance=float(variance.mean()))
    return predictor, held_out


@torch.no_grad()
def table_outputs(network: Members, features: np.ndarray) -> Outputs:
    """Compute in float64, so that a row's batch cannot show in its answer."""
    exact, means, variances = deepcopy(network).double().eval(), [], []
    for x in torch.from_numpy(features).split(256):
        outputs = exact(x.double().expand(len(exact), -1, -1))
        means.append(outputs.mean(0))
        variances.append((outputs - means[-1]).square().mean((0, 2)))
    return Outputs(torch.cat(means).numpy(), torch.cat(variances).numpy(), features)
