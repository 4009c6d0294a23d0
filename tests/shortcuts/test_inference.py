"""Which attributes are found, and what is not taken for one."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_digits, make_classification, make_moons

from elliptic_loss import infer_groups
from elliptic_loss.errors import InputError, TrainingWarning
from elliptic_loss.shortcuts import mixture
from elliptic_loss.shortcuts.mixture import AttributeMixture
from elliptic_loss.shortcuts.search import ShortcutSearch


def planted(rows=3000, classes=2, agreement=0.95, gap=8.0, seed=0):
    """Ten features show the class faintly, and `classes` others an attribute, `gap` deviations apart."""
    rng = np.random.default_rng(seed)
    y, against = rng.integers(classes, size=rows), rng.random(rows) > agreement
    attribute = (y + against * rng.integers(1, classes, rows)) % classes
    means = np.c_[2.2 * np.eye(classes, 10)[y], gap / 2**0.5 * np.eye(classes)[attribute]]
    return (means + rng.normal(size=means.shape)).astype(np.float32), y, against


def test_the_mixture_gives_the_posterior_of_its_law(monkeypatch):
    monkeypatch.setattr(mixture, "_LEAST_SHRINKAGE", 0.0)
    monkeypatch.setattr(mixture, "_FEATURES_FOR_ALL", np.inf)
    x, y, against = planted(40_000, agreement=0.8, gap=3.0)
    found = AttributeMixture.fit(x, y, 2, (x[:, 11] > x[:, 10]).astype(int)).chances(x, y)[:, 1]
    likelihoods = [multivariate_normal(3 / 2**0.5 * mean).pdf(x[:, 10:]) for mean in np.eye(2)]

    def posterior(prior):
        return prior * likelihoods[1] / (prior * likelihoods[1] + (1 - prior) * likelihoods[0])

    assert np.abs(found - posterior(np.where(y, 0.8, 0.2))).mean() < 0.015
    assert np.abs(found - posterior(0.5)).mean() > 0.04
    assert np.mean((found > 0.5) == (y ^ against)) > 0.94


@pytest.mark.parametrize(("classes", "agreement"), [(2, 0.98), (2, 0.95), (2, 0.85), (3, 0.95), (6, 0.9)])
def test_the_minority_is_found(classes, agreement):
    x, y, against = planted(classes=classes, agreement=agreement)
    x[np.arange(len(y)), y] += classes > 2
    assert np.mean(infer_groups(x, y) == against) > 0.998


def test_an_attribute_with_fewer_values_than_classes_is_found():
    x, y, against = planted(classes=4)
    x = np.c_[x[:, :10] + np.eye(4, 10)[y], y % 2 ^ against]
    assert (infer_groups(x, y) == against).all()


def test_one_rare_cell_is_found_where_the_other_class_is_even():
    rng, (x, y, _) = np.random.default_rng(1), planted()
    attribute = rng.random(len(y)) < np.where(y, 0.05, 0.5)
    groups = infer_groups(np.c_[x[:, :10], attribute[:, None] + 0.3 * rng.normal(size=(len(y), 8))], y)
    assert np.mean(groups[y == 1] == attribute[y == 1]) > 0.998


def test_many_levels_that_each_point_to_a_class_are_one_shortcut():
    x, y, against = planted()
    site = 6 * (y ^ against) + np.arange(len(y)) % 6
    features = np.c_[x[:, :10], np.eye(12, dtype=np.float32)[site]]
    assert (ShortcutSearch(features, y, categories=[slice(10, 22)]).groups == against).all()


def wrong_labels(share, copies=1):
    x, y, _ = planted(3000 // copies, agreement=1.0)
    y = y ^ (np.random.default_rng(1).random(len(y)) < share)
    wide = np.c_[x, np.random.default_rng(2).normal(size=(len(y), 100 * (copies > 1)))]
    return wide.repeat(copies, 0), y.repeat(copies)


NO_SHORTCUT = {
    "few wrong labels": lambda: wrong_labels(0.05),
    "many wrong labels": lambda: wrong_labels(0.15),
    "wrong labels in copies": lambda: wrong_labels(0.1, copies=10),
    "overlapping classes": lambda: (planted()[0][:, :10], planted()[1]),
    "an attribute that is independent": lambda: planted(agreement=0.5)[:2],
    "clusters": lambda: make_classification(3000, n_informative=5, flip_y=0.1, random_state=1),
    "moons": lambda: make_moons(3000, noise=0.2, random_state=0),
    "digits": lambda: load_digits(return_X_y=True),
    "cancer": lambda: load_breast_cancer(return_X_y=True),
    "one class": lambda: (planted()[0], np.zeros(3000)),
    "few rows": lambda: planted(9)[:2],
    "constant features": lambda: (np.ones((300, 200)), np.arange(300) % 2),
}


@pytest.mark.parametrize("name", NO_SHORTCUT)
def test_without_a_shortcut_it_says_so(name):
    x, y = NO_SHORTCUT[name]()
    with pytest.warns(TrainingWarning, match="no evidence of a shortcut"):
        assert infer_groups(x, y).tolist() == [0] * len(y)


def test_a_set_infers_from_its_own_rows_alone():
    x, y, against = planted(gap=4.0)
    known = np.arange(len(y)) % 3 != np.arange(3)[:, None]
    before = ShortcutSearch(x, y).knowing(known)
    after = ShortcutSearch(x, y ^ (~known[0] & (np.arange(len(y)) % 30 == 0))).knowing(known)
    assert np.array_equal(before.group[0], after.group[0])
    assert not np.array_equal(before.group[1], after.group[1])
    assert np.mean((before.group == against)[known]) > 0.98


def test_every_form_of_input_gives_the_same_groups():
    x, y, against = planted()
    x[::50, 3] = np.nan
    scaled, names = pd.DataFrame(x * np.logspace(-4, 4, 12)), np.array(["b", "a"])[y]
    for features, labels in (scaled, names), (sparse.csr_array(x), y[:, None]), (x.tolist(), y.astype(float)):
        assert (infer_groups(features, labels) == against).all()
    groups = infer_groups(torch.tensor(x).view(-1, 3, 2, 2).bfloat16().requires_grad_(), torch.tensor(y))
    assert torch.equal(groups, torch.tensor(against).long())


@pytest.mark.parametrize(
    ("features", "y", "message"),
    [
        (["a text", "another"], [0, 1], "read its groups_"),
        ([[1.0], [np.inf]], [0, 1], "finite"),
        ([[1.0], [2.0]], [0], "has 2 rows, but y has 1"),
        ([[1.0], [2.0]], [0.5, 1.0], "not inferred for values"),
        ([[1.0], [2.0]], ["a", None], "one class for each row"),
    ],
)
def test_bad_input_is_refused(features, y, message):
    with pytest.raises(InputError, match=message):
        infer_groups(features, y)


def test_wrong_labels_beside_a_shortcut_are_kept_out_of_its_minority():
    x, y, against = planted(6000)
    wrong = np.random.default_rng(1).random(len(y)) < 0.05
    groups = infer_groups(x, y ^ wrong)
    assert groups[wrong & ~against].mean() < 0.15
    assert groups[against & ~wrong].mean() > 0.85


def test_of_a_shortcut_that_is_no_clearer_than_the_real_cue_the_plainest_rows_are_found():
    x, y, against = planted(8000, gap=2.4)
    groups = infer_groups(x, y).astype(bool)
    assert against[groups].mean() > 0.7
    assert groups[against].mean() > 0.25
