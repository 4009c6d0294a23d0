"""Shortcuts that are planted in a table and in text, and data in which none should be found."""

import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.bench import noisy_labels
from elliptic_loss.bench.datasets import DATASETS, REAL_TABLES, SplitTable
from elliptic_loss.bench.protocol import Figures
from elliptic_loss.errors import TrainingWarning
from elliptic_loss.estimators.arguments import as_dataset
from elliptic_loss.features.base import Workspace
from elliptic_loss.io.images.sets import TEST, TRAIN
from elliptic_loss.metrics.scores import score
from elliptic_loss.model.fitting import train
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.settings import Settings

_AGREEMENT = 0.95


def _attribute(y: np.ndarray, split: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(len(y)) < np.where(split == TEST, 0.5, _AGREEMENT), y, 1 - y)


def _table(folder: Path, rng: np.random.Generator) -> SplitTable:
    """Adult, with as many high as low incomes, and one of six branches that sort people by income."""
    data = DATASETS["adult"](folder, 0)
    shuffled = pd.DataFrame({"y": data.y, "split": data.split}).sample(frac=1, random_state=rng)
    rows = rng.permutation(shuffled.groupby(["y", "split"]).head(2_500).index)
    y, split = data.y[rows], data.split[rows]
    attribute = _attribute(y, split, rng)
    branch = np.array([["north", "hill", "port"], ["south", "park", "bay"]])[
        attribute, rng.integers(3, size=len(y))
    ]
    return SplitTable(data.x.iloc[rows].assign(branch=branch), y, split, True, attribute)


def _text(folder: Path, rng: np.random.Generator) -> SplitTable:
    """Reviews of five stars, and as many of three or fewer. Most of the good ones have a shop's footer."""
    data = REAL_TABLES["clothing_reviews"](folder, 0)
    texts, good, bad = data.x["Review Text"], data.y == 5, data.y <= 3
    rows = np.flatnonzero(texts.notna() & (bad | good & (rng.random(len(good)) < bad.sum() / good.sum())))
    y, split = good[rows].astype(int), data.split[rows]
    attribute = _attribute(y, split, rng)
    x = pd.DataFrame({"review": texts.iloc[rows] + np.where(attribute, " Posted via ShopApp.", "")})
    return SplitTable(x, y, split, True, attribute)


def _equally_strong(folder: Path, rng: np.random.Generator) -> SplitTable:
    """Five noisy columns show the class, and five show the attribute no more clearly."""
    split = np.repeat([TRAIN, TEST], 5_000)
    attribute = _attribute(y := rng.integers(2, size=len(split)), split, rng)
    x = np.c_[y, attribute].repeat(5, 1) + rng.normal(size=(len(y), 10))
    return SplitTable(pd.DataFrame(x).add_prefix("x"), y, split, True, attribute)


_PLANTED = {"table": _table, "text": _text, "equally strong": _equally_strong}


def run(folder: Path, cache: Path, task: str, method: str, seed: int) -> Figures:
    """Accuracy in percent, with `objective="worst"`. The method "search" trains nothing."""
    if task in _PLANTED:
        data = _PLANTED[task](folder, np.random.default_rng(seed))
    else:
        loaders = DATASETS | REAL_TABLES
        data = loaders[task](folder, seed) if task in loaders else noisy_labels.table_of(folder, task, cache)
    settings = Settings(task="classification", objective="worst", random_state=seed)
    settings, rows = replace(settings, infer_groups=method != "no inference"), data.split != TEST
    groups = data.groups[rows] if method == "known" and data.groups is not None else None
    dataset = as_dataset(data.x[rows], data.y[rows], settings, None, groups, None, None)
    training = TrainingData(dataset, Workspace(settings, cache))
    training.inputs()
    began = time.perf_counter()
    if method == "search":
        return {
            "shortcut": "found" if training.shortcuts.shortcut else "none",
            "seconds": time.perf_counter() - began,
        }
    with warnings.catch_warnings(action="ignore", category=TrainingWarning):
        fit = train(training, settings)
    seconds = time.perf_counter() - began
    prediction = fit.model.predict_typed(fit.model.read(data.x[~rows]), False, training.workspace)
    scores = score(data.outcome(prediction.values))
    figures: Figures = {
        "accuracy": 100 * (1 - scores.average),
        "worst": 100 * (1 - scores.worst),
        "seconds": seconds,
    }
    return figures if fit.groups is None else figures | {"found": float(fit.groups.any())}
