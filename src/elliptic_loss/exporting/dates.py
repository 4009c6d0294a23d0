"""The graph's form of `DateColumn.read`: from written dates to days since 1970."""

from typing import Any

import numpy as np

from elliptic_loss.cells.dates import CENTURY_PIVOT, CLOCK, NEEDS_ORDER, PLAIN_DATE, in_window
from elliptic_loss.exporting.steps import mapped, unless
from elliptic_loss.exporting.strings import in_lower_case, matching, tokens, trimmed
from elliptic_loss.features.date import DateColumn

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SHORT_DIGITS = {"month": r"[12]\d{5}", "year": r"[12]\d{3}"}
_QUARTER, _MONTH_FIRST = r"(?i)[12]\d{3}[ /-]?q[1-4]", r"\d\d?/[12]\d{3}"
_MONTH_WORD = (
    r"(?i).*(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|(nov|dec)(ember)?)[^a-z].*"
)
_TIME = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_OFFSET = r"[+-]\d\d(:?\d\d)?"
_ZONE = f" ?(z|utc|gmt|{_OFFSET})"


def days_in(texts: Any, gaps: Any, column: DateColumn) -> Any:
    """Return the days, and NaN in the `gaps`. A text that is no date, or not plainly one, stops the run."""
    texts = trimmed(np.where(gaps, "1970-01-01", texts))
    forms = [PLAIN_DATE, CLOCK, _QUARTER, _MONTH_FIRST, *[NEEDS_ORDER] * bool(column.date_order)]
    if column.digits != "year-last":
        forms += [rf"{run}(\.0)?" for run in (r"[12]\d{7}", _SHORT_DIGITS.get(column.digits)) if run]
    timed = f"([^:]*[t ])?{_TIME}( ?[ap]m)?"
    ending = {"all": timed + _ZONE, "times": f"[^:]*|{timed}{_ZONE}", "none": f"[^:]*|{timed}"}
    readable = matching(texts, "|".join(f"(?:{form})" for form in forms)) & matching(texts, "[ -~]*")
    readable &= matching(texts, "(?i)" + ending.get(column.zones or "", f"[^:]*|{timed}({_ZONE})?"))
    readable &= ~matching(texts, f"(?i).*({'|'.join(_MONTHS)}).*") | matching(texts + " ", _MONTH_WORD)
    readable &= ~matching(texts, r"(?i)([^:]*\D)?(1[3-9]|2\d):.*am.*")
    texts = np.where(readable, np.where(matching(texts, CLOCK), "1970-01-01 ", "") + texts, "1970-01-01")
    year, month, day = _calendar_day(texts := in_lower_case(texts), column)
    start, end = _month_start(year, month), _month_start(year, month + 1)
    real = readable & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    days = ((start + day - 1) * 86_400_000 + _milliseconds(texts)) / 86_400_000
    zone = "" if column.zones in ("none", None) else "+01:00"
    message = f"Column {column.name!r} holds a text that is no date like 2024-03-25 14:30:00{zone}"
    return unless(~(real | gaps), message, np.where(gaps, np.nan, days))


def _fields(texts: Any, pattern: str, count: int) -> list[Any]:
    numbers = tokens(texts, pattern, pad="0").astype(np.float64)
    return [numbers[:, place] for place in range(count)]


def _calendar_day(texts: Any, column: DateColumn) -> tuple[Any, Any, Any]:
    # A time and all that follows it is one token, which then counts as a day of 1.
    parts = tokens(texts + " 1 1", r"\d+:.*|\d+", pad="1")[:, :3]
    numbers = np.where(matching(parts, r"\d+"), parts, "1").astype(np.float64)
    first, second, third = (numbers[:, place] for place in range(3))
    year, month, day = first, second, third
    if (order := column.date_order) is not None:
        ordered = matching(texts, "(?i)" + NEEDS_ORDER)
        year, month, day = (
            np.where(ordered, numbers[:, order.index(part)], numbers[:, place])
            for place, part in enumerate("ymd")
        )
    # As 20240325, 202403 or 2024.
    run = matching(texts, r"\d+(\.0)?")
    digits = np.where(first > 1e7, first, np.where(first > 1e5, first * 100 + 1, first * 10_000 + 101))
    year, month, day = (
        np.where(run, part, otherwise)
        for part, otherwise in ((digits // 10_000, year), (digits // 100 % 100, month), (digits % 100, day))
    )
    # As 2024Q1 or 03/2024.
    month = np.where(matching(texts, _QUARTER), 3 * second - 2, month)
    year, month = (
        np.where(matching(texts, _MONTH_FIRST), *pair) for pair in ((second, year), (first, month))
    )
    # As 25 Mar 2024, March 25, 2024 or Mar 2024.
    word = tokens(texts + " dec", "|".join(_MONTHS))[:, 0]
    named, whole_month = matching(texts, f".*({'|'.join(_MONTHS)}).*"), first >= 1000
    month = np.where(named, mapped(word, {name: n for n, name in enumerate(_MONTHS, 1)}, 0), month)
    day = np.where(named, np.where(whole_month, 1, first), day)
    year = np.where(named, np.where(whole_month, first, second), year)
    last_year = 1899 + CENTURY_PIVOT + 100 if column.last_year is None else column.last_year
    return np.where(matching(texts, r"[^:]*\d{4}.*"), year, in_window(year, last_year)), month, day


def _month_start(year: Any, month: Any) -> Any:
    """Count years from March, so that a leap day comes last (Hinnant 2013)."""
    months = 12 * year + month - 3
    year, month = months // 12, months % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


def _milliseconds(texts: Any) -> Any:
    """Return the time of day in UTC."""
    hour, minute, second = _fields(tokens(texts + " 0:00", _TIME)[:, 0] + ":0", r"[\d.]+", 3)
    hour = np.where(matching(texts, ".*:.*[ap]m.*"), hour % 12 + 12 * matching(texts, ".*:.*pm.*"), hour)
    zone = tokens(np.where(matching(texts, f".*:.*{_OFFSET}"), texts, "+00"), _OFFSET + "$")[:, 0]
    hours, minutes = _fields(zone + ":00", r"\d\d", 2)
    east = np.where(matching(zone, "-.*"), -1, 1) * (60 * hours + minutes)
    return (60 * hour + minute - east) * 60_000 + np.floor(second * 1000 + 1e-6)
