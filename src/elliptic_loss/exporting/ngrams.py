"""The graph's forms of what is computed from the levels of a category: places, hashes and n-grams.

A traced category is its levels, with an empty text for each gap.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from elliptic_loss.arrays import looked_up, on_rows, places_of
from elliptic_loss.cells.ngrams import BUCKETS, UNSPACED, in_buckets
from elliptic_loss.exporting.levels import for_ngrams
from elliptic_loss.exporting.steps import mapped
from elliptic_loss.exporting.strings import CHARACTER, by_distinct, distinct, hashed, matching, tokens
from elliptic_loss.exporting.tracing import in_graph
from elliptic_loss.features.category import LIKENESS_NGRAMS, OneHot, by_likeness
from elliptic_loss.features.coded import UNKNOWN, hashes_of, places_among
from elliptic_loss.features.ngrams import NgramScore, ridge_scores

# No tidied text has a tab.
_PAD = "\t"
_WORD = rf"([^\PL{UNSPACED}]|[^\PN{UNSPACED}]|_)+|[^ ]"


@in_graph(places_among)
def _places_among(levels: Any, known: Mapping) -> Any:
    return mapped(levels, {**known, "": np.nan}, UNKNOWN if known else 0.0).astype(np.float64)


@in_graph(hashes_of)
def _hashes_of(cells: Any) -> Any:
    texts: Any = cells
    if cells.dtype != object:  # Only whole numbers were ever codes.
        texts = np.where(np.floor(cells) == cells, cells.astype(np.int64).astype(object), "no code")
        texts = np.where(np.isnan(cells), "", texts)
    return np.where(texts == "", 0, hashed(texts, signed=False) // 2)


class _Counts:
    """How often each text has each bucket of n-grams, as flat `rows`, `buckets` and `counts`."""

    def __init__(self, tidy: Any, characters: tuple[int, int], words: bool) -> None:
        self._texts, (shortest, longest) = tidy, characters
        letters = run = tokens(" " + tidy + " " + _PAD * longest, CHARACTER, _PAD)
        runs = []
        for length in range(2, longest + 1):
            runs.append(run := run[:, :-1] + letters[:, length - 1 :])
        grams = np.concatenate(runs[shortest - 2 :], axis=1)
        real, buckets = matching(grams, f" ?[^ {_PAD}]+ ?"), self._buckets(grams) + BUCKETS * words
        if words:
            single = tokens(tidy + _PAD * 2, _WORD, _PAD)
            grams = np.concatenate([single, single[:, :-1] + " " + single[:, 1:]], axis=1)
            real = np.concatenate([real, matching(grams, f"[^{_PAD}]+")], axis=1)
            buckets = np.concatenate([buckets, self._buckets(grams)], axis=1)
        rows = np.ones_like(buckets[:, :1]).cumsum(0) - 1
        keys, _, counts = distinct(
            (rows * (2 * BUCKETS) + buckets).reshape(-1).apply("Compress", real.reshape(-1))
        )
        self.rows, self.buckets, self.counts = (
            keys // (2 * BUCKETS),
            keys % (2 * BUCKETS),
            counts.astype(np.float32),
        )

    @staticmethod
    def _buckets(grams: Any) -> Any:
        return abs(hashed(grams, signed=True)) % BUCKETS

    def summed(self, values: Any) -> Any:
        """Add up values (buckets that texts have, k) by text: (texts, k)."""
        zeros: Any = np.zeros_like(self._texts[:, None], np.float32) + np.zeros(values.shape[1], np.float32)
        rows = self.rows[:, None] + np.zeros(values.shape[1], np.int64)
        return zeros.apply("ScatterElements", rows, values.astype(np.float32), axis=0, reduction="add")

    def rows_of(self, buckets: np.ndarray, table: np.ndarray) -> Any:
        """Return each entry's row in a `table` for the sorted `buckets`, or zeros."""
        return looked_up(places_of(self.buckets, buckets), np.pad(table.astype(np.float32), ((0, 1), (0, 0))))


@in_graph(by_likeness)
def _by_likeness(levels: Any, wanted: Any, known: OneHot, compute: Callable, otherwise: Any) -> Any:
    buckets = np.unique(known.ngrams.indices)

    def computed(texts: Any) -> Any:
        own = _Counts(texts, LIKENESS_NGRAMS, words=False)
        counts, table = own.counts[:, None], in_buckets(known.ngrams, buckets).toarray().T
        lengths = np.sqrt(own.summed(counts * counts)).clip(1e-30)
        return compute(own.summed(counts * own.rows_of(buckets, table)) / lengths)

    unknown = np.where(wanted, for_ngrams(levels), "")
    return on_rows(wanted, unknown, compute=lambda texts: by_distinct(texts, computed), otherwise=otherwise)


@in_graph(ridge_scores)
def _ridge_scores(levels: Any, encoder: NgramScore, arrays: dict) -> Any:
    buckets, idf = arrays["buckets"], arrays["idf"][:, None]

    def scores(texts: Any) -> Any:
        own = _Counts(texts, encoder.character_ngrams, words=True)
        x = (1 + np.log(own.counts[:, None])) * own.rows_of(buckets, idf)
        # Words and characters each come to a length of 1.
        kind = own.buckets[:, None] // BUCKETS
        lengths = looked_up(own.rows, np.sqrt(own.summed(x * x * (kind == np.arange(2)))).clip(1e-30))
        return own.summed(x / np.take_along_axis(lengths, kind, 1) * own.rows_of(buckets, arrays["weights"]))

    return by_distinct(for_ngrams(levels), scores)
