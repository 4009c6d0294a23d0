"""Refusing the totals, averages and notes that spreadsheets have below their data."""

import math
import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import listed
from elliptic_loss.cells.numbers import Numbers
from elliptic_loss.cells.text import ColumnText
from elliptic_loss.errors import InputError

_FOOTER_ROWS = 3
_TAIL_CELLS = 20_000
# The arithmetic decides alone where an honest row would show it less often than this.
_CHANCE = 1e-4
# In a few rows, 1 + 2 = 3 proves nothing, and then a word may tip the balance.
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?|average:?|mean:?")

# Gives all the rows of the table again, in chunks.
Chunks = Callable[[], Iterable[pd.DataFrame]]


def tail_rows(width: int) -> int:
    """Return how many of a table's last rows `refuse_footer` wants."""
    return min(max(_TAIL_CELLS // max(width, 1), 30), 500)


def refuse_footer(tail: pd.DataFrame, rows: int, chunks: Chunks) -> None:
    """Refuse a table of `rows` rows that ends in a footer. Only a suspect `tail` makes it read the rest."""
    if len(tail) < 3 or tail.shape[1] < 2:
        return
    cells = tail.to_numpy(object)
    numbers = _numbers(cells)
    for end in range(max(len(tail) - _FOOTER_ROWS, 2), len(tail)):
        line, filled = tail.index[end], np.flatnonzero(cells[end] != "")
        label = cells[end, filled[0]]
        alone = end == len(tail) - 1 and label not in cells[:end, filled[0]]
        apart = len(filled) == 1 < tail.shape[1] - 1 and " " in label and line - tail.index[end - 1] > 1
        named = alone and bool(_TOTAL.fullmatch(label))
        above = _Above(numbers[:, :end], numbers[:, end])
        if rows > len(tail):
            if not (named or (alone and apart) or above.may_be_summed_up()):
                continue
            above.count(_numbers(chunk[chunk.index < line].to_numpy(object)) for chunk in chunks())
        if (alone and apart) or above.is_summed_up(cells[end], cells[:end], named):
            raise InputError(
                f"Line {line} ({listed(cells[end, filled], 3)}) is a total, an average or a note. "
                "Remove it or, if it is data, move it up."
            )


def _numbers(cells: np.ndarray) -> np.ndarray:
    """Return the cells under both decimal marks, in shape (2, rows, columns), with NaN for no number."""
    found = Numbers.of(ColumnText.of(pd.Series(cells.ravel(), dtype=object)))
    values = np.stack([found.cells.spread(mark, np.nan) for mark in (found.point, found.comma)])
    return np.where(np.abs(values) < 1e100, values, np.nan).reshape(2, *cells.shape)


def _units(values: np.ndarray) -> np.ndarray:
    """Return the place of each number's last decimal: 0.01 for 2.25, and 1 for a whole number."""
    units = 1e-9 * np.maximum(np.abs(values), 1)
    for decimals in range(8, -1, -1):
        units = np.where(np.round(values, decimals) == values, 10.0**-decimals, units)
    return units


class _Above:
    """The numbers of a `row`, and those above it: the `nearest` as they are, and sums over all."""

    def __init__(self, nearest: np.ndarray, row: np.ndarray) -> None:
        self.nearest, self.row = nearest, row
        self.count([nearest])

    def count(self, blocks: Iterable[np.ndarray]) -> None:
        self.sums, self.present, self.nonzero = np.zeros((3, *self.row.shape))
        self.low, self.high = np.full((2, *self.row.shape), np.nan)
        for block in (block for block in blocks if block.size):
            self.sums += np.nansum(block, axis=1)
            self.present += (~np.isnan(block)).sum(axis=1)
            self.nonzero += (np.abs(block) > 0).sum(axis=1)
            self.low = np.fmin(self.low, np.fmin.reduce(block, axis=1))
            self.high = np.fmax(self.high, np.fmax.reduce(block, axis=1))
        self.largest = np.fmax(-self.low, self.high)
        self.means = self.sums / np.maximum(self.present, 1)
        self.given = ~np.isnan(self.row) & (self.present > 1)

    def may_be_summed_up(self) -> bool:
        """Say whether the row is far beyond the nearest rows in some column, or at their middle in all."""
        middling = np.abs(self.row - self.means) <= (self.high - self.low) / 5
        central = (middling | ~self.given).all(axis=1) & (self.given.sum(axis=1) > 1)
        return bool((np.abs(self.row) > 2 * self.largest).any() or central.any())

    def is_summed_up(self, cells: np.ndarray, nearest_cells: np.ndarray, named: bool) -> bool:
        """Say whether the row holds sums or means of those above. If it is `named` so, a hint will do."""
        own, unit = _units(self.row), np.fmin.reduce(_units(self.nearest), axis=1)
        # A sheet adds up exact values, but exports them rounded.
        slack = (
            np.where(unit < 1, unit * np.sqrt(self.present), 0)
            + np.where(unit < 1, np.fmin(own, 10 * unit), own) / 2
        )
        slack += 1e-12 * np.abs(self.sums)
        is_sum = self.given & (np.abs(self.row - self.sums) <= slack) & (self.nonzero > 1) & (self.row != 0)
        is_mean = self.given & (np.abs(self.row - self.means) <= 0.501 * own)
        if named:
            beyond = np.abs(self.row) > self.largest
            return bool((is_sum | is_mean | beyond).any() or not self.given.any())
        # A row of means looks like data but for its label, which is new or blank.
        labelled = (np.isnan(self.row).all(axis=0) & ~(nearest_cells == cells).any(axis=0)).any()
        for mark, given in enumerate(self.given):
            if sums := int(is_sum[mark].sum()):
                ways = math.log(math.comb(int(given.sum()), sums))
                if ways + self._log_chance(slack)[mark, is_sum[mark]].sum() < math.log(_CHANCE):
                    return True
            means = labelled and given.sum() > 1 and (is_mean[mark] == given).all()
            if means and self._log_chance(own / 2)[mark, given].sum() < math.log(_CHANCE):
                return True
        return False

    def _log_chance(self, slack: np.ndarray) -> np.ndarray:
        """Estimate how often an honest cell would come within `slack` of the row's."""
        with np.errstate(all="ignore"):
            seen = (np.abs(self.nearest - self.row[:, None]) <= slack[:, None]).mean(axis=1)
            inside = np.maximum(seen, 8 * slack / (self.high - self.low))
            size = np.abs(self.row)
            beyond = 2 * slack / size * (self.largest / size) ** 2 / (self.nonzero + 1)
            return np.log(np.fmin(np.where(size > self.largest, beyond, inside), 1))
