"""The files of the review loop: labels.csv and review.csv out, and the filled-in review.csv back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
from elliptic_loss.io.tables.writing import write_table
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
        digests: Of their images, if they are a set of images.
        answers: What a person wrote for the checked ones, by their positions.
    """

    dataset: Dataset
    table: pd.DataFrame
    numbers: np.ndarray
    digests: np.ndarray | None = None
    answers: dict[int, str] = field(default_factory=dict)

    @cached_property
    def keys(self) -> np.ndarray:
        """A fingerprint of each row, which no flag changes. With its letter, no spreadsheet rounds it."""
        columns = sorted(self.dataset.frame.items(), key=lambda item: name_key(item[0]))
        inputs = (hashed_cells(cells) for _, cells in columns) if self.digests is None else [self.digests]
        keys = hashed_cells(self.dataset.target.cells)
        for hashes in inputs:
            keys = pd.util.hash_array(keys) ^ hashes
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
            rows, answers, written = _answers(review, listing, hints)
        if changed := int((abs(checked[rows] - answers) > 0).sum()):
            notes.append(f"{path.name} changes {changed:,} of the answers in the files before it.")
        checked[rows] = answers
        listing.answers.update(zip(rows.tolist(), written, strict=True))
    if np.isnan(checked).all():
        raise InputError(f"{paths[0]}: Nothing is filled in. Write true labels in the column {_ANSWER!r}.")
    return checked[:, None]


def _answers(
    review: pd.DataFrame, listing: Listing, hints: Hints
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the positions of the rows that are answered, their labels, and those as they were written."""
    find = ColumnFinder(review := review.rename(columns=lambda name: "_".join(str(name).split())))
    if absent := [name for name in (_ROW, _KEY, _ANSWER) if name not in find]:
        raise InputError(f"It has no column {absent[0]!r}, so it is not a review.csv that fit wrote.")
    # The apostrophe is ours, and keeps a label from being run as a formula.
    cells = review[find(_ANSWER)].astype("string").str.strip().str.replace(r"^'(?=[=+@-])", "", regex=True)
    if (filled := cells.fillna("") != "").sum() == 0:
        return np.zeros(0, np.int64), np.zeros(0), []
    review, cells = review[filled], cells[filled]
    rows = _positions(review[find(_ROW)], review[find(_KEY)], listing)
    if (rows < 0).any():
        at = int((rows < 0).argmax())
        raise InputError(
            f"{place(review.index, at).capitalize()} is about row {review[find(_ROW)].iloc[at]} of other "
            "data: no training row has its cells. Give the data that it was written for, with the same "
            "columns and labels."
        )
    answers = read_checked(cells, listing.dataset.target.reading, hints)
    rows, answers, cells = (part[~np.isnan(answers)] for part in (rows, answers, cells))
    if (differs := pd.Series(answers).groupby(rows).transform("first").to_numpy() != answers).any():
        at = int(differs.argmax())
        raise InputError(
            f"{place(cells.index, at).capitalize()} gives row {listing.numbers[rows[at]]} a second label."
        )
    return rows, answers, cells.tolist()


def _positions(numbers: pd.Series, keys: pd.Series, listing: Listing) -> np.ndarray:
    """Find rows by their numbers or, if the data was sorted or added to since, by their keys. -1 is none."""
    numbers = pd.to_numeric(numbers.astype("string").str.replace(r"\.0$|\D", "", regex=True)).fillna(0)
    keys = keys.astype("string").fillna("").str.strip().str.lower()
    rows = pd.Index(listing.numbers).get_indexer(numbers)
    if (moved := (rows < 0) | (listing.keys[rows] != keys.to_numpy(object))).any():
        # Rows with one key are alike in every cell, so any of them will do for each number.
        free = pd.Series(listing.keys).drop(rows[~moved])
        places = pd.MultiIndex.from_arrays([free, free.groupby(free).cumcount()])
        turns = numbers[moved].groupby(keys[moved]).rank(method="dense").astype(int) - 1
        rows[moved] = np.append(free.index, -1)[
            places.get_indexer(pd.MultiIndex.from_arrays([keys[moved], turns]))
        ]
    return rows


def write_labels(listing: Listing, issues: LabelIssues, keep: Sequence[str], path: Path) -> None:
    """Write every training row's findings, in order."""
    classes = listing.dataset.classes
    findings = issues.table(np.array(classes, object) if classes else None)
    write_table(listing.identified(keep, np.arange(len(findings))).join(findings), path, _FOR_SPREADSHEETS)


def write_review(listing: Listing, to_check: np.ndarray, shown: Sequence[str], path: Path) -> None:
    """Write the rows to check, and below them those that are checked, so that rounds add up."""
    rows = np.r_[to_check, sorted(listing.answers)].astype(np.int64)
    table = listing.identified(shown, rows)
    for name, cells in table.items():
        if cells.astype("string").fillna("").eq("").all():  # The answers are to be the one empty column.
            del table[name]
        elif pd.api.types.is_string_dtype(cells.dropna()):
            table[name] = cells.str[:_LONGEST_CELL]
    table["given"] = listing.dataset.target.cells.to_numpy()[rows]
    table[_ANSWER] = [listing.answers.get(row, "") for row in rows]
    write_table(table, path, _FOR_SPREADSHEETS)


def free_name(out: Path, stem: str) -> str:
    """Return labels.csv, or labels-2.csv if that is taken, and so on."""
    names = (f"{stem}.csv" if number == 1 else f"{stem}-{number}.csv" for number in count(1))
    return next(name for name in names if not (out / name).exists())
