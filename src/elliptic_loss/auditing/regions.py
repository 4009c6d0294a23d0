"""Regions of high loss, described by their columns.

A small tree is grown on one half of the rows. The other half prunes it and scores its leaves.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from elliptic_loss.features.date import days_of
from elliptic_loss.metrics.means import TAIL, CellMeans
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.privacy import microaggregated
from elliptic_loss.report.contents import Region
from elliptic_loss.report.wording import shortened

_FEWEST_ROWS = 15  # in each half
_MOST_SEARCHED_ROWS = 50_000
_MOST_REGIONS = 5
_BINS, _LEVELS, _LEVELS_NAMED = 64, 30, 5

# For some columns, the lowest and highest code allowed.
Box = dict[int, tuple[int, int]]


class _Coded(NamedTuple):
    """A column as small ordered integers, and the words for a range of them."""

    codes: np.ndarray
    describe: Callable[[int, int], str]


def find_regions(typed: pd.DataFrame, outcome: Outcome, seed: int) -> tuple[list[Region], np.ndarray]:
    """The regions, the worst first, and for each row the number of its region, or 0."""
    membership = np.zeros(len(outcome), int)
    if typed.shape[1] == 0 or len(outcome) < 4 * _FEWEST_ROWS:
        return [], membership
    order = np.random.default_rng(seed).permutation(len(outcome))
    search, check = np.split(order, [min(len(order) // 2, _MOST_SEARCHED_ROWS)])
    misses = np.sqrt(outcome.losses)  # so that one outlier does not draw the tree to itself
    columns = [
        _ranked(column, misses, search) if column.dtype.kind not in "fM" else _binned(column, search)
        for _, column in typed.items()
    ]
    codes = np.column_stack([column.codes for column in columns])
    tree = DecisionTreeRegressor(
        max_depth=4, min_samples_leaf=max(_FEWEST_ROWS, len(search) // 200), random_state=0
    ).fit(codes[search], misses[search] / (misses.max() or 1))
    boxes = _leaves(tree, 0, {}, codes[check], misses[check])

    found = []
    for box in filter(None, boxes):
        conditions = [(low <= codes[:, c]) & (codes[:, c] <= high) for c, (low, high) in box.items()]
        inside = np.all(conditions, axis=0)
        means = CellMeans.of(outcome.losses[check], inside[check].astype(int), None)
        bounds = means.positive_bounds if outcome.classes is None else means.share_bounds
        # Room for a heavy tail would let one outlier elsewhere hide a region that the pruning has borne out.
        low, high = (means.chi_squared_bounds if outcome.classes is None else bounds)(TAIL / len(boxes))
        if low[1] > high[0]:
            values = np.array([means.mean[1], *(bound[1] for bound in bounds()), means.mean[0]])
            region = Region(
                [columns[c].describe(*span) for c, span in box.items()],
                int(inside.sum()),
                float(outcome.losses[inside].sum() / outcome.losses.sum()),
                *(np.sqrt(values) if outcome.classes is None else values).tolist(),
            )
            found.append((region, inside))
    found = sorted(found, key=lambda pair: -pair[0].low)[:_MOST_REGIONS]
    for number, (_, inside) in enumerate(found, start=1):
        membership[inside] = number
    return [region for region, _ in found], membership


def _leaves(
    tree: DecisionTreeRegressor, node: int, box: Box, codes: np.ndarray, misses: np.ndarray
) -> list[Box]:
    """The leaves under a node, keeping only the splits that these rows bear out."""
    nodes = tree.tree_
    column, cut = nodes.feature[node], int(nodes.threshold[node])
    left_child, right_child = nodes.children_left[node], nodes.children_right[node]
    if left_child < 0:
        return [box]
    right = codes[:, column] > cut
    if min(right.sum(), (~right).sum()) < _FEWEST_ROWS:
        return [box]
    low, high = box.get(column, (0, np.iinfo(codes.dtype).max))
    leaves = _leaves(tree, left_child, box | {column: (low, cut)}, codes[~right], misses[~right])
    leaves += _leaves(tree, right_child, box | {column: (cut + 1, high)}, codes[right], misses[right])
    sides = CellMeans.of(misses, right.astype(int), None)
    rise = np.sign(nodes.value[right_child] - nodes.value[left_child]).item()
    needed = 3 + len(box) / 2  # standard errors; deeper splits are more, and make longer descriptions
    margin = needed * misses.std() * np.sqrt((1 / sides.rows).sum())
    is_borne_out = rise * (sides.mean[1] - sides.mean[0]) > margin
    return leaves if is_borne_out or len(leaves) > 2 else [box]


def _binned(column: pd.Series, search: np.ndarray) -> _Coded:
    """Code 0 is missing; code k lies above edge k − 2, up to edge k − 1."""
    name, is_date = shortened(str(column.name), 40), column.dtype.kind == "M"
    values = days_of(column) if is_date else column.to_numpy()
    # The report shows the edges, so none may be the value of a single row.
    points, rows = microaggregated(values[search][~np.isnan(values[search])])
    levels = np.linspace(0, 1, _BINS)
    marks = np.quantile(points, levels, weights=rows, method="inverted_cdf") if len(points) else points
    edges = np.array([_roundest(low, high) for low, high in pairwise(np.unique(marks).tolist())])

    def text(edge: float) -> str:
        if is_date:
            return np.datetime_as_string(np.datetime64(round(edge * 86_400), "s"), "auto")
        return f"{edge:.15g}"

    def describe(low: int, high: int) -> str:
        above = text(edges[low - 2]) if low > 1 else None
        up_to = text(edges[high - 1]) if 0 < high <= len(edges) else None
        if above:
            return f"{above} < {name} ≤ {up_to}" if up_to else f"{name} > {above}"
        if up_to:
            return f"{name} ≤ {up_to}" + (" (or missing)" if low == 0 and column.hasnans else "")
        return f"{name} is {'missing' if high == 0 else 'present'}"

    codes = np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))
    return _Coded(codes.astype(np.uint8), describe)


def _roundest(low: float, high: float) -> float:
    """The number in [low, high) with the fewest digits.

    >>> _roundest(0.4817, 0.5203), _roundest(3.0, 4.0)
    (0.5, 3.0)
    """
    middle = (low + high) / 2
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 16) for value in (low, middle, high))
    return next((value for value in rounded if low <= value < high), low)


def _ranked(column: pd.Series, misses: np.ndarray, search: np.ndarray) -> _Coded:
    """Common categories in the order of their loss, so that one cut can part any good from any bad."""
    name, column = shortened(str(column.name), 40), column.fillna("missing")
    counts = column.iloc[search].value_counts()
    levels = counts.index[counts >= _FEWEST_ROWS][:_LEVELS]
    level = levels.get_indexer(column) % (len(levels) + 1)  # the last stands for all the rare ones
    sizes = np.bincount(level[search], minlength=len(levels) + 1)
    means = np.bincount(level[search], misses[search], len(sizes)) / np.maximum(sizes, 1)
    rank = means.argsort().argsort()
    has_rare = bool((level == len(levels)).any())

    def describe(low: int, high: int) -> str:
        inside = (low <= rank) & (rank <= high)
        by_exclusion = inside[-1] if has_rare else 2 * inside[:-1].sum() > len(levels)
        names = [shortened(str(text), 30) for text in levels[inside[:-1] != by_exclusion]]
        if len(names) > _LEVELS_NAMED:
            names[_LEVELS_NAMED - 1 :] = [f"{len(names) - _LEVELS_NAMED + 1} others"]
        if len(names) == 1:
            return f"{name} is {'not ' if by_exclusion else ''}{names[0]}"
        return f"{name} is {'none' if by_exclusion else 'one'} of ({', '.join(names)})"

    return _Coded(rank[level].astype(np.uint8), describe)
