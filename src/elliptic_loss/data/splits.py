"""Dealing rows into folds, so that no unit and no copied row lies on both sides of one."""

import heapq

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from elliptic_loss.errors import InputError
from elliptic_loss.limits import MAX_GROUPS


def codes_of(name: str, keys: object, rows: int) -> np.ndarray:
    """Number the distinct keys, of one column or several, in order of appearance."""
    table = pd.DataFrame(keys if isinstance(keys, pd.Series | pd.DataFrame) else np.asarray(keys))
    if len(table) != rows:
        raise InputError(f"{name} must have one entry for each of the {rows:,} rows, but has {len(table):,}.")
    return (
        table.groupby(list(table.columns), sort=False, dropna=False, observed=True)
        .ngroup()
        .to_numpy(copy=True)
    )


def check_groups(groups: np.ndarray) -> None:
    sizes = np.bincount(groups)
    if (sizes == 1).sum() > len(sizes) / 2 or len(sizes) > MAX_GROUPS:
        raise InputError(
            f"{len(sizes):,} groups, {(sizes == 1).sum():,} of them with one row, are too many to score "
            f"apart (at most {MAX_GROUPS:,}). Give a coarser --group. To keep units such as patients within "
            "one fold in training, use --split-by (split_by in Python)."
        )


def copies_in(table: pd.DataFrame) -> np.ndarray:
    """Give equal rows one number, unless the columns take so few values that rows repeat by chance.

    Holding out every row of a common pattern would hide that pattern from a member altogether.
    """
    if table.shape[1] == 0:
        return np.arange(len(table))
    codes, distinct = pd.factorize(pd.util.hash_pandas_object(table, index=False))
    if len(distinct) < len(table) / 5:
        once = table.iloc[np.unique(codes, return_index=True)[1]]
        agreement = [(c.value_counts(normalize=True, dropna=False) ** 2).sum() for _, c in once.items()]
        if len(once) * np.prod(agreement) >= 0.1:
            return np.arange(len(table))
    return codes


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the sets of rows that are linked through either code."""
    size = int(first.max() + second.max()) + 2
    links = coo_array((np.ones(len(first), bool), (first, first.max() + 1 + second)), shape=(size, size))
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]


def deal(units: np.ndarray, strata: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Large units go first, each to the lightest fold; strata spread evenly.

    >>> np.bincount(deal(np.arange(10), np.zeros(10), folds=5, seed=0))
    array([2, 2, 2, 2, 2])
    """
    _, first, index, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("All rows belong to one unit of --split-by (split_by), so none can be held out.")
    large = np.where(sizes > max(len(units) / (10 * folds), 1), sizes, 0)
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), strata[first], -large))
    loads = [(0, fold) for fold in range(min(folds, len(sizes)))]
    fold_of = np.empty(len(sizes), np.int64)
    for unit, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, fold_of[unit] = loads[0]
        heapq.heapreplace(loads, (load + size, loads[0][1]))
    return fold_of[index]
