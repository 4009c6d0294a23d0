"""Labels as crowds and rules really got them wrong, with and without a few checked ones, beside cleanlab."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import average_precision_score

from elliptic_loss.bench.datasets import SplitTable, read_real
from elliptic_loss.bench.peers import plain_inputs, sentence_vectors
from elliptic_loss.bench.protocol import Figures, Protocol
from elliptic_loss.errors import require
from elliptic_loss.estimators.classifier import EllipticClassifier
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.embedding import choose_backbone
from elliptic_loss.features.image import ImageEmbedding
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.io.images.sets import TEST, TRAIN
from elliptic_loss.settings import Settings

_MAJORITY = " majority"
_CHECKED = "error, checked"


@lru_cache(maxsize=8)
def table_of(folder: Path, task: str, cache: Path) -> SplitTable:
    """Both sides get the same embedding of an image, so the table holds that in place of its path."""
    table = read_real(folder, task.removesuffix(_MAJORITY))
    given, true = table["label_majority" if task.endswith(_MAJORITY) else "label_noisy"], table["label_true"]
    x, classes = table.filter(regex="^(?!label_|split$)"), pd.Index(sorted(set(true)))
    if "path" in x:
        pictures, settings = (
            Pictures.of([folder / "cifar10" / path for path in x["path"]]),
            Settings(freeze=True),
        )
        encoder = ImageEmbedding.frozen("image", choose_backbone(pictures, settings)[0])
        vectors = encoder.embed(pd.Series(pictures.cells), Workspace(settings, cache, training=True))
        x = pd.DataFrame({"image": list(vectors)})
    split = np.where(table["split"] == "test", TEST, TRAIN)
    return SplitTable(x, classes.get_indexer(given), split, True, clean=classes.get_indexer(true))


def run(protocol: Protocol, folder: Path, cache: Path, task: str, method: str, seed: int) -> Figures:
    """Errors are in percent, against the true labels. Of the training rows' own, a method sees a few."""
    data = table_of(folder, task, cache)
    data = data.development(seed) if protocol["development"] else data
    train, began = data.split != TEST, time.perf_counter()
    if method == "cleanlab":
        doubt, plain, checked, more = _cleanlab(data, protocol["checks"], seed)
    else:
        doubt, plain, checked, more = _ours(data, protocol["checks"], method, seed)
    return {
        "error": 100 * float(np.mean(plain != data.truth[~train])),
        "average precision": float(average_precision_score((data.y != data.truth)[train], doubt)),
        _CHECKED: 100 * float(np.mean(checked != data.truth[~train])),
        "seconds": time.perf_counter() - began,
    } | more


def _ours(data: SplitTable, checks: int, method: str, seed: int) -> tuple[Any, Any, Any, Figures]:
    train = data.split != TEST
    x, y, truth, new = data.x[train], data.y[train], data.truth[train], data.x[~train]
    model = EllipticClassifier(method=method, random_state=seed).fit(x, y)
    doubt, plain, asked = model.label_issues_["chance_wrong"], model.predict(new), model.rows_to_check(checks)
    model.fit(x, y, checked=np.where(np.isin(np.arange(len(y)), asked), truth, np.nan))
    checked, wanted = model.predict(new), data.truth[~train]
    more: Figures = {
        "expected, checked": 100 * float(model.expected_loss(new).mean()),
        "covered %": 100 * float(model.predict_set(new)[np.arange(len(new)), wanted].mean()),
        "wrong % estimated": 100 * float(model.label_issues_["chance_wrong"].mean()),
        "wrong %": 100 * float(np.mean(y != truth)),
    }
    return doubt, plain, checked, more


def _cleanlab(data: SplitTable, checks: int, seed: int) -> tuple[Any, Any, Any, Figures]:
    train, cleaning = data.split != TEST, require("cleanlab.classification", "bench").CleanLearning
    if "text" in data.x:
        x = sentence_vectors(data.x["text"])
    else:
        x = np.stack(data.x["image"]) if "image" in data.x else plain_inputs(data.x, train)
    x = (x - x[train].mean(0)) / (x[train] - x[train].mean(0)).std()

    def fitted(y: np.ndarray) -> Any:
        search = LogisticRegressionCV(
            Cs=np.logspace(-4, 0, 9),
            l1_ratios=(0,),
            scoring="neg_log_loss",
            max_iter=1000,
            use_legacy_attributes=False,
        )
        linear = LogisticRegression(C=search.fit(x[train], y).C_, max_iter=1000)
        return cleaning(linear, seed=seed, find_label_issues_kwargs={"n_jobs": 1}).fit(x[train], y)

    first = fitted(y := data.y[train])
    doubt = -first.get_label_issues()["label_quality"].to_numpy()
    asked = np.isin(np.arange(len(y)), np.argsort(-doubt)[:checks])
    return (
        doubt,
        first.predict(x[~train]),
        fitted(np.where(asked, data.truth[train], y)).predict(x[~train]),
        {},
    )


def ratios(runs: pd.DataFrame) -> dict[str, str]:
    """Elliptic over cleanlab, and with checked labels over without, on the tasks with their worst labels."""
    if not {"elliptic", "cleanlab"} <= set(runs["method"]):
        return {}
    means = runs.groupby(["method", "task"]).mean(numeric_only=True)
    ours, theirs = means.loc["elliptic"], means.loc["cleanlab"]
    worst = ~ours.index.str.endswith(_MAJORITY)
    found = {
        f"{name} / cleanlab's": (ours[name] / theirs[name])[worst]
        for name in ("error", "average precision", _CHECKED)
    }
    found["error, checked / unchecked"] = ours[_CHECKED] / ours["error"]
    return {
        name: f"{gmean(r):.3f} (from {r.min():.3f} to {r.max():.3f})" for name, r in found.items() if len(r)
    }
