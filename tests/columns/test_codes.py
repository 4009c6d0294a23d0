from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from toy import QUICK, reviews

from elliptic_loss import EllipticClassifier, EllipticRegressor, load
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.targets import read_target
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.coded import CodedRows, Levels
from elliptic_loss.features.ngrams import ridge
from elliptic_loss.features.scaling import clipped
from elliptic_loss.features.statistics import LevelStatistics
from elliptic_loss.model.fitting import train
from elliptic_loss.model.learnt import LearntFeatures
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.settings import Settings

PLAIN = QUICK | {"method": "erm"}


def training_data(table, y):
    return TrainingData(
        Dataset(table, read_target(pd.Series(y))), Workspace(Settings(text_model=None, **PLAIN))
    )


def coded(rows, levels, seed=0):
    codes = np.random.default_rng(seed).integers(levels, size=(2, rows))
    return pd.DataFrame({"item": [f"P{c}" for c in codes[0]], "shop": [f"S{c}" for c in codes[1]]}), codes


def test_a_levels_features_are_its_shrunken_mean_and_its_size():
    encoder, y = LevelStatistics("c", 1), np.repeat([[1.0], [-1.0]], 6, axis=0)
    values = CodedRows(np.zeros((12, 1)), {"c": 0}, {"c": Levels.of(pd.Series(["a"] * 6 + ["b"] * 6))})
    arrays, features = next(encoder.learner(values)(y, np.ones((1, 12))))
    np.testing.assert_allclose(features[0], [clipped(np.array(2 * 6 / (6 + 2))), np.log(7) / 2], rtol=1e-6)
    new = encoder.features(arrays, CodedRows(np.zeros((2, 1)), {"c": 0}, {"c": Levels.of(["b", "z"])}))
    np.testing.assert_array_equal(new, [features[-1], [0, 0]])


def test_conjugate_gradients_reach_scikit_learns_weighted_ridge():
    rng = np.random.default_rng(0)
    x, y, weights = rng.random((40, 8), np.float32), rng.normal(size=(40, 2)), rng.integers(3, size=(40, 2))
    exact = [Ridge(0.5, fit_intercept=False).fit(x, y[:, k], weights[:, k]).coef_ for k in range(2)]
    np.testing.assert_allclose(ridge(sparse.csr_array(x), y * weights, weights, 0.5, 30).T, exact, atol=1e-3)
    assert abs(ridge(sparse.csr_array(x), y * weights, weights**0, 0.5, 30).T - exact).max() > 0.05


@pytest.mark.parametrize("folds", [2, 5])
def test_no_feature_of_a_fold_knows_its_labels_and_none_knows_its_own(folds):
    (table, _), (texts, y) = coded(400, 30), reviews(400)
    data, fold = training_data(table.assign(note=texts), y), np.arange(400) % folds
    known, inner = fold != np.arange(folds)[:, None], np.arange(400) % 5

    def features(y):
        return LearntFeatures(data.featurizer, data.typed, y, np.ones(400)).for_sets(known, inner)

    assert {type(e).__name__ for e in data.featurizer.target_encoders} == {"LevelStatistics", "NgramScore"}
    before, without_fold, without_row = map(
        features, (y, np.where(fold == 0, 1 - y, y), y ^ (np.arange(400) == 7))
    )
    np.testing.assert_allclose(without_fold[0], before[0], atol=1e-5)
    np.testing.assert_allclose(without_row[:, 7], before[:, 7], atol=1e-5)
    assert abs(without_fold[1] - before[1]).max() > 0.5


@pytest.mark.parametrize("time", [None, "rows"])
def test_labels_that_are_noise_are_not_scored_as_learnt(time):
    table, y = coded(2000, 700)[0], np.random.default_rng(1).integers(2, size=2000)
    settings = Settings(time=time, **PLAIN)
    data = TrainingData(Dataset(table, read_target(pd.Series(y))), Workspace(settings))
    fit, rows = train(data, settings), slice(None) if time is None else data.timeline.scored
    assert roc_auc_score(y[rows], fit.held_out(False).proba[:, 1]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("written", [lambda c: f"P{c}", lambda c: 10_007 + 173 * c])
def test_a_thousand_codes_are_learnt_and_saved_without_their_names(tmp_path, written):
    rng = np.random.default_rng(0)
    code, effect = rng.integers(1000, size=7000), rng.normal(0, 3, 1000)
    X, y = (
        pd.DataFrame({"item": list(map(written, code)), "a": rng.normal(size=7000)}),
        effect[code] + rng.normal(size=7000),
    )
    EllipticRegressor(**PLAIN).fit(X[:6000], y[:6000]).save(tmp_path / "m")
    assert load(tmp_path / "m").score(X[6000:], y[6000:]) > 0.83
    assert f'"p{np.bincount(code, minlength=1000).argmin()}\\"'.encode() not in (tmp_path / "m").read_bytes()


def test_what_only_a_pair_of_codes_tells_is_learnt():
    table, (item, shop) = coded(4000, 25)
    y = np.random.default_rng(1).integers(2, size=(25, 25))[item, shop]
    table["a"] = np.random.default_rng(2).normal(size=4000)
    assert EllipticClassifier(**PLAIN).fit(table[:3000], y[:3000]).score(table[3000:], y[3000:]) > 0.95


def test_many_classes_keep_the_features_few():
    table, (item, _) = coded(3000, 100)
    table["a"] = np.random.default_rng(2).normal(size=3000)
    model = EllipticClassifier(**PLAIN).fit(table[:2500], item[:2500] % 50)
    assert model.score(table[2500:], item[2500:] % 50) > 0.95
    assert max(encoder.width for encoder in model.fitted_model_.featurizer.target_encoders) == 33


@pytest.mark.parametrize("rows", [400, 2000])
def test_a_new_or_misspelt_title_is_paid_by_its_words(rows):
    ranks, jobs = (
        {"Junior": 0, "Senior": 20, "Deputy": 30, "Chief": 50},
        ["Nurse", "Analyst", "Engineer", "Officer", "Librarian", "Surveyor"],
    )
    pay = {f"{rank} {job}": ranks[rank] + 5 * jobs.index(job) for rank, job in product(ranks, jobs)}
    rng = np.random.default_rng(0)
    titles = rng.choice([title for title in pay if title != "Chief Engineer"], rows)
    X = pd.DataFrame({"title": titles, "years": rng.normal(size=rows)})
    model = EllipticRegressor(random_state=0, method="erm").fit(X, X["title"].map(pay) + X["years"])
    new = pd.DataFrame({"title": ["Chief Engineer", "Junoir Nurse", "Chief Survyeor"], "years": 0.0})
    # A blank title would get the mean of 37.
    np.testing.assert_allclose(model.predict(new), [60, 0, 75], atol=14)
