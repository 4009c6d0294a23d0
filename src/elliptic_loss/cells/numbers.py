"""Numbers as people write them: decimal commas, grouped thousands, currency and percent signs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elliptic_loss.cells.durations import DurationForms, duration_forms, seconds_of
from elliptic_loss.cells.hints import DecimalMark
from elliptic_loss.cells.text import TEXT, THREE_DECIMALS, VALUE_GAPS, ColumnText, canonical, matches, place
from elliptic_loss.cells.truths import TRUTH
from elliptic_loss.errors import InputError, setting
from elliptic_loss.stored import Record

_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|TRY|ILS|AED|SAR|QAR|"
    "KWD|EGP|MAD|ZAR|NGN|KES|GHS|INR|PKR|BDT|LKR|IDR|MYR|SGD|HKD|TWD|KRW|THB|VND|PHP|BRL|MXN|ARS|CLP|COP|PEN"
)
_NAME = rf"(?i:{_CODES})|[A-Z]{{1,2}}\$|(?:[Kk]r|Rs|Rp|Fr)\.?|zł|Kč|руб\.?"
_GAP = r"[\s\pZ]*"
_BEFORE = rf"^([-+(]?)({_NAME}){_GAP}([-+−(]?\p{{Sc}}?[\d.,][\d.,\pZ'’]*[-)]?)$"
_AFTER = rf"^([-+−(]?\p{{Sc}}?[\d.,][\d.,\pZ'’]*?){_GAP}({_NAME})(\)?)$"
_TIDYING = (
    (r"^'|^\p{Sc}\s*|[\s\pZ]*[\p{Sc}%]$", ""),
    (r"^[−–]", "-"),
    (r"^([-+(])\p{Sc}\s*", r"\1"),
    (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
    (r"^\+", ""),
)
_SPACES = r"\pZ'’"
_TOO_MANY_FOR_CHANCE = 10

# Gives the decimal mark of the other columns; called only when needed, as it parses them all.
TableMark = Callable[[], DecimalMark | None]


def split_currency(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the texts without their currencies, and each one's currency or ""."""
    currencies = np.full(len(texts), "", dtype=object)
    # The names alone are far cheaper than the patterns, on a wide table.
    for pattern in (_BEFORE, _AFTER) if matches(texts, _NAME).any() else ():
        if (found := matches(texts, pattern)).any():
            names = pc.replace_substring_regex(texts.filter(found), pattern, r"\2")
            currencies[found] = pc.utf8_rtrim(pc.utf8_upper(names), ".").to_pylist()
            texts = pc.replace_substring_regex(texts, pattern, r"\1\3")
    return texts, currencies


class Notation(Record):
    """How a column wrote its numbers: `marks` are those seen in it, whether decimal or grouping.

    A `binary` column held only 0 and 1, for which a later file may write False and True, or no and yes.
    """

    decimal: DecimalMark = "."
    marks: str = ""
    percent: bool = False
    currency: str = ""
    durations: DurationForms = ""
    binary: bool = False


def _have(texts: pa.Array, mark: str) -> np.ndarray:
    return pc.match_substring(texts, mark).to_numpy(zero_copy_only=False)


def _floats(texts: pa.Array) -> np.ndarray:
    return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)


def _parse(texts: pa.Array, decimal: str, group: str) -> np.ndarray:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
    valid = matches(texts, rf"(?i)^-?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$")
    digits = pc.replace_substring_regex(texts.filter(valid), f"[{group}{_SPACES}]", "")
    values = np.full(len(texts), np.nan)
    values[valid] = _floats(pc.replace_substring(digits, decimal, "."))
    return values


@dataclass(frozen=True)
class Numbers:
    """Each distinct text of a column, read under both decimal marks; NaN where it is no number."""

    cells: ColumnText
    point: np.ndarray
    comma: np.ndarray
    currency: str = ""
    durations: DurationForms = ""

    @classmethod
    def of(cls, cells: ColumnText) -> Self:
        cells = cells.without(VALUE_GAPS)
        texts = cells.texts
        try:
            point = _floats(texts)
        except pa.ArrowInvalid:
            if matches(texts, r"[^\d.,eE-]|-$").any():
                for pattern, tidy in _TIDYING:
                    texts = pc.replace_substring_regex(texts, pattern, tidy)
            return cls(cells, _parse(texts, ".", ","), _parse(texts, ",", "."))
        comma = np.where(_have(texts, "."), np.nan, point)
        # A cheap test first spares most texts the regular expression.
        grouped = _have(pc.binary_slice(texts.view(pa.large_binary()), -4, -3), ".")
        grouped[grouped] = matches(texts.filter(grouped), THREE_DECIMALS)
        comma[grouped] = np.round(1000 * point[grouped])
        return cls(cells, point, comma)

    @classmethod
    def written(cls, cells: ColumnText, fitted: Notation | None = None) -> Self:
        """Also read currencies, durations and truths: those of the `fitted` notation, or any that prevail."""
        plain = cls.of(cells)
        cells, valid = plain.cells, plain.valid
        if valid.all():
            return plain
        if fitted and fitted.binary:
            return plain.filled(np.array([TRUTH.get(key, np.nan) for key in cells.canonical()]))
        if forms := fitted.durations if fitted else duration_forms(cells.texts, cells.counts()):
            # At fit, a bare 5 among durations has no unit. Later it is seconds, as the column is.
            bare = plain if fitted else cls(cells, *np.where(plain.point == 0, [[0], [0]], np.nan))
            return replace(bare.filled(seconds_of(cells.texts, forms)), durations=forms)
        if fitted and not fitted.currency:
            return plain
        amounts, currencies = split_currency(cells.texts)
        if not (named := currencies != "").any():
            return plain
        currency = fitted.currency if fitted else currencies[np.argmax(cells.counts() * named)]
        numbers = replace(cls.of(replace(cells, texts=amounts)), currency=currency)
        if len(numbers.point) != len(valid) or not (fitted or numbers.prevail()):
            return plain
        if (other := named & (currencies != currency)).any():
            raise cells.error(
                other,
                f"is not in {currency}, as the {'training' if fitted else 'other'} values are. Convert them "
                f"to one currency or, if they are codes, use {setting('categorical')}.",
            )
        return numbers

    def filled(self, values: np.ndarray) -> Self:
        """Take these values for the texts that are no numbers."""
        point, comma = (np.where(self.valid, own, values) for own in (self.point, self.comma))
        return replace(self, point=point, comma=comma)

    @property
    def valid(self) -> np.ndarray:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    def prevail(self) -> bool:
        """Whether this is a column of numbers, perhaps with some text astray."""
        valid, counts = self.valid, self.cells.counts()
        if not valid.any():
            return False
        return bool(2 * counts[valid].sum() >= counts.sum() or valid.sum() > max(2, (~valid).sum()))

    def shown_mark(self) -> DecimalMark | None:
        """The decimal mark under which more of the texts are numbers."""
        lead = int(np.isnan(self.comma).sum() - np.isnan(self.point).sum())
        return None if lead == 0 else "." if lead > 0 else ","

    def read(
        self, decimal: DecimalMark | None, fitted: Notation | None, table_mark: TableMark
    ) -> tuple[np.ndarray, Notation]:
        """One number per row, NaN for gaps and text, and the notation that they were in."""
        cells, valid = self.cells, self.valid
        decimal = decimal or self._settle_mark(fitted, table_mark)
        values = self.point if decimal == "." else self.comma
        if (other := valid & np.isnan(values)).any():
            raise cells.error(
                other,
                f"is no number with {decimal!r} as the decimal mark. Mend it, or see {setting('decimal')}.",
            )
        percent = pc.ends_with(cells.texts, "%").to_numpy(zero_copy_only=False) & valid
        in_percent = bool(percent.any()) if fitted is None else fitted.percent
        if (odd := valid & (percent != in_percent) & (values != 0)).any():
            others = "other values" if fitted is None else "training values"
            raise cells.error(odd, f"and the {others} differ in having a % sign. Write them all alike.")
        marks = "".join(mark for mark in ".," if (_have(cells.texts, mark) & valid).any())
        rows = cells.spread(values / 100 if in_percent else values, np.nan)
        notation = Notation(decimal, marks, in_percent, self.currency, self.durations, _is_binary(rows))
        return finite(rows, cells.name, cells.index), notation

    def _settle_mark(self, fitted: Notation | None, table_mark: TableMark) -> DecimalMark:
        torn = (self.point != self.comma) & ~np.isnan(self.point) & ~np.isnan(self.comma)
        if not torn.any():
            return self.shown_mark() or "."
        shown = self.shown_mark() or table_mark()
        written = "," if matches(self.cells.texts.filter(torn), ",").any() else "."
        if fitted and written in fitted.marks:
            # Other rows may put the training reading in doubt, but never change it.
            if shown in (None, fitted.decimal):
                return fitted.decimal
        elif shown:
            return shown
        elif written == "." and not (torn.sum() >= _TOO_MANY_FOR_CHANCE and not torn.all()):
            # Always three decimals, but none at all below 1000, would be the look of grouped thousands.
            return "."
        raise self.cells.error(
            torn,
            f"may have {written!r} as its decimal mark or between thousands. "
            f"Give {setting('decimal')} '.' or ','.",
        )

    def refuse_strays(self, advice: str) -> None:
        if not self.valid.all():
            like = "written as the column's durations are" if self.durations else "a number"
            where = "" if self.durations else ", in a column of numbers"
            raise self.cells.error(~self.valid, f"is not {like}{where}. {advice}")


def _is_binary(values: np.ndarray) -> bool:
    return not ((values != 0) & (np.abs(values - 1) > 0)).any()


def typed_notation(column: pd.Series, values: np.ndarray) -> Notation:
    """How a later file may write, as text, the `values` of a typed column."""
    is_duration = column.infer_objects().dtype.kind == "m"
    return Notation(durations="full") if is_duration else Notation(binary=_is_binary(values))


def read_numbers(
    column: pd.Series,
    missing: tuple[str, ...] = (),
    decimal: DecimalMark | None = None,
    fitted: Notation | None = None,
    table_mark: TableMark = lambda: None,
    text_is_missing: bool = False,
) -> np.ndarray:
    """Read a column that is known to hold numbers, typed or as text, with NaN for its gaps."""
    # Pairs such as 25:10 never showed their unit, so typed durations are refused beside them, as text.
    unitless = fitted and fitted.durations == "pairs" and column.dtype.kind == "m"
    if not unitless and (values := typed_numbers(column, with_plain_marks(missing, fitted))) is not None:
        return values
    numbers = Numbers.written(ColumnText.of(column.astype(object) if unitless else column, missing), fitted)
    if not text_is_missing:
        numbers.refuse_strays(f"Mend it, or name it as a gap with {setting('missing')}.")
    return numbers.read(decimal, fitted, table_mark)[0]


def finite(values: np.ndarray, name: object, index: pd.Index) -> np.ndarray:
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise InputError(
            f"Column {str(name)!r}, {place(index, row)}: the value is infinity. Replace it or, in a "
            f"column of inputs, name {str(values[row])!r} as a gap with {setting('missing')}."
        )
    return values


def typed_numbers(column: pd.Series, missing: tuple[str, ...] = ()) -> np.ndarray | None:
    """The values of a column whose dtype is numeric (durations in seconds), or else None."""
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported: column {column.name!r} holds complex numbers.")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind not in "biuf":
        return None
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if missing:
        values = np.where(marked_numbers(values, missing, column.dtype == np.float32), np.nan, values)
    return finite(values, column.name, column.index)


def with_plain_marks(missing: tuple[str, ...], fitted: Notation | None) -> tuple[str, ...]:
    """Add the number that each mark for gaps is in a `fitted` notation, as −0.99 is for -99%."""
    if fitted is None or not (fitted.marks or fitted.percent or fitted.currency or fitted.durations):
        return missing
    plain: list[float] = []
    for mark in missing:
        with suppress(InputError):
            plain += read_numbers(pd.Series([mark], dtype=TEXT), (), fitted.decimal, fitted).tolist()
    return (*missing, *(repr(number) for number in plain if not np.isnan(number)))


def marked_numbers(values: np.ndarray, missing: tuple[str, ...], single: bool | None = None) -> np.ndarray:
    """Tell which values are marks for gaps. A column in `single` precision holds -999.9 only to that.

    Where the precision is not known, only whole marks have to be met exactly.
    """
    named = pd.to_numeric([canonical(value) for value in missing], errors="coerce").astype(np.float64)
    sizes = abs(np.nan_to_num(named, posinf=0, neginf=0))
    reach = 1e-7 * sizes * ((sizes % 1 > 0) | (sizes > 2**53) if single is None else single)
    return ((values[:, None] >= named - reach) & (values[:, None] <= named + reach)).any(1)


def table_mark(frame: pd.DataFrame | None) -> DecimalMark | None:
    """The decimal mark that a table's columns of numbers show, if they agree."""
    if frame is None:
        return None
    texts = (column for _, column in frame.items() if column.dtype.kind in "OU")
    columns = (Numbers.of(ColumnText.of(column)) for column in texts)
    shown = {numbers.shown_mark() for numbers in columns if numbers.valid.all()} - {None}
    return shown.pop() if len(shown) == 1 else None
