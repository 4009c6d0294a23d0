"""A lazy sequence of images, on disk or in memory."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from PIL import Image

from elliptic_loss.errors import InputError, check_count
from elliptic_loss.io.images.decoding import Stored, examine, square
from elliptic_loss.io.images.pixels import check_one_frame, image_stack, upright_rgb
from elliptic_loss.limits import MAX_IMAGE_SIZE

Selection = list[int] | np.ndarray | slice
Result = TypeVar("Result")

_THREADS = min(4, os.cpu_count() or 1)
_LARGEST_TASK = 64
_MOST_NAMED = 3


class Picture:
    """One image as the cell of a table: a path, or a view of the caller's pixels.

    `facts` are its digest and its side in pixels, once it has been examined.
    """

    __slots__ = ("facts", "stored")

    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        self.facts: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"image {(self.facts or examine(self.stored))[0]:016x}"


class Pictures:
    """A column of `Picture` cells, which are decoded only when they are read. Make one with `of`.

    >>> pictures = Pictures.of(np.zeros((5, 28, 28), np.uint8))
    >>> pictures.check(), pictures.read([0, 3], size=32).shape
    (28, (2, 32, 32, 3))
    """

    def __init__(self, cells: np.ndarray | pd.Series) -> None:
        self.cells = np.asarray(cells)

    @classmethod
    def of(cls, source: Any) -> "Pictures":
        """From paths, PIL images, or an array (N, H, W), (N, H, W, C) or (N, C, H, W)."""
        if isinstance(source, Pictures):
            return source
        if isinstance(source, str | bytes) or not isinstance(source, Iterable):
            raise InputError(
                f"Images must be an array, or a list of paths or PIL images, not a {type(source).__name__}."
            )
        stored: Iterable[Stored]
        if getattr(source, "ndim", 1) > 1:
            stored = image_stack(np.asarray(source))
        else:
            stored = (_store(item, position) for position, item in enumerate(source))
        pictures = cls(np.fromiter(map(Picture, stored), object))
        if len(pictures) == 0:
            raise InputError("There are no images.")
        return pictures

    @classmethod
    def join(cls, parts: Sequence["Pictures"]) -> "Pictures":
        """One after another. Files and arrays of any sizes may be mixed."""
        return cls(np.concatenate([part.cells for part in parts]))

    def as_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"image": self.cells})

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Selection) -> "Pictures":
        """The images at these positions, or where this mask is true."""
        return Pictures(self.cells[rows])

    def read(self, rows: Selection, size: int) -> np.ndarray:
        """uint8 RGB of shape (n, size, size, 3): each whole image, resized to the square."""
        if check_count("The image size", size) > MAX_IMAGE_SIZE:
            raise InputError(f"The image size must be at most {MAX_IMAGE_SIZE:,}, but is {size:,}.")
        images = [cell.stored for cell in self.cells[rows]]
        if {getattr(image, "shape", None) for image in images} in ({(size, size, 1)}, {(size, size, 3)}):
            batch = np.array(images, order="C")
            return batch if batch.shape[3] == 3 else batch.repeat(3, axis=3)
        batch = np.empty((len(images), size, size, 3), np.uint8)
        for row, pixels in enumerate(_apply(lambda image: square(image, size), images)):
            batch[row] = pixels
        return batch

    def check(self) -> int:
        """Refuse broken and oversized images by name, and return the median side in pixels."""
        if len(self) == 0:
            raise InputError("There are no images.")
        return round(float(np.median(self._examined()[:, 1])))

    def digests(self) -> np.ndarray:
        """A uint64 of each image's stored bytes. Refuses what `check` refuses, in the same pass."""
        return self._examined()[:, 0].copy()

    def _examined(self) -> np.ndarray:
        new = [cell for cell in self.cells if cell.facts is None]
        # Our own limit is lower than the one that Pillow warns about.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            found = _apply(_facts_or_fault, [cell.stored for cell in new])
        if faults := [fault for fault in found if isinstance(fault, str)]:
            more = " And others." if len(faults) > _MOST_NAMED else ""
            raise InputError(
                f"{len(faults):,} of {len(self):,} images cannot be used; mend or remove them. "
                f"{' '.join(faults[:_MOST_NAMED])}{more}"
            )
        for cell, facts in zip(new, found, strict=True):
            cell.facts = facts
        return np.array([cell.facts for cell in self.cells], np.uint64).reshape(-1, 2)


def _store(item: Any, position: int) -> Stored:
    if isinstance(item, str | os.PathLike):
        return str(Path(item).absolute())
    try:
        if isinstance(item, Image.Image):
            check_one_frame(item)
            return np.asarray(upright_rgb(item))
        if getattr(item, "ndim", 0) > 1:
            return image_stack(np.asarray(item)[None])[0]
    except (OSError, ValueError) as error:
        raise InputError(f"Image {position}: {error}") from error
    raise InputError(f"Image {position} must be a path, a PIL image or an array, but is {item!r:.60}.")


def _facts_or_fault(image: Stored) -> tuple[int, int] | str:
    try:
        return examine(image)
    except InputError as error:
        return str(error)


def _apply(work: Callable[[Stored], Result], images: list[Stored]) -> list[Result]:
    """Files go to threads, since Pillow releases the GIL while it decodes; short tasks let Ctrl-C through."""
    if not any(isinstance(image, str) for image in images):
        return [work(image) for image in images]
    step = min(_LARGEST_TASK, 1 + len(images) // _THREADS)
    tasks = (images[start : start + step] for start in range(0, len(images), step))
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(chain.from_iterable(pool.map(lambda task: [work(image) for image in task], tasks)))
