"""The protocols on images: noisy labels, groups and domains."""

import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.bench import image_tasks
from elliptic_loss.bench.protocol import Figures, Protocol, method_of
from elliptic_loss.bench.sources import locate
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.sampling import shuffle_half
from elliptic_loss.features.base import Workspace
from elliptic_loss.io.images.sets import TRAIN, VALIDATION, ImageSet
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.scores import score
from elliptic_loss.model.checkpoint import Monitor
from elliptic_loss.model.fitting import train
from elliptic_loss.report.wording import settings_text
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.compare import REFERENCES
from elliptic_loss.workflows.experiment import evaluate
from elliptic_loss.workflows.image_sets import image_experiment
from elliptic_loss.workflows.opening import open_images
from elliptic_loss.workflows.sources import DataFiles

_REDRAWN, _CLEAN, _BY_PERSON = ", noise redrawn", ", clean", ", folds by person"
# The endings of a method's name. Without one, the protocol says what groups are for.
_WITH_GROUPS, _NO_GROUPS, _NO_INFERENCE = " with groups", " without groups", " without inference"


def method_name(name: str) -> str:
    return name.removesuffix(_WITH_GROUPS).removesuffix(_NO_GROUPS).removesuffix(_NO_INFERENCE)


@lru_cache(maxsize=1)
def _found(path: Path, by_identity: bool) -> ImageSet:
    images = open_images(path, None, Layout(), ())
    images = image_tasks.by_identity(images, path) if by_identity else images
    images.pictures.check()
    return images


def _images(protocol: Protocol, folder: Path, task: str, seed: int) -> tuple[ImageSet, str]:
    """Return the images, and the name of the file or folder that they come from."""
    if (source := protocol["source"]) in ("rcf", "tinted"):
        return getattr(image_tasks, source)(folder, protocol["rows"], seed), "fashion-mnist"
    path = locate(folder, task.partition(",")[0])
    images = _found(path, source == "identities")
    for column, value in protocol.get("leave_out", {}).items():
        kept = (images.table[column] != value).to_numpy() | (images.parts() != TRAIN)
        images = images.take(np.flatnonzero(kept))
    if source == "medmnist" and not task.endswith((_REDRAWN, _CLEAN)):
        labels, rng = images.table["label"].to_numpy(copy=True), np.random.default_rng(seed)
        for part in (TRAIN, VALIDATION) if protocol.get("noisy_validation") else (TRAIN,):
            labels[images.split == part] = shuffle_half(labels[images.split == part], rng)
        images = replace(images, table=images.table.assign(label=labels))
    return images, path.name


def _settings(protocol: Protocol, task: str, name: str, seed: int) -> Settings:
    own, variant = method_name(name), protocol.get("variants", {}).get(method_name(name), {})
    options = protocol.get("model", {}) | variant.get("model", {})
    options |= {"train_on_groups": True} if name.endswith(_WITH_GROUPS) else {}
    options |= {"infer_groups": False} if name.endswith(_NO_INFERENCE) else {}
    options |= {"split_by": "identity"} if task.endswith(_BY_PERSON) else {}
    options |= {"epochs": protocol["epochs"][task]} if "epochs" in protocol else {}
    # A published recipe trains every candidate to the end.
    recipe = protocol.get("recipe") and protocol["recipe"] | variant.get("recipe", {}) | {"drop_after": None}
    method = "erm" if own in REFERENCES else method_of(protocol, own, task.endswith(_REDRAWN))
    return Settings(method=method, random_state=seed, recipe=recipe, **options)


def run(protocol: Protocol, folder: Path, path: Path, task: str, name: str, seed: int) -> Figures:
    """Accuracy in percent, or RMSE. Settings and stopping are chosen on the validation part, or on folds."""
    images, source = _images(protocol, folder, task, seed)
    workspace = Workspace(_settings(protocol, task, name, seed), path.parent)
    experiment = image_experiment(images, DataFiles(folder), workspace)
    if name.endswith((_NO_GROUPS, _NO_INFERENCE)):
        experiment.data.dataset = replace(experiment.train, group_cells=None)
    experiment.data.inputs()
    began, checkpoint = time.perf_counter(), path.with_suffix(".checkpoint")
    if reference := REFERENCES.get(method_name(name)):
        prediction, chosen = reference.prediction(experiment, experiment.settings), ""
        seconds = time.perf_counter() - began
    else:
        fit = train(experiment.data, experiment.settings, Monitor(checkpoint=checkpoint))
        seconds, prediction = time.perf_counter() - began, evaluate(fit, experiment)
        chosen = settings_text(fit.model.best.shown().settings)
    outcome = experiment.scored.outcome(prediction)
    checkpoint.unlink(missing_ok=True)

    scores = score(outcome)
    is_weighted = protocol.get("weigh_cells_as_in_training")
    average = _weighted_as_in_training(outcome, experiment.train) if is_weighted else scores.average
    figures: Figures = {"average": average, "worst": scores.worst}
    if outcome.classes:
        figures = {"accuracy": 100 * (1 - average), "worst": 100 * (1 - scores.worst)}
        figures["constant"] = 100 * (1 - float(experiment.constant().losses.mean()))
    return figures | {"seconds": seconds, "chosen": chosen, "data": source}


def _weighted_as_in_training(outcome: Outcome, dataset: Dataset) -> float:
    trained = dataset.take(np.flatnonzero(~np.asarray(dataset.validation)))
    shares = pd.DataFrame({"y": trained.y, "group": trained.groups}).value_counts(normalize=True)
    errors = pd.DataFrame({"y": outcome.truth, "group": outcome.groups, "error": outcome.losses})
    return float((errors.groupby(["y", "group"])["error"].mean() * shares).sum())
