"""What the user says about the columns."""

from dataclasses import dataclass

from elliptic_loss.cells.names import name_key
from elliptic_loss.errors import InputError

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Hints:
    """Settings that override inference. `missing` holds (column, value) pairs."""

    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    missing: tuple[tuple[str, str], ...] = ()
    decimal: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        for name in self.categorical:
            if name in self.numeric:
                raise InputError(f"Column {name!r} cannot be both --categorical and --numeric.")

    def missing_in(self, name: object) -> tuple[str, ...]:
        return tuple(str(value) for column, value in self.missing if name_key(column) == name_key(name))
