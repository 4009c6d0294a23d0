"""All the encoders of a table together."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Self, Union

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import name_key
from elliptic_loss.features.base import QUANTITIES, VECTORS, Encoder, MissingIndicator, Workspace
from elliptic_loss.features.kinds import KINDS
from elliptic_loss.features.learnt import TargetEncoder
from elliptic_loss.features.ngrams import NgramScore, ngram_scores
from elliptic_loss.features.quantiles import NormalScore
from elliptic_loss.features.schema import Schema
from elliptic_loss.features.statistics import LevelStatistics, level_statistics
from elliptic_loss.stored import Record

if TYPE_CHECKING:
    StoredEncoder = Encoder
else:
    StoredEncoder = Union[
        MissingIndicator,
        NormalScore,
        LevelStatistics,
        NgramScore,
        *(encoder for kind in KINDS for encoder in kind.encoders),
    ]

# Beside plain columns a vector is made faint, so that its many features do not drown their few, and one σ
# is wide for it while it is narrow for them.
_FAINT = 0.3


class Featurizer(Record):
    """The fitted way from a raw frame to features: the `schema` reads it, and each encoder fills a block.

    `undid_interpolation` says that it was fitted with oversampled rows put back on their originals.
    """

    schema: Schema
    encoders: tuple[StoredEncoder, ...]
    undid_interpolation: bool = False

    @classmethod
    def fit(
        cls, schema: Schema, typed: pd.DataFrame, workspace: Workspace | None = None, outputs: int = 0
    ) -> Self:
        """Fit to the training rows, as `schema.read` gives them.

        For a target of so many `outputs` it adds `target_encoders`, which have yet to learn.
        """
        workspace = replace(workspace or Workspace(), has_target=outputs > 0)
        if not schema.is_image_set:
            plain = any(column.kind in ("number", "date", "category") for column in schema.used)
            settings = replace(workspace.settings, freeze=True)
            workspace = replace(workspace, settings=settings, vector_spread=_FAINT if plain else 1.0)
        # Features follow the columns' names, so that the order of a file's columns changes no result.
        columns = sorted(schema.used, key=lambda column: _natural(column.name))
        rank = {column.name: position for position, column in enumerate(columns)}
        gaps = typed.isna().sum()
        encoders: list[Encoder] = [MissingIndicator(name) for name in rank if 0 < gaps[name] < len(typed)]
        encoders += filter(None, (NormalScore.fit(typed[name]) for name in rank))
        for kind in KINDS:
            if names := [column.name for column in columns if isinstance(column, kind)]:
                encoders += kind.fit_encoders(typed[names], workspace)
        if outputs:
            ordered, prose = typed[list(rank)], [column.name for column in columns if column.kind == "text"]
            encoders += [*level_statistics(ordered, outputs), *ngram_scores(ordered, prose, outputs)]
        return cls(schema, tuple(sorted(encoders, key=lambda encoder: (encoder.order, rank[encoder.column]))))

    @property
    def width(self) -> int:
        """At least one, so that a table with nothing to learn from still gets a constant model."""
        return max(sum(encoder.width for encoder in self.encoders), 1)

    @property
    def quantities(self) -> int:
        """How many of the features are quantities and not indicators. They come first."""
        return sum(encoder.width for encoder in self.encoders if encoder.section == QUANTITIES)

    @property
    def continuous(self) -> int:
        """How many of the features are quantities or belong to vectors."""
        return self.quantities + sum(encoder.width for encoder in self.encoders if encoder.section == VECTORS)

    @property
    def target_encoders(self) -> list[TargetEncoder]:
        """Their features come last."""
        return [encoder for encoder in self.encoders if isinstance(encoder, TargetEncoder)]

    def blocks(self) -> Iterator[tuple[Encoder, slice]]:
        """Yield each encoder with the place of its features."""
        edges = pairwise(accumulate((encoder.width for encoder in self.encoders), initial=0))
        return zip(self.encoders, (slice(*pair) for pair in edges), strict=True)

    def transform(self, typed: pd.DataFrame, workspace: Workspace | None = None) -> np.ndarray:
        """Return float32 features (rows, width) of a frame from `schema.read`."""
        features, workspace = np.zeros((len(typed), self.width), np.float32), workspace or Workspace()
        for encoder, block in self.blocks():
            encoder.fill(features[:, block], encoder.values_in(typed), workspace)
        return features


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name_key(name))
