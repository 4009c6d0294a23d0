"""The tasks of `elliptic bench loops`: images, signals and columns, mostly with wrong labels."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch import Tensor
from torch.nn import functional

from elliptic_loss.bench import datasets
from elliptic_loss.bench.datasets import read_real
from elliptic_loss.bench.image_tasks import fashion
from elliptic_loss.bench.sources import locate
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.io.images.sets import TEST, VALIDATION

_MOST_ROWS, _REDRAWN = 3_000, 0.45


class LoopSource(NamedTuple):
    """All rows of a data set. `read` gives the inputs of some, and `given` holds a crowd's labels.

    `is_shifted` marks training rows that differ from the others as the test rows do, for development.
    """

    read: Callable[[np.ndarray], np.ndarray]
    truth: np.ndarray
    is_test: np.ndarray
    given: np.ndarray | None = None
    is_shifted: np.ndarray | None = None


class LoopTask(NamedTuple):
    """Pairs (x, y). The held-out labels are as wrong as the training ones, and the test labels are true."""

    train: tuple[Tensor, Tensor]
    held_out: tuple[Tensor, Tensor]
    test: tuple[Tensor, Tensor]
    outputs: int


def _halved(images: np.ndarray) -> np.ndarray:
    return functional.avg_pool2d(torch.tensor(images, dtype=torch.float32), 2).numpy()


def _files(paths: list[Path], size: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rows: (
        Pictures.of([paths[row] for row in rows]).read(slice(None), size).transpose(0, 3, 1, 2)
    )


def _fashion(folder: Path) -> LoopSource:
    images, labels = fashion(folder)
    return LoopSource(lambda rows: _halved(images[rows, None]), labels, np.arange(len(labels)) >= 50_000)


def _blood(folder: Path) -> LoopSource:
    with np.load(locate(folder, "blood")) as arrays:
        images, labels = (
            np.concatenate([arrays[f"train_{part}"], arrays[f"test_{part}"]]) for part in ("images", "labels")
        )
        is_test = np.arange(len(labels)) >= len(arrays["train_labels"])
    return LoopSource(lambda rows: _halved(images[rows].transpose(0, 3, 1, 2)), labels.ravel(), is_test)


def _histology(folder: Path) -> LoopSource:
    paths = sorted(locate(folder, "histology").glob("*/*/*.jpg"))
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    return LoopSource(_files(paths, 16), labels, np.array([path.parts[-3] == "test" for path in paths]))


def _activities(folder: Path) -> LoopSource:
    """Windows of 128 samples that overlap by half, of which every second sample is kept."""
    raw, windows, labels, people = locate(folder, "activities"), [], [], []
    spans = pd.read_csv(
        raw / "labels.txt", sep=" ", names=["experiment", "person", "activity", "first", "last"]
    )
    for (experiment, person), own in spans[spans["activity"] <= 6].groupby(["experiment", "person"]):
        files = (raw / f"{sensor}_exp{experiment:02}_user{person:02}.txt" for sensor in ("acc", "gyro"))
        signals = np.hstack([np.loadtxt(file) for file in files]).T
        for span in own.itertuples():
            for start in range(span.first - 1, span.last - 127, 64):
                windows.append(signals[:, start : start + 128 : 2])
                labels.append(span.activity - 1)
                people.append(person)
    who = np.array(people)
    return LoopSource(np.stack(windows).__getitem__, np.array(labels), who > 20, is_shifted=who > 14)


def _digits(folder: Path) -> LoopSource:
    x, labels = load_digits(return_X_y=True)
    return LoopSource(x.__getitem__, labels, np.random.default_rng(0).permutation(len(x)) >= 1_100)


def crowd(table: pd.DataFrame, read: Callable[[np.ndarray], np.ndarray]) -> LoopSource:
    classes = pd.Index(sorted(set(table["label_true"])))
    truth, given = (classes.get_indexer(table[column]) for column in ("label_true", "label_noisy"))
    return LoopSource(read, truth, (table["split"] == "test").to_numpy(), given)


def _cifar10n(folder: Path, size: int = 16) -> LoopSource:
    table, images = read_real(folder, "cifar10n_labels"), locate(folder, "cifar10")
    return crowd(table, _files([images / path for path in table["path"]], size))


def _music(folder: Path) -> LoopSource:
    table = read_real(folder, "music_crowd")
    return crowd(table, table.filter(like="feature").to_numpy().__getitem__)


def _values(name: str, folder: Path) -> LoopSource:
    table = datasets.DATASETS[name](folder, 0)
    x = table.x.fillna(table.x[table.split != TEST].mean())
    shifted = None if table.groups is None else table.split == VALIDATION
    return LoopSource(
        x.to_numpy(float).__getitem__, table.y.astype(np.float32), table.split == TEST, None, shifted
    )


_SOURCES: dict[str, Callable[[Path], LoopSource]] = {
    "fashion": _fashion,
    "blood": _blood,
    "histology": _histology,
    "activities": _activities,
    "digits": _digits,
    "cifar10n": _cifar10n,
    "cifar10n at 48 pixels": partial(_cifar10n, size=48),
    "music": _music,
    "airfoil": partial(_values, "airfoil"),
    "skillcraft": partial(_values, "skillcraft"),
}


def split_rows(
    source: LoopSource, rng: np.random.Generator, development: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw the training, held-out and test rows. In development, other training rows are the test rows."""
    pool, test = (rng.permutation(np.flatnonzero(chosen)) for chosen in (~source.is_test, source.is_test))
    if development and source.is_shifted is not None:
        pool, test = pool[~source.is_shifted[pool]], pool[source.is_shifted[pool]]
    elif development:
        pool, test = np.split(pool, [min(_MOST_ROWS, len(pool) * 3 // 4)])
    held_out, train = np.split(pool[:_MOST_ROWS], [min(len(pool), _MOST_ROWS) // 8])
    return train, held_out, test[:_MOST_ROWS]


@lru_cache(maxsize=1)
def loop_task(folder: Path, name: str, seed: int, development: bool) -> LoopTask:
    """Make a task. After a source's name, ", clean" keeps the labels, and ", rare" also thins classes."""
    base, _, variant = name.partition(", ")
    source, rng = _SOURCES[base](folder), np.random.default_rng([seed, development])
    train, held_out, test = split_rows(source, rng, development)
    truth, given = source.truth, source.given
    if truth.dtype.kind == "f":
        truth = given = (truth - truth[train].mean()) / truth[train].std()
        outputs = 1
    else:
        truth, outputs = truth.astype(np.int64), int(truth.max()) + 1
        if variant:
            given = truth
        elif given is None:
            given = np.where(rng.random(len(truth)) < _REDRAWN, rng.integers(outputs, size=len(truth)), truth)
    if variant == "rare":
        kept = (truth % 2 == 0) | (rng.random(len(truth)) < 0.1)
        train, held_out = train[kept[train]], held_out[kept[held_out]]
    inputs = [torch.tensor(source.read(rows), dtype=torch.float32) for rows in (train, held_out, test)]
    spread, mean = torch.std_mean(inputs[0], [0, *range(2, inputs[0].ndim)], keepdim=True)
    x = [((part - mean) / spread.where(spread > 0, 1)).contiguous() for part in inputs]
    y = [torch.tensor(labels) for labels in (given[train], given[held_out], truth[test])]
    return LoopTask((x[0], y[0]), (x[1], y[1]), (x[2], y[2]), outputs)
