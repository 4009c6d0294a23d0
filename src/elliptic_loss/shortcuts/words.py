"""The common words of a table's prose, since a shortcut in text is often one of them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.utils.extmath import randomized_svd

from elliptic_loss.cells.ngrams import TOKEN
from elliptic_loss.data.sampling import at_most

_MOST_WORDS, _FEWEST_TEXTS, _SAMPLE = 300, 10, 5_000
_TOPICS, _TOPIC_WORDS = 64, 10_000


class CommonWords:
    """Tells which of them each row has. The `names` are (column, word)."""

    def __init__(self, prose: pd.DataFrame) -> None:
        self._counters: dict[str, CountVectorizer] = {}
        self._sample = prose.iloc[at_most(np.arange(len(prose)), _SAMPLE)].fillna("")
        for name, texts in self._sample.items():
            most = max(_MOST_WORDS // prose.shape[1], 20)
            counter = CountVectorizer(
                token_pattern=TOKEN, binary=True, min_df=_FEWEST_TEXTS, max_features=most
            )
            with suppress(ValueError):  # No word is common.
                self._counters[name] = counter.fit(texts)
        self.names = [
            (name, word) for name, each in self._counters.items() for word in each.get_feature_names_out()
        ]

    def __call__(self, typed: pd.DataFrame) -> np.ndarray:
        parts = (each.transform(typed[name].fillna("")) for name, each in self._counters.items())
        return np.hstack([np.zeros((len(typed), 0), np.float32), *(p.astype("f4").toarray() for p in parts)])

    def topics(self, typed: pd.DataFrame) -> Iterator[np.ndarray]:
        """Yield each column's latent semantic analysis, which stands in for a sentence encoder."""
        return (
            weigher.transform(typed[name].fillna("")) @ axes for name, weigher, axes in self._topic_models
        )

    @cached_property
    def _topic_models(self) -> list[tuple[str, TfidfVectorizer, np.ndarray]]:
        models = []
        for name in self._counters:
            weigher = TfidfVectorizer(
                token_pattern=TOKEN, binary=True, min_df=2, max_features=_TOPIC_WORDS, dtype=np.float32
            )
            weights = weigher.fit_transform(self._sample[name])
            axes = randomized_svd(weights, _TOPICS, n_iter=3, random_state=0)[2].T
            models.append((name, weigher, axes / max(2 * (weights @ axes).std(0).mean(), 1e-6)))
        return models
