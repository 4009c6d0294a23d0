"""Small tables that a test can learn in a moment."""

import numpy as np
import pandas as pd

from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.schema import Schema

QUICK = {"epochs": 8, "folds": 3, "random_state": 0}


def people(rows=300, seed=0):
    """A raw table with every kind of column, a label that follows `score`, and a value."""
    rng = np.random.default_rng(seed)
    score, town = rng.normal(size=rows), rng.choice(["Oslo", "Lima", "None"], rows)
    return pd.DataFrame(
        {
            "customer_id": [f"c{seed}-{row:05}" for row in range(rows)],
            "score": score,
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 80, rows)),
            "town": town,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "always": 1.0,
            "sex": rng.choice(["f", "m"], rows),
            "label": np.where(score + (town == "None") - 0.3 > 0, "yes", "no"),
            "value": 3 * score + 2 * (town == "None") + 0.1 * rng.normal(size=rows),
        }
    )


def featurizer_of(table, hints=None):
    schema = Schema.infer(table, *filter(None, [hints]))
    return Featurizer.fit(schema, schema.read(table))


def features_of(table):
    featurizer = featurizer_of(table)
    return featurizer.transform(featurizer.schema.read(table))


def split(table, target):
    return table.drop(columns=["label", "value"]), table[target]


def shortcut(rows, agreement, seed):
    """The label follows `core` loosely, and equals the easy `group` in the share `agreement` of rows."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    group = np.where(rng.random(rows) < agreement, y, 1 - y)
    x = pd.DataFrame({"core": 2.5 * y + rng.normal(size=rows), "hint": group + 0.1 * rng.normal(size=rows)})
    return x, y, group


def worst_error(prediction, y, group):
    return pd.Series(prediction != y).groupby([y, group]).mean().max()


def spots(rows, seed=0):
    """Noisy 12-pixel images, of which class 1 has a bright spot."""
    rng = np.random.default_rng(seed)
    images, y = rng.integers(100, size=(rows, 12, 12, 3), dtype=np.uint8), rng.integers(2, size=rows)
    images[y == 1, 3:9, 3:9] += 150
    return images, y


def reviews(rows, seed=0, good=("lovely", "superb", "great"), bad=("awful", "broken", "poor")):
    """Sentences that all differ, and whether each has a word of praise."""
    rng = np.random.default_rng(seed)
    y, things = rng.integers(2, size=rows), ["dress", "kettle", "lamp", "chair", "phone", "tent"]
    texts = [
        f"The {rng.choice(things)} that came on day {seed}{row} is really {rng.choice(good if k else bad)}."
        for row, k in enumerate(y)
    ]
    return texts, y


def confused(rows, seed=0):
    """Three plain classes, their true labels, and those of a crowd that mostly calls a wolf a dog."""
    rng = np.random.default_rng(seed)
    k, names = rng.integers(3, size=rows), np.array(["cat", "dog", "wolf"])
    x = pd.DataFrame(4 * np.eye(3)[k] + rng.normal(size=(rows, 3)), columns=["purr", "bark", "howl"]).round(4)
    return x, names[k], names[np.where((k == 2) & (rng.random(rows) < 0.7), 1, k)]
