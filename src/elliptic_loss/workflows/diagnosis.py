"""Naming the columns that would make a model's scores mislead."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from elliptic_loss.cells.meanings import names_a_person
from elliptic_loss.cells.names import ColumnFinder, listed, names_a_key
from elliptic_loss.cells.spellings import code_twins, merged_note
from elliptic_loss.cells.text import ColumnText
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.keys import spellings_of
from elliptic_loss.features.category import CategoryColumn
from elliptic_loss.features.schema import Schema

_SAMPLE_ROWS = 10_000
_ENOUGH_ROWS = 20
_SUM_CANDIDATES = 50
_MOST_TERMS = 6


def diagnose(dataset: Dataset, typed: pd.DataFrame, schema: Schema) -> list[str]:
    """Sentences on giveaways of the target, columns still within a group, repeated IDs and spellings."""
    rows = np.random.default_rng(0).permutation(len(typed))[:_SAMPLE_ROWS]
    found = list(_giveaways(typed.iloc[rows], dataset.y[rows], regression=not dataset.classes))
    if dataset.groups is not None:
        found += _group_quirks(typed, dataset.groups)
    if dataset.units is None:
        found += _repeated_ids(dataset.frame, schema)
    return [*found, *dict.fromkeys(_spellings(dataset, schema))]


def _spellings(dataset: Dataset, schema: Schema) -> Iterator[str]:
    if apart := [
        c.name for c in schema.used if isinstance(c, CategoryColumn) and c.spelling.match != "loose"
    ]:
        yield (
            f"In {listed(apart)}, values that differ only in spelling, such as letter case or zeros, are "
            "different categories. If they mean the same, spell them alike."
        )
    for keys in (keys for keys in (dataset.group_cells, dataset.unit_cells) if keys is not None):
        for (name, cells), spelling in zip(keys.items(), spellings_of(keys), strict=True):
            if spelling.match == "loose" and not code_twins(ColumnText.of(cells).as_categories(True)).empty:
                yield merged_note(name)


def giveaway_columns(typed: pd.DataFrame, y: np.ndarray, regression: bool) -> list[str]:
    """Name the columns from any one of which the target can be read almost exactly."""
    outcome = pd.Series(y).rank().to_numpy() if regression else y
    plain = (pair for pair in typed.items() if pair[1].dtype != object)
    return [str(name) for name, column in plain if _determines(column, outcome, regression)]


def _giveaways(features: pd.DataFrame, y: np.ndarray, regression: bool) -> Iterator[str]:
    if len(y) < _ENOUGH_ROWS:
        return
    advice = "If that is not known at the time of prediction, use --drop."
    if alone := giveaway_columns(features, y, regression):
        yield f"The target can be read almost exactly from {listed(alone)}. {advice}"
    if regression and (terms := _exact_terms(features.drop(columns=alone).select_dtypes("float"), y)):
        yield f"The target is a sum, perhaps weighted, of {listed(terms, _MOST_TERMS)}. {advice}"


def _determines(column: pd.Series, y: np.ndarray, regression: bool) -> bool:
    """Whether rows that are neighbours in the column differ far less in `y` than rows at random."""
    codes = pd.factorize(column, sort=True)[0]
    order = np.argsort(codes, kind="stable")
    steps, tied = np.diff(y[order]), np.diff(codes[order]) == 0
    by_ties = tied.mean() > 0.8
    if by_ties:
        steps = steps[tied]
    if regression:
        return bool(np.mean(steps**2) < 0.005 * 2 * y.var())
    shares = np.unique(y, return_counts=True)[1] / len(y)
    by_chance = len(steps) * (1 - np.sum(shares**2))
    # Even a perfect threshold changes class once at each boundary.
    changes = np.count_nonzero(steps) - (0 if by_ties else len(shares) - 1)
    return bool(by_chance >= max(_ENOUGH_ROWS, 4 * len(shares)) and changes <= 0.02 * by_chance)


def _exact_terms(numbers: pd.DataFrame, y: np.ndarray) -> list[str]:
    """The few columns, if any, of which `y` is a linear function."""
    numbers = numbers.loc[:, numbers.isna().mean() < 0.1]
    with np.errstate(all="ignore"):
        x = ((numbers - numbers.mean()) / numbers.std()).dropna(axis=1, how="all")
        y = (y - y.mean()) / y.std()
    likeness = np.abs(y @ x.fillna(0).to_numpy())
    x = x.iloc[:, np.sort(np.argsort(-likeness)[: min(_SUM_CANDIDATES, len(y) // 4)])]
    complete = x.notna().all(axis=1).to_numpy()
    if x.shape[1] < 2 or complete.sum() < 3 * x.shape[1] or not np.isfinite(y).all():
        return []
    design = np.column_stack([x[complete], np.ones(complete.sum())])
    weights = np.linalg.lstsq(design, y[complete])[0]
    terms = list(x.columns[np.abs(weights[:-1]) > 1e-3])
    exact = np.mean((design @ weights - y[complete]) ** 2) < 1e-5
    return terms if exact and 0 < len(terms) <= _MOST_TERMS else []


def _group_quirks(features: pd.DataFrame, groups: np.ndarray) -> Iterator[str]:
    member, keys = pd.factorize(groups, use_na_sentinel=False)
    sizes = np.bincount(member)
    quirks: dict[tuple[str, str], list[str]] = {}
    for name, column in features.items():
        codes = pd.factorize(column)[0] + 1
        low, high = np.full(len(keys), len(codes)), np.zeros(len(keys), dtype=int)
        np.minimum.at(low, member, codes)
        np.maximum.at(high, member, codes)
        still = (low == high) & (sizes >= _ENOUGH_ROWS)
        # A value that is usual elsewhere too, or a trait of whole groups, is nothing to remark on.
        elsewhere = (np.bincount(codes)[low] - sizes) / np.maximum(len(codes) - sizes, 1)
        is_trait = 2 * still.sum() > (sizes >= _ENOUGH_ROWS).sum()
        for group in np.flatnonzero(still & (elsewhere < 0.5) & (sizes < len(codes))):
            if low[group] == 0 or not is_trait:
                state = "the same" if low[group] else "missing"
                quirks.setdefault((str(keys[group]), state), []).append(str(name))
    by_columns: dict[tuple[str, str], list[str]] = {}
    for (key, state), names in quirks.items():
        by_columns.setdefault((listed(names), state), []).append(key)
    for (columns, state), where in by_columns.items():
        yield (
            f"In group {listed(where)} every value of {columns} is {state}, unlike in other groups: "
            "the model can tell the group by that, and learns nothing else from it there."
        )


def _repeated_ids(raw_frame: pd.DataFrame, schema: Schema) -> Iterator[str]:
    find = ColumnFinder(raw_frame)
    for column in schema.columns:
        is_key = names_a_key(column.name) or names_a_person(column.name)
        if not (is_key or column.kind == "id") or column.name not in find:
            continue
        counts = ColumnText.of(raw_frame[find(column.name)], column.missing).as_categories(False).counts()
        share = counts[counts > 1].sum() / len(raw_frame)
        # Names repeat now and then by chance; a key with few values is a category.
        if len(counts) > _ENOUGH_ROWS and share >= (0.01 if is_key else 0.25):
            yield (
                f"{column.name!r} looks like an ID, and {share:.0%} of rows share theirs with another row. "
                f"For scores that hold on new ones, give --split-by {column.name!r}."
            )
