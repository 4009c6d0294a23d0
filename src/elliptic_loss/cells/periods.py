"""Dates in forms that have to be spelt out first: 20240325, quarters, weeks and spans."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elliptic_loss.cells.text import ColumnText, matches

# What a run of digits means: 20240325 (perhaps with a time), 25032024 or 03252024, 202403, or 2024.
Digits = Literal["", "year-first", "year-last", "month", "year"]

_YEAR, _MONTH, _DAY = r"((?:1[89]|2[01])\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_YEAR_FIRST = rf"^{_YEAR}{_MONTH}{_DAY}"
_HOUR, _ZONE = r"([01]\d|2[0-3]):?([0-5]\d)", r"(Z|[+-]\d\d:?\d\d)?"
_DIGITS: dict[Digits, list[tuple[str, str]]] = {
    "year-first": [
        (rf"{_YEAR_FIRST}$", r"\1-\2-\3"),
        (rf"{_YEAR_FIRST}[T _]?{_HOUR}{_ZONE}$", r"\1-\2-\3 \4:\5\6"),
        (rf"{_YEAR_FIRST}[T _]?{_HOUR}:?([0-5]\d){_ZONE}$", r"\1-\2-\3 \4:\5:\6\7"),
    ],
    "year-last": [
        (rf"^(0?[1-9]|1[0-2]){_DAY}{_YEAR}$", r"\1/\2/\3"),
        (rf"^(1[3-9]|2\d|3[01]){_MONTH}{_YEAR}$", r"\1/\2/\3"),
    ],
    "month": [(rf"^{_YEAR}{_MONTH}$", r"\1-\2-01")],
    "year": [(r"^([12]\d{3})$", r"\1-01-01")],
}
_PERIODS = [
    *((rf"(?i)^([12]\d{{3}})[ /-]?Q{q + 1}$", rf"\1-{3 * q + 1:02}-01") for q in range(4)),
    *((rf"(?i)^Q{q + 1}[ /-]?([12]\d{{3}})$", rf"\1-{3 * q + 1:02}-01") for q in range(4)),
    (rf"^{_YEAR}[M/]{_MONTH}$", r"\1-\2-01"),
    (rf"^(0?[1-9]|1[0-2])/{_YEAR}$", r"\2-\1-01"),
    (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"),
]
_WEEK = r"^([12]\d{3})-?W(0[1-9]|[1-4]\d|5[0-3])$"
_ANY_PERIOD = "|".join(f"(?:{pattern})" for pattern in (*(pattern for pattern, _ in _PERIODS), _WEEK))
# So many distinct numbers are not all dates by chance.
_ENOUGH: dict[Digits, int] = {"year-first": 4, "year-last": 10, "month": 13}
_SAMPLE = 2000


def spelt_out(cells: ColumnText, digits: Digits) -> ColumnText:
    """Write periods as their first day, and runs of digits as dates. Other texts stay as they are."""
    texts, rules = cells.texts, _DIGITS.get(digits, [])
    if rules:  # A column with gaps is often exported as 20240325.0.
        texts = pc.replace_substring_regex(texts, r"^(\d+)\.0$", r"\1")
    for pattern, full in rules + (_PERIODS if matches(texts, _ANY_PERIOD).any() else []):
        texts = pc.replace_substring_regex(texts, pattern, full)
    if (weeks := matches(texts, _WEEK)).any():
        named = pc.replace_substring_regex(texts.filter(weeks), _WEEK, r"\1 \2 1").to_pylist()
        mondays = pd.to_datetime(named, format="%G %V %u", errors="coerce").strftime("%Y-%m-%d")
        texts = pc.replace_with_mask(texts, weeks, pa.array(mondays.fillna("no such week"), texts.type))
    return replace(cells, texts=texts)


def may_be_dates(values: np.ndarray) -> bool:
    """A quick test that spares most columns of whole numbers `digits_of`."""
    values = values[values > 0][:_SAMPLE]
    years = np.stack([values % 1e4, *(values // 10**digits for digits in (2, 4, 8, 10))])
    return bool(2 * ((values > 1e5) & (years >= 1800) & (years < 2200)).any(axis=0).sum() > len(values))


def digits_of(cells: ColumnText, named_as_date: bool) -> Digits:
    """Return the form in which the column's runs of digits are dates, if they are."""
    texts, counts = pc.replace_substring_regex(cells.texts[:_SAMPLE], r"\.0$", ""), cells.counts()[:_SAMPLE]
    if not matches(texts, r"^\d{6}").any():
        return ""
    for digits, enough in _ENOUGH.items():
        fit = matches(texts, "|".join(pattern for pattern, _ in _DIGITS[digits]))
        # A few others, such as 0 or 99999999, are to be named as gaps, and do not make it a quantity.
        mostly = (~fit).sum() <= max(named_as_date, len(fit) // 10) and 2 * counts[fit].sum() > counts.sum()
        if mostly and fit.sum() >= (1 if named_as_date else enough):
            return digits
    return ""
