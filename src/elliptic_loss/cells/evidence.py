"""Whether the rest of a table tells apart spellings that look alike."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import scipy

from elliptic_loss.cells.numbers import Numbers
from elliptic_loss.cells.text import ColumnText

_CHANCE = 1e-4
_MOST_ROWS, _MOST_COLUMNS, _MOST_LEVELS = 20_000, 200, 30
_BINS, _SHUFFLES = 4, 10


def told_apart(family: np.ndarray, spelling: np.ndarray, witnesses: Iterable[pd.Series]) -> bool | None:
    """Whether some witness depends on the spelling within a family, or None if no witness can say.

    `family` and `spelling` have a code for each row. Rows whose family is -1 take no part.
    """
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(np.flatnonzero(family >= 0))[:_MOST_ROWS])
    rows = rows[np.argsort(family[rows], kind="stable")]
    family, spelling = family[rows], spelling[rows]
    found = (_levels(witness.iloc[rows], family) for witness in islice(witnesses, _MOST_COLUMNS))
    usable = [levels for levels in found if levels is not None and np.ptp(levels)]
    for levels in usable:
        freedom = int(((_distinct(family, spelling) - 1) * (_distinct(family, levels) - 1)).sum())
        statistic, limit = _g_statistic(family, spelling, levels), _CHANCE / len(usable)
        if not freedom or scipy.special.chdtrc(freedom, statistic) >= limit:
            continue
        # Many small families inflate G, by as much as shuffling within each of them shows.
        shuffles = (np.lexsort((rng.random(len(rows)), family)) for _ in range(_SHUFFLES))
        by_chance = np.mean([_g_statistic(family, spelling, levels[order]) for order in shuffles])
        if scipy.special.chdtrc(freedom, statistic / max(1, by_chance / freedom)) < limit:
            return True
    return False if usable else None


def _levels(witness: pd.Series, family: np.ndarray) -> np.ndarray | None:
    """A witness in a few levels: its quantiles within each family, or its commonest categories."""
    text = ColumnText.of(witness)
    numbers = Numbers.of(text)
    if len(text.texts) > _BINS and numbers.prevail():
        values = numbers.cells.spread(np.fmin(numbers.point, numbers.comma), np.nan)
        return np.ceil(_BINS * pd.Series(values).groupby(family).rank(pct=True).fillna(0)).to_numpy(int)
    # The witness may be untidy in the same rows, which would prove nothing.
    codes = text.spread(pd.factorize(np.array(text.canonical(), dtype=object))[0], -1) + 1
    counts = np.bincount(codes)
    if len(counts) > max(_BINS, len(codes) / 2):
        return None
    return np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_LEVELS)[codes]


def _distinct(family: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return pd.Series(codes).groupby(family).nunique().to_numpy()


def _g_statistic(family: np.ndarray, spelling: np.ndarray, levels: np.ndarray) -> float:
    def n_log_n(parts: Sequence[np.ndarray]) -> float:
        cells = np.ravel_multi_index(tuple(parts), [part.max() + 1 for part in parts])
        counts = np.unique(cells, return_counts=True)[1]
        return float(scipy.special.xlogy(counts, counts).sum())

    within = n_log_n([spelling, levels]) - n_log_n([spelling])
    return 2 * (within - n_log_n([family, levels]) + n_log_n([family]))
