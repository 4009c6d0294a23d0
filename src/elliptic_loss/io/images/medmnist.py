"""A MedMNIST .npz: the arrays {train,val,test}_{images,labels}."""

import math
import zlib
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from numpy.lib import format as npy

from elliptic_loss.cells.names import listed
from elliptic_loss.errors import InputError
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.io.images.pixels import CHANNELS
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION, ImageSet
from elliptic_loss.limits import MAX_ROWS, MAX_UNPACKED_BYTES

_PARTS = {"train": TRAIN, "val": VALIDATION, "test": TEST}


def read_medmnist(path: Path) -> ImageSet:
    try:
        with ZipFile(path) as archive:
            return _read(archive)
    except InputError:
        raise
    # zipfile raises RuntimeError for encrypted members and unknown compression.
    except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, TokenError) as error:
        raise InputError(f"It is damaged, or is not an .npz file ({error}).") from error


def _read(archive: ZipFile) -> ImageSet:
    keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    parts = [part for part in _PARTS if f"{part}_images" in keys]
    if not parts or any(f"{part}_labels" not in keys for part in parts):
        raise InputError(
            "An .npz must hold train_images and train_labels, or the same for val or test, but this one "
            f"holds {listed(keys, 6) or 'no arrays'}."
        )
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
        raise InputError(f"It unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}.")
    counts = [_count(archive, part) for part in parts]
    if sum(counts) > MAX_ROWS:
        raise InputError(f"It holds {sum(counts):,} images, and the limit is {MAX_ROWS:,}.")
    sizes = {part: count for part, count in zip(parts, counts, strict=True) if count}
    if not sizes:
        raise InputError("It holds no images.")
    pictures = Pictures.join([Pictures.of(_load(archive, f"{part}_images")) for part in sizes])
    names = [f"{part}/{row}" for part, count in sizes.items() for row in range(count)]
    labels = np.concatenate([_load(archive, f"{part}_labels").ravel() for part in sizes])
    split = np.repeat([_PARTS[part] for part in parts], counts)
    return ImageSet(pictures, pd.DataFrame({"image": names, "label": labels}), split, "label")


def _count(archive: ZipFile, part: str) -> int:
    images, labels = _shape(archive, f"{part}_images"), _shape(archive, f"{part}_labels")
    if len(images) > 4 or (len(images) == 4 and images[1] not in CHANNELS and images[3] not in CHANNELS):
        raise InputError(f"{part}_images holds 3-D volumes of shape {images[1:]}. Only 2-D images are read.")
    if math.prod(labels[1:]) != 1:
        raise InputError(
            f"{part}_labels is multi-label, with shape {labels}. Save a copy with one column of labels."
        )
    if not images or images[:1] != labels[:1]:
        raise InputError(f"{part}_images has shape {images}, but {part}_labels has shape {labels}.")
    return images[0]


def _shape(archive: ZipFile, key: str) -> tuple[int, ...]:
    """NumPy allocates whatever a header declares, so the header is checked first."""
    with archive.open(f"{key}.npy") as file:
        first_version = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(f"{key} holds pickled objects, which are never loaded. Save it as plain numbers.")
    if not 0 <= math.prod(shape) * dtype.itemsize <= archive.getinfo(f"{key}.npy").file_size:
        raise InputError(f"It is damaged: {key} declares the shape {shape}, which is more than it holds.")
    return shape


def _load(archive: ZipFile, key: str) -> np.ndarray:
    with archive.open(f"{key}.npy") as file:
        return npy.read_array(file, allow_pickle=False)
