"""Images together with what their layout says about them."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import ColumnFinder, listed
from elliptic_loss.errors import InputError
from elliptic_loss.io.images.pictures import Pictures

TRAIN, VALIDATION, TEST = 0, 1, 2
_SPLIT_NAME = re.compile(
    r"(?i)(?:seg_)?(?:(train|training)|(val|valid|validation|dev)|(test|testing))"
    r"(?:[ _-]?(?:set|data|images))?"
)


@dataclass(frozen=True)
class ImageSet:
    """Images with a table about them.

    Row i of `table` and of `split` describes picture i. `target` and `groups` name default columns.
    A user's own listing has the name of its `path_column`, and `others` that may be features.
    """

    pictures: Pictures
    table: pd.DataFrame
    split: np.ndarray | None = None
    target: str | None = None
    groups: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    listed: pd.DataFrame | None = None  # The table with the rows of absent images too.
    numbers: np.ndarray | None = None  # The images' places in that table, from 1.
    path_column: str = "image"
    others: tuple[str, ...] = ()

    @property
    def row_numbers(self) -> np.ndarray:
        return np.arange(len(self.pictures)) + 1 if self.numbers is None else self.numbers

    def parts(self) -> np.ndarray:
        """Return each image's part of the split, for a fit. With no split, all are for training."""
        split = np.full(len(self.pictures), TRAIN) if self.split is None else self.split.copy()
        if TRAIN not in split:
            raise InputError("None of the images is in the training part.")
        return split

    def take(self, rows: np.ndarray) -> "ImageSet":
        """Return the images at these positions, with their rows."""
        split, numbers = self.parts()[rows], self.row_numbers[rows]
        return replace(
            self,
            pictures=self.pictures.take(rows),
            table=self.table.iloc[rows],
            split=split,
            listed=None,
            numbers=numbers,
        )

    def tested_on(self, test: "ImageSet") -> "ImageSet":
        """Put the test part of another set, or all of it if it has none, in the place of this one's."""
        kept, notes = self.parts() != TEST, self.notes + test.notes
        if not kept.all():
            notes += (f"--test replaces the data's own {(~kept).sum():,} test images, which are not used.",)
        everything = np.ones(len(test.pictures), bool)
        scored = everything if test.split is None or TEST not in test.split else test.split == TEST
        pictures = Pictures.join([self.pictures.take(kept), test.pictures.take(scored)])
        find = ColumnFinder(test.table)
        others = tuple(name for name in self.others if name in find)
        if lacking := [name for name in self.others if name not in find]:
            notes += (f"--test lacks {listed(lacking)}, so only the columns that it has can be features.",)
        table = pd.concat([self.table[kept], test.table[scored].rename(columns={find(n): n for n in others})])
        numbers = np.r_[self.row_numbers[kept], test.row_numbers[scored]]
        split = np.concatenate([self.parts()[kept], np.full(scored.sum(), TEST)])
        return replace(
            self,
            pictures=pictures,
            table=table,
            split=split,
            notes=notes,
            listed=None,
            numbers=numbers,
            others=others,
        )


def split_named(name: str) -> int | None:
    """The part of a split that a folder or a cell names.

    >>> [split_named(name) for name in ("Training", "valid", "test_set", "cat")]
    [0, 1, 2, None]
    """
    match = _SPLIT_NAME.fullmatch(name.strip())
    return match.lastindex - 1 if match and match.lastindex else None


def listed_images(
    folder: Path,
    table: pd.DataFrame,
    split: np.ndarray | None,
    target: str | None = None,
    groups: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
    way_out: str = "",
) -> ImageSet:
    """The rows whose `image` exists, with a note on the others. `way_out` ends what is said of them."""
    # os.path is several times faster than pathlib, and takes a name that is too long for an absent file.
    paths = np.array([os.path.join(folder, name) for name in table["image"]], object)  # noqa: PTH118
    present = np.array([os.path.isfile(path) for path in paths], bool)  # noqa: PTH113
    absent = listed(table["image"][~present], 3)
    if not present.any():
        raise InputError(
            f"None of the {len(table):,} listed images is in {folder.absolute()}: {absent}.{way_out}"
        )
    if not present.all():
        count = f"{(~present).sum():,} of the {len(table):,}"
        notes += (f"{count} listed images are absent, and cannot be used: {absent}.{way_out}",)
    split = None if split is None else split[present].astype(np.int64)
    numbers = np.flatnonzero(present) + 1
    return ImageSet(Pictures.of(paths[present]), table[present], split, target, groups, notes, table, numbers)
