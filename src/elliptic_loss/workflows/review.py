"""The files of the review loop: labels.csv and review.csv out, and the filled-in review.csv back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.cells.hints import Hints
from elliptic_loss.cells.names import ColumnFinder, find_column, name_key, split_names
from elliptic_loss.cells.text import place
from elliptic_loss.data.checked import read_checked
from elliptic_loss.data.dataset import Dataset, hashed_cells
from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.io.tables.writing import ends_in_columns, write_table
from elliptic_loss.labels.issues import LabelIssues

_ROW, _KEY, _ANSWER = "row", "row_key", "checked"
_FINDINGS = ("given", "suggested", "chance_wrong")
_LONGEST_CELL = 5_000
# With this mark at its start, Excel opens a file as UTF-8.
_FOR_SPREADSHEETS = "utf-8-sig"


@dataclass(frozen=True)
class Listing:
    """The training rows as the user knows them.

    Attributes:
        dataset: With a row for each row of the table, and nothing checked yet.
        table: Their cells, in all the columns of the file.
        numbers: Their places in the file, from 1.
    """

    dataset: Dataset
    table: pd.DataFrame
    numbers: np.ndarray

    @cached_property
    def keys(self) -> np.ndarray:
        """A fingerprint of each row's inputs. The letter keeps spreadsheets from taking it for a number."""
        frame, name = self.dataset.frame, np.array([name_key(self.dataset.target.reading.name)], object)
        keys = pd.util.hash_array(name).repeat(len(frame))
        for _, cells in sorted(frame.items(), key=lambda item: name_key(item[0])):
            keys = pd.util.hash_array(keys) ^ hashed_cells(cells)
        return np.array([f"k{key >> 16:012x}" for key in keys.tolist()], object)

    def columns(self, names: Sequence[str]) -> list[str]:
        """Find the columns that flags name."""
        return list(dict.fromkeys(str(find_column(self.table, n)) for n in split_names(self.table, names)))

    def identified(self, columns: Sequence[str], rows: np.ndarray) -> pd.DataFrame:
        """Return these rows' numbers, keys and cells. A column that has one of our names gives way."""
        ours = {_ROW, _KEY, _ANSWER, *_FINDINGS}
        cells = self.table[list(columns)].iloc[rows].reset_index(drop=True)
        cells = cells.rename(columns=lambda name: f"{name}_original" if name_key(name) in ours else name)
        return pd.DataFrame({_ROW: self.numbers[rows], _KEY: self.keys[rows]}).join(cells)


def read_reviews(paths: Sequence[Path], listing: Listing, hints: Hints, notes: list[str]) -> np.ndarray:
    """Return the checked labels (N, 1). Where two files differ, the later one counts."""
    checked = np.full(len(listing.table), np.nan)
    for path in paths:
        review = read_table(path, expected=[_ROW, _KEY, _ANSWER])
        with prefixed(path):
            rows, answers = _answers(review, listing, hints)
        if changed := int((abs(checked[rows] - answers) > 0).sum()):
            notes.append(f"{path.name} changes {changed:,} of the answers in the files before it.")
        checked[rows] = answers
    if np.isnan(checked).all():
        raise InputError(f"{paths[0]}: Nothing is filled in. Write true labels in the column {_ANSWER!r}.")
    return checked[:, None]


def _answers(review: pd.DataFrame, listing: Listing, hints: Hints) -> tuple[np.ndarray, np.ndarray]:
    find = ColumnFinder(review)
    if absent := [name for name in (_ROW, _KEY, _ANSWER) if name not in find]:
        raise InputError(f"It has no column {absent[0]!r}, so it is not a review.csv that fit wrote.")
    # The apostrophe is ours, and keeps a label from being run as a formula.
    cells = review[find(_ANSWER)].astype("string").str.strip().str.replace(r"^'(?=[=+@-])", "", regex=True)
    if (filled := cells.fillna("") != "").sum() == 0:
        return np.zeros(0, np.int64), np.zeros(0)
    review, cells = review[filled], cells[filled]
    keys = review[find(_KEY)].astype("string").fillna("").str.strip().str.lower().to_numpy(object)
    numbers = pd.to_numeric(review[find(_ROW)].astype("string").str.replace(r"\.0$|\D", "", regex=True))
    rows = pd.Index(listing.numbers).get_indexer(numbers.fillna(0))
    # The data may have been sorted or added to since, which matters only where rows are alike.
    moved, single = (
        (rows < 0) | (listing.keys[rows] != keys),
        pd.Series(listing.keys).drop_duplicates(keep=False),
    )
    rows[moved] = np.append(single.index, -1)[pd.Index(single).get_indexer(keys[moved])]
    if (rows < 0).any():
        at = int((rows < 0).argmax())
        raise InputError(
            f"{place(review.index, at).capitalize()} is about row {review[find(_ROW)].iloc[at]} of other "
            "data: no training row has its cells. Give the data that the file was written for."
        )
    answers = read_checked(cells, listing.dataset.target.reading, hints)
    rows, answers, lines = (part[~np.isnan(answers)] for part in (rows, answers, review.index))
    if (differs := pd.Series(answers).groupby(rows).transform("first").to_numpy() != answers).any():
        at = int(differs.argmax())
        raise InputError(
            f"{place(lines, at).capitalize()} gives row {listing.numbers[rows[at]]} a second label."
        )
    return rows, answers


def write_labels(listing: Listing, issues: LabelIssues, keep: Sequence[str], out: Path) -> Path:
    """Write every training row's findings, in order."""
    findings = issues.table(_names(listing))
    table = listing.identified(keep, np.arange(len(findings))).join(findings)
    write_table(table, path := _free_path(out, "labels"), _FOR_SPREADSHEETS)
    return path


def write_review(listing: Listing, issues: LabelIssues, shown: Sequence[str], size: int, out: Path) -> Path:
    """Write the next rows to check, and below them those that are checked, so that rounds add up."""
    rows = np.r_[issues.to_check[:size], issues.checked]
    findings, table = issues.table(_names(listing)).iloc[rows], listing.identified(shown, rows)
    for name, cells in table.items():
        if cells.astype("string").fillna("").eq("").all():  # The answers are to be the one empty column.
            del table[name]
        elif pd.api.types.is_string_dtype(cells.dropna()):
            table[name] = cells.str[:_LONGEST_CELL]
    answers = findings["suggested"].astype(object).where(np.isin(rows, issues.checked), "")
    table = table.assign(given=findings["given"].to_numpy(), **{_ANSWER: answers.to_numpy()})
    write_table(table, path := _free_path(out, "review"), _FOR_SPREADSHEETS)
    return path


def _names(listing: Listing) -> np.ndarray | None:
    return np.array(listing.dataset.classes, object) if listing.dataset.classes else None


def discard_label_files(out: Path) -> None:
    """Remove those of an earlier model, unless a person has worked on them."""
    for stem in "labels", "review":
        _free_path(out, stem).unlink(missing_ok=True)


def _free_path(out: Path, stem: str) -> Path:
    """A file that a person has made or filled in is never replaced, whatever the flags say."""
    paths = (out / (f"{stem}.csv" if number == 1 else f"{stem}-{number}.csv") for number in count(1))
    return next(path for path in paths if not path.exists() or _is_as_written(path))


def _is_as_written(path: Path) -> bool:
    if ends_in_columns(path, _FINDINGS):
        header = pd.read_csv(path, nrows=0, encoding_errors="replace").columns
        return _KEY in header and _ANSWER not in ColumnFinder(pd.DataFrame(columns=header))
    try:
        return ends_in_columns(path, ["given", _ANSWER]) and bool((read_table(path)[_ANSWER] == "").all())
    except (InputError, KeyError):
        return False
