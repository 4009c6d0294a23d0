"""The graph's form of `Spelling.level`. ONNX cannot replace parts of a text, so it works on characters."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from elliptic_loss.arrays import on_rows
from elliptic_loss.exporting.steps import mapped
from elliptic_loss.exporting.strings import (
    CHARACTER,
    by_distinct,
    in_lower_case,
    joined,
    matching,
    tokens,
    trimmed,
)
from elliptic_loss.exporting.tracing import Traced

Case = Callable[[str], str]
# A letter with the accents that Unicode joins to it, or a Korean syllable in its parts.
_LETTER = "(?s).[\u0300-\u036f\u3099\u309a\uff9e\uff9f\u1161-\u1175\u11a8-\u11c2]*"
_LAST_LETTER = 0x2FA1D
_TIDY = r"([!-~]+( [!-~]+)*)?"
_ODD_ENDS = r".*\.|[+-]?\d+[.,]\d*|[+-]?0\d+|\+\d+|-0"


class Tidied(Traced):
    """Texts that are normalised, in lower case and with single spaces already."""


def levels_of(texts: Any, match: str) -> Any:
    """Return the level of each text. Most need no more than lower case."""
    if match == "exact":
        return trimmed(texts)
    case, numbers = (str.casefold, _without_idle_zeros) if match == "loose" else (str, _without_zero_fraction)
    plain = matching(texts, _TIDY) & ~matching(texts, _ODD_ENDS)

    def level(texts: Any) -> Any:
        letters = tokens((whole := _normalised(texts, case)) + " ", CHARACTER)
        left = (solid := letters != " ").cumsum(1, reverse=True)
        kept = _single_spaced(solid) & ~((letters == ".") & (left == 1) & (solid.cumsum(1) > 1))
        return joined(np.where(kept, numbers(whole, letters), ""))

    return _unless_plain(texts, plain, case, level)


def for_ngrams(texts: Any) -> Any:
    """Return the texts as n-grams are taken of them, which is `Tidied`."""
    if isinstance(texts, Tidied):
        return texts

    def tidied(texts: Any) -> Any:
        letters = tokens(_normalised(texts, str.lower) + " ", CHARACTER)
        return joined(np.where(_single_spaced(letters != " "), letters, ""))

    return _unless_plain(texts, matching(texts, _TIDY), str.lower, tidied)


def _unless_plain(texts: Any, plain: Any, case: Case, compute: Callable[[Any], Any]) -> Any:
    quick = texts if case is str else in_lower_case(np.where(plain, texts, ""))
    return on_rows(
        ~plain, texts, compute=lambda own: by_distinct(np.where(plain, "", own), compute), otherwise=quick
    )


def _normalised(texts: Any, case: Case) -> Any:
    changes = _changes(case)
    # The second pass is for capitals under an accent that Unicode does not join to them.
    capitals = {letter: case(letter) for letter in changes if len(letter) == 1 and case(letter) != letter}
    for pattern, table in (_LETTER, changes), (CHARACTER, capitals):
        if table:
            changed = mapped(letters := tokens(texts + " ", pattern), table, "")
            texts = joined(np.where(changed == "", letters, changed))
    return texts


@cache
def _changes(case: Case) -> dict[str, str]:
    """Return what NFKC and the `case` make of each letter that they change, whole or in its parts."""
    whole = [chr(code) for code in range(1, _LAST_LETTER + 1) if not 0xD800 <= code < 0xE000]
    parted = [parts for letter in whole if len(parts := unicodedata.normalize("NFD", letter)) > 1]
    voiced = [chr(kana) + mark for kana in range(0xFF66, 0xFF9E) for mark in "\uff9e\uff9f"]
    changes = {
        letter: re.sub(r"\s", " ", case(unicodedata.normalize("NFKC", letter)))
        for letter in (*whole, *parted, *voiced)
    }
    return {letter: changed for letter, changed in changes.items() if changed != letter}


def _next(marks: Any) -> Any:
    return np.concatenate([marks[:, 1:], np.zeros_like(marks[:, :1])], axis=1)


def _single_spaced(solid: Any) -> Any:
    return solid | (_next(solid) & (solid.cumsum(1) > 0))


def _without_idle_zeros(whole: Any, letters: Any) -> Any:
    is_number = matching(whole, r" *[+-]?\p{Nd}+([.,]\p{Nd}*)?\.? *")[:, None]
    digit, counts = matching(letters, r"\p{Nd}"), matching(letters, "[^ 0+.,-]")
    mark = matching(letters, "[.,]")
    in_whole = digit & ((counts.cumsum(1) > 0) | ~_next(digit))
    fraction, more = mark.cumsum(1) > 0, counts.cumsum(1, reverse=True) > 0
    kept = (~fraction & in_whole) | ((fraction | (letters == "-")) & more)
    return np.where(is_number, np.where(kept, np.where(mark, ".", letters), ""), letters)


def _without_zero_fraction(whole: Any, letters: Any) -> Any:
    is_round = matching(whole, r" *-?\p{Nd}+[.,]0+\.? *")[:, None]
    return np.where(is_round & (matching(letters, "[.,]").cumsum(1) > 0), "", letters)
