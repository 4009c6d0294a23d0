import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_iris, make_blobs, make_moons

from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.frames import as_frame
from elliptic_loss.data.targets import read_target
from elliptic_loss.features.base import Workspace
from elliptic_loss.io.images.pictures import Pictures
from elliptic_loss.model import near_copies
from elliptic_loss.model.training_data import TrainingData

RNG = np.random.default_rng(0)
X, VALUES = RNG.normal(size=(300, 8)), RNG.normal(size=300)


def copies_of(x, y):
    return TrainingData(Dataset(as_frame(x), read_target(pd.Series(y))), Workspace()).copies


def assert_found(copies, original):
    assert (pd.Series(copies).groupby(original).nunique() == 1).mean() > 0.97
    assert len(set(copies)) > 0.9 * len(set(original))


@pytest.mark.parametrize(
    ("columns", "jitter", "times"), [(2, 0.002, 4), (3, 0.01, 2), (6, 0.1, 4), (10, 0.02, 12), (200, 0.3, 3)]
)
def test_jittered_rows_stay_together(columns, jitter, times):
    rng, original = np.random.default_rng(0), np.arange(200).repeat(times)
    x = rng.normal(size=(200, columns))[original] + jitter * rng.normal(size=(len(original), columns))
    assert_found(copies_of(x, rng.integers(2, size=200)[original]), original)


@pytest.mark.parametrize("exported", [300, 40])
def test_rows_exported_again_with_fewer_digits_stay_together(exported, monkeypatch):
    monkeypatch.setattr(near_copies, "_BLOCK", 400)
    table = pd.DataFrame(X).assign(town=np.resize(list("abc"), 300))
    again = pd.concat([table, table[:exported].round(2)])
    assert_found(copies_of(again, np.r_[VALUES, VALUES[:exported].round(2)]), again.index)


def test_an_oversampled_rare_class_stays_with_its_originals():
    original = np.r_[:300, np.arange(20).repeat(13)]
    x = X[original] + 0.03 * np.random.default_rng(1).normal(size=(560, 8))
    assert_found(copies_of(x, original < 20), original)


def test_resized_and_compressed_images_stay_together(tmp_path):
    paths, original = [], np.arange(60).repeat(2)
    for number, pixels in enumerate(RNG.integers(256, size=(60, 4, 4, 3), dtype=np.uint8)):
        for side, suffix in (32, "png"), (24, "jpg"):
            paths.append(tmp_path / f"{number}.{suffix}")
            Image.fromarray(pixels).resize((side, side)).save(paths[-1])
    assert_found(copies_of(Pictures.of(paths).as_frame(), original % 2), original)


BLOBS, BLOB = make_blobs(600, 8, centers=60, random_state=0)
STORE = np.arange(100).repeat(10)
LINE = np.random.default_rng(0).uniform(size=(1000, 1))


@pytest.mark.parametrize(
    "data",
    [
        load_iris(return_X_y=True),
        (BLOBS, pd.Categorical(BLOB)),
        make_moons(1000, noise=0.02, random_state=0),
        (LINE, np.sin(9 * LINE[:, 0])),
        (np.c_[RNG.normal(size=(100, 30))[STORE], RNG.normal(size=1000)], VALUES[STORE]),
        (X[STORE] + 0.01 * RNG.normal(size=(1000, 8)), RNG.normal(size=1000)),
    ],
    ids=["iris", "a cluster for each class", "moons", "a clean curve", "stores", "repeated measurements"],
)
def test_real_clusters_and_close_neighbours_are_not_copies(data):
    assert len(set(copies_of(*data))) >= len(data[1]) - 1
