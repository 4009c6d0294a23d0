"""Several files with the same columns, as one table that knows which file each row came from."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import ColumnFinder, listed, name_key
from elliptic_loss.cells.text import TEXT, ColumnText
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.layout import Layout, check_size
from elliptic_loss.io.tables.reading import read_table

# The column in which flags find the files' names, unless the table has one that is so called.
FILE_COLUMN = "file"


def file_names(paths: Sequence[Path]) -> list[str]:
    """Name each file without its extension, and with as much of its path as tells it from the others.

    >>> file_names([Path("a/east.csv"), Path("a/west.csv")]), file_names([Path("a/t.csv"), Path("b/t.csv")])
    (['east', 'west'], ['a/t.csv', 'b/t.csv'])
    """
    resolved = [path.resolve() for path in paths]
    if repeated := next((p for place, p in enumerate(paths) if resolved[place] in resolved[:place]), None):
        raise InputError(f"{repeated} is given twice.")
    stems = [path.stem for path in paths]
    return stems if len(set(map(name_key, stems))) == len(paths) else [path.as_posix() for path in paths]


def with_file_name(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """Add the column of the file's name, unless the frame has one that is so called."""
    return (
        frame
        if FILE_COLUMN in ColumnFinder(frame)
        else frame.assign(**{FILE_COLUMN: pd.Series(name, frame.index, TEXT)})
    )


def read_tables(
    paths: Sequence[Path], layout: Layout, expected: Collection[str], notes: list[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the files' rows in turn, and each row's file. Columns may differ in order and case only."""
    names, frames = file_names(paths), list[pd.DataFrame]()
    for path in paths:
        frame = read_table(path, layout, [*expected, *(frames[0] if frames else ())], notes)
        frames.append(_as_the_first(frame, frames[0], path, paths[0]) if frames else frame)
        check_size(sum(map(len, frames)), frame.shape[1])
    table = frames[0]
    if len(frames) > 1:
        # Typed numbers in one file and written ones in another are read alike, as text.
        mixed = [column for column in table if len({_family(frame[column]) for frame in frames}) > 1]
        table = pd.concat(
            as_text(frame, mixed).set_axis(frame.index.astype(str) + f" of {path}")
            for frame, path in zip(frames, paths, strict=True)
        )
    return table, pd.Series(np.repeat(names, list(map(len, frames))), table.index, TEXT)


def as_text(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return the frame with these columns as a text file would give them."""
    cells = {name: ColumnText.of(frame[name]) for name in columns}
    return frame.assign(
        **{n: pd.array([*c.texts.to_pylist(), ""], TEXT).take(c.codes) for n, c in cells.items()}
    )


def _family(cells: pd.Series) -> str:
    return "numbers" if cells.dtype.kind in "iuf" else str(cells.dtype)


def _as_the_first(frame: pd.DataFrame, first: pd.DataFrame, path: Path, first_path: Path) -> pd.DataFrame:
    find, find_first = ColumnFinder(frame), ColumnFinder(first)
    if lacking := [name for name in first if name not in find]:
        raise InputError(
            f"{path} lacks {listed(lacking)}, which {first_path} has. Files need the same columns."
        )
    if extra := [name for name in frame if name not in find_first]:
        raise InputError(
            f"{path} has {listed(extra)}, which {first_path} lacks. Files need the same columns."
        )
    return frame[[find(name) for name in first]].set_axis(first.columns, axis=1)
