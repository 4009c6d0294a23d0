"""The straight lines along which a model's scores go on beyond the training data."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from elliptic_loss.features.ranges import Ranges
from elliptic_loss.features.scaling import unclipped

# For each row, so that the slopes of columns that say the same are shared out and not set against each other.
_RIDGE = 0.003
# Of a wide table, only so many quantities are continued, and only so many features may change the trend.
_MOST_LINES = 32
# A quantity with less than this share of the steepest slope is left to the network.
_LEAST_SLOPE = 0.1
# In standard errors: how clearly the trend has to differ with a feature.
_CLEAR = 4.0
# The correlation from which a feature is taken to follow the time.
_FOLLOWS = 0.5
# The width of a uniform column's range, in its standard deviations.
_UNIFORM_WIDTH = 12**0.5


class Lines(NamedTuple):
    """The slopes of the scores, for each unit of a z-score.

    Attributes:
        slopes: (2, quantities, outputs), below and above each range. Those of the time are 0.
        modifiers: (m,), the places of the features with which the trend differs, such as a shop's.
        trend: (1 + m, outputs), the slope in time, and what a unit of each modifier adds to it.
    """

    slopes: np.ndarray
    modifiers: np.ndarray
    trend: np.ndarray

    @classmethod
    def fit(
        cls,
        scores: np.ndarray,
        features: np.ndarray,
        ranges: Ranges,
        weights: np.ndarray,
        model: Callable[[np.ndarray], np.ndarray],
    ) -> Self:
        """Fit by least squares, with values outside their ranges taken at the ends.

        The `model` gives scores for features. What it explains without the time is no noise to the trend.
        """
        features, count = ranges.within(features), len(ranges.low)
        x = np.hstack([unclipped(features[:, :count]), features[:, count:]])
        plane = _Plane(x, scores, weights / weights.mean())
        if (time := ranges.time) is None or not ranges.widths[time]:
            return cls(plane.outer_slopes(count), np.zeros(0, np.int64), np.zeros((1, scores.shape[1])))
        # Placeholders in a column of numbers inflate the deviation by which the time was standardised.
        x[:, time] = (x[:, time] - ranges.high[time]) * (unit := _UNIFORM_WIDTH / ranges.widths[time])
        changes = scores - model(_as_at_the_end(features, time))
        modifiers, trend = plane._replace(scores=changes).trend(time, features)
        return cls(plane.outer_slopes(count, time), modifiers, unit * trend)

    def slope_in_time(self, features: np.ndarray) -> np.ndarray:
        """Return (N, outputs), for features within their ranges."""
        return self.trend[0] + features[:, self.modifiers] @ self.trend[1:]


def _as_at_the_end(features: np.ndarray, time: int) -> np.ndarray:
    """Give the time, and all features that follow it closely, their latest values in every row."""
    centred = features - features.mean(0)
    sizes = np.linalg.norm(centred, axis=0)
    follows = abs(centred[:, time] @ centred) > _FOLLOWS * sizes * sizes[time]
    latest = features[:, time] >= np.quantile(features[:, time], 0.95)
    return np.where(follows, features[latest].mean(0), features)


class _Plane(NamedTuple):
    x: np.ndarray
    scores: np.ndarray
    weights: np.ndarray

    def slopes(self, *more: np.ndarray) -> np.ndarray:
        """Return the slopes of any `more` columns and then of x's: (columns, outputs)."""
        from sklearn.linear_model import Ridge

        x = np.hstack([*more, self.x])
        return Ridge(_RIDGE * len(x)).fit(x, self.scores, self.weights).coef_.reshape(-1, x.shape[1]).T

    def outer_slopes(self, count: int, time: int | None = None) -> np.ndarray:
        """Return the lesser of each quantity's overall slope and an outer quarter's, if their signs agree.

        So a curve that has turned or levelled off is not continued. This is the minmod limiter (Roe 1986).
        """
        overall = self.slopes()[:count] * (np.arange(count) != time)[:, None]
        slopes = np.zeros((2, *overall.shape))
        if len(steepest := np.argsort(-abs(overall).sum(1), kind="stable")[:_MOST_LINES]):
            low, high = np.quantile(z := self.x[:, steepest], [0.25, 0.75], axis=0)
            turns, middle = np.split(
                self.slopes((z - low).clip(max=0), (z - high).clip(0)), [2 * len(steepest)]
            )
            outer = middle[steepest] + turns.reshape(2, len(steepest), -1)
            slopes[:, steepest] = outer.clip(overall[steepest].clip(max=0), overall[steepest].clip(0))
            sizes = abs(slopes).sum(2)
            slopes[sizes < _LEAST_SLOPE * sizes.max()] = 0
        return slopes

    def trend(self, time: int, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features whose product with time explains the residuals, and the slopes with them."""
        t, weights = self.x[:, time, None], self.weights
        centred = [
            each - np.average(each, 0, weights)
            for each in (self.scores - self.x @ self.slopes(), t, features)
        ]
        residuals, products = weights[:, None] * centred[0], centred[1] * centred[2]
        # The error is that of the hypothesis that all rows are as noisy as the whole.
        errors = np.sqrt(np.outer(weights**2 @ products**2, np.average(centred[0] ** 2, 0, weights)))
        clarity = (abs(products.T @ residuals) / errors.clip(1e-300)).max(1)
        # A feature that grows with time, or was as good as constant of late, would only bend the line.
        spreads = np.sqrt(weights @ centred[2] ** 2 * (weights @ centred[1] ** 2))
        clarity[abs(weights @ products) >= _FOLLOWS * spreads - 1e-9] = 0
        clearest = np.argsort(-clarity, kind="stable")[:_MOST_LINES]
        modifiers = clearest[clarity[clearest] > _CLEAR]
        slopes = self.slopes(t * features[:, modifiers])
        return modifiers, np.vstack([slopes[len(modifiers) + time], slopes[: len(modifiers)]])
