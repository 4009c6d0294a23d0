"""Dealing rows into folds, so that no unit and no copied row lies on both sides of one."""

import heapq
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from elliptic_loss.data.dataset import Dataset
from elliptic_loss.errors import InputError, setting
from elliptic_loss.limits import MAX_CLASSES


@dataclass(frozen=True)
class Split:
    """Which rows train and which are held out: fold f holds out the rows whose `fold` is f.

    Rows with the fold -1 are never held out.
    """

    fold: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, copies: np.ndarray, folds: int, seed: int) -> Self:
        """Deal the rows into folds, stratified by target and group.

        Rows with the same number in `copies`, and the rows of one unit, stay together.
        """
        units = copies if dataset.units is None else joined(pd.factorize(dataset.units)[0], copies, folds)
        y = dataset.y.reshape(len(dataset), -1)[:, 0]
        strata = y if dataset.classes else pd.qcut(y.argsort().argsort(), 10, labels=False)
        if dataset.groups is not None:
            strata = strata + pd.factorize(dataset.groups)[0] * MAX_CLASSES
        return cls(deal(units, strata, folds, seed))

    def first_fold_only(self) -> Self:
        return type(self)(np.where(self.fold == 0, 0, -1))

    def held_out(self) -> list[np.ndarray]:
        """Return the rows that each fold holds out."""
        return [np.flatnonzero(self.fold == fold) for fold in range(self.fold.max() + 1)]

    def training(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.fold != fold)


def repeats_by_chance(table: pd.DataFrame) -> bool:
    """Whether the columns take so few values that unrelated rows are likely to be equal."""
    distinct = table.drop_duplicates()
    agreement = [(c.value_counts(normalize=True, dropna=False) ** 2).sum() for _, c in distinct.items()]
    return bool(len(distinct) * np.prod(agreement) >= 0.1)


def copies_in(table: pd.DataFrame) -> np.ndarray:
    """Give copies of a row one number.

    Equal rows are not copies if they are equal by chance, or are a common pattern such as all zeros.
    Holding those out together would hide from a member what new rows will often show.
    """
    alone = np.arange(len(table))
    if table.shape[1] == 0:
        return alone
    codes = pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]
    sizes = np.bincount(codes)
    if sizes.max() == 1 or repeats_by_chance(table):
        return alone
    # Oversampling leaves many large sets of about one size, where a common pattern stands out.
    usual = np.median(sizes[sizes > 1]) if (sizes > 1).sum() >= 5 else 1
    common = sizes > max(5, len(table) / 50, 3 * usual)
    return pd.factorize(np.where(common[codes], len(sizes) + alone, codes))[0]


def joined(units: np.ndarray, copies: np.ndarray, folds: int) -> np.ndarray:
    """Merge the units that share a copy, unless that chains them into more than a fold can hold."""
    size = int(units.max() + copies.max()) + 2
    links = coo_array((np.ones(len(units), bool), (units, units.max() + 1 + copies)), shape=(size, size))
    merged = pd.factorize(connected_components(links, directed=False)[1][units])[0]
    return merged if np.bincount(merged).max() <= max(len(units) / folds, np.bincount(units).max()) else units


def deal(units: np.ndarray, strata: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Large units go first, each to the lightest fold; strata spread evenly.

    >>> np.bincount(deal(np.arange(10), np.zeros(10), folds=5, seed=0))
    array([2, 2, 2, 2, 2])
    """
    _, first, index, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(
            f"The training rows are all in one unit of {setting('split_by')}, so none can be held out. "
            "Images with no test part need three units."
        )
    large = np.where(sizes > max(len(units) / (10 * folds), 1), sizes, 0)
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), strata[first], -large))
    loads = [(0, fold) for fold in range(min(folds, len(sizes)))]
    fold_of = np.empty(len(sizes), np.int64)
    for unit, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, fold_of[unit] = loads[0]
        heapq.heapreplace(loads, (load + size, loads[0][1]))
    return fold_of[index]
