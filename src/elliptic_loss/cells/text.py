"""A column as text. Each distinct cell is held once, so that parsing costs little on long tables."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elliptic_loss.errors import InputError

TEXT = pd.StringDtype("pyarrow")
# "None" and "-" can be real categories, so they are gaps only among numbers and dates.
GAPS = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "nat", "null", "\\n"})
VALUE_GAPS = GAPS | {"none", "missing", "-", "--", "–", "—", ".", "#div/0!", "#value!", "#num!", "#ref!"}
THREE_DECIMALS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_DECIMAL = re.compile(r"(?:\+|(-))?0*(\d+)(?:[.,](\d*?)0*)?")


def category_gaps(keeps_na: bool) -> frozenset[str]:
    return GAPS - {"na"} if keeps_na else GAPS


def spell(value: Any) -> str:
    """The text of a typed cell, which reads back as the same value under either decimal mark."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating):
        text = str(value).removesuffix(".0")
        return text + "0" if re.match(THREE_DECIMALS, text) else text
    return str(value)


def canonical(text: str) -> str:
    """The form in which spellings of one category are equal.

    >>> [canonical(text) for text in (" New  York", "1.0", "1,50", "TRUE.")]
    ['new york', '1', '1.5', 'true']
    """
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    text = text.removesuffix(".") or text
    if number := _DECIMAL.fullmatch(text):
        sign, whole, fraction = number.groups("")
        text = f"{sign}{whole}.{fraction}".rstrip(".")
    return "0" if text == "-0" else text


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def place(index: pd.Index, position: int) -> str:
    return f"{'line' if index.name == 'line' else 'row'} {index[position]}"


@dataclass(frozen=True)
class ColumnText:
    """The distinct `texts` of a column, and in `codes` which of them each row holds (-1 for none)."""

    name: str
    index: pd.Index
    texts: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, column: pd.Series, missing: Collection[str] = ()) -> Self:
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            column = column.map(spell, na_action="ignore")
        codes, distinct = pd.factorize(column)
        texts = distinct.array if distinct.dtype == TEXT else [spell(value) for value in distinct.to_numpy()]
        trimmed = pc.utf8_trim_whitespace(pa.array(texts, pa.large_string()))
        if isinstance(trimmed, pa.ChunkedArray):
            trimmed = trimmed.combine_chunks()
        cells = cls("target" if column.name is None else str(column.name), column.index, trimmed, codes)
        if not missing:
            return cells
        named = {canonical(value) for value in missing}
        return cells.keep(np.array([key not in named for key in cells.canonical()], dtype=bool))

    def keep(self, kept: np.ndarray) -> Self:
        """Turn the texts that are not `kept` into missing cells."""
        if kept.all():
            return self
        codes = self.spread(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        return replace(self, texts=self.texts.filter(kept), codes=codes)

    def without(self, gaps: Collection[str]) -> Self:
        found = pc.is_in(pc.ascii_lower(self.texts), pa.array(list(gaps), pa.large_string()))
        return self.keep(~found.to_numpy(zero_copy_only=False))

    def as_categories(self, keeps_na: bool) -> Self:
        return self.without(category_gaps(keeps_na))

    def has_code_na(self) -> bool:
        """Whether NA stands among two-letter codes, as North America and Namibia do."""
        if not pc.any(pc.equal(self.texts, "NA")).as_py():
            return False
        codes = self.as_categories(keeps_na=True).texts
        return len(codes) > 1 and bool(matches(codes, "^[A-Z]{2}$").all())

    def canonical(self) -> list[str]:
        return [canonical(text) for text in self.texts.to_pylist()]

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]

    def spread(self, per_text: Any, gap: Any) -> np.ndarray:
        """From one value per text to one per row."""
        return np.append(per_text, gap)[self.codes]

    def error(self, faulty: np.ndarray, problem: str) -> InputError:
        """An error that cites the first row holding one of the `faulty` texts."""
        row = int(self.spread(faulty, False).argmax())
        text = self.texts[self.codes[row]].as_py()
        return InputError(f"Column {self.name!r}, {place(self.index, row)}: {text[:60]!r} {problem}")
