"""CelebA split by identity, so that a subset of it still has enough blond men to test on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from elliptic_loss.errors import InputError
from elliptic_loss.io.images.sets import TEST, TRAIN, ImageSet

_TRAINING_SHARE, _TESTED_PER_CELL = 0.2, 500


def by_identity(images: ImageSet, folder: Path) -> ImageSet:
    """A fifth of the people train. The test part has up to 500 images of each cell, of other people."""
    if not (path := folder / "identity_CelebA.txt").is_file():
        raise InputError(f"{path} is missing. It comes with CelebA's annotations.")
    identities = pd.read_csv(path, sep=r"\s+", names=["image", "identity"], index_col="image")["identity"]
    table, rng = images.table.reset_index(drop=True), np.random.default_rng(0)
    person = table["image"].str.rpartition("/")[2].map(identities)
    people = rng.permutation(np.unique(person))
    trains = person.isin(people[: round(_TRAINING_SHARE * len(people))]).to_numpy()
    others = table[~trains].sample(frac=1, random_state=rng)
    tested = others.groupby([images.target, *images.groups]).head(_TESTED_PER_CELL).index
    rows = np.sort(np.r_[np.flatnonzero(trains), tested])
    images = replace(images, table=table.assign(identity=person))
    return replace(images.take(rows), split=np.where(trains[rows], TRAIN, TEST))
