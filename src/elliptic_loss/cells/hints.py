"""What the user says about the columns."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, get_args

from elliptic_loss.cells.names import name_key
from elliptic_loss.errors import InputError, check_choice, setting

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS = get_args(DateOrder)


@dataclass(frozen=True)
class Hints:
    """The settings that override inference, in one form. `missing` holds (column, value) pairs."""

    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    missing: tuple[tuple[str, str], ...] = ()
    decimal: Any = None
    date_order: Any = None
    time: str | None = None
    text: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, *get_args(DecimalMark)):
            raise InputError(f"{setting('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.date_order is not None:
            check_choice("date_order", self.date_order, DATE_ORDERS)
        for one, other in combinations(("categorical", "numeric", "text"), 2):
            if both := [name for name in getattr(self, one) if name in getattr(self, other)]:
                raise InputError(
                    f"Column {both[0]!r} cannot be given to both {setting(one)} and {setting(other)}."
                )

    def missing_in(self, name: object) -> tuple[str, ...]:
        return tuple(str(value) for column, value in self.missing if name_key(column) == name_key(name))
