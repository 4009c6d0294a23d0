"""Counts of a text's n-grams, by their hashes. Model files hold such hashes, so these rules never change."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

BUCKETS = 2**20
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han have no spaces, so each character counts as a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
TOKEN = rf"[^\W{_UNSPACED}]+|\S"


def word_ngrams(texts: Iterable[str]) -> sparse.csr_array:
    """Count single words and pairs. A mark or an emoji is a word.

    >>> word_ngrams(["Too small!", "好吃"]).sum(1).tolist()
    [5.0, 3.0]
    """
    return _counted(texts, token_pattern=TOKEN, ngram_range=(1, 2))


def character_ngrams(texts: Iterable[str], shortest: int, longest: int) -> sparse.csr_array:
    """Count runs of characters within words, which include the spaces around them."""
    return _counted(texts, analyzer="char_wb", ngram_range=(shortest, longest))


def _counted(texts: Iterable[str], **rule: Any) -> sparse.csr_array:
    hashing = HashingVectorizer(n_features=BUCKETS, norm=None, alternate_sign=False, dtype=np.float32, **rule)
    return sparse.csr_array(hashing.transform(unicodedata.normalize("NFKC", text) for text in texts))
