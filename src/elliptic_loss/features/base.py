"""What a kind of column has to provide: a `Column` that reads it, and `Encoder`s that make its features."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from msgspec.structs import astuple

from elliptic_loss.arrays import in_blocks
from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.meanings import names_a_person
from elliptic_loss.cells.names import names_a_key, names_an_index
from elliptic_loss.cells.numbers import TableMark
from elliptic_loss.cells.text import ColumnText
from elliptic_loss.data.targets import Target
from elliptic_loss.features.coded import CodedRows
from elliptic_loss.settings import Settings
from elliptic_loss.stored import Record

if TYPE_CHECKING:
    from torch import Tensor

# The sections of the feature matrix, in their order. The network embeds the quantities.
QUANTITIES, GAPS, POINT_MASSES, INDICATORS, VECTORS, LEARNT = range(6)
# Is told the share of a task that is done.
Progress = Callable[[float], None]
_NUMBERS_IN_CACHE = 50_000
FEW_ROWS = 20  # Below this, distinct values are no sign of anything.
_ROWS_TO_LEARN_FROM = 5


@dataclass(frozen=True)
class RawColumn:
    """A column's cells as they were given, with what the user and the other columns say about them.

    `missing` holds the marks that mean a gap. `declared` is whether the user named the column's kind.
    The `target` is known only while the kind is inferred.
    """

    cells: pd.Series
    missing: tuple[str, ...]
    hints: Hints
    table_mark: TableMark
    declared: bool = False
    target: Target | None = None

    @property
    def name(self) -> str:
        return str(self.cells.name)

    @cached_property
    def text(self) -> ColumnText:
        """The distinct cells as text, without the marks in `missing`."""
        return ColumnText.of(self.cells, self.missing)

    def outcomes(self) -> Iterator[pd.Series]:
        """Yield the target's classes or each of its outputs, by which spellings can be told apart."""
        if self.target is not None:
            for _, values in pd.DataFrame(self.target.values).items():
                yield values.map("class {}".format) if self.target.reading.classes else values


@dataclass(frozen=True)
class Workspace:
    """What a slow encoder needs beside its column.

    Attributes:
        settings: Those of the fit, or of the prediction.
        cache: A folder in which to keep results for later runs.
        task: Announces a long task by its name, and may return a function to be told its progress.
        training: Whether the features are for training, which allows lower precision and several ranks.
        memory: Results that this workspace has computed already.
        vector_spread: The standard deviation that the features of a vector are to have, on average.
        has_target: Whether rare levels will be encoded through the target, and so need no indicators.
    """

    settings: Settings = field(default_factory=Settings)
    cache: Path | None = None
    task: Callable[[str], Progress | None] = lambda name: None
    training: bool = False
    memory: dict[str, np.ndarray] = field(default_factory=dict)
    vector_spread: float = 1.0
    has_target: bool = False


Encoding = Callable[[CodedRows, Workspace], np.ndarray]


def of_numbers(columns: Sequence[int], compute: Callable[[np.ndarray], np.ndarray]) -> Encoding:
    """Return the encoding that computes one feature from each of these columns of the coded numbers."""
    places, rows = np.array(columns), _NUMBERS_IN_CACHE // len(columns) + 1

    def block(numbers: np.ndarray) -> np.ndarray:
        return compute(numbers[:, places]).astype(np.float32, copy=False)

    return lambda coded, workspace: in_blocks(coded.numbers, rows=rows, compute=block)


class Encoder(Record, tag_field="encoder"):
    """A fitted transform from one typed column to `width` features. A subclass's tag is its stored name."""

    section: ClassVar[int] = INDICATORS

    column: str

    @property
    def width(self) -> int:
        return 1

    @property
    def order(self) -> tuple[int, ...]:
        """Features are sorted by this, and then by their columns' names."""
        return (self.section,)

    def encode(self, rows: CodedRows, workspace: Workspace) -> np.ndarray:
        """Return the features (rows, width). A type that has its own `together` does without this."""
        raise NotImplementedError

    @classmethod
    def together(cls, encoders: Sequence[Self], places: Mapping[str, int]) -> list[Encoding]:
        """Return functions for the features of neighbouring encoders, given their columns' `places`.

        One function for them all makes a row quick, and an exported graph small.
        """
        return [encoder.encode for encoder in encoders]

    def tensors(self) -> "dict[str, Tensor]":
        """Return the weights, if it has any, that a model file must hold beside its fields."""
        return {}

    def restore(self, tensors: "dict[str, Tensor]") -> None:
        """Take back what `tensors` returned."""

    def stored_under(self, position: int) -> str:
        """Return the prefix of its tensors in a model file. Encoders that share one store them once."""
        return f"encoder/{position}"

    def __reduce__(self) -> Any:
        """msgspec would copy and pickle the fields alone, without the weights."""
        return type(self), astuple(self), getattr(self, "__dict__", None)


class MissingIndicator(Encoder, tag="missing"):
    """An encoder that marks the rows where a column has a gap."""

    section = GAPS

    @classmethod
    def together(cls, encoders: Sequence[Self], places: Mapping[str, int]) -> list[Encoding]:
        return [of_numbers([places[encoder.column] for encoder in encoders], np.isnan)]


class Column(Record, tag_field="kind"):
    """The reading of one column. It holds no cell's contents. A subclass's tag is the kind's name."""

    # The types that `fit_encoders` may return.
    encoders: ClassVar[tuple[type[Encoder], ...]] = ()

    name: str
    missing: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @classmethod
    def infer(cls, raw: RawColumn) -> "Column | None":
        """Return the reading of a training column if it is of this kind, and else None."""
        raise NotImplementedError

    def read(self, raw: RawColumn) -> Any:
        """Return the typed values as an array of floats, moments or text, with gaps as pandas has them."""
        raise NotImplementedError

    def read_plain(self, cells: list[Any]) -> list[Any] | None:
        """Return the coded numbers or the levels of a few cells, or None to have them `read`.

        It is for cells that need no parsing, where the fixed cost of `read` would be all of the cost.
        """
        return None

    @classmethod
    def fit_encoders(cls, typed: pd.DataFrame, workspace: Workspace) -> list[Encoder]:
        """Fit encoders to all the training columns of this kind, which may share a budget of features."""
        raise NotImplementedError


class UnusedColumn(Column, tag="unused"):
    """A column that gives no features. The `reason` is "id", "constant", "dropped", or an unread kind."""

    reason: str = "dropped"

    @property
    def kind(self) -> str:
        return self.reason


def is_constant(values: np.ndarray) -> bool:
    """One value beside gaps is not constant: a tick or a blank tells rows apart."""
    return bool(pd.isna(values).all() or (values == values[0]).all())


def is_key(name: str, counts: np.ndarray) -> bool:
    """Whether this is a key of single rows, or of units too many and too small to learn from.

    `counts` has the rows of each value. A shop comes back in later data, and a patient seldom does.
    """
    distinct, rows = len(counts), counts.sum()
    if names_an_index(name):
        return distinct == rows or name.startswith("Unnamed")
    if names_a_person(name):
        return distinct >= 0.9 * rows or distinct > max(FEW_ROWS, rows / 20)
    in_small_units = 2 * counts[counts < _ROWS_TO_LEARN_FROM].sum() > rows
    return names_a_key(name) and (distinct >= 0.9 * rows or (distinct > FEW_ROWS and in_small_units))
