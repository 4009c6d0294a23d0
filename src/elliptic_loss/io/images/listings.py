"""A table in which one column holds the paths of images."""

import shlex
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.cells.names import ColumnFinder, find_column, listed, name_key
from elliptic_loss.cells.text import place
from elliptic_loss.errors import InputError
from elliptic_loss.io.images.decoding import names_an_image
from elliptic_loss.io.images.sets import ImageSet, listed_images, split_named

_SAMPLE_ROWS = 100


def read_listing(frame: pd.DataFrame, folder: Path, image_column: str | None) -> ImageSet | None:
    column = _path_column(frame) if image_column is None else find_column(frame, image_column)
    if column is None:
        return None
    names = _texts(frame[column]).str.replace("\\", "/", regex=False)
    split, notes = _split(frame)
    # The name `image` is kept for the paths, so another column of that name gives way.
    namesakes = [label for label in frame.columns if name_key(label) == "image" and label != column]
    table = frame.rename(columns={label: f"{label}_original" for label in namesakes}).assign(image=names)
    way_out = "" if image_column else f" To fit on the other columns, give --drop {shlex.quote(str(column))}."
    images = listed_images(folder, table, split, notes=notes, way_out=way_out)
    taken = {column, *namesakes, *([] if split is None else [find_column(frame, "split")])}
    return replace(images, path_column=str(column), others=tuple(c for c in frame.columns if c not in taken))


def _texts(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.strip()


def _path_column(frame: pd.DataFrame) -> Hashable | None:
    sample = frame.iloc[:: 1 + len(frame) // _SAMPLE_ROWS]
    found = [label for label, cells in sample.items() if are_image_paths(cells.tolist())]
    if len(found) > 1:
        raise InputError(
            f"The columns {listed(found)} all hold image paths. Choose one with --image-column, "
            "or fit on the other columns with --drop."
        )
    return found[0] if found else None


def are_image_paths(cells: list[object]) -> bool:
    texts = [cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()]
    return 2 * sum(names_an_image(text) and "://" not in text for text in texts) > len(texts)


def _split(frame: pd.DataFrame) -> tuple[np.ndarray | None, tuple[str, ...]]:
    if "split" not in (finder := ColumnFinder(frame)):
        return None, ()
    texts = _texts(frame[finder("split")])
    parts = {text: split_named(text) for text in texts.unique()}
    unknown = [text for text, part in parts.items() if part is None]
    if len(unknown) == len(parts):
        return None, (f"The column 'split' is not used: it holds {listed(unknown)}, not train, val or test.",)
    if unknown:
        where = place(frame.index, int(texts.isin(unknown).argmax()))
        raise InputError(f"The column 'split' must say train, val or test, but {where} has {unknown[0]!r}.")
    return texts.map(parts).to_numpy(np.int64), ()
