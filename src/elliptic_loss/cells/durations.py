"""Durations as people and programs write them, in seconds."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa

from elliptic_loss.cells.text import matches

# 25:10 may be hours or minutes. That matters only beside another form, so a column records which it had.
DurationForms = Literal["", "full", "pairs", "both"]

_AMOUNT = r"\d+(?:[.,]\d+)?"
_SECONDS = r"[0-5]\d(?:[.,]\d+)?"
_PAIR = rf"^(-?)(\d+):({_SECONDS})$"
_CLOCK = rf"(?i)^(-?)(?:(\d+) days?,? \+?)?(?:(\d+):([0-5]\d):({_SECONDS}))$"
_ISO = rf"^(-?)P(?:({_AMOUNT})D)?(?:T(?:({_AMOUNT})H)?(?:({_AMOUNT})M)?(?:({_AMOUNT})S)?)?$"
_UNITS = ("d|days?", "h|hrs?|hours?", "m|mins?|minutes?", "s|secs?|seconds?")
_SPELT = "(?i)^(-?)" + "".join(rf"(?:({_AMOUNT}) ?(?:{unit}),? ?)?" for unit in _UNITS) + "$"
# Alone, 5m may be metres, 3d a code and 1.500 h fifteen hundred hours.
_SURELY_SPELT = r"(?i)[a-z],? ?\d"
# 1,200h may be fifty days. Only seconds are often given to three decimals.
_MAYBE_GROUPED = r"(?i)^-?[1-9]\d{0,2}(,\d{3} ?s|[.,]\d{3} ?[dhm])"
_TIME_OF_DAY = r"^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?$"
_SECONDS_IN = np.array([86400, 3600, 60, 1])


def duration_forms(texts: pa.Array, counts: np.ndarray) -> DurationForms:
    """Return the forms in a column that mostly holds durations, not all of which could be times of day."""
    if not matches(texts, r"^-?(\d|PT?\d)").any():  # Far cheaper than the patterns, on a wide table.
        return ""
    pairs, full = matches(texts, _PAIR), _are_full(texts)
    if 2 * counts[pairs | full].sum() <= counts.sum():
        return ""
    found = texts.filter(pairs | full)
    unsure = matches(found, _SPELT) & ~matches(found, _SURELY_SPELT)
    # Scores and ratios, such as 3:1 and 16:10, are written in the same way.
    if (matches(found, _TIME_OF_DAY) | unsure).all() or matches(texts, r"^\d+:(\d|[6-9]\d|\d{3,})$").any():
        return ""
    return "full" if not pairs.any() else "both" if full.any() else "pairs"


def seconds_of(texts: pa.Array, forms: DurationForms) -> np.ndarray:
    """Read the texts that are in these forms, with NaN for the others. A pair is minutes and seconds."""
    readable = matches(texts, _PAIR) & (forms != "full") | _are_full(texts) & (forms != "pairs")
    seconds = np.full(len(texts), np.nan)
    seconds[readable] = list(map(_seconds, texts.filter(readable).to_pylist()))
    return seconds


def _are_full(texts: pa.Array) -> np.ndarray:
    spelt = matches(texts, _SPELT) & ~matches(texts, _MAYBE_GROUPED)
    return (matches(texts, _CLOCK) | matches(texts, _ISO) | spelt) & matches(texts, r"\d")


_PATTERNS = [re.compile(pattern) for pattern in (_CLOCK, _PAIR, _ISO, _SPELT)]


def _seconds(text: str) -> float:
    found = next(filter(None, (pattern.match(text) for pattern in _PATTERNS)))
    sign, *parts = found.groups("")
    terms = np.array([float(part.replace(",", ".") or 0) for part in parts]) * _SECONDS_IN[-len(parts) :]
    if sign and found.re is _PATTERNS[0] and parts[0]:
        # Python and pandas write an hour ago as -1 days +23:00:00.
        return float(terms[1:].sum() - terms[0])
    return float(-terms.sum() if sign else terms.sum())
