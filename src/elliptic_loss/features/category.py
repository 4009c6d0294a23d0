"""Columns of categories."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, singledispatch
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy
from msgspec import field

from elliptic_loss import limits
from elliptic_loss.arrays import may_have, on_rows
from elliptic_loss.cells.meanings import names_a_code
from elliptic_loss.cells.names import names_a_key
from elliptic_loss.cells.ngrams import character_ngrams, cosines, unit_rows
from elliptic_loss.cells.spellings import Spelling, declared_spelling, feature_spelling, is_declared
from elliptic_loss.cells.text import TEXT, ColumnText, matches
from elliptic_loss.cells.truths import TRUTH, in_pair, mixed_pair, truth_pair
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import (
    FEW_ROWS,
    Column,
    Encoder,
    Encoding,
    RawColumn,
    UnusedColumn,
    Workspace,
    is_key,
    of_numbers,
)
from elliptic_loss.features.coded import UNKNOWN, CodedRows, Levels
from elliptic_loss.privacy import FEWEST_ROWS

_MOST_INDICATORS = 512
# A column with more levels is encoded through the target, and only its common ones get indicators.
MANY_LEVELS, _COMMON_ROWS = 16, 20
_LEVELS_OF_AN_ID = 100
# Just short of a fraction that counts of n-grams can reach, so that rounding decides nothing.
_LEAST_LIKENESS = 0.54999
LIKENESS_NGRAMS = 2, 3


def room_for_levels(rows: int) -> int:
    """Return how many indicators all categories together may have. A very long table gets fewer."""
    return min(_MOST_INDICATORS, limits.MAX_CELLS // max(rows, 1))


def has_categorical_dtype(cells: pd.Series) -> bool:
    if cells.dtype.kind == "b" or is_declared(cells):
        return True
    return cells.dtype == object and pd.api.types.infer_dtype(cells) == "boolean"


def has_many_levels(typed: pd.Series) -> bool:
    return typed.dtype == TEXT and typed.nunique() > MANY_LEVELS


def is_wordy(typed: pd.Series) -> bool:
    """Whether the levels differ by their words, as job titles do, and not by their digits, as codes do."""
    if typed.dtype != TEXT:
        return False
    levels = typed.dropna().drop_duplicates()
    words = levels.str.replace(r"\S*\d\S*", "", regex=True).str.strip()
    return bool(2 * words[words.str.len() >= 4].nunique() > len(levels))


class OneHot(Encoder, tag="one-hot", dict=True):
    """An encoder with an indicator for each of some levels. Any other level is all zeros.

    If they are `wordy`, another level is shared among those that are spelt much like it (Cerda et al. 2018).
    """

    levels: tuple[str, ...]
    wordy: bool = False

    @property
    def width(self) -> int:
        return len(self.levels)

    @classmethod
    def together(cls, encoders: Sequence[Self], places: Mapping[str, int]) -> list[Encoding]:
        indices = np.concatenate([np.arange(encoder.width, dtype=np.float64) for encoder in encoders])
        columns = [places[encoder.column] for encoder in encoders for _ in encoder.levels]
        exact = of_numbers(columns, lambda numbers: numbers == indices)
        wordy = np.array([places[encoder.column] for encoder in encoders if encoder.wordy])
        ends = np.cumsum([encoder.width for encoder in encoders]).tolist()

        def encode(rows: CodedRows, workspace: Workspace) -> np.ndarray:
            indicators = exact(rows, workspace)
            if not may_have(rows.numbers[:, wordy] == UNKNOWN):
                return indicators
            blocks = (indicators[:, start:end] for start, end in pairwise([0, *ends]))
            return np.concatenate([e.shared(rows, b) for e, b in zip(encoders, blocks, strict=True)], axis=1)

        return [encode if len(wordy) else exact]

    @cached_property
    def ngrams(self) -> "scipy.sparse.csr_array":
        return unit_rows(character_ngrams(self.levels, *LIKENESS_NGRAMS))

    def shared(self, rows: CodedRows, indicators: np.ndarray) -> np.ndarray:
        """Return the `indicators`, with those of unknown levels shared out."""
        if not self.wordy:
            return indicators

        def shares(likeness: np.ndarray) -> np.ndarray:
            mass = np.where(likeness >= _LEAST_LIKENESS, likeness**8, 0)
            return mass / mass.sum(1, keepdims=True).clip(1e-30)

        return by_likeness(rows.contents[self.column], rows[self.column] == UNKNOWN, self, shares, indicators)


@singledispatch
def by_likeness(
    levels: Levels,
    wanted: np.ndarray,
    known: OneHot,
    compute: Callable[[np.ndarray], np.ndarray],
    otherwise: np.ndarray,
) -> np.ndarray:
    """Return `compute` of the cosines between the n-grams of the `wanted` rows and of the `known` levels."""

    def of_codes(codes: np.ndarray) -> np.ndarray:
        distinct, codes = np.unique(codes, return_inverse=True)
        new = unit_rows(character_ngrams([levels.names[code] for code in distinct], *LIKENESS_NGRAMS))
        return compute(cosines(new, known.ngrams))[codes]

    return on_rows(wanted, levels.codes, compute=of_codes, otherwise=otherwise)


class CategoryColumn(Column, tag="category"):
    """A column of levels.

    Attributes:
        keeps_na: Whether NA is a level and no gap.
        spelling: Which texts are one level.
        truths: Its words for no and yes, if it has them, as which the other ways to say so are read.
    """

    encoders = (OneHot,)

    keeps_na: bool = False
    spelling: Spelling = field(default_factory=Spelling)
    truths: tuple[str, ...] = ()

    @classmethod
    def infer(cls, raw: RawColumn) -> Column:
        text = raw.text.as_categories(keeps_na := raw.text.has_code_na())
        lower = pc.dictionary_encode(pc.utf8_lower(text.texts)).indices.to_numpy()
        counts, declared = np.bincount(lower, text.counts()), raw.declared or is_declared(raw.cells)
        if raw.declared and len(counts) > limits.MAX_CATEGORIES:
            raise InputError(
                f"Column {raw.name!r} has {len(counts):,} categories; the limit is "
                f"{limits.MAX_CATEGORIES:,}. Leave it out with {setting('drop')}."
            )
        if not raw.declared and not has_categorical_dtype(raw.cells):
            _refuse_measurements(text)
        if not raw.declared and (reason := _reason_to_leave_out(text, counts, declared)):
            return UnusedColumn(raw.name, raw.missing, reason)
        spelling = declared_spelling(raw.text) if declared else feature_spelling(text, raw.outcomes())
        levels = set(spelling.levels(spelling.present(raw.text, keeps_na)))
        if not raw.declared and len(levels) <= 1 and (text.codes >= 0).all():
            return UnusedColumn(raw.name, raw.missing, "constant")
        truths: tuple[str, ...] = ()
        if spelling.match == "loose" and len(levels) <= len(TRUTH):
            truths = truth_pair(levels) or (() if declared else mixed_pair(levels))
        return cls(raw.name, raw.missing, keeps_na, spelling, truths)

    def read(self, raw: RawColumn) -> Any:
        text = self.spelling.present(raw.text, self.keeps_na)
        levels = [self._level(each) for each in text.texts.to_pylist()]
        return pd.array(levels, dtype=TEXT).take(text.codes, allow_fill=True)

    def read_plain(self, cells: list[Any]) -> list[Any] | None:
        levels, gaps = list[str | None](), self.spelling.gaps(self.keeps_na)
        for cell in cells:
            if cell is None or (type(cell) is float and math.isnan(cell)):
                levels.append(None)
            elif type(cell) in (str, int, bool) and (text := str(cell)).isascii():
                levels.append(None if (text := text.strip()).lower() in gaps else self._level(text))
            else:
                return None
        return levels

    def _level(self, text: str) -> str:
        return in_pair(self.spelling.level(text), self.truths)

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        """The commonest levels of all the columns get the room."""
        common = []
        for position, (_, column) in enumerate(typed.items()):
            counts = column.value_counts()
            least = FEWEST_ROWS
            if workspace.has_target and len(counts) > MANY_LEVELS:
                least = _COMMON_ROWS // 2 if is_wordy(column) else _COMMON_ROWS
            kept = counts[counts >= least]
            common += [(-rows, position, level) for level, rows in kept.items()]
        levels: dict[str, list[str]] = {}
        for _, position, level in sorted(common)[: room_for_levels(len(typed))]:
            levels.setdefault(typed.columns[position], []).append(level)
        return [OneHot(name, tuple(sorted(kept)), is_wordy(typed[name])) for name, kept in levels.items()]


def _refuse_measurements(text: ColumnText) -> None:
    """Measurements such as 12.5 kg or <0.1 would otherwise pass for categories or IDs."""
    measured = matches(text.texts, r"^[<>~≤≥]? ?-?\d+([.,]\d+)?( ?[^\d\s]{1,8})?$")
    if (
        measured.sum() <= FEW_ROWS
        or measured.mean() < 0.9
        or names_a_key(text.name)
        or names_a_code(text.name)
    ):
        return
    if matches(text.texts, r"^[\d.]+$").all():  # codes, which have no text attached
        return
    # Seats and flats, such as 12A, have many endings; measurements have few.
    if len(pc.unique(pc.replace_substring_regex(text.texts.filter(measured), r".*\d ?", ""))) <= 3:
        ways_out = f"{setting('categorical')} or {setting('drop')}"
        raise text.error(measured, f"is a number with text attached. Remove the text, or use {ways_out}.")


def _reason_to_leave_out(text: ColumnText, counts: np.ndarray, declared: bool) -> str | None:
    distinct, rows = len(counts), counts.sum()
    if distinct == 0:
        return "constant"
    # Whatever its dtype or its name, a column that differs in every row has no level to learn.
    unique = rows >= FEW_ROWS and distinct >= 0.9 * rows
    most = np.inf if declared or names_a_code(text.name) else max(_LEVELS_OF_AN_ID, rows / 2)
    if unique or distinct > min(limits.MAX_CATEGORIES, most):
        return "id"
    return "id" if not declared and distinct > 1 and is_key(text.name, counts) else None
