"""Target statistics for columns with many levels, and for pairs of them."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import pandas as pd
import scipy

from elliptic_loss import limits
from elliptic_loss.arrays import looked_up, places_of
from elliptic_loss.features.category import MANY_LEVELS, has_many_levels, is_wordy
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.features.learnt import GAIN, Arrays, Learner, TargetEncoder, weighted_deviations
from elliptic_loss.features.scaling import clipped
from elliptic_loss.privacy import FEWEST_ROWS

_PRIOR_ROWS = 2.0
# Features for all single columns, and for all pairs.
_ROOM, _PAIR_ROOM, _MOST_OUTPUTS = 256, 64, 32
_MOST_KEYS = 100_000
# A level of one or two rows keeps its mean only in such steps, of over half the target's deviation.
_COARSE_STEP = 0.5


class LevelStatistics(TargetEncoder, tag="level-statistics"):
    """An encoder that gives a level's shrunken mean target (Micci-Barreca 2001) and how common it is.

    With an `other` column, a level is a pair of levels. Levels are kept as hashes. A new one is all zeros.
    """

    other: str | None = None

    @property
    def width(self) -> int:
        return self.outputs + 1

    def _keys(self, rows: CodedRows) -> np.ndarray:
        keys = rows.hashes(self.column)
        return keys if self.other is None else keys * 2**31 + rows.hashes(self.other)

    def learner(self, rows: CodedRows) -> Learner:
        keys, counts = np.unique(own := self._keys(rows), return_counts=True)
        keys = np.sort(keys[np.argsort(-counts, kind="stable")[:_MOST_KEYS]])
        level, size = places_of(own, keys), len(own)
        members = scipy.sparse.csr_array((np.ones(size), (level, np.arange(size))), (len(keys) + 1, size))

        def learn(y: np.ndarray, sets: np.ndarray) -> Iterator[tuple[Arrays, np.ndarray]]:
            for weights in sets:
                sizes, totals = members @ weights, members @ weighted_deviations(y, weights, self.outputs)
                means = clipped(GAIN * totals / (sizes[:, None] + _PRIOR_ROWS))
                few = members @ (weights > 0) < FEWEST_ROWS
                means[few] = (means[few] / _COARSE_STEP).round() * _COARSE_STEP
                table = np.c_[means, np.log1p(sizes / (weights.mean() or 1)) / 2].astype(np.float32)
                table[-1] = 0
                yield {"keys": keys, "table": table}, table[level]

        return learn

    def features(self, arrays: Arrays, rows: CodedRows) -> np.ndarray:
        return looked_up(places_of(self._keys(rows), arrays["keys"]), arrays["table"])


def level_statistics(typed: pd.DataFrame, outputs: int) -> list[LevelStatistics]:
    """Choose the columns and the pairs. Wordy levels get their own scores from their n-grams."""
    levels = {str(name): cells.nunique() for name, cells in typed.items() if _holds_codes(cells)}
    single = [name for name in levels if not is_wordy(typed[name])]
    width = int(np.clip(_ROOM // max(len(single), 1) - 1, 1, min(outputs, _MOST_OUTPUTS)))
    # Every fold has its own copy of these features, so a very long table gets fewer.
    room = min(_PAIR_ROOM, limits.MAX_CELLS // (16 * len(typed))) // (width + 1)

    def tell_more(pair: tuple[str, str]) -> bool:
        together = len(typed[list(pair)].drop_duplicates())
        return 1.05 * max(levels[name] for name in pair) < together < 0.95 * len(typed)

    richest = sorted(levels, key=lambda name: -levels[name])[: room // 2 + 2]
    pairs = sorted(combinations(richest, 2), key=lambda pair: richest.index(pair[1]))
    return [
        *(LevelStatistics(name, width) for name in single),
        *(LevelStatistics(first, width, second) for first, second in islice(filter(tell_more, pairs), room)),
    ]


def _holds_codes(cells: pd.Series) -> bool:
    """Whole numbers may be codes too: they then repeat, lie far apart, and are not round as prices are."""
    if cells.dtype.kind != "f":
        return has_many_levels(cells)
    if (cells.dropna() % 1).any() or cells.min() < 0:
        return False
    counts = cells.value_counts()
    repeated = counts.index[counts >= 5].to_numpy()
    return bool(
        len(repeated) > MANY_LEVELS
        and counts[repeated].sum() >= 0.25 * len(cells)
        and np.ptp(repeated) >= 20 * len(counts)
        and (repeated % 5 == 0).mean() < 0.4
    )
