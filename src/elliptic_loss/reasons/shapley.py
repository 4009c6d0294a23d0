"""Shapley values by sampled orders (Štrumbelj and Kononenko 2010), the same orders for every row."""

from collections.abc import Callable

import numpy as np

from elliptic_loss.data.sampling import at_most
from elliptic_loss.privacy import POOLED_ROWS
from elliptic_loss.reasons.players import Players

_ROWS = 8
_MOST_ROWS = 2_400
# From features (n, d) to scores (n, outputs).
Score = Callable[[np.ndarray], np.ndarray]
_NUMBERS_AT_ONCE = 4_000_000
# A table of more than 200 players gets fewer orders, since each costs a prediction for every player.
_MOST_STEPS = 1_600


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


def shapley_parts(
    score: Score, x: np.ndarray, output: np.ndarray, background: np.ndarray, players: Players
) -> tuple[np.ndarray, np.ndarray]:
    """Part one `output` (N,) of each row's score. Returns parts (N, players) and baselines (outputs,).

    From each background row, the players take the row's own values one by one. A player's part is the mean
    step that it makes, so the parts add up to the score less the mean score of the background. Every second
    order is the one before it backwards, which shares an interaction of two players evenly.

    >>> players, x = Players(np.arange(3), [("a",), ("b",), ("c",)]), np.array([[1.0, 2.0, 3.0]])
    >>> product = lambda z: z[:, :1] * z[:, 1:2] + z[:, 2:]
    >>> shapley_parts(product, x, np.array([0]), np.zeros((2, 3)), players)[0].tolist()
    [[1.0, 1.0, 3.0]]
    """
    count, rng = len(players.columns), np.random.default_rng(0)
    background = background[: max(_MOST_STEPS // count // 2 * 2, 2)]
    starts, parts, turn = score(background), np.zeros((len(x), count)), np.arange(count)
    ends = np.take_along_axis(score(x), output[:, None], 1)
    for path, (origin, start) in enumerate(zip(background, starts, strict=True)):
        turn = count - 1 - turn if path % 2 else rng.permutation(count)
        along = np.c_[start[output], np.zeros((len(x), count - 1)), ends]
        pairs = np.arange(len(x) * (count - 1))
        for some in (
            np.array_split(pairs, 1 + pairs.size * x.shape[1] // _NUMBERS_AT_ONCE) if len(pairs) else ()
        ):
            rows, steps = np.divmod(some, count - 1)
            mixed = np.where(turn[players.of_feature] <= steps[:, None], x[rows], origin)
            along[rows, steps + 1] = score(mixed)[np.arange(len(rows)), output[rows]]
        parts += np.diff(along)[:, turn] / len(background)
    return parts, starts.mean(0)
