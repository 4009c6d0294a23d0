"""Columns of dates and times."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from elliptic_loss.cells.dates import (
    Dates,
    choose_last_year,
    dates_prevail,
    marked_moments,
    typed_dates,
    years_of,
)
from elliptic_loss.cells.hints import DateOrder
from elliptic_loss.cells.meanings import names_a_date
from elliptic_loss.cells.periods import Digits, digits_of, spelt_out
from elliptic_loss.cells.text import VALUE_GAPS, matches
from elliptic_loss.errors import InputError
from elliptic_loss.features.base import (
    QUANTITIES,
    Column,
    Encoder,
    Encoding,
    RawColumn,
    UnusedColumn,
    Workspace,
    is_constant,
    of_numbers,
)
from elliptic_loss.features.scaling import Scaling, side_by_side

_CYCLES_IN_DAYS = (1.0, 7.0, 365.2425)
_LONGEST_GAP = 3.0  # In lengths of the bulk of the times.
# Which of the training cells had a time zone: "times" is all but those that are bare dates.
Zones = Literal["all", "times", "none"]


def days_of(moments: pd.Series, period: float = 0.0, phase: float = 0.0) -> np.ndarray:
    days = _days(moments.to_numpy("datetime64[ms]"))
    return _cycle(days, period, phase) if period else days


def _days(moments: np.ndarray) -> np.ndarray:
    return (moments - np.datetime64(0, "ms")) / np.timedelta64(1, "D")


def _cycle(days: np.ndarray, period: float | np.ndarray, phase: float | np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * (days % period / period + phase))


def stray_times(moments: np.ndarray) -> np.ndarray:
    """Give −1 or 1 to times that a long gap parts from the bulk, as typing errors and placeholders are."""
    if len(timed := moments[~np.isnan(moments)]) == 0:
        return np.zeros(len(moments), int)
    distinct = np.unique(timed)
    # Of the distinct times, since one placeholder may be in many rows.
    low, high = np.quantile(distinct, [0.1, 0.9], method="nearest")
    gaps = np.flatnonzero(np.diff(distinct) > _LONGEST_GAP * (high - low))
    first = distinct[gaps + 1][distinct[gaps + 1] <= low].max(initial=-np.inf)
    last = distinct[gaps][distinct[gaps] >= high].min(initial=np.inf)
    return (moments > last).astype(int) - (moments < first)


class DateFeature(Encoder, tag="date"):
    """An encoder that gives a date's trend or, with a `period` in days, a sinusoid of it, standardised."""

    section = QUANTITIES

    scaling: Scaling
    period: float = 0.0
    phase: float = 0.0

    @classmethod
    def together(cls, encoders: Sequence[Self], places: Mapping[str, int]) -> list[Encoding]:
        scaled = side_by_side(encoder.scaling for encoder in encoders)
        periods, phases = np.array([(encoder.period or np.nan, encoder.phase) for encoder in encoders]).T
        trends = np.isnan(periods)

        def compute(days: np.ndarray) -> np.ndarray:
            return scaled(np.where(trends, days, _cycle(days, periods, phases)))

        return [of_numbers([places[encoder.column] for encoder in encoders], compute)]


class DateColumn(Column, tag="date"):
    """A column of moments or periods, typed or written.

    Attributes:
        date_order: The order of day, month and year.
        digits: What a run of digits means.
        last_year: Two-digit years lie in the hundred that end with this one.
        zones: Which cells have a time zone.
        marks_moments: Whether a mark for gaps such as 1900-01-01 holds however that moment is written.
    """

    encoders = (DateFeature,)

    date_order: DateOrder | None = None
    digits: Digits = ""
    last_year: int | None = None
    zones: Zones | None = None
    marks_moments: bool = False

    @classmethod
    def infer(cls, raw: RawColumn) -> Column | None:
        if (moments := typed_dates(raw.cells, raw.missing)) is not None:
            last_year = choose_last_year(raw.name, np.zeros(0), years_of(moments))
            column = cls(raw.name, last_year=last_year, zones="all" if _has_zone(raw.cells) else "none")
        elif not matches(raw.text.texts, r"\d\d").any():
            return None
        else:
            digits = "year" if isinstance(raw.cells.dtype, pd.PeriodDtype) else written_digits(raw)
            if not dates_prevail(text := spelt_out(raw.text, digits)):
                return None
            dates = Dates.of(text, raw.hints.date_order)
            years, zoned = years_of(dates.moments), dates.zoned
            last_year = choose_last_year(raw.name, years[dates.short], years)
            zones: Zones = "all" if zoned.all() else "times" if zoned.any() else "none"
            _check_zones(dates, zones, "other")
            column = cls(raw.name, raw.missing, dates.order, digits, last_year, zones)
            moments = dates.by_row(last_year)
        return (
            UnusedColumn(raw.name, raw.missing, "constant")
            if is_constant(moments)
            else replace(column, marks_moments=True)
        )

    def read(self, raw: RawColumn) -> np.ndarray:
        if (moments := typed_dates(raw.cells, raw.missing)) is not None:
            zoned = _has_zone(raw.cells)
            if self.zones and zoned != (self.zones != "none") and raw.cells.notna().any():
                raise InputError(f"Column {raw.name!r} {_other_zone(zoned, 'training')}")
            return moments
        text = spelt_out(raw.text, self.digits or "year-first")
        dates = Dates.of(text, raw.hints.date_order, self.date_order)
        if self.zones:
            _check_zones(dates, self.zones, "training")
        moments = dates.by_row(self.last_year)
        return np.where(np.isin(moments, self.gap_moments(raw.missing)), np.datetime64("NaT", "us"), moments)

    def gap_moments(self, missing: tuple[str, ...]) -> np.ndarray:
        return marked_moments(missing if self.marks_moments else ())

    def read_plain(self, cells: list[Any]) -> list[Any] | None:
        if self.zones != "none" or not all(type(cell) is pd.Timestamp and cell.tz is None for cell in cells):
            return None
        return _days(np.array([cell.asm8 for cell in cells], "datetime64[ms]")).tolist()

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        encoders: list[Encoder] = []
        for name, moments in ((name, c.dropna()) for name, c in typed.items() if c.notna().any()):
            # Placeholders such as 1900-01-01 would squeeze all real dates into one value.
            real = moments[stray_times(days_of(moments)) == 0]
            moments = real if real.nunique() > 1 else moments
            # A cycle seen only once cannot be told from a trend.
            periods = [period for period in _CYCLES_IN_DAYS if np.ptp(days_of(real)) >= 2 * period]
            for period, phase in [
                (0.0, 0.0),
                *((period, phase) for period in periods for phase in (0.0, 0.25)),
            ]:
                scaling = Scaling.fit(days_of(moments, period, phase))
                if scaling.spread > (1e-6 if period else 0):
                    encoders.append(DateFeature(name, scaling, period, phase))
        return encoders


def written_digits(raw: RawColumn) -> Digits:
    """Return the form in which a column's runs of digits are dates, if they are."""
    return digits_of(raw.text.without(VALUE_GAPS), names_a_date(raw.name))


def _has_zone(cells: pd.Series) -> bool:
    return getattr(getattr(cells.dtype, "pyarrow_dtype", cells.dtype), "tz", None) is not None


def _check_zones(dates: Dates, zones: Zones, others: str) -> None:
    """A time with no zone could be local or UTC, so beside times with one it has no sure place."""
    odd = dates.zoned if zones == "none" else ~dates.zoned & (dates.timed | (zones == "all"))
    if odd.any():
        raise dates.cells.error(odd, _other_zone(zones == "none", others))


def _other_zone(zoned: bool, others: str) -> str:
    if zoned:
        return (
            f"has a time zone, but the {others} values had none. Convert it to their zone, and remove that."
        )
    return f"has no time zone, but the {others} values had one. Add its zone or its offset, such as +01:00."
