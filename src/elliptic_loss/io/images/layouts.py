"""Telling which layout a path holds, and finding its images."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from elliptic_loss.errors import InputError, prefixed
from elliptic_loss.io.images.decoding import names_an_image
from elliptic_loss.io.images.folders import read_folder, wrapped_folder
from elliptic_loss.io.images.listings import read_listing
from elliptic_loss.io.images.medmnist import read_medmnist
from elliptic_loss.io.images.official import INDEX_FILES, read_official
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.io.images.sets import ImageSet
from elliptic_loss.io.tables.reading import Layout, read_table

_DETECT = Layout()


def is_image_source(path: str | Path) -> bool:
    """Whether `path` is a folder, an .npz or one image, and so is not to be read as a table."""
    path = Path(path)
    return path.is_dir() or path.suffix.lower() == ".npz" or names_an_image(path.name)


def find_images(
    path: str | Path,
    image_column: str | None = None,
    layout: Layout = _DETECT,
    expected: Collection[str] = (),
    keep_unlabelled: bool = False,
) -> ImageSet | None:
    """The images at `path`, or None if it is a table that names none. Nothing is decoded yet.

    `layout` and `expected` go to `read_table`. With `keep_unlabelled`, images that lie outside every
    class's folder stay, with the label '', as prediction needs.
    """
    path, notes = Path(path), list[str]()
    if not is_image_source(path):
        with _naming(path):
            if image_column is None and (official := read_official(path)):
                return official
        frame = read_table(path, layout, [*expected, image_column] if image_column else expected, notes)
        return images_in_table(frame, path, image_column, notes)
    with _naming(path):
        if path.is_dir():
            return _in_folder(path, keep_unlabelled)
        if not path.is_file():
            raise InputError("There is no such file.")
        if path.suffix.lower() == ".npz":
            return read_medmnist(path)
        return ImageSet(Pictures.of([path]), pd.DataFrame({"image": [path.name]}))


def images_in_table(
    frame: pd.DataFrame, path: str | Path, image_column: str | None = None, notes: Collection[str] = ()
) -> ImageSet | None:
    """The images that a table read from `path` names, or None if it names none."""
    path = Path(path)
    with _naming(path):
        official = read_official(path) if image_column is None else None
        found = official or read_listing(frame, path.parent, image_column)
    return found and replace(found, notes=(*notes, *found.notes))


def _in_folder(folder: Path, keep_unlabelled: bool) -> ImageSet:
    for name in INDEX_FILES:
        if official := read_official(folder / name):
            return official
    if inner := wrapped_folder(folder):
        found = _in_folder(inner, keep_unlabelled)
        return replace(found, notes=(f"The images are read from the subfolder {inner.name!r}.", *found.notes))
    return read_folder(folder, keep_unlabelled)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        with prefixed(path):
            yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{error.filename or path}: It cannot be read ({reason}).") from error
