"""A lazy sequence of images, on disk or in memory."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from elliptic_loss.errors import InputError, check_count
from elliptic_loss.io.images.decoding import Stored, examine, square
from elliptic_loss.io.images.pixels import image_stack, upright_rgb
from elliptic_loss.limits import MAX_IMAGE_SIZE

Selection = Sequence[int] | np.ndarray | slice
Result = TypeVar("Result")

_THREADS = min(4, os.cpu_count() or 1)
_LARGEST_TASK = 64
_MOST_NAMED = 3


class Pictures:
    """Images that are decoded only when they are read. Make one with `Pictures.of`.

    >>> pictures = Pictures.of(np.zeros((5, 28, 28), np.uint8))
    >>> pictures.check(), pictures.read([0, 3], size=32).shape
    (28, (2, 32, 32, 3))
    """

    def __init__(self, stored: np.ndarray, facts: np.ndarray | None = None) -> None:
        # Paths, or views into the caller's array, so that taking and joining copy no pixels.
        self._stored = stored
        # Each image's digest and side. The side is 0 until the image has been examined.
        self._facts = np.zeros((len(stored), 2), np.uint64) if facts is None else facts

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
        pictures = cls(np.fromiter(stored, object))
        if len(pictures) == 0:
            raise InputError("There are no images.")
        return pictures

    @classmethod
    def join(cls, parts: Sequence["Pictures"]) -> "Pictures":
        """One after another. Files and arrays of any sizes may be mixed."""
        return cls(np.concatenate([p._stored for p in parts]), np.concatenate([p._facts for p in parts]))

    def __len__(self) -> int:
        return len(self._stored)

    def take(self, rows: Selection) -> "Pictures":
        """The images at these positions, or where this mask is true."""
        index = _index(rows)
        return Pictures(self._stored[index], self._facts[index])

    def read(self, rows: Selection, size: int) -> np.ndarray:
        """uint8 RGB of shape (n, size, size, 3): each whole image, resized to the square."""
        if check_count("The image size", size) > MAX_IMAGE_SIZE:
            raise InputError(f"The image size must be at most {MAX_IMAGE_SIZE:,}, but is {size:,}.")
        images = list(self._stored[_index(rows)])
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
        new = np.flatnonzero(self._facts[:, 1] == 0)
        # Our own limit is lower than the one that Pillow warns about.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            found = _apply(_facts_or_fault, list(self._stored[new]))
        if faults := [fault for fault in found if isinstance(fault, str)]:
            more = " And others." if len(faults) > _MOST_NAMED else ""
            raise InputError(
                f"{len(faults):,} of {len(self):,} images cannot be used; mend or remove them. "
                f"{' '.join(faults[:_MOST_NAMED])}{more}"
            )
        self._facts[new] = np.array(found, np.uint64).reshape(-1, 2)
        return self._facts


def _store(item: Any, position: int) -> Stored:
    if isinstance(item, str | os.PathLike):
        return str(Path(item).absolute())
    try:
        if isinstance(item, Image.Image):
            return np.asarray(upright_rgb(item))
        if getattr(item, "ndim", 0) > 1:
            return image_stack(np.asarray(item)[None])[0]
    except (OSError, ValueError) as error:
        raise InputError(f"Image {position}: {error}") from error
    raise InputError(f"Image {position} must be a path, a PIL image or an array, but is {item!r:.60}.")


def _index(rows: Selection) -> np.ndarray | slice:
    if isinstance(rows, slice):
        return rows
    return np.asarray(rows, None if len(rows) else np.intp)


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
