"""Columns of prose. Their n-grams are in `ngrams`. torch is imported only for a sentence encoder."""

from functools import cached_property
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from msgspec import field

from elliptic_loss.cells.meanings import names_a_code, names_a_person
from elliptic_loss.cells.names import names_a_key
from elliptic_loss.cells.prose import is_prose
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import VECTORS, Column, Encoder, RawColumn, Workspace
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.features.scaling import VectorScaling
from elliptic_loss.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor

    from elliptic_loss.networks.sentences import SentenceEncoder

# Principal components of one column's embeddings, and of all columns' together.
_COMPONENTS, _ALL_COMPONENTS, _FEWEST_COMPONENTS = 64, 128, 32
# With fewer texts for each, components would be noise, and would span the texts themselves.
_TEXTS_PER_COMPONENT = 10


class SentenceEmbedding(Encoder, tag="sentence-embedding", dict=True):
    """An encoder that gives a pretrained `model`'s embedding of a text. A gap becomes the mean.

    If there are `components` (float32, by column), the embedding is projected on them before its `scaling`.
    """

    section = VECTORS

    model: str
    components: bytes = b""
    scaling: VectorScaling = field(default_factory=lambda: VectorScaling(()))

    @cached_property
    def encoder(self) -> "SentenceEncoder":
        """Unless it was restored, it is the published one."""
        from elliptic_loss.networks.sentences import published_encoder

        return published_encoder(self.model)

    @classmethod
    def fit(cls, values: pd.Series, model: str, most: int, workspace: Workspace) -> Self:
        self = cls(str(values.name), model)
        vectors, _ = self._embedded(values, workspace)
        if most < vectors.shape[1] and most * _TEXTS_PER_COMPONENT <= len(vectors):
            axes = np.linalg.eigh(np.cov(vectors.T))[1][:, : -most - 1 : -1]
            self.components = axes.astype(np.float32).tobytes()
        self.scaling = VectorScaling.fit_as_block(self._projected(vectors), workspace.vector_spread)
        return self

    @property
    def width(self) -> int:
        return self.scaling.width

    def _embedded(self, values: pd.Series, workspace: Workspace) -> tuple[np.ndarray, np.ndarray]:
        """Return the vectors of the distinct texts, and each row's place among them, or -1."""
        from elliptic_loss.features.embedding import embed_texts

        codes, texts = pd.factorize(values)
        return embed_texts(list(texts), self.encoder, f"reading {self.column}", workspace), codes

    def _projected(self, vectors: np.ndarray) -> np.ndarray:
        if not self.components:
            return vectors
        return vectors @ np.frombuffer(self.components, np.float32).reshape(vectors.shape[1], -1)

    def encode(self, rows: CodedRows, workspace: Workspace) -> np.ndarray:
        block = np.zeros((len(values := rows.contents[self.column]), self.width), np.float32)
        if values.notna().any():
            vectors, codes = self._embedded(values, workspace)
            block[codes >= 0] = self.scaling(self._projected(vectors))[codes[codes >= 0]]
        return block

    def stored_under(self, position: int) -> str:
        return "sentence-encoder"

    def tensors(self) -> "dict[str, Tensor]":
        return self.encoder.tensors

    def restore(self, tensors: "dict[str, Tensor]") -> None:
        from elliptic_loss.networks.sentences import SentenceEncoder

        self.encoder = SentenceEncoder(tensors)


class TextColumn(Column, tag="text"):
    """A column of prose. It is typed as Python's strings, which no summary of a table keeps."""

    encoders = (SentenceEmbedding,)

    @classmethod
    def infer(cls, raw: RawColumn) -> Column | None:
        if raw.declared:
            return cls(raw.name, raw.missing)
        if names_a_key(raw.name) or names_a_person(raw.name) or names_a_code(raw.name):
            return None
        text = raw.text.as_categories(keeps_na=False)
        distinct = pc.unique(pc.utf8_lower(text.texts))
        return cls(raw.name, raw.missing) if is_prose(distinct, int((text.codes >= 0).sum())) else None

    def read(self, raw: RawColumn) -> Any:
        text = raw.text.as_categories(keeps_na=False)
        texts = np.array([" ".join(each.split()) for each in text.texts.to_pylist()], object)
        return pd.Series(text.spread(texts, None), raw.cells.index, object)

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        if (model := text_model(workspace.settings)) is None:
            return []
        most = int(np.clip(_ALL_COMPONENTS // typed.shape[1], _FEWEST_COMPONENTS, _COMPONENTS))
        columns = (values for _, values in typed.items() if values.notna().any())
        return [SentenceEmbedding.fit(values, model, most, workspace) for values in columns]


def text_model(settings: Settings) -> str | None:
    """Return the name of the sentence encoder that the settings ask for, if they ask for one."""
    from elliptic_loss.networks.sentences import DEFAULT_TEXT_MODEL

    name = settings.text_model
    if name is None or (isinstance(name, str) and name.lower() == "none"):
        return None
    if name == "auto":
        return DEFAULT_TEXT_MODEL if find_spec("sentence_transformers") else None
    if not isinstance(name, str | PathLike) or not str(name):
        raise InputError(f"{setting('text_model')} takes a model's name or folder, or none, but is {name!r}.")
    return str(name)
