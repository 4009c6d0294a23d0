"""Columns with a list or an array of numbers in each cell, such as an embedding."""

import re
from collections import Counter
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from elliptic_loss import limits
from elliptic_loss.cells.text import GAPS, place
from elliptic_loss.data.sampling import at_most
from elliptic_loss.errors import InputError, setting
from elliptic_loss.features.base import VECTORS, Column, Encoder, RawColumn, Workspace
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.features.scaling import VectorScaling

# A list as a text file has it, from Python, JSON or NumPy.
_WRITTEN = re.compile(r"\[\s*((?:[-+.\d]|[Nn]a[Nn])[^\[\]]*)?\]")
_CUT_SHORT = re.compile(r"\[[-+.\de\s]+ \.\.\. [-+.\de\s]+\]")
_SAMPLE_ROWS, _MOST_ODD = 200, 0.1


class ScaledVector(Encoder, tag="vector"):
    """An encoder that scales a vector as one block. A gap becomes the mean."""

    section = VECTORS

    scaling: VectorScaling

    @property
    def width(self) -> int:
        return self.scaling.width

    def encode(self, rows: CodedRows, workspace: Workspace) -> np.ndarray:
        return scaled_vectors(rows.contents[self.column], self.scaling)


@singledispatch
def scaled_vectors(cells: pd.Series, scaling: VectorScaling) -> np.ndarray:
    block = np.zeros((len(cells), scaling.width), np.float32)
    if (present := cells.notna().to_numpy()).any():
        block[present] = scaling(_stacked(cells[present]))
    return block


class VectorColumn(Column, tag="vector"):
    """A column of vectors of one `length`. Each is typed as its float32 bytes, which pandas can compare."""

    encoders = (ScaledVector,)

    length: int = 0

    @classmethod
    def infer(cls, raw: RawColumn) -> Column | None:
        """Lists of many lengths are no vectors, and nor are a few that repeat, as ranges do."""
        if raw.cells.dtype.kind != "O":
            return None
        cells = raw.cells.dropna()
        sample = [
            cell for cell in cells.iloc[at_most(np.arange(len(cells)), _SAMPLE_ROWS)] if not _is_blank(cell)
        ]
        if sample and all(isinstance(cell, str) and _CUT_SHORT.fullmatch(cell) for cell in sample):
            raise InputError(
                f"The vectors in column {raw.name!r} were cut short with '...' when written as text. "
                f"Save the table as Parquet, or use {setting('drop')}."
            )
        vectors = [vector for vector in map(_numbers, sample) if vector is not None]
        if len(vectors) < (1 - _MOST_ODD) * len(sample) or not vectors:
            return None
        length, count = Counter(map(len, vectors)).most_common(1)[0]
        repeated = isinstance(sample[0], str) and length <= 2 and 2 * len(set(map(str, sample))) < len(sample)
        if count < (1 - _MOST_ODD) * len(vectors) or repeated or length < 2:
            return None
        return cls(raw.name, raw.missing, length)

    def read(self, raw: RawColumn) -> Any:
        if (numbers := len(raw.cells) * self.length) > limits.MAX_CELLS:
            raise InputError(
                f"Column {raw.name!r} has {numbers:,} numbers; the limit is {limits.MAX_CELLS:,}."
            )
        typed = np.full(len(raw.cells), None, object)
        for row, cell in enumerate(raw.cells):
            if _is_blank(cell) or (isinstance(cell, str) and cell in raw.missing):
                continue
            if (vector := _numbers(cell)) is None or len(vector) != self.length or np.isinf(vector).any():
                raise InputError(
                    f"Column {raw.name!r}, {place(raw.cells.index, row)}: {str(cell)[:40]!r} is not a list "
                    f"of {self.length:,} finite numbers. Mend it, or use {setting('drop')}."
                )
            typed[row] = None if np.isnan(vector).all() else vector.tobytes()
        return typed

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        stacks = {name: _stacked(cells.dropna()) for name, cells in typed.items() if cells.notna().any()}
        return [
            ScaledVector(name, VectorScaling.fit_as_block(vectors, workspace.vector_spread))
            for name, vectors in stacks.items()
        ]


def _stacked(cells: pd.Series) -> np.ndarray:
    return np.frombuffer(b"".join(cells), np.float32).reshape(len(cells), -1)


def _is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return len(cell) < 20 and cell.strip().lower() in GAPS | {"[]", "none"}
    return len(cell) == 0 if isinstance(cell, list | tuple) or np.ndim(cell) else bool(pd.isna(cell))


def _numbers(cell: Any) -> np.ndarray | None:
    if isinstance(cell, str):
        if not (match := _WRITTEN.fullmatch(cell.strip())):
            return None
        cell = (match[1] or "").replace(",", " ").split()
    elif not (isinstance(cell, list | tuple) or np.ndim(cell)) or isinstance(cell[0], str):
        return None
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(cell, np.float32)
    except (TypeError, ValueError):
        return None
    return vector if vector.ndim == 1 else None
