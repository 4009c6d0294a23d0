"""The estimators at their defaults, beside their peers and their controls."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean, spearmanr
from sklearn.utils.class_weight import compute_sample_weight

from elliptic_loss.bench.datasets import DATASETS, REAL_TABLES, SplitTable
from elliptic_loss.bench.peers import (
    PEERS,
    conformal_catboost,
    make_peer,
    native_inputs,
    plain_inputs,
    text_ridge,
)
from elliptic_loss.bench.protocol import Figures, Protocol, method_of
from elliptic_loss.bench.series import SERIES, SIMPLE_FORECASTS, simple_forecast
from elliptic_loss.estimators.classifier import EllipticClassifier
from elliptic_loss.estimators.regressor import EllipticRegressor
from elliptic_loss.estimators.table import TableEstimator
from elliptic_loss.extrapolation.correction import ShiftCorrection
from elliptic_loss.io.images.sets import TEST
from elliptic_loss.metrics.coverage import coverage_of, interval_score
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.scores import score
from elliptic_loss.training.recipe import table_folds, table_recipe

_COVERAGE = 0.9


def run(protocol: Protocol, folder: Path, task: str, method: str, seed: int) -> Figures:
    """`figure` is the task's own: the average error or RMSE, or the worst cell's where it is about groups.

    In a `raw` protocol the peers read the columns natively, and classes are judged by their log loss.
    """
    data = (DATASETS | REAL_TABLES | SERIES)[task](folder, seed)
    data = data.development(seed) if protocol["development"] else data
    data = data.unshifted(seed) if protocol.get("unshifted") else data
    train, worst, raw = data.split != TEST, data.objective == "worst", protocol.get("raw", False)
    if method == "conformal-catboost":
        if data.classification:
            return {"remark": "for values only"}
        return _covering(data, conformal_catboost(data, seed, _COVERAGE))
    if method in SIMPLE_FORECASTS:
        return {"figure": score(data.outcome(simple_forecast(method, data))).average}
    if method == "text-ridge":
        if data.classification or not data.prose:
            return {"remark": "for prose and values only"}
        return {"figure": score(data.outcome(text_ridge(data))).average}
    groups = data.groups[train] if worst and data.groups is not None else None
    model: Any
    if method in ("constant", *PEERS):
        if worst and method == "realmlp":
            return {"remark": "takes no weights"}
        x, options = native_inputs(method, data) if raw else (plain_inputs(data.x, train), {})
        model, extra = make_peer(method, data.classification, seed, **options), {}
        if worst and method != "constant":
            cells = pd.MultiIndex.from_arrays([data.y[train], groups]).factorize()[0]
            extra = {"sample_weight": compute_sample_weight("balanced", cells)}
    else:
        model, x, extra = _ours(protocol, data, method, seed), data.x, {"groups": groups}
    began = time.perf_counter()
    model.fit(x[train], data.y[train], **extra)
    seconds = time.perf_counter() - began

    outcome, figures = _scored(model, x[~train], data, raw)
    figures["seconds"] = seconds
    if method == "elliptic":
        figures |= {"σ": str(model.sigma_ or "no bridge")} | _anticipation(model, x[~train], outcome)
        covering = model.predict_set if data.classification else model.predict_interval
        figures |= _covering(data, covering(x[~train], _COVERAGE))
        if (far := (fitted := model.fitted_model_).shift_correction) is not None:
            parts = {"no slope": far.staying_level(), "uncorrected": ShiftCorrection(far.ranges, far.growth)}
            for name, part in parts.items():
                model.adopt(replace(fitted, shift_correction=part))
                figures[name] = _scored(model, x[~train], data, raw)[1]["figure"]
    return figures


def _scored(model: Any, x: Any, data: SplitTable, raw: bool) -> tuple[Outcome, Figures]:
    proba = model.predict_proba(x) if raw and data.classification else None
    outcome = data.outcome(np.ravel(model.predict(x)), proba)
    scores, unit = score(outcome), 100 if data.classification else 1
    average, worst = unit * scores.average, unit * scores.worst
    figure = scores.log_loss or (worst if data.objective == "worst" else average)
    return outcome, {"figure": figure, "average": average, "worst": worst}


def _covering(data: SplitTable, found: np.ndarray) -> Figures:
    """Score the test rows' sets (N, classes) or intervals (N, 2)."""
    truth = data.truth[data.split == TEST]
    reached = coverage_of(data.outcome(truth), found if data.classification else found[:, None], _COVERAGE)
    figures: Figures = {"covered %": 100 * reached.overall.share}
    if data.classification:
        return figures | {"set size": reached.overall.size}
    return figures | {"interval score": interval_score(truth, found, _COVERAGE)}


def _ours(protocol: Protocol, data: SplitTable, name: str, seed: int) -> TableEstimator:
    name = "balanced" if name == "erm" and data.objective == "worst" else name
    options = {"method": method_of(protocol, name), "objective": data.objective, **protocol.get("model", {})}
    if share := protocol.get("variants", {}).get(name, {}).get("share_of_steps"):
        rows = int((data.split != TEST).sum())
        rows -= rows // table_folds(rows)
        recipe = table_recipe(rows)
        options["epochs"] = max(round(share * recipe.steps * recipe.batch_size / rows), 1)
    return (EllipticClassifier if data.classification else EllipticRegressor)(random_state=seed, **options)


def _anticipation(model: TableEstimator, x: pd.DataFrame, outcome: Outcome) -> Figures:
    """How well the expected loss ranks true losses, beside 1 − max probability or the members' variance."""
    prediction = model.fitted_model_.predict(x)
    expected = prediction.forecast
    rival = prediction.variance if prediction.proba is None else 1 - prediction.proba.max(1)
    return {
        "ρ expected": float(spearmanr(expected, outcome.losses).statistic),
        "ρ rival": float(spearmanr(rival, outcome.losses).statistic),
        "expected / true": float(expected.mean() / outcome.losses.mean()),
    }


def ratios(runs: pd.DataFrame) -> dict[str, str]:
    """Elliptic over each other method, as the geometric mean over tasks and on its worst task."""
    if "elliptic" not in set(runs["method"]):
        return {}
    errors, seconds = (runs.pivot_table(name, "task", "method") for name in ("figure", "seconds"))
    rivals = {f"error / {name}'s": errors["elliptic"] / errors[name] for name in errors if name != "elliptic"}
    if peers := [name for name in PEERS if name in errors]:
        rivals["error / the best peer's"] = errors["elliptic"] / errors[peers].min(axis=1)
    if set(SIMPLE_FORECASTS) <= set(errors):
        rivals["error / the better simple forecast's"] = errors["elliptic"] / errors[
            list(SIMPLE_FORECASTS)
        ].min(axis=1)
    for name in (name for name in ("catboost", "realmlp") if name in seconds):
        rivals[f"fit time / {name}'s"] = seconds["elliptic"] / seconds[name]
    if "interval score" in runs:
        scores = runs.pivot_table("interval score", "task", "method")
        if {"elliptic", "conformal-catboost"} <= set(scores):
            rivals["interval score / conformal CatBoost's"] = (
                scores["elliptic"] / scores["conformal-catboost"]
            )
    return {
        name: f"{gmean(r.dropna()):.3f} (at most {r.max():.3f}, on {r.idxmax()})"
        for name, r in rivals.items()
    }
