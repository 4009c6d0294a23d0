"""Scores of prose and of dirty strings, from a ridge regression on their hashed n-grams."""

from collections.abc import Iterator, Sequence
from functools import singledispatch

import numpy as np
import pandas as pd
import scipy

from elliptic_loss.cells.ngrams import BUCKETS, character_ngrams, in_buckets, word_ngrams
from elliptic_loss.features.category import has_many_levels, is_wordy
from elliptic_loss.features.coded import CodedRows, Levels
from elliptic_loss.features.learnt import GAIN, Arrays, Learner, TargetEncoder, weighted_deviations
from elliptic_loss.features.scaling import clipped
from elliptic_loss.privacy import FEWEST_ROWS

_MOST_NGRAMS, _MOST_OUTPUTS, _ROOM = 100_000, 32, 256
# The penalty and the steps of conjugate gradients. A level's rows agree far more than texts with one word do.
_FOR_PROSE, _FOR_LEVELS = (3.0, 20), (0.5, 60)
_SYSTEMS_AT_ONCE = 48


class NgramScore(TargetEncoder, tag="ngram-score"):
    """An encoder that predicts the target from the TF-IDF of word 1- and 2-grams and of character n-grams.

    It keeps the hashes of n-grams that several rows have, and no text. A gap is all zeros.
    """

    prose: bool

    @property
    def character_ngrams(self) -> tuple[int, int]:
        """The length of the shortest and of the longest."""
        return 4 if self.prose else 3, 4

    def counts(self, cells: Levels | pd.Series) -> tuple["scipy.sparse.csr_array", np.ndarray]:
        """Return the n-grams of the distinct texts, and which of those each row has."""
        names, codes = cells if isinstance(cells, Levels) else Levels.of(cells)
        texts = [*names, ""] if (codes < 0).any() else names
        both = [word_ngrams(texts), character_ngrams(texts, *self.character_ngrams)]
        return scipy.sparse.hstack(both, "csr"), np.where(codes < 0, len(names), codes)

    def learner(self, rows: CodedRows) -> Learner:
        (counts, codes), size = self.counts(rows.contents[self.column]), len(rows.numbers)
        holders = np.bincount(counts.indices, np.bincount(codes).repeat(np.diff(counts.indptr)))
        buckets = np.flatnonzero(holders >= FEWEST_ROWS)
        buckets = np.sort(buckets[np.argsort(-holders[buckets], kind="stable")[:_MOST_NGRAMS]])
        vocabulary: Arrays = {
            "buckets": buckets,
            "idf": (1 + np.log(size / holders[buckets])).astype(np.float32),
        }
        x = _tf_idf(counts, **vocabulary)
        members = scipy.sparse.csr_array((np.ones(size, np.float32), (codes, np.arange(size))))

        def learn(y: np.ndarray, sets: np.ndarray) -> Iterator[tuple[Arrays, np.ndarray]]:
            step = max(_SYSTEMS_AT_ONCE // self.outputs, 1)
            for some in np.split(sets, range(step, len(sets), step)):
                totals = np.hstack([members @ weighted_deviations(y, each, self.outputs) for each in some])
                sizes = (members @ some.T).repeat(self.outputs, 1)
                solved = GAIN * ridge(x, totals, sizes, *(_FOR_PROSE if self.prose else _FOR_LEVELS))
                parts = (np.hsplit(each, len(some)) for each in (solved, clipped(x @ solved)))
                for weights, scores in zip(*parts, strict=True):
                    yield vocabulary | {"weights": weights.copy()}, scores[codes]

        return learn

    def features(self, arrays: Arrays, rows: CodedRows) -> np.ndarray:
        return clipped(ridge_scores(rows.contents[self.column], self, arrays))


@singledispatch
def ridge_scores(cells: Levels | pd.Series, encoder: NgramScore, arrays: Arrays) -> np.ndarray:
    counts, codes = encoder.counts(cells)
    return (_tf_idf(counts, arrays["buckets"], arrays["idf"]) @ arrays["weights"])[codes]


def ngram_scores(typed: pd.DataFrame, prose: Sequence[str], outputs: int) -> list[NgramScore]:
    """Return an encoder for each column of `prose`, and for each with many wordy levels."""
    names = [name for name, c in typed.items() if name in prose or (has_many_levels(c) and is_wordy(c))]
    width = int(np.clip(_ROOM // max(len(names), 1), 1, min(outputs, _MOST_OUTPUTS)))
    return [NgramScore(str(name), width, name in prose) for name in names]


def _tf_idf(
    counts: "scipy.sparse.csr_array", buckets: np.ndarray, idf: np.ndarray
) -> "scipy.sparse.csr_array":
    """Words and characters each come to a length of 1, so that neither outweighs the other."""
    x = in_buckets(counts, buckets)
    x.data = (1 + np.log(x.data)) * idf[x.indices]
    parts = 2 * np.arange(x.shape[0]).repeat(np.diff(x.indptr)) + (buckets[x.indices] >= BUCKETS)
    x.data /= np.sqrt(np.bincount(parts, np.square(x.data)))[parts]
    return x


def ridge(
    x: "scipy.sparse.csr_array", totals: np.ndarray, sizes: np.ndarray, penalty: float, steps: int
) -> np.ndarray:
    """Solve (xᵀ·diag(sizes)·x + penalty)·w = xᵀ·totals for every column of the two, by conjugate gradients.

    >>> totals, sizes = np.array([[6.0], [4.0]]), np.array([[2.0], [0.0]])
    >>> ridge(scipy.sparse.csr_array(np.eye(2)), totals, sizes, penalty=1.0, steps=2).round(3)
    array([[2.],
           [4.]], dtype=float32)
    """
    across, sizes = x.T.tocsr(), sizes.astype(np.float32)
    residual = across @ totals.astype(np.float32)
    solved, direction = np.zeros_like(residual, np.float32), residual.copy()
    error = np.einsum("ij,ij->j", residual, residual)
    settled = 1e-10 * error + 1e-30
    for _ in range(steps):
        product = across @ (sizes * (x @ direction)) + penalty * direction
        length = (error > settled) * error / np.einsum("ij,ij->j", direction, product).clip(1e-30)
        solved += length * direction
        residual -= length * product
        before, error = error, np.einsum("ij,ij->j", residual, residual)
        direction = residual + (error > settled) * error / before.clip(1e-30) * direction
    return solved
