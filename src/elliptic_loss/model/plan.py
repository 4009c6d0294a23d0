"""All that a fit decides before its first step. A checkpoint holds it, so that a run ends as it began."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from sklearn.utils import check_random_state
from torch import Tensor

from elliptic_loss.data.keys import codes_of
from elliptic_loss.data.split import Split
from elliptic_loss.data.targets import TargetReading
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.time_order import TimeOrder
from elliptic_loss.model.supervision import Supervision, TargetScale
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.networks.backbone import SMALL_CNN
from elliptic_loss.networks.image import ImageNetworkConfig
from elliptic_loss.networks.mlp import LinearConfig, MLPConfig
from elliptic_loss.settings import Settings
from elliptic_loss.stored import Record
from elliptic_loss.training.neighbours import MOST_ROWS
from elliptic_loss.training.recipe import Recipe, image_recipe, table_folds, table_recipe

# A network that is trained whole has no ensemble over folds. One of this many parts is held out instead.
IMAGE_PARTS = 6
_NEW_HEAD_RATE = 10.0
# So many plain numbers may well be an embedding.
_WIDE = 128


class Plan(Record):
    """The decisions of a run. `settings` are the user's, and `data` is the digest of the raw dataset.

    A run that `extrapolates` ends with a shift correction, from backtests if there is a `time`. One with a
    `linear_head` tries that beside its network, and one that `infers_groups` looks for a shortcut first.
    One that `spares_levels` measures the noise on each indicator in that indicator's standard deviation.
    """

    settings: dict[str, Any]
    seed: int
    target: TargetReading
    target_scale: TargetScale | None
    featurizer: Featurizer
    network: MLPConfig | ImageNetworkConfig
    candidates: list[dict[str, float]]
    recipe: Recipe
    data: str = ""
    time: TimeOrder | None = None
    extrapolates: bool = False
    linear_head: LinearConfig | None = None
    infers_groups: bool = False
    spares_levels: bool = False


class Run(NamedTuple):
    """A plan with its values for each row, and the `state` of training once that has begun."""

    plan: Plan
    split: Split
    groups: np.ndarray | None
    state: dict[str, Tensor] | None = None


def seed_of(settings: Settings) -> int:
    # With no random_state, scikit-learn would draw from numpy's global generator.
    state = settings.random_state
    return int((np.random.RandomState() if state is None else check_random_state(state)).randint(2**31))


def split_of(data: TrainingData, settings: Settings, seed: int) -> Split:
    folds = settings.count("folds", least=2)
    if data.dataset.validation is not None:
        return Split(np.where(data.dataset.validation, 0, -1))
    if data.fine_tuned:
        return Split.of(data.dataset, data.copies, folds or IMAGE_PARTS, seed).first_fold_only()
    return Split.of(data.dataset, data.copies, folds or table_folds(len(data.dataset)), seed)


def plan_run(data: TrainingData, settings: Settings, supervision: Supervision) -> Run:
    """Decide how to train, by today's defaults."""
    split = split_of(data, settings, seed := seed_of(settings))
    rows, epochs, outputs = len(split.training(0)), settings.count("epochs"), supervision.problem.outputs
    network: MLPConfig | ImageNetworkConfig
    featurizer, linear_head = data.featurizer, None
    embedded = featurizer.continuous > 4 * featurizer.quantities and len(data.dataset) <= MOST_ROWS
    embedded &= not data.fine_tuned
    if encoder := data.fine_tuned:
        pretrained = bool(settings.pretrained) and encoder.backbone.name != SMALL_CNN
        head_rate, batch_size = _NEW_HEAD_RATE if pretrained else 1.0, settings.count("batch_size", least=2)
        network = ImageNetworkConfig(encoder.backbone, outputs, pretrained, head_rate)
        recipe = image_recipe(rows, pretrained, epochs, batch_size, settings.accumulate)
        recipe = replace(recipe, **settings.recipe or {})
    else:
        sizes = featurizer.quantities, outputs, featurizer.continuous
        network = MLPConfig.for_table(data.features, *sizes)
        recipe = table_recipe(rows, epochs, wide=featurizer.continuous >= _WIDE)
        if featurizer.continuous > featurizer.quantities or featurizer.continuous >= _WIDE:
            linear_head = LinearConfig(featurizer.width, outputs)
    readings = data.dataset.target.reading, supervision.scale, featurizer
    problem = dataclasses.replace(supervision.problem, dimensions=featurizer.continuous, embedded=embedded)
    if supervision.infers_groups and data.shortcuts.shortcut is not None:
        problem = dataclasses.replace(problem, groups=torch.tensor(data.shortcuts.groups))
    candidates = supervision.method.candidates(problem)
    time = data.timeline.order if data.timeline else None
    extrapolates = data.pictures is None and data.dataset.validation is None
    plan = Plan(settings.to_json(), seed, *readings, network, candidates, recipe)
    plan = replace(
        plan,
        time=time,
        extrapolates=extrapolates,
        linear_head=linear_head,
        infers_groups=supervision.infers_groups,
    )
    # Noise as wide as its step would erase a rare level. The rule for the worst cell flags many rows, and
    # would then flag those that such a level rules out.
    plan = replace(plan, spares_levels=bool(problem.worst and problem.classes and not data.fine_tuned))
    return Run(plan, split, codes_of(data.dataset.groups))
