"""What `fit` hands to training and to the forecast."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from toy import QUICK, spots

from elliptic_loss import EllipticClassifier, EllipticImageModel, EllipticRegressor
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.forecast.crossfit import HeldOutErrors
from elliptic_loss.forecast.loss import LossForecast
from elliptic_loss.model import fitting

ROWS = np.arange(120)
X, Y, GROUPS = np.random.default_rng(0).normal(size=(120, 2)), ROWS % 2, ROWS % 20 == 0


@pytest.fixture
def job(monkeypatch):
    """Fit, and return the job that training got."""
    jobs, train_stage = [], fitting.train_stage
    monkeypatch.setattr(
        fitting, "train_stage", lambda job, *rest: jobs.append(job) or train_stage(job, *rest)
    )
    return lambda model, *data, **more: model.set_params(epochs=1).fit(*data, **more) and jobs[-1]


@pytest.mark.parametrize("known", [True, False])
def test_groups_always_choose_but_train_only_if_allowed(job, known):
    given = job(EllipticClassifier(train_on_groups=known, **QUICK), X, Y, groups=GROUPS)
    assert (given.scoring.groups is not None, given.problem.groups is not None) == (True, known)
    assert np.bincount(given.fold[GROUPS]).tolist() == [2, 2, 2]


def test_class_and_sample_weights_set_the_draws(job):
    given = job(EllipticClassifier(class_weight={1: 3}, **QUICK), X, Y, sample_weight=0.5 + (ROWS < 60))
    np.testing.assert_allclose(given.weight, (0.5 + (ROWS < 60)) * (1 + 2 * Y))


@pytest.mark.parametrize(("flip", "dtype"), [(True, int), (False, float)])
def test_images_get_their_validation_rows_and_only_harmless_augmentation(job, flip, dtype):
    images, y = spots(40)
    given = job(
        EllipticImageModel(flip=flip, method="erm"), images, y.astype(dtype), validation=ROWS[:40] < 7
    )
    assert given.fold.tolist() == [0] * 7 + [-1] * 33
    assert (given.inputs.flip, given.inputs.shift) == (flip, dtype is int)


def test_with_units_a_new_unit_is_at_the_typical_distance():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(60, 4)), 20, 0) + 0.2 * rng.normal(size=(1200, 4))
    model, units = EllipticRegressor(method="erm", **QUICK), np.arange(800) // 20
    assert np.median(model.fit(x[:800], x[:800, 0], split_by=units).distance(x[800:])) == pytest.approx(
        1, abs=0.3
    )
    assert np.median(model.fit(x[:800], x[:800, 0]).distance(x[800:])) > 2


def test_the_members_variance_scales_a_regressors_forecast():
    model = EllipticRegressor(method="erm", **QUICK).fit(X, X[:, 0]).fitted_model_
    model = replace(model, shift_correction=None)
    found = model.predict(pd.DataFrame(X, columns=["x0", "x1"]))
    plain = model.forecast.predict(found.features, found.values, None, found.distance).loss
    np.testing.assert_allclose(
        found.expected_loss / plain, (0.1 + found.variance / found.variance.mean()) ** 0.2
    )


def test_the_reports_forecast_for_a_fold_is_not_fitted_on_that_fold(monkeypatch):
    errors = HeldOutErrors(X, 0 * ROWS, Prediction(X[:, :1]), losses=ROWS.astype(float))
    fitted_on, fit = [], LossForecast.fit
    monkeypatch.setattr(
        LossForecast,
        "fit",
        lambda x, p, losses, **more: fitted_on.append(losses) or fit(x, p, losses, **more),
    )
    expected = (
        fitting.Fit(None, errors, ROWS, fold=ROWS // 60, truth=Y, issues=None)
        .held_out(forecast=True)
        .expected_loss
    )
    assert [losses.tolist() for losses in fitted_on] == [list(range(60, 120)), list(range(60))]
    assert expected[:60].mean() > 2 * expected[60:].mean()


def test_a_subclass_may_set_the_fitted_attributes():
    model = EllipticClassifier(method="erm", **QUICK).fit(pd.DataFrame(X), Y)
    model.classes_, model.n_features_in_ = np.array([5, 6]), 3
    model.fit(X, Y)
    assert (model.classes_.tolist(), model.n_features_in_, hasattr(model, "feature_names_in_")) == (
        [0, 1],
        2,
        False,
    )
