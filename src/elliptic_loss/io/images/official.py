"""Waterbirds, CelebA and Camelyon17, as their publishers lay them out."""

from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.errors import InputError
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION, ImageSet, listed_images

INDEX_FILES = ("metadata.csv", "list_attr_celeba.txt", "list_attr_celeba.csv")
_WATERBIRDS = {"img_filename", "y", "split", "place"}
_CAMELYON = {"patient", "node", "x_coord", "y_coord", "tumor", "center"}
_PATCH = "patches/patient_{0}_node_{1}/patch_patient_{0}_node_{1}_x_{2}_y_{3}.png"


def read_official(index: Path) -> ImageSet | None:
    """The set that this file is the official list of, if it is one."""
    if index.name not in INDEX_FILES or not index.is_file():
        return None
    try:
        if index.stem == "list_attr_celeba":
            return _celeba(index)
        with index.open(encoding="utf-8-sig", errors="replace") as file:
            columns = {name.strip('"\n') for name in file.readline(10_000).split(",")}
        if columns >= _WATERBIRDS:
            return _waterbirds(index)
        return _camelyon17(index) if columns >= _CAMELYON else None
    except InputError:
        raise
    except (ValueError, KeyError, OverflowError) as error:
        raise InputError(f"The lists differ from the official ones ({str(error).strip()}).") from error


def _coded_split(codes: pd.Series) -> np.ndarray:
    if not (known := codes.isin([TRAIN, VALIDATION, TEST])).all():
        raise ValueError(f"{(~known).sum():,} images have no split of 0, 1 or 2")
    return codes.to_numpy(np.int64)


def _waterbirds(index: Path) -> ImageSet:
    table = pd.read_csv(index, converters={"img_filename": str}).rename(columns={"img_filename": "image"})
    return listed_images(index.parent, table, _coded_split(table["split"]), "y", ("place",))


def _celeba(index: Path) -> ImageSet:
    partition_file = index.with_stem("list_eval_partition")
    if not partition_file.is_file():
        raise InputError(f"CelebA needs {partition_file.name} beside {index.name}.")
    if index.suffix == ".csv":
        signs = pd.read_csv(index, index_col="image_id")
        partition = pd.read_csv(partition_file, index_col="image_id")
    else:
        # The header has no name for the first column, which makes that column the index.
        signs = pd.read_csv(index, sep=r"\s+", skiprows=1)
        partition = pd.read_csv(partition_file, sep=r"\s+", names=["partition"], index_col=0)
    if not ((signs == 1) | (signs == -1)).all(axis=None):
        raise ValueError("an attribute is neither 1 nor -1")
    images = "img_align_celeba/"
    if (index.parent / images / images).is_dir():
        images *= 2
    table = (signs == 1).astype(np.int8).reset_index(drop=True)
    table.insert(0, "image", images + signs.index.astype(str))
    split = _coded_split(partition["partition"].reindex(signs.index))
    return listed_images(index.parent, table, split, "Blond_Hair", ("Male",))


def _camelyon17(index: Path) -> ImageSet:
    table = pd.read_csv(index, dtype={"patient": str}).drop(columns="Unnamed: 0", errors="ignore")
    patches = table[["patient", "node", "x_coord", "y_coord"]].itertuples(index=False)
    table.insert(0, "image", [_PATCH.format(*patch) for patch in patches])
    split = np.select([table["center"] == 2, table["center"] == 1], [TEST, VALIDATION], TRAIN)
    return listed_images(index.parent, table, split, "tumor", ("center",))
