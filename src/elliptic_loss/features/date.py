"""Columns of dates and times."""

import numpy as np
import pandas as pd

from elliptic_loss.cells.dates import dates_prevail, read_dates
from elliptic_loss.cells.hints import DateOrder
from elliptic_loss.features.base import QUANTITIES, Column, Encoder, RawColumn, UnusedColumn, Workspace
from elliptic_loss.features.scaling import Scaling
from elliptic_loss.features.unused import is_constant

_CYCLES_IN_DAYS = (1.0, 7.0, 365.2425)


def days_of(moments: pd.Series, period: float = 0.0, phase: float = 0.0) -> np.ndarray:
    days = (moments.to_numpy("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
    return np.sin(2 * np.pi * (days % period / period + phase)) if period else days


class DateFeature(Encoder, tag="date"):
    """An encoder that gives a date's trend or, with a `period` in days, a sinusoid of it, standardised."""

    section = QUANTITIES

    scaling: Scaling
    period: float = 0.0
    phase: float = 0.0

    def fill(self, block: np.ndarray, values: pd.Series, workspace: Workspace) -> None:
        block[:, 0] = self.scaling(days_of(values, self.period, self.phase))


class DateColumn(Column, tag="date"):
    """A column of moments, typed or written with day, month and year in `date_order`."""

    encoders = (DateFeature,)

    date_order: DateOrder | None = None

    @classmethod
    def infer(cls, raw: RawColumn) -> Column | None:
        if raw.cells.dtype.kind != "M" and not dates_prevail(raw.text):
            return None
        moments, order = read_dates(raw.cells, raw.missing, raw.hints.date_order)
        if is_constant(moments):
            return UnusedColumn(raw.name, raw.missing, "constant")
        return cls(raw.name, raw.missing, order)

    def read(self, raw: RawColumn) -> np.ndarray:
        return read_dates(raw.cells, raw.missing, raw.hints.date_order, self.date_order)[0]

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        encoders: list[Encoder] = []
        for name, moments in ((name, c.dropna()) for name, c in typed.items() if c.notna().any()):
            # A cycle seen only once cannot be told from a trend.
            periods = [period for period in _CYCLES_IN_DAYS if np.ptp(days_of(moments)) >= 2 * period]
            for period, phase in [
                (0.0, 0.0),
                *((period, phase) for period in periods for phase in (0.0, 0.25)),
            ]:
                scaling = Scaling.fit(days_of(moments, period, phase))
                if scaling.spread > (1e-6 if period else 0):
                    encoders.append(DateFeature(name, scaling, period, phase))
        return encoders
