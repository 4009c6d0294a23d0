"""Made-up rows that stand for the training rows, column by column."""

import numpy as np

from elliptic_loss.data.sampling import at_most
from elliptic_loss.privacy import POOLED_ROWS
from elliptic_loss.reasons.players import Players

_ROWS = 8
_MOST_ROWS = 2_400


def background_of(features: np.ndarray, players: Players) -> np.ndarray:
    """Return features (up to 8, d) in which each player has the means of equal slices of its sorted values.

    Each player's slices are in an order of their own, and each is a mean of at least five rows, so no row of
    the result is anyone's.

    >>> players = Players(np.array([0, 1]), [("a",), ("b",)])
    >>> np.sort(background_of(np.c_[np.arange(10.0), np.arange(10) % 2], players), axis=0).tolist()
    [[2.0, 0.0], [7.0, 1.0]]
    """
    sample, rng = at_most(features, _MOST_ROWS), np.random.default_rng(0)
    count = min(_ROWS, len(sample) // POOLED_ROWS)
    background = np.zeros((max(count, 1), features.shape[1]), np.float32)
    for player in range(len(players.columns) if count else 0):
        own = sample[:, place := np.flatnonzero(players.of_feature == player)]
        # Sorted by its first feature and then by a random projection, equal levels lie together.
        order = np.lexsort((own @ rng.normal(size=len(place)), own[:, 0]))
        means = np.array([own[rows].mean(0) for rows in np.array_split(order, count)])
        background[:, place] = rng.permutation(means)
    return background
