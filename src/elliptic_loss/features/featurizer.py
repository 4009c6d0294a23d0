"""All the encoders of a table together."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import TYPE_CHECKING, Any, Self, Union

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import name_key
from elliptic_loss.features.base import QUANTITIES, VECTORS, Encoder, Encoding, MissingIndicator, Workspace
from elliptic_loss.features.category import OneHot
from elliptic_loss.features.coded import CodedRows, Levels, places_among
from elliptic_loss.features.kinds import KINDS
from elliptic_loss.features.learnt import TargetEncoder
from elliptic_loss.features.ngrams import NgramScore, ngram_scores
from elliptic_loss.features.quantiles import NormalScore, quantities_of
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
# Up to so many rows are read cell by cell.
_FEW_ROWS = 32


class Featurizer(Record, dict=True):
    """The fitted way from a raw frame to features: the `schema` reads it, and each encoder gives a block.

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
        return self.encode(self.coded(typed), workspace or Workspace())

    def read(self, frame: pd.DataFrame, hints: Hints) -> CodedRows:
        """Return the coded rows of a raw frame."""
        if 0 < len(frame) <= _FEW_ROWS:
            return self._coded(self.schema.read_few(frame, hints), len(frame))
        return self.coded(self.schema.read(frame, hints))

    def coded(self, typed: pd.DataFrame) -> CodedRows:
        """Return the coded rows of a frame from `schema.read`."""
        return self._coded(typed, len(typed))

    def _coded(self, typed: pd.DataFrame | dict[str, Any], rows: int) -> CodedRows:
        numbers, contents = list[Any](), dict[str, Any]()
        for name, known in self.known_levels.items():
            cells = typed[name]
            if known is not None:
                contents[name] = Levels.of(cells)
                numbers.append(places_among(contents[name], known))
            elif (values := cells if isinstance(cells, list) else quantities_of(cells)) is not None:
                numbers.append(values)
            else:
                contents[name] = cells
                numbers.append(np.where(cells.isna(), np.nan, 0))
        return CodedRows(np.array(numbers, np.float64).reshape(len(numbers), rows).T, self.places, contents)

    def encode(self, rows: CodedRows, workspace: Workspace) -> np.ndarray:
        if not self.encoders:
            return rows.numbers[:, :0].sum(1, keepdims=True).astype(np.float32)
        blocks = [encode(rows, workspace).astype(np.float32, copy=False) for encode in self._encodings]
        return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)).astype(
            np.float32, "C", copy=False
        )

    @cached_property
    def places(self) -> dict[str, int]:
        return {column.name: place for place, column in enumerate(self.schema.used)}

    @cached_property
    def known_levels(self) -> dict[str, dict[str, int] | None]:
        """For each used column, the places of its levels that have an indicator. Only categories have any."""
        levels = {encoder.column: encoder.levels for encoder in self.encoders if isinstance(encoder, OneHot)}
        return {
            c.name: {level: i for i, level in enumerate(levels.get(c.name, ()))}
            if c.kind == "category"
            else None
            for c in self.schema.used
        }

    @cached_property
    def _encodings(self) -> list[Encoding]:
        runs = groupby(self.encoders, lambda encoder: type(encoder))
        return [encode for kind, run in runs for encode in kind.together(list(run), self.places)]


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name_key(name))
