"""Permutation importance (Breiman 2001): how much worse held-out rows fare when a column is shuffled."""

from collections.abc import Callable

import numpy as np

from elliptic_loss.reasons.players import Players

_FEWEST_ROWS, _MOST_ROWS, _NUMBERS = 100, 2_000, 10_000_000


def rows_to_shuffle(players: Players) -> int:
    """Each column costs a prediction of all of them, so a wide table gets fewer."""
    return int(
        np.clip(_NUMBERS // (len(players.columns) * len(players.of_feature)), _FEWEST_ROWS, _MOST_ROWS)
    )


def added_losses(loss: Callable[[np.ndarray], float], x: np.ndarray, players: Players) -> dict[str, float]:
    """Return what shuffling each column of the features x (n, d) adds to their `loss`.

    >>> players, x = Players(np.arange(2), [("a",), ("b",)]), np.array([[0.0, 5.0], [2.0, 7.0]])
    >>> added_losses(lambda z: float(np.square(z[:, 0] - [0, 2]).mean()), x, players)
    {'a': 4.0, 'b': 0.0}
    """
    order, others = np.random.default_rng(0).permutation(len(x)), np.empty_like(x)
    others[order] = x[np.roll(order, 1)]
    plain, added = loss(x), {}
    for name in dict.fromkeys(name for columns in players.columns for name in columns):
        moved = np.array([name in columns for columns in players.columns])[players.of_feature]
        added[name] = loss(np.where(moved, others, x)) - plain
    return added
