"""The loss to expect of an audited model on new rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from elliptic_loss.data.cuts import inside_rows
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.sampling import at_most
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.features.timeline import Timeline
from elliptic_loss.forecast.crossfit import HeldOutErrors, Vantage, with_forecast
from elliptic_loss.forecast.growth import INSIDE, Growth, Remoteness, Signs
from elliptic_loss.forecast.outlook import Outlook, Scatter
from elliptic_loss.report.contents import NewRows

_NAMED_ROWS, _MOST_ROWS, _PARTS = 20, 2_000, 5


def forecast_new_rows(
    errors: HeldOutErrors,
    asked: Prediction,
    features: np.ndarray,
    novelty: np.ndarray,
    classes: int,
    in_time: tuple[Timeline, Ranges] | None,
    seed: int,
) -> tuple[pd.DataFrame, NewRows]:
    """Return each new row's forecast, and that of them all. `in_time`, it is for later rows."""
    forecast, read, expected = errors.fit(seed, np.random.default_rng(seed).permutation(len(errors.losses)))
    scatter = Scatter.fit(errors.losses[read], expected, np.arange(len(read)) % _PARTS, bool(classes))
    distance = forecast.distance(features, novelty)
    found, margin = with_forecast(asked, features, distance, forecast), 0.0
    if in_time is not None:
        timeline, ranges = in_time
        growth = _growth(errors, timeline, ranges, forecast.scales.reach, classes, seed)
        rows = Remoteness(distance, ranges.horizon(features))
        signs = Signs(np.asarray(found.expected_loss), rows, np.zeros(len(features)))
        found, margin = growth.added_to(found, signs), growth.margin
    # Without probabilities, errors are forecast like any other loss, which knows no ceiling.
    found = replace(found, expected_loss=np.asarray(found.expected_loss).clip(0, 1 if classes else None))
    table = pd.DataFrame({name: getattr(found, name) for name in ("expected_loss", "distance", "outside")})
    score, outside = Outlook(scatter, margin, bool(classes)).add(found).score(), table[table["outside"]]
    return table, NewRows(
        rows=score.rows,
        expected=score.value,
        low=score.low,
        high=score.high,
        untested=score.untested,
        outside=len(outside),
        riskiest=(table["expected_loss"].nlargest(_NAMED_ROWS).index + 1).tolist(),
        farthest=(outside["distance"].nlargest(_NAMED_ROWS).index + 1).tolist(),
    )


def _growth(
    errors: HeldOutErrors, timeline: Timeline, ranges: Ranges, reach: float, classes: int, seed: int
) -> Growth:
    """Forecast the later rows of each cut from its earlier ones, and learn what that lacked."""
    inside = inside_rows([cut.known for cut in timeline.cuts], np.arange(len(errors.losses)), seed)
    parts = []
    for number, cut in enumerate(timeline.cuts):
        denied = np.flatnonzero(inside == number)
        known = np.setdiff1d(cut.known, denied)
        vantage = Vantage(errors, errors.fit(seed, known).forecast, ranges.narrowed(errors.features[known]))
        for rows, mark in (cut.beyond, number), (denied, INSIDE):
            rows = at_most(rows, _MOST_ROWS)
            distance, horizon = vantage.remoteness(rows)
            expected = vantage.expected(rows, errors.prediction.take(rows), distance)
            parts.append(
                (
                    expected,
                    distance,
                    horizon * (mark != INSIDE),
                    errors.losses[rows],
                    np.full(len(rows), mark),
                )
            )
    expected, distance, horizon, losses, marks = map(np.concatenate, zip(*parts, strict=True))
    signs = Signs(expected, Remoteness(distance, horizon), np.zeros(len(marks)))
    return Growth.fit(signs, losses, marks, reach, classes, ranges.is_undated).with_reserve()
