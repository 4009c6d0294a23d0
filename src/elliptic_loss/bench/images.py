"""The protocols on images: noisy labels, groups and domains."""

import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.bench import fashion
from elliptic_loss.bench.protocol import Figures, Protocol, method_of
from elliptic_loss.bench.sources import locate
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.noise import shuffle_half
from elliptic_loss.features.base import Workspace
from elliptic_loss.io.images.sets import TRAIN, ImageSet
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.scores import score
from elliptic_loss.model.checkpoint import Monitor
from elliptic_loss.model.fitting import train
from elliptic_loss.report.wording import settings_text
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.experiment import evaluate
from elliptic_loss.workflows.image_sets import image_experiment
from elliptic_loss.workflows.opening import open_images
from elliptic_loss.workflows.sources import DataFiles

_WITH_GROUPS, _REDRAWN = " with groups", ", noise redrawn"


@lru_cache(maxsize=1)
def _found(path: Path) -> ImageSet:
    images = open_images(path, None, Layout(), ())
    images.pictures.check()
    return images


def _images(protocol: Protocol, folder: Path, task: str, seed: int) -> tuple[ImageSet, str]:
    """Return the images, and the name of the file or folder that they come from."""
    if (source := protocol["source"]) in ("rcf", "tinted"):
        return getattr(fashion, source)(folder, protocol["rows"], seed), "fashion-mnist"
    path = locate(folder, task.removesuffix(_REDRAWN))
    images = _found(path)
    if source == "medmnist" and not task.endswith(_REDRAWN):
        labels, noisy = images.table["label"].to_numpy(copy=True), images.split == TRAIN
        labels[noisy] = shuffle_half(labels[noisy], np.random.default_rng(seed))
        images = replace(images, table=images.table.assign(label=labels))
    return images, path.name


def run(protocol: Protocol, folder: Path, path: Path, task: str, name: str, seed: int) -> Figures:
    """Accuracy in percent, or RMSE. Settings and stopping are chosen on the validation part."""
    images, source = _images(protocol, folder, task, seed)
    options = dict(protocol.get("model", {}))
    if name.endswith(_WITH_GROUPS):
        options["train_on_groups"] = True
    # A published recipe trains every candidate to the end.
    recipe = protocol.get("recipe") and protocol["recipe"] | {"drop_after": None}
    method = method_of(protocol, name.removesuffix(_WITH_GROUPS), task.endswith(_REDRAWN))
    settings = Settings(method=method, random_state=seed, recipe=recipe, **options)
    experiment = image_experiment(images, DataFiles(folder), Workspace(settings, path.parent))
    experiment.data.inputs()
    began, checkpoint = time.perf_counter(), path.with_suffix(".checkpoint")
    fit = train(experiment.data, experiment.settings, Monitor(checkpoint=checkpoint))
    seconds, outcome = time.perf_counter() - began, experiment.scored.outcome(evaluate(fit, experiment))
    checkpoint.unlink(missing_ok=True)

    scores = score(outcome)
    is_weighted = protocol.get("weigh_cells_as_in_training")
    average = _weighted_as_in_training(outcome, experiment.train) if is_weighted else scores.average
    figures: Figures = {"average": average, "worst": scores.worst}
    if outcome.classes:
        figures = {"accuracy": 100 * (1 - average), "worst": 100 * (1 - scores.worst)}
        figures["constant"] = 100 * (1 - float(experiment.constant().losses.mean()))
    chosen = settings_text(fit.model.best.shown().settings)
    return figures | {"seconds": seconds, "chosen": chosen, "data": source}


def _weighted_as_in_training(outcome: Outcome, dataset: Dataset) -> float:
    trained = dataset.take(np.flatnonzero(~np.asarray(dataset.validation)))
    shares = pd.DataFrame({"y": trained.y, "group": trained.groups}).value_counts(normalize=True)
    errors = pd.DataFrame({"y": outcome.truth, "group": outcome.groups, "error": outcome.losses})
    return float((errors.groupby(["y", "group"])["error"].mean() * shares).sum())
