import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from sklearn.datasets import load_breast_cancer, load_wine, make_classification

from elliptic_loss import EllipticClassifier
from elliptic_loss.errors import TrainingWarning
from elliptic_loss.model.interpolated import originals


def oversampled(rows, columns, rare):
    """Noise, with the rare class filled up by points between each row and one of its five neighbours."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) * rng.uniform(0.1, 50, columns)
    start = rng.integers(rare, size=rows - 2 * rare)
    end = KDTree(x[:rare]).query(x[start], 6)[1][np.arange(len(start)), rng.integers(1, 6, len(start))]
    made = x[start] + rng.random((len(start), 1)) * (x[end] - x[start])
    return np.r_[x, made], np.r_[np.arange(rows) < rare, np.ones(len(made))].astype(int)


@pytest.mark.parametrize(("rows", "columns", "rare"), [(600, 3, 40), (600, 8, 180), (8000, 50, 40)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_interpolated_rows_go_back_to_an_original_of_their_class(rows, columns, rare, dtype):
    x, y = oversampled(rows, columns, rare)
    source = originals(pd.DataFrame(x.astype(dtype)), y)
    assert (source[:rows] == np.arange(rows)).all()
    assert (source[rows:] != np.arange(rows, len(y))).mean() > 0.9
    assert (y[source] == y).all()


def real_tables():
    rng = np.random.default_rng(0)
    grid, along = rng.integers(10, size=(900, 3)) / 10, rng.random((400, 1))
    yield from (load(return_X_y=True) for load in (load_breast_cancer, load_wine))
    yield make_classification(600, 4, n_redundant=2, weights=[0.8], random_state=0)
    yield grid, (grid.sum(1) > 1.9).astype(int)
    yield along * [1, 2, 3], (along[:, 0] > 0.7).astype(int)
    yield np.r_[along * [1, 2, 3], rng.normal(size=(400, 3))], np.arange(800) // 400
    start, speed = rng.normal(size=(2, 40, 1, 3))
    for times, order in (rng.random((40, 10, 1)).cumsum(1), np.arange), (np.c_[:10], rng.permutation):
        tracks = (start + times * speed / 20).reshape(400, 3)[order(400)]
        yield np.r_[tracks, rng.normal(size=(400, 3))], np.arange(800) // 400


@pytest.mark.parametrize(("x", "y"), list(real_tables()))
def test_real_rows_stay_even_on_a_grid_or_a_line(x, y):
    assert (originals(pd.DataFrame(x), y) == np.arange(len(y))).all()


def test_oversampled_noise_does_not_look_learnt():
    x, y = oversampled(400, 10, 40)
    with pytest.warns(TrainingWarning, match="as SMOTE makes them"):
        model = EllipticClassifier(method="erm", random_state=0).fit(x, y)
    assert model.expected_loss(x[:400]).mean() > 0.3  # the classes are even, so the truth is 0.5
