"""`elliptic demo`: two faults of real data, simulated on scikit-learn's handwritten digits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

from elliptic_loss.data.frames import as_frame
from elliptic_loss.data.sampling import shuffle_half
from elliptic_loss.estimators.classifier import EllipticClassifier

_CHECKS = 100
# Fewer than the default, so that a slow machine ends within a minute.
_FOLDS = 3
# What a careless annotator takes some digits for, and how often.
_CONFUSIONS, _CONFUSED = {3: 8, 7: 1, 9: 4}, 0.6
_AGREEMENT = 0.97


class Act(NamedTuple):
    """What is wrong with the training rows, and each model's share of wrong test rows under a `title`."""

    story: str
    title: str
    errors: dict[str, float]


def demo(seed: int = 0) -> Iterator[Act]:
    x, new, y, truth = train_test_split(*load_digits(return_X_y=True), train_size=0.7, random_state=seed)
    for act in _wrong_labels, _shortcut:
        yield act(as_frame(x), y, as_frame(new), truth, seed)


def _wrong_labels(x: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, truth: np.ndarray, seed: int) -> Act:
    rng = np.random.default_rng(seed)
    confused = np.where(rng.random(len(y)) < _CONFUSED, pd.Series(y).replace(_CONFUSIONS), y)
    given = np.where(rng.random(len(y)) < 0.5, shuffle_half(confused, rng), confused)
    first = EllipticClassifier(folds=_FOLDS, random_state=seed).fit(x, given)
    asked = np.isin(np.arange(len(y)), first.rows_to_check(_CHECKS))
    second, plain = (
        EllipticClassifier(method=method, folds=_FOLDS, random_state=seed).fit(
            x, given, checked=np.where(asked, y, np.nan)
        )
        for method in ("elliptic", "erm")
    )
    predictions = {
        "boosted trees": _boosted(x, given, new, seed),
        "elliptic": first.predict(new),
        f"boosted trees, with the {_CHECKS} checked": _boosted(x, np.where(asked, y, given), new, seed),
        f"elliptic, with the {_CHECKS} checked": second.predict(new),
        "the same without bridges": plain.predict(new),
    }
    story = (
        f"Wrong labels. Of {len(y):,} digits, {np.mean(given != y):.0%} are labelled wrongly: some at "
        "random, and many 3s, 7s and 9s as 8s, 1s and 4s. "
        f"Then the {_CHECKS} rows that elliptic asks for are checked."
    )
    errors = {name: float(np.mean(found != truth)) for name, found in predictions.items()}
    return Act(story, f"error on {len(new)} new digits", errors)


def _shortcut(x: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, truth: np.ndarray, seed: int) -> Act:
    rng, odd, new_odd = np.random.default_rng(seed), y % 2 == 1, truth % 2 == 1
    blue, new_blue = odd == (rng.random(len(y)) < _AGREEMENT), rng.random(len(new)) < 0.5
    x, new = (rows.assign(ink=np.where(ink, "blue", "black")) for rows, ink in ((x, blue), (new, new_blue)))
    model = EllipticClassifier(objective="worst", folds=_FOLDS, random_state=seed).fit(x, odd)
    predictions = {
        "boosted trees": _boosted(x.assign(ink=blue), odd, new.assign(ink=new_blue), seed),
        "elliptic, with --objective worst": model.predict(new),
    }
    story = (
        f"A shortcut. The task is odd or even, and the ink's colour gives it away in {_AGREEMENT:.0%} of the "
        "training rows, but not in new ones. No model is told which column that is."
    )
    errors = {
        name: float(pd.Series(found != new_odd).groupby([new_odd, new_blue]).mean().max())
        for name, found in predictions.items()
    }
    return Act(story, "error in the worst group", errors)


def _boosted(x: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, seed: int) -> np.ndarray:
    return HistGradientBoostingClassifier(early_stopping=True, random_state=seed).fit(x, y).predict(new)
