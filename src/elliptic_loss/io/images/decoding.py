"""Reading one image, from a file or from memory."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from elliptic_loss.errors import InputError
from elliptic_loss.io.images.pixels import check_area, check_one_frame, upright_rgb
from elliptic_loss.limits import MAX_IMAGE_PIXELS

# A path, or uint8 pixels of shape (H, W, 1 or 3).
Stored = str | np.ndarray

# Pillow goes by content, whatever the name says, and would hand an EPS file to Ghostscript.
FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "PPM": (".ppm", ".pgm", ".pbm"),
}
SUFFIXES = tuple(suffix for suffixes in FORMATS.values() for suffix in suffixes)


def names_an_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def square(stored: Stored, size: int) -> np.ndarray:
    """The whole image as uint8 (size, size, 1 or 3)."""
    if isinstance(stored, str):
        with _opened(stored) as (image, _):
            # A JPEG decodes faster at a reduced scale; twice the size leaves the filter enough to work on.
            image.draft(None, (2 * size, 2 * size))
            image = upright_rgb(image)
    else:
        image = Image.fromarray(stored[..., 0] if stored.shape[2] == 1 else stored)
    return np.atleast_3d(np.asarray(image.resize((size, size), Image.Resampling.BICUBIC)))


def examine(stored: Stored) -> tuple[int, int]:
    """A 64-bit digest and the side of a square of equal area. A file is decoded to its end."""
    if isinstance(stored, str):
        with _opened(stored) as (image, file):
            area = image.width * image.height
            image.draft(None, (1, 1))
            upright_rgb(image)
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256")
    else:
        area = stored.shape[0] * stored.shape[1]
        digest = hashlib.sha256(str(stored.shape).encode() + stored.tobytes())
    return int.from_bytes(digest.digest()[:8]), round(math.sqrt(area))


@contextmanager
def _opened(path: str) -> Iterator[tuple[Image.Image, BufferedReader]]:
    try:
        with Path(path).open("rb") as file, Image.open(file, formats=list(FORMATS)) as image:
            check_area(*image.size)
            check_one_frame(image)
            yield image, file
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path}: It has more than the limit of {MAX_IMAGE_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: It is damaged, or is none of {', '.join(FORMATS)}.") from None
    except Exception as error:  # Damaged files make Pillow's parsers raise errors of many types.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: It cannot be read ({reason}).") from error
