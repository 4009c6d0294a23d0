"""The protocols on images: noisy labels, groups and domains."""

import time
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elliptic_loss.bench import fashion
from elliptic_loss.bench.protocol import Figures, Protocol, method_of
from elliptic_loss.bench.sources import locate
from elliptic_loss.data.noise import shuffle_half
from elliptic_loss.io.images.sets import TRAIN, ImageSet
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.scores import score
from elliptic_loss.models.image import EllipticImageModel
from elliptic_loss.report.wording import settings_text
from elliptic_loss.training.job import Watch
from elliptic_loss.training.recipe import Recipe
from elliptic_loss.workflows.image_study import ImageStudy
from elliptic_loss.workflows.opening import open_images
from elliptic_loss.workflows.study import Request, Unobserved, best_settings

_WITH_GROUPS, _REDRAWN = " with groups", ", noise redrawn"


@dataclass(eq=False, repr=False, kw_only=True)
class _Published(EllipticImageModel):
    """The image model under a published recipe, which trains every candidate to the end."""

    recipe: dict[str, Any] = field(default_factory=dict)

    def _recipe(self, rows: int, pretrained: bool) -> Recipe:
        ours = super()._recipe(rows, pretrained)
        return replace(ours, drop_after=None, **self.recipe) if self.recipe else ours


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
        labels, train = images.table["label"].to_numpy(copy=True), images.split == TRAIN
        labels[train] = shuffle_half(labels[train], np.random.default_rng(seed))
        images = replace(images, table=images.table.assign(label=labels))
    return images, path.name


def run(protocol: Protocol, folder: Path, path: Path, task: str, name: str, seed: int) -> Figures:
    """Accuracy in percent, or RMSE. Settings and stopping are chosen on the validation part."""
    images, source = _images(protocol, folder, task, seed)
    options = dict(protocol.get("model", {}))
    if name.endswith(_WITH_GROUPS):
        options["train_on_groups"] = True
    vision = {key: options[key] for key in ("backbone", "freeze", "pretrained", "size") if key in options}
    study = ImageStudy.read(Request(data=folder, vision=vision), {}, images, None, path.parent, Unobserved())
    method: Any = method_of(protocol, name.removesuffix(_WITH_GROUPS), task.endswith(_REDRAWN))
    model = _Published(method=method, random_state=seed, recipe=protocol.get("recipe", {}), **options)
    study.inputs(False)
    began, checkpoint = time.perf_counter(), path.with_suffix(".checkpoint")
    study.fit(model, Watch(checkpoint=checkpoint))
    seconds, outcome = time.perf_counter() - began, study.outcome(study.answers(model))
    checkpoint.unlink(missing_ok=True)

    scores = score(outcome)
    average = (
        _weighted_as_in_training(outcome, study)
        if protocol.get("weigh_cells_as_in_training")
        else scores.average
    )
    figures: Figures = {"average": average, "worst": scores.worst}
    if outcome.classes:
        figures = {"accuracy": 100 * (1 - average), "worst": 100 * (1 - scores.worst)}
        figures["constant"] = 100 * (1 - float(study.constant().losses.mean()))
    return figures | {"seconds": seconds, "chosen": settings_text(best_settings(model)), "data": source}


def _weighted_as_in_training(outcome: Outcome, study: ImageStudy) -> float:
    train = study.train.take(np.flatnonzero(~np.asarray(study.validation)))
    shares = pd.DataFrame({"y": train.y, "group": train.groups}).value_counts(normalize=True)
    errors = pd.DataFrame({"y": outcome.truth, "group": outcome.groups, "error": outcome.losses})
    return float((errors.groupby(["y", "group"])["error"].mean() * shares).sum())
