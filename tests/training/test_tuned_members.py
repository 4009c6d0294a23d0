import numpy as np
import pytest
from sklearn.datasets import make_blobs

from elliptic_loss import EllipticClassifier, EllipticRegressor
from elliptic_loss.methods.base import Problem
from elliptic_loss.methods.catalogue import METHODS

X, Y = make_blobs(1_500, 8, centers=4, cluster_std=2.0, random_state=0)
RNG = np.random.default_rng(0)
NOISY = np.where(RNG.random(len(Y)) < 0.45, RNG.integers(4, size=len(Y)), Y)


def test_wrong_labels_turn_the_drift_on_and_clean_ones_turn_it_off():
    clean, noisy = (EllipticClassifier(random_state=0).fit(X[:600], y[:600]) for y in (Y, NOISY))
    assert clean.selection_[["drift", "tuned"]].to_numpy().tolist() == [[0, 0], [0, 1]]
    assert noisy.selection_["drift"][1] < -0.7
    assert noisy.sigma_ == noisy.selection_["sigma"][1] > 0.3
    assert noisy.score(X[600:], Y[600:]) > 0.98


def test_sigma_stays_small_for_exact_values_and_grows_for_noisy_ones():
    exact, noisy = (
        EllipticRegressor(random_state=0).fit(X[:300], X[:300, 0] + noise * RNG.normal(size=300)).sigma_ or 0
        for noise in (0, 10)
    )
    assert exact < 0.1 < noisy


@pytest.mark.parametrize("name", ["mixup", "noisy-mixup", "c-mixup", "elliptic-iw"])
def test_other_methods_keep_their_grids(name):
    assert len(METHODS[name]().candidates(Problem(np.zeros((9, 1))))) == 5


@pytest.mark.parametrize("setting", [{"drift": 0.3}, {"pairing": "uniform"}])
def test_a_setting_that_the_tuner_would_ignore_brings_the_grid_back(setting):
    model = EllipticRegressor(epochs=1, random_state=0, **setting).fit(X[:90], X[:90, 0])
    assert len(model.selection_) == 5
