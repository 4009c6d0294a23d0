"""Rows that pandas pairs by their index, where scikit-learn pairs them by position."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from elliptic_loss.errors import InputError


def is_reordered(index: pd.Index, other: pd.Index) -> bool:
    """Whether two indexes hold the same labels, each as often, in different orders.

    >>> is_reordered(pd.Index([5, 7]), pd.Index([7, 5])), is_reordered(pd.Index([5, 7]), pd.RangeIndex(2))
    (True, False)
    """
    if len(index) != len(other) or index.equals(other):
        return False
    labels = index.to_flat_index().append(other.to_flat_index())
    own, others = pd.factorize(labels, use_na_sentinel=False)[0].reshape(2, -1)
    return bool((own != others).any()) and pd.Index(own).sort_values().equals(pd.Index(others).sort_values())


def check_row_order(**arguments: Any) -> None:
    """Refuse arguments whose indexes hold the same labels in different orders.

    Aligning them would be a guess: a shuffled X may stand beside its original y, or beside a new Series of
    the shuffled values, and both have the index 0, 1, 2 and so on.
    """
    parts = dict(arguments)
    for name, table in arguments.items():
        if isinstance(table, Mapping):
            parts |= {f"{name}[{key!r}]": column for key, column in table.items()}
    indexes: dict[str, pd.Index] = {}
    for name, part in parts.items():
        if isinstance(part, pd.Series | pd.DataFrame) and not any(map(part.index.equals, indexes.values())):
            indexes[name] = part.index
    for first, second in combinations(indexes, 2):
        if is_reordered(indexes[first], indexes[second]):
            by_label = f"Pass {second}.loc[{first}.index] to pair them by label"
            raise InputError(
                f"The indexes of {first} and {second} hold the same labels in different orders. "
                f"{by_label if indexes[first].is_unique else 'Put their rows in one order'}, "
                f"or pass {second}.to_numpy() to pair them by position."
            )
