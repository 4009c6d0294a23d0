"""Permutation importance (Breiman 2001): how much worse held-out rows fare when a column is shuffled."""

from collections.abc import Callable

import numpy as np

from elliptic_loss.reasons.players import Players

_FEWEST_ROWS, _MOST_ROWS, _NUMBERS = 200, 2_000, 10_000_000
# Each column costs a prediction from all of them, so of a wide table only so many are shuffled.
_MOST_COLUMNS = 128


def rows_to_shuffle(players: Players) -> int:
    numbers = min(len(players.columns), _MOST_COLUMNS) * len(players.of_feature)
    return int(np.clip(_NUMBERS // numbers, _FEWEST_ROWS, _MOST_ROWS))


def added_losses(
    loss: Callable[[np.ndarray], float], x: np.ndarray, players: Players, slopes: np.ndarray
) -> dict[str, float]:
    """Return what shuffling each column of the features x (n, d) adds to their `loss`.

    The `slopes` (n, d) of the rows' losses pick the columns that are worth shuffling. The others get 0.

    >>> players, x = Players(np.arange(2), [("a",), ("b",)]), np.array([[0.0, 5.0], [2.0, 7.0]])
    >>> added_losses(lambda z: float(np.square(z[:, 0] - [0, 2]).mean()), x, players, np.ones_like(x))
    {'a': 4.0, 'b': 0.0}
    """
    order, others = np.random.default_rng(0).permutation(len(x)), np.empty_like(x)
    others[order] = x[np.roll(order, 1)]
    added = {name: 0.0 for columns in players.columns for name in columns}
    plain, names = loss(x), list(added)
    sizes = players.by_column(np.bincount(players.of_feature, abs(slopes * (others - x)).sum(0)), names)
    for place in np.argsort(-sizes, kind="stable")[:_MOST_COLUMNS]:
        moved = np.array([names[place] in columns for columns in players.columns])[players.of_feature]
        added[names[place]] = loss(np.where(moved, others, x)) - plain
    return added
