"""Counts of a text's n-grams, by their hashes. Model files hold such hashes, so these rules never change."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy

from elliptic_loss.arrays import places_of

BUCKETS = 2**20
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han have no spaces, so each character counts as a word.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
TOKEN = rf"[^\W{UNSPACED}]+|\S"


def word_ngrams(texts: Iterable[str]) -> "scipy.sparse.csr_array":
    """Count single words and pairs. A mark or an emoji is a word.

    >>> word_ngrams(["Too small!", "好吃"]).sum(1).tolist()
    [5.0, 3.0]
    """
    return _counted(texts, token_pattern=TOKEN, ngram_range=(1, 2))


def character_ngrams(texts: Iterable[str], shortest: int, longest: int) -> "scipy.sparse.csr_array":
    """Count runs of characters within words, which include the spaces around them."""
    return _counted(texts, analyzer="char_wb", ngram_range=(shortest, longest))


def _counted(texts: Iterable[str], **rule: Any) -> "scipy.sparse.csr_array":
    from sklearn.feature_extraction.text import HashingVectorizer

    hashing = HashingVectorizer(n_features=BUCKETS, norm=None, alternate_sign=False, dtype=np.float32, **rule)
    return scipy.sparse.csr_array(hashing.transform(unicodedata.normalize("NFKC", text) for text in texts))


def unit_rows(counts: "scipy.sparse.csr_array") -> "scipy.sparse.csr_array":
    """Scale each row, in place, to a length of 1."""
    sizes = np.diff(counts.indptr)
    rows = np.arange(len(sizes)).repeat(sizes)
    counts.data /= np.sqrt(np.bincount(rows, np.square(counts.data)))[rows]
    return counts


def in_buckets(counts: "scipy.sparse.csr_array", buckets: np.ndarray) -> "scipy.sparse.csr_array":
    """Return only these sorted columns. Indexing would take time with the number of all buckets."""
    kept = (places := places_of(counts.indices, buckets)) < len(buckets)
    starts = np.r_[0, kept.cumsum()][counts.indptr]
    return type(counts)((counts.data[kept], places[kept], starts), (counts.shape[0], len(buckets)))


def cosines(new: "scipy.sparse.csr_array", known: "scipy.sparse.csr_array") -> np.ndarray:
    """Return the products (new, known) of rows of length 1."""
    buckets = np.unique(new.indices)
    return (in_buckets(new, buckets) @ in_buckets(known, buckets).T).toarray()
