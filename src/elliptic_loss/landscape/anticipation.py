"""The loss to expect on new rows, from summaries of out-of-fold losses."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from elliptic_loss.errors import InputError
from elliptic_loss.landscape.clusters import MIN_ROWS, bisect
from elliptic_loss.landscape.graph import transition
from elliptic_loss.landscape.neighbors import Neighbors


class Forecast(NamedTuple):
    loss: np.ndarray
    distance: np.ndarray
    outside: np.ndarray


@dataclass(frozen=True)
class LossForecast:
    centres: np.ndarray
    losses: np.ndarray
    scale: np.ndarray
    classification: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        predictions: np.ndarray,
        losses: np.ndarray,
        *,
        classification: bool,
        chosen: np.ndarray | None = None,
        units: np.ndarray | None = None,
        seed: int = 0,
    ) -> Self:
        m = int(np.clip(len(features) // MIN_ROWS, 1, 256))
        labels = bisect(features, m, np.random.default_rng(seed))
        centres = np.stack([features[labels == c].mean(0) for c in range(m)]) * (len(features) >= MIN_ROWS)
        r = Neighbors(centres).query(features[:2000], 1)[0]
        scale = np.array([np.median(r) or 1, np.quantile(r, 0.99)])
        means = np.bincount(labels, losses) / np.bincount(labels)
        return cls(centres, means, scale, np.array([classification], dtype=np.int64))

    def predict(
        self, features: np.ndarray, predictions: np.ndarray, chosen: np.ndarray | None = None
    ) -> Forecast:
        r, j = Neighbors(self.centres).query(features, 5)
        loss = (transition(r, np.ones_like(r)) * self.losses[j]).sum(1)
        if self.classification[0]:
            loss = 1 - predictions[np.arange(len(r)), predictions.argmax(1) if chosen is None else chosen]
        return Forecast(loss, r[:, 0] / self.scale[0], r[:, 0] > self.scale[1])

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        try:
            return cls(**arrays)
        except TypeError as error:
            raise InputError(f"The loss forecast is damaged: {error}") from error
