"""Tasks that are made from public sets of images: faces by identity, and Fashion-MNIST with a shortcut."""

import gzip
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from elliptic_loss.bench.sources import locate
from elliptic_loss.errors import InputError
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.io.images.sets import TEST, TRAIN, VALIDATION, ImageSet

_TRAINING_SHARE, _TESTED_PER_CELL = 0.2, 500
_PULLOVER, _COAT = 2, 4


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


def fashion(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    images, labels = (
        np.frombuffer(gzip.decompress(locate(folder, name).read_bytes()), np.uint8, offset=header)
        for name, header in (("fashion-images", 16), ("fashion-labels", 8))
    )
    return images.reshape(-1, 28, 28), labels


def _coloured(images: np.ndarray, red: np.ndarray) -> np.ndarray:
    """On foreground pixels, scale red by `red` and blue by the rest, and take the green away."""
    shares = np.stack([red, np.zeros_like(red), 1 - red], axis=1).astype(np.float32)[:, None, None]
    grey = images[..., None]
    return np.where(grey > 5, grey * shares, grey).round().astype(np.uint8)


def rcf(folder: Path, rows: Sequence[int], seed: int) -> ImageSet:
    """RCF-MNIST: the target is the angle. Colour follows it in 80% of training, and 20% of the test."""
    rng, split = np.random.default_rng(seed), np.repeat([TRAIN, VALIDATION, TEST], rows)
    images, angle = rng.permutation(fashion(folder)[0])[: len(split)], rng.random(len(split))
    upright = zip(map(Image.fromarray, images), angle, strict=True)
    turned = [image.rotate(360 * turn, Image.Resampling.BILINEAR) for image, turn in upright]
    follows = rng.random(len(split)) < np.where(split == TEST, 0.2, 0.8)
    red = np.where(split == VALIDATION, rng.random(len(split)), np.where(follows, angle, 1 - angle))
    table = pd.DataFrame({"angle": angle, "colour": np.where(follows, "follows", "opposes")})
    return ImageSet(Pictures.of(_coloured(np.array(turned), red)), table, split, "angle", ("colour",))


def tinted(folder: Path, rows: Sequence[int], seed: int) -> ImageSet:
    """Pullovers and coats. The tint matches the class in 95% of the rows, but in half the test rows."""
    rng, split = np.random.default_rng(seed), np.repeat([TRAIN, VALIDATION, TEST], rows)
    images, labels = fashion(folder)
    chosen = rng.permutation(np.flatnonzero(np.isin(labels, [_PULLOVER, _COAT])))[: len(split)]
    coat = labels[chosen] == _COAT
    red = coat == (rng.random(len(split)) < np.where(split == TEST, 0.5, 0.95))
    table = pd.DataFrame({"label": np.where(coat, "coat", "pullover"), "tint": np.where(red, "red", "blue")})
    pictures = Pictures.of(_coloured(images[chosen], np.where(red, 0.8, 0.2)))
    return ImageSet(pictures, table, split, "label", ("tint",))
