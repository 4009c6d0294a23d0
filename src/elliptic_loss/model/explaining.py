"""A fitted model's reasons for its answers, by input column."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError
from elliptic_loss.model.fitted import FittedModel
from elliptic_loss.networks.devices import torch_defaults
from elliptic_loss.networks.members import ensemble_outputs
from elliptic_loss.reasons.players import Players
from elliptic_loss.reasons.shapley import shapley_parts


class Reasons(NamedTuple):
    """Each row's `parts` by column of the table, and the `baselines` (outputs,) of the scores."""

    parts: pd.DataFrame
    baselines: np.ndarray


def _scale(prediction: Prediction) -> np.ndarray:
    if prediction.proba is None:
        return prediction.values
    proba = prediction.proba.clip(1e-15, 1 - 1e-15)
    return np.log(proba / (1 - proba))


def default_output(model: FittedModel) -> int | None:
    """The first value, or the last of up to two classes. Of more it is None, for each row's predicted one."""
    if model.labels is None:
        return 0
    return len(model.labels) - 1 if len(model.labels) <= 2 else None


@torch_defaults()
def explain(
    model: FittedModel, typed: pd.DataFrame, features: np.ndarray, prediction: Prediction, output: int | None
) -> Reasons:
    """Part one `output` of the model's `prediction` from these `features`: a value, or a class's log-odds."""
    if model.featurizer.schema.is_image_set:
        raise InputError("Reasons are told by column, and this model's only input is an image.")
    if model.background is None:
        raise InputError("This model is from before reasons. Fit it again to have them.")
    far, chosen = model.shift_correction, prediction.values if output is None else np.full(len(typed), output)
    players, names = Players.of(model.featurizer), list(model.featurizer.schema.kinds)

    def near(features: np.ndarray) -> np.ndarray:
        return _scale(model.readout(ensemble_outputs(model.network, features)[0]))

    known = model.within_period(model.featurizer.coded(typed), features)[1]
    parts, baselines = shapley_parts(near, known, chosen, model.background, players)
    parts = players.by_column(parts, names)
    # What the correction adds goes to the time for a later row, and else to each column by its part's size.
    rest = _scale(prediction)[np.arange(len(typed)), chosen] - baselines[chosen] - parts.sum(1)
    shares = abs(parts) + 1e-12 * np.isin(names, list(typed))
    if far is not None and far.ranges.time is not None:
        time = np.isin(names, players.columns[players.of_feature[far.ranges.time]])
        shares = np.where((known != features).any(1, keepdims=True), time, shares)
    parts += rest[:, None] * shares / shares.sum(1, keepdims=True).clip(1e-300)
    return Reasons(pd.DataFrame(parts, typed.index, names), baselines)
