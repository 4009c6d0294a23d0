"""Working on the traced texts (rows,) of a column. Patterns are RE2's."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from elliptic_loss.arrays import looked_up
from elliptic_loss.exporting.graph import declared
from elliptic_loss.exporting.tracing import Traced

# What Python takes for white space, as the inside of a character class.
SPACES = r"\pZ\t-\r\x{1c}-\x{1f}\x{85}"
CHARACTER = "(?s)."
_SAMPLE_TOKENS = 6


def matching(texts: Any, pattern: str) -> Any:
    """Mark the texts that match as a whole."""
    return texts.apply("RegexFullMatch", sample=np.zeros(texts.shape, bool), pattern=pattern)


def among(texts: Any, words: Collection[str]) -> Any:
    """Mark the texts that are one of the `words`, in any letter case and with any space around it."""
    return matching(texts, f"(?i)[{SPACES}]*({'|'.join(map(re.escape, sorted(words)))})[{SPACES}]*")


def tokens(texts: Any, pattern: str, pad: str = " ") -> Any:
    """Return each text's matches, padded to (rows, the most matches). Some text must have one."""
    sample = np.full((*texts.shape, _SAMPLE_TOKENS), "")
    return texts.apply("Tokenizer", sample=sample, tokenexp=pattern, pad_value=pad, mark=0, mincharnum=1)


def trimmed(texts: Any) -> Any:
    blank = matching(texts, f"[{SPACES}]*")
    return np.where(blank, "", tokens(np.where(blank, "?", texts), f"(?s)[^{SPACES}](.*[^{SPACES}])?")[:, 0])


def in_lower_case(texts: Any) -> Any:
    """For ASCII alone. The runtime's usual locale is one that a slim container lacks."""
    return texts.apply("StringNormalizer", case_change_action="LOWER", locale="C")


def joined(pieces: Any) -> Any:
    """Join each row of texts (rows, any number), by joining neighbours until one is left."""
    graph = pieces.graph
    with graph.nested():
        names = [graph.name() for _ in range(3)]
        carried: Any = Traced(graph, names[2], pieces.sample)
        padded: Any = np.concatenate([carried, np.full_like(carried[:, :1], "")], axis=1)
        halved = padded[:, :-1:2] + padded[:, 1::2]
        goes_on = halved.apply("Shape", sample=np.zeros(2, np.int64))[1] > 1
        inputs = [declared(names[0], np.int64, ()), declared(names[1], bool, ()), declared(names[2], object)]
        body = graph.finished(inputs, [(v.name, declared(graph.name(), v.dtype)) for v in (goes_on, halved)])
    (name,) = graph.add("Loop", "", pieces.named(True), pieces.name, body=body)
    return Traced(graph, name, pieces.sample)[:, 0]


def distinct(values: Any) -> tuple[Any, Any, Any]:
    """Return the distinct values, each row's place among them, and their counts."""
    own, _, *places_and_counts = values.graph.add("Unique", values.name, outputs=4)
    places, counts = (
        Traced(values.graph, name, np.zeros(values.shape, np.int64)) for name in places_and_counts
    )
    return Traced(values.graph, own, values.sample), places, counts


def by_distinct(texts: Any, compute: Callable[[Any], Any]) -> Any:
    """Return `compute` of the texts, which is given each distinct one once."""
    own, places, _ = distinct(texts)
    return looked_up(places, compute(own))


def hashed(texts: Any, signed: bool) -> Any:
    """Return MurmurHash3's 32 bits, as scikit-learn has them."""
    sample = np.zeros(texts.shape, np.int32 if signed else np.uint32)
    return texts.apply("MurmurHash3", sample=sample, positive=int(not signed), seed=0).astype(np.int64)
