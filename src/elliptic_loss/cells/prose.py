"""Telling prose from names and codes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WORD = r"[\p{L}\p{So}][^\s\d]*(\s|$)"
# Scripts that put no space between words, and emoji.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}]"
_SAMPLE, _START = 2_000, 500
_FEW_ANSWERS = 20


def mean_words(texts: pa.Array) -> float:
    """Return about how many words a text has. Numbers and codes are none.

    >>> [mean_words(pa.array([text])) for text in ("Fits well, runs large", "AB-12 0042", "非常好吃的面")]
    [4.0, 0.0, 3.0]
    """
    starts = pc.utf8_slice_codeunits(
        texts.take(np.arange(0, len(texts), len(texts) // _SAMPLE + 1)), 0, _START
    )
    spaced, unspaced = (pc.count_substring_regex(starts, p).to_numpy() for p in (_WORD, _UNSPACED))
    return float(np.maximum(spaced, unspaced / 2).mean()) if len(starts) else 0.0


def is_prose(texts: pa.Array, rows: int) -> bool:
    """Whether these distinct texts of so many rows are prose. Those that repeat must be longer."""
    if len(texts) >= max(0.9 * rows, 5) or len(texts) > max(100, rows / 2):
        return mean_words(texts) >= 2.5
    return len(texts) > _FEW_ANSWERS and mean_words(texts) >= (4 if len(texts) > rows / 5 else 7)
