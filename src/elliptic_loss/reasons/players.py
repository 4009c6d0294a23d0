"""The sets of features that reasons switch on and off together."""

from typing import NamedTuple, Self

import numpy as np

from elliptic_loss.features.featurizer import Featurizer
from elliptic_loss.features.statistics import LevelStatistics


class Players(NamedTuple):
    """One player for each column with features, and one for each pair of columns with features of its own.

    Attributes:
        of_feature: (d,), the player that each feature belongs to.
        columns: The one or two columns of each player.
    """

    of_feature: np.ndarray
    columns: list[tuple[str, ...]]

    @classmethod
    def of(cls, featurizer: Featurizer) -> Self:
        of_feature, places = np.zeros(featurizer.width, np.int64), dict[tuple[str, ...], int]()
        for encoder, block in featurizer.blocks():
            other = encoder.other if isinstance(encoder, LevelStatistics) else None
            names = (encoder.column,) if other is None else (encoder.column, other)
            of_feature[block] = places.setdefault(names, len(places))
        return cls(of_feature, list(places) or [()])

    def by_column(self, parts: np.ndarray, names: list[str]) -> np.ndarray:
        """Turn the players' parts (..., players) into the columns' (..., names). A pair's is halved."""
        places, shared = (
            {name: place for place, name in enumerate(names)},
            np.zeros((*parts.shape[:-1], len(names))),
        )
        for player, columns in enumerate(self.columns):
            for name in columns:
                shared[..., places[name]] += parts[..., player] / len(columns)
        return shared
