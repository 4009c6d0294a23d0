"""Dates as people write them. The order of day and month is proved or given, never guessed."""

import re
import warnings
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elliptic_loss.cells.hints import DATE_ORDERS, DateOrder
from elliptic_loss.cells.meanings import names_a_birth, names_a_deadline
from elliptic_loss.cells.text import VALUE_GAPS, ColumnText, matches
from elliptic_loss.errors import setting

DATE = np.dtype("datetime64[us]")
_TIME = r"((?:T|,?\s+)\d{1,2}:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
NEEDS_ORDER = rf"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{{4}}|\d\d){_TIME}$"
PLAIN_DATE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|[12]\d{{3}}-(0[1-9]|1[0-2])|([a-z]{{3,9}},? )?"
    rf"({_DAY}[ /-]?{_MONTH},?[ /-]?(\d\d)?\d\d|{_MONTH}[ -]({_DAY},? )?\d{{4}})){_TIME}$"
)
CLOCK = r"(?i)^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?$"
CENTURY_PIVOT = 69  # as in strptime
_FULL_YEAR = r"^[^:]*\d{4}"
_ZONED = r"(?i)\d:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(z|utc|gmt|[+-]\d)"
_USUAL_LEAD = 20


def look_like_dates(texts: pa.Array) -> np.ndarray:
    return matches(texts, PLAIN_DATE) | matches(texts, NEEDS_ORDER) | matches(texts, CLOCK)


def dates_prevail(cells: ColumnText) -> bool:
    cells = cells.without(VALUE_GAPS)
    counts = cells.counts()
    return bool(2 * counts[look_like_dates(cells.texts)].sum() > counts.sum())


def _parse(texts: list[str], style: str = "ISO8601") -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(texts, format=style, utc=True, errors="coerce")
    return moments.tz_localize(None).to_numpy().astype(DATE)


def _with_bare_offsets(texts: pa.Array) -> pa.Array:
    """Write GMT+2 as +02:00. dateutil would take it for two hours west, as POSIX does."""
    texts = pc.replace_substring_regex(texts, r"(?i)(?:utc|gmt) ?([+-])(\d)(:\d\d)?\b", r"UTC\10\2\3")
    return pc.replace_substring_regex(texts, r"(?i)(?:utc|gmt) ?([+-][\d:]+)(?: \(.*\))?$", r"\1")


def _year_first(text: str, order: str) -> str:
    *parts, time = re.findall(NEEDS_ORDER, text)[0]
    year, month, day = (parts[order.index(part)] for part in "ymd")
    if len(year) == 2:
        year = ("19" if int(year) >= CENTURY_PIVOT else "20") + year
    return f"{year}-{month:0>2}-{day:0>2} {time.lstrip('T, ')}".strip()


def _settle_order(cells: ColumnText, fitted: DateOrder | None) -> list[DateOrder]:
    """The orders that suit the texts best, all of which read them alike."""
    texts = cells.texts.to_pylist()
    days = {
        order: _parse([_year_first(text, order).split()[0] for text in texts], "%Y-%m-%d")
        for order in DATE_ORDERS
    }
    failures = {order: int(np.isnat(parsed).sum()) for order, parsed in days.items()}
    best = [order for order in DATE_ORDERS if failures[order] == min(failures.values())]
    if fitted and fitted in best:
        return [fitted]
    # Other rows may put the training order in doubt, but never change what it makes of a row.
    torn = np.zeros(len(texts), dtype=bool)
    for rival in best[1:] + ([fitted] if fitted else []):
        torn |= ~np.isnat(days[rival]) & (days[rival] != days[best[0]])
    if torn.any():
        raise cells.error(
            torn, f"can be read as more than one date. Give {setting('date_order')} dmy, mdy or ymd."
        )
    return best


@dataclass(frozen=True)
class Dates:
    """Each distinct text of a column as a moment in naive UTC, and the `order` of its parts, if known."""

    cells: ColumnText
    moments: np.ndarray
    order: DateOrder | None

    @classmethod
    def of(cls, cells: ColumnText, order: DateOrder | None, fitted: DateOrder | None = None) -> Self:
        cells = cells.without(VALUE_GAPS)
        texts = np.array(_with_bare_offsets(cells.texts).to_pylist(), dtype=object)
        unordered = matches(cells.texts, NEEDS_ORDER)
        orders = [order] if order else _settle_order(cells.keep(unordered), fitted)
        texts[unordered] = [_year_first(text, orders[0]) for text in texts[unordered]]
        clock = matches(cells.texts, CLOCK)
        texts[clock] = "1970-01-01 " + texts[clock]
        readable = look_like_dates(cells.texts) | matches(cells.texts, r"^[12]\d{7}$")
        moments = _parse(list(np.where(readable, texts, "")))
        # The lenient parser would swap a 13th month with the day, so it is kept from those.
        loose = readable & np.isnat(moments)
        loose[loose] = [not re.match(r"\d{4}[-/.](1[3-9]|[2-9]\d)|\d{4}-\d\d-\d{4}", t) for t in texts[loose]]
        moments[loose] = _parse(list(texts[loose]), "mixed")
        if np.isnat(moments).any():
            raise cells.error(
                np.isnat(moments),
                f"is not a date, in a column of dates. Mend it, or see {setting('date_order')}, "
                f"{setting('missing')}, {setting('numeric')} and {setting('categorical')}.",
            )
        return cls(cells, moments, orders[0] if len(orders) == 1 else None)

    @property
    def short(self) -> np.ndarray:
        """Which texts write their year with two digits."""
        return ~matches(self.cells.texts, _FULL_YEAR) & ~matches(self.cells.texts, CLOCK)

    @property
    def timed(self) -> np.ndarray:
        return matches(self.cells.texts, ":")

    @property
    def zoned(self) -> np.ndarray:
        return matches(self.cells.texts, _ZONED)

    def by_row(self, last_year: int | None = None) -> np.ndarray:
        """One moment per row, with two-digit years in the hundred that end with `last_year`."""
        moments = self.moments
        if last_year is not None and (short := self.short).any():
            months, years = moments.astype("datetime64[M]"), years_of(moments)
            moved = months + (12 * (in_window(years, last_year) - years)).astype("timedelta64[M]")
            moments = np.where(short, moved + (moments - months), moments)
        return self.cells.spread(moments, np.datetime64("NaT", "us"))


def years_of(moments: np.ndarray) -> np.ndarray:
    return moments[~np.isnat(moments)].astype("datetime64[Y]").astype(int) + 1970


def typed_dates(column: pd.Series, missing: tuple[str, ...]) -> np.ndarray | None:
    """The moments, in naive UTC, of a column whose dtype holds them and that has no marks to look for."""
    if column.dtype.kind != "M" or missing:
        return None
    return pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_localize(None).to_numpy(DATE)


def marked_moments(missing: tuple[str, ...]) -> np.ndarray:
    """Return the moments among the marks for gaps: those that are written as in 1900-01-01."""
    moments = _parse([mark for mark in missing if re.match(r"\d{4}-\d\d-\d\d", mark)])
    return moments[~np.isnat(moments)]


def in_window(years: np.ndarray, last_year: int) -> np.ndarray:
    """Move years by whole centuries into the hundred that end with `last_year`."""
    return last_year - (last_year - years) % 100


def choose_last_year(name: str, short: np.ndarray, full: np.ndarray) -> int:
    """Return the end of the hundred years that suit a column's `short` years or, with none, its `full` ones.

    Years that lie together and near the present suit best, and the past suits better than the future.
    """
    now, is_birth = date.today().year, names_a_birth(name)
    usual = now + (1 if is_birth else _USUAL_LEAD)
    years = np.unique(full)
    if len(short := np.unique(short)):
        ahead = 100 if is_birth else 0.25 if names_a_deadline(name) else 2

        def cost(years: np.ndarray) -> float:
            return float(np.ptp(years) + max(ahead * (years.max() - now), (now - years.max()) / 2))

        years = min((in_window(short, last) for last in range(now - 99, now + 100)), key=cost)
    if not len(years) or (unused := 99 - int(np.ptp(years))) < 0:
        return usual
    # Later rows get room at both ends, though nobody is born in the future.
    latest, earliest = int(years.max()) + (0 if is_birth else unused // 4), int(years.min()) - unused // 4
    return min(max(usual, latest), earliest + 99)
