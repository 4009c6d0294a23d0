"""What sets a found minority apart from the rest of its class, in words that a person can judge."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import listed
from elliptic_loss.features.schema import Schema
from elliptic_loss.privacy import FEWEST_ROWS
from elliptic_loss.shortcuts.words import CommonWords

_MOST_MARKS = 3
# An effect is 2·AUC − 1 for telling the minority from the rest, so numbers, levels and words compare.
_LEAST_EFFECT = 0.3


def marks_of(schema: Schema, typed: pd.DataFrame, minority: np.ndarray, words: CommonWords) -> list[str]:
    """Describe the `minority` (a mask) among one class's `typed` rows, the plainest mark first."""
    if min(minority.sum(), (~minority).sum()) < FEWEST_ROWS:
        return []
    found = sorted(_candidates(schema, typed, minority, words), reverse=True)[:_MOST_MARKS]
    return [mark for effect, mark in found if effect >= max(_LEAST_EFFECT, found[0][0] / 2)]


def _candidates(
    schema: Schema, typed: pd.DataFrame, minority: np.ndarray, words: CommonWords
) -> Iterator[tuple[float, str]]:
    for column in schema.used:
        cells = typed[name := column.name]
        if column.kind in ("number", "date") and cells[minority].count() >= FEWEST_ROWS:
            ranks = cells.rank(pct=True)
            gap = np.nan_to_num(ranks[minority].mean() - ranks[~minority].mean())
            ways = ("earlier", "later") if column.kind == "date" else ("lower", "higher")
            yield 2 * abs(gap), f"{name} is {ways[int(gap > 0)]}"
        elif column.kind == "category":
            own, others = (cells[rows].value_counts() / rows.sum() for rows in (minority, ~minority))
            gaps = own.sub(others, fill_value=0)
            if len(gaps) and own.get(level := gaps.idxmax(), 0) * minority.sum() >= FEWEST_ROWS:
                yield _shares(f"{name} is {listed([level])}", own[level], others.get(level, 0.0))
    has = words(typed)
    for (name, word), own, others in zip(
        words.names, has[minority].mean(0), has[~minority].mean(0), strict=True
    ):
        if own > others:
            yield _shares(f"{name} has the word {word!r}", own, others)
        else:
            yield _shares(f"{name} lacks the word {word!r}", 1 - own, 1 - others)
    for name, cells in typed.isna().items():
        if (own := cells[minority].mean()) > (others := cells[~minority].mean()):
            yield _shares(f"{name} is missing", own, others)


def _shares(mark: str, own: float, others: float) -> tuple[float, str]:
    return float(own - others), f"{mark} in {own:.0%} of them, against {others:.0%}"
