"""Made-up daily series whose future is known, and the two forecasts that anyone would try first.

A seed draws the length of the training period, the noise, the size of the change, when it comes, and how far
the test rows reach.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.bench.datasets import SplitTable
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION

SIMPLE_FORECASTS = ("stay-level", "straight-line")
_KINDS = ("level", "goes on", "stops", "turns", "starts", "falls", "steps up", "wanders", "shops")
_SEASONAL = {"seasons": 1_100, "falls in a season": 1_100, "one season": 365}
_RECENT_DAYS, _SHOPS = 28, 6


@dataclass(frozen=True)
class Series:
    """Loads one kind of series. Time runs from 0 to 1 over the training period."""

    kind: str

    def __call__(self, folder: Path, seed: int) -> SplitTable:
        rng = np.random.default_rng([seed, *self.kind.encode()])
        days = _SEASONAL.get(self.kind, int(rng.integers(250, 1_000)))
        ahead = days if self.kind == "one season" else int(days * rng.uniform(0.1, 0.5))
        day = np.arange(days + ahead).repeat(_SHOPS if self.kind == "shops" else 1)
        dates = pd.Timestamp("2021") + pd.to_timedelta(day, "D")
        x = pd.DataFrame({"date": dates, "price": rng.normal(size=len(day))})
        t, change, rise = day / days, rng.uniform(0.7, 0.92), rng.uniform(40, 150) * rng.choice([-1, 1])
        year, weekday = -np.cos(2 * np.pi * day / 365.25), np.where(dates.day_of_week < 5, 1.0, 0.7)
        level = np.full(len(day), 300.0)
        match self.kind:
            case "goes on":
                level += rise * t
            case "stops":
                level += rise * t.clip(max=change)
            case "turns":
                level -= rise * abs(t - change)
            case "starts":
                level += 2 * rise * (t - change).clip(0)
            case "falls":
                level *= np.where(t < change, 1, rng.uniform(0.2, 0.6))
            case "steps up":
                level += abs(rise) * (t >= change)
            case "wanders":
                level += rng.normal(0, 2, len(day)).cumsum()
            case "shops":
                shop = np.arange(len(day)) % _SHOPS
                x["shop"] = np.array([f"shop {letter}" for letter in "ABCDEF"])[shop]
                level += rng.normal(0, 40, _SHOPS)[shop] + rise * rng.normal(0.5, 0.5, _SHOPS)[shop] * t
            case "seasons":
                level += rise * t + 40 * year
            case "falls in a season":
                level = (level + 40 * year) * np.where(t < change, 1, rng.uniform(0.2, 0.6))
            case "one season":
                x["month"], x["temperature"] = dates.month, 15 + 10 * year + rng.normal(0, 3, len(day))
                level += abs(rise) * t + 3 * (x["temperature"].to_numpy() - 15) + 30 * year
        noise = rng.uniform(2, 12)
        y = level * (weekday if rng.random() < 0.5 else 1) + noise * (rng.normal(size=len(day)) - x["price"])
        return SplitTable(x, y.to_numpy(), np.select([t < 0.8, t < 1], [TRAIN, VALIDATION], TEST))


SERIES = {kind: Series(kind) for kind in (*_KINDS, *_SEASONAL)}


def simple_forecast(name: str, data: SplitTable) -> np.ndarray:
    """Predict the test rows by least squares on the weekday and the price, for each shop on its own.

    "stay-level" is fitted to the last four weeks. "straight-line" is fitted to all rows, with a slope.
    """
    x, train = data.x, data.split != TEST
    day = (x["date"] - x["date"][train].max()).dt.days.to_numpy()
    design = np.c_[np.eye(7)[x["date"].dt.day_of_week], x["price"], day * (name == "straight-line")]
    known, values = train & ((day > -_RECENT_DAYS) | (name == "straight-line")), np.zeros(len(x))
    for rows in x.groupby(x.get("shop", np.zeros(len(x)))).indices.values():
        own = rows[known[rows]]
        values[rows] = design[rows] @ np.linalg.lstsq(design[own], data.y[own])[0]
    return values[~train]
