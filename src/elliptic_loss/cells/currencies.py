"""Amounts whose currency is written in letters, such as USD 8000 and 12,50 kr."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elliptic_loss.cells.text import matches

_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|TRY|ILS|AED|SAR|QAR|"
    "KWD|EGP|MAD|ZAR|NGN|KES|GHS|INR|PKR|BDT|LKR|IDR|MYR|SGD|HKD|TWD|KRW|THB|VND|PHP|BRL|MXN|ARS|CLP|COP|PEN"
)
_NAME = rf"(?i:{_CODES})|[A-Z]{{1,2}}\$|(?:[Kk]r|Rs|Rp|Fr)\.?|zł|Kč|руб\.?"
_GAP = r"[\s\pZ]*"
_BEFORE = rf"^([-+(]?)({_NAME}){_GAP}([-+−(]?\p{{Sc}}?[\d.,][\d.,\pZ'’]*[-)]?)$"
_AFTER = rf"^([-+−(]?\p{{Sc}}?[\d.,][\d.,\pZ'’]*?){_GAP}({_NAME})(\)?)$"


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
