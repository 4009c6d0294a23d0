"""Which spellings of a category, a label or a key are one level."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import pandas as pd

from elliptic_loss.cells.evidence import told_apart
from elliptic_loss.cells.text import GAPS, ColumnText, canonical, category_gaps, matches
from elliptic_loss.errors import setting
from elliptic_loss.stored import Record

# Too short to look like words, and yet typed in either case.
_ANSWERS = frozenset({"y", "n", "t", "f", "m", "w", "no", "ok", "si", "sí", "ja"})
_SHORT_CODE = re.compile(r"[^\W\d_]{1,2}")
_VERSION = r"^\d+\.[12]?\d$"
_ESTABLISHED, _FEWEST_ROWS = 0.25, 3
_NO_TWINS = pd.DataFrame()


class Spelling(Record):
    """How texts become levels.

    Attributes:
        match: "loose" is `canonical`. "cased" also keeps letter case and zeros. "exact" keeps all.
        keeps_marks: Whether marks such as N/A are levels, so that only an empty cell is a gap.
    """

    match: Literal["loose", "cased", "exact"] = "loose"
    keeps_marks: bool = False

    def level(self, text: str) -> str:
        """Return the level of one text.

        >>> [Spelling(match).level("Type  A.") for match in ("loose", "cased", "exact")]
        ['type a', 'Type A', 'Type  A.']
        """
        if self.match == "loose":
            return canonical(text)
        if self.match == "exact":
            return text
        text = " ".join(unicodedata.normalize("NFKC", text).split())
        return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.removesuffix(".") or text)

    def levels(self, cells: ColumnText) -> list[str]:
        return [self.level(text) for text in cells.texts.to_pylist()]

    def present(self, cells: ColumnText, keeps_na: bool) -> ColumnText:
        return cells.without(self.gaps(keeps_na))

    def gaps(self, keeps_na: bool) -> frozenset[str]:
        """Return the texts that are gaps, in lower case."""
        return frozenset({""}) if self.keeps_marks else category_gaps(keeps_na)


def is_declared(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def declared_spelling(cells: ColumnText) -> Spelling:
    """Merge nothing. Where nothing would be merged, stay loose, so that a later file may spell otherwise."""
    marks = {text for text in cells.texts.to_pylist() if text and text.lower() in GAPS}
    keeps_marks = len(marks) + bool((cells.without({""}).codes < 0).any()) > 1
    texts = set(Spelling(keeps_marks=keeps_marks).present(cells, keeps_na=True).texts.to_pylist())
    return Spelling("exact" if len(set(map(canonical, texts))) < len(texts) else "loose", keeps_marks)


def feature_spelling(cells: ColumnText, targets: Iterable[pd.Series]) -> Spelling:
    """Letter case and zeros count where the target depends on them."""
    if (twins := _twins(cells)).empty:
        return Spelling()
    return Spelling("cased" if _told_apart(cells, twins, targets) else "loose")


def key_spelling(cells: ColumnText, witnesses: Iterable[pd.Series]) -> Spelling:
    """The same for labels, groups and units, where to split a level does more harm.

    So words stay merged, whatever goes with their case. Codes stay apart if a witness depends on their
    spelling or, with no witness, if the second spellings are too common to be slips.
    """
    if (twins := code_twins(cells)).empty:
        return Spelling()
    if look_like_versions(cells):
        return Spelling("cased")
    if (apart := _told_apart(cells, twins, witnesses)) is None:
        rows = twins.groupby(["family", "spelling"])["rows"].sum()
        second = rows.sum() - rows.groupby("family").max().sum()
        apart = second >= max(_FEWEST_ROWS, _ESTABLISHED * rows.sum())
    return Spelling("cased" if apart else "loose")


def merged_note(name: object) -> str:
    return (
        f"{str(name)!r} has values that differ only in letter case or zeros. Nothing in the data tells them "
        f"apart, so they are merged. To keep them apart, name it in {setting('categorical')}."
    )


def other_columns(table: pd.DataFrame | None, name: object) -> Iterator[pd.Series]:
    return (cells for label, cells in (() if table is None else table.items()) if str(label) != str(name))


def look_like_versions(cells: ColumnText) -> bool:
    """Whether these are 3.1, 3.9 and 3.10, of which a padded quantity would also have 3.05 or 3.50."""
    return bool(matches(cells.texts, r"\.[12]0$").any() and matches(cells.texts, _VERSION).all())


def code_twins(cells: ColumnText) -> pd.DataFrame:
    """The look-alikes that are no words: a and A, AaBb and aabb, 1.1 and 1.10."""
    if (twins := _twins(cells)).empty:
        return twins
    keys = set(cells.canonical())
    is_answer = keys <= _ANSWERS | {"yes"}

    def is_code(family: str, text: str) -> bool:
        if _SHORT_CODE.fullmatch(family):
            return not is_answer and (len(family) == 1 or family not in _ANSWERS)
        usual = text.lower(), text.upper(), text.title(), text.capitalize()
        return text not in usual or bool(re.fullmatch(r"\d+\.\d*[1-9]0+", text))

    codes = np.array(list(map(is_code, twins["family"], twins["spelling"])))
    return twins[twins["family"].isin(twins["family"][codes])]


def _twins(cells: ColumnText) -> pd.DataFrame:
    """The texts that share their canonical `family` with another `spelling`, indexed by their position."""
    if len(set(keys := cells.canonical())) == len(keys):
        return _NO_TWINS
    families = pd.Series(keys, dtype=object)
    shared = families[families.duplicated(keep=False)]
    at = shared.index.to_numpy()
    spellings = list(map(Spelling("cased").level, cells.texts.take(at).to_pylist()))
    twins = pd.DataFrame({"family": shared, "spelling": spellings, "rows": cells.counts()[at]})
    return twins[twins.groupby("family")["spelling"].transform("nunique") > 1]


def _told_apart(cells: ColumnText, twins: pd.DataFrame, witnesses: Iterable[pd.Series]) -> bool | None:
    family, spelling = np.full((2, len(cells.texts)), -1)
    family[twins.index], spelling[twins.index] = (pd.factorize(twins[n])[0] for n in ("family", "spelling"))
    return told_apart(cells.spread(family, -1), cells.spread(spelling, -1), witnesses)
