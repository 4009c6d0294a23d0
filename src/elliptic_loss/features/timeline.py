"""A table's rows in time: the cuts that hold out later ones, and the periods that reports show."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from elliptic_loss.data.cuts import Cut, forward_cuts
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import QUANTITIES
from elliptic_loss.features.date import stray_times
from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.quantiles import quantities_of
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.features.scaling import unclipped
from elliptic_loss.features.time_order import TimeOrder
from elliptic_loss.privacy import FEWEST_ROWS, microaggregated

_PERIODS, _PERIOD_ROWS, BLOCKS = 6, 10, 12
_NO_TIME = "(no time)"


@dataclass(frozen=True)
class Timeline:
    """Each row's time in `cells`, as the `order` reads it, and the forward `cuts`, the earliest first.

    The cuts depend on no seed, so that the scores of all methods can be paired. They take only the `usable`
    rows. `stray` is −1 or 1 where a time lies far before or after all others, and so counts as none.
    """

    order: TimeOrder
    cells: pd.Series
    cuts: list[Cut]
    usable: np.ndarray
    stray: np.ndarray

    @classmethod
    def of(cls, order: TimeOrder, cells: pd.Series, units: np.ndarray, by_units: bool = False) -> Self | None:
        """It is None if no rows can be held out as later ones, unless the user asked for that."""
        stray = stray_times(np.asarray(quantities_of(cells)))
        cells, units = cells.where(stray == 0), np.where(stray == 0, units, -1)
        if cuts := forward_cuts(np.asarray(quantities_of(cells)), units):
            return cls(order, cells, cuts, np.flatnonzero(units >= 0), stray)
        if order.declared:
            apart = f", in other units of {setting('split_by')}" if by_units else ""
            raise InputError(
                f"By {setting('time', order.name)}, too few rows are later than the others{apart}."
            )
        return None

    @cached_property
    def moments(self) -> np.ndarray:
        return np.asarray(quantities_of(self.cells))

    @cached_property
    def next_rows(self) -> list[np.ndarray]:
        """For each cut, the rows beyond it that come before those of the next cut."""
        ends = [self.moments[cut.beyond].min() for cut in self.cuts[1:]] + [np.inf]
        return [cut.beyond[self.moments[cut.beyond] < end] for cut, end in zip(self.cuts, ends, strict=True)]

    @cached_property
    def scored(self) -> np.ndarray:
        """The numbers of all those rows, in order."""
        return np.sort(np.concatenate(self.next_rows))

    def ranges(self, featurizer: Featurizer, features: np.ndarray) -> Ranges:
        """Return the usable rows' ranges. Of the column's quantities, the trend precedes any cycle."""
        blocks = (pair for pair in featurizer.blocks() if pair[0].section == QUANTITIES)
        time = next((block.start for encoder, block in blocks if encoder.column == self.order.column), None)
        ranges = Ranges.fit(features[self.usable, : featurizer.quantities], featurizer.quantities)

        def fence(side: int, ends: tuple[float, ...]) -> float | None:
            if time is None or len(strays := features[self.stray == side, time]) < FEWEST_ROWS:
                return None
            return float(f"{(ends[time] + np.median(unclipped(strays))) / 2:.2g}")

        fences = fence(-1, ranges.low), fence(1, ranges.high)
        return replace(ranges, time=time, later=self.order.declared, fences=fences)

    def notes(self) -> list[str]:
        """Say what was found, and how to overrule it."""
        notes = [] if self.order.declared else [self.order.note()]
        if strays := np.count_nonzero(self.stray):
            notes.append(
                f"In {strays:,} of the rows, {self.order.name!r} is so far from all other "
                "times that it orders nothing."
            )
        return notes

    def latest(self, rows: np.ndarray) -> np.ndarray:
        """Return the latest tenth of these rows."""
        times = np.nan_to_num(self.moments[rows], nan=-np.inf)
        return rows[np.argsort(times, kind="stable")[-len(rows) // 10 :]]


def blocks_of(cells: pd.Series) -> np.ndarray:
    """Number a few runs of rows in the order of time. Neighbours err alike, so a run counts as one draw."""
    places = np.argsort(np.asarray(quantities_of(cells)), kind="stable").argsort()
    return places * min(BLOCKS, len(cells)) // len(cells)


def periods_of(cells: pd.Series, order: TimeOrder) -> pd.Categorical:
    """Name each row's period, the earliest first. Equal times share one."""
    moments = np.asarray(quantities_of(cells))
    timed = ~np.isnan(moments)
    codes, names = np.zeros(len(cells), int), list[str]()
    if timed.any():
        count = int(np.clip(timed.sum() // _PERIOD_ROWS, 1, _PERIODS))
        starts = np.unique(np.quantile(moments[timed], np.arange(count) / count, method="higher"))
        codes = np.searchsorted(starts, moments, side="right") - 1
        spell = _speller(cells, np.ptp(moments[timed]))
        names = [_name(moments[timed & (codes == code)], spell, order, code) for code in range(len(starts))]
    if len(set(names)) < len(names):
        names = [f"{place + 1}: {name}" for place, name in enumerate(names)]
    labels = [*names, _NO_TIME]
    return pd.Categorical.from_codes(
        np.where(timed, codes, len(names)), pd.Index(labels)
    ).remove_unused_categories()


def _speller(cells: pd.Series, span: float) -> Callable[[float], str]:
    if cells.dtype.kind != "M":
        whole = span >= 10 * _PERIODS
        return lambda value: (
            f"{value:.0f}" if whole else f"{value:.10g}" if value % 1 == 0 else f"{value:.6g}"
        )
    unit = "D" if span >= _PERIODS else "m"
    return lambda days: str(np.datetime64(round(days * 86_400), "s").astype(f"M8[{unit}]")).replace("T", " ")


def _name(moments: np.ndarray, spell: Callable[[float], str], order: TimeOrder, place: int) -> str:
    if order.column is None:
        return f"rows {moments.min():,.0f} to {moments.max():,.0f}"
    # Its ends are means of a few rows, as a report shows no row's own value.
    if len(points := microaggregated(moments)[0]) == 0:
        return f"period {place + 1}"
    return " to ".join(dict.fromkeys([spell(points[0]), spell(points[-1])]))
