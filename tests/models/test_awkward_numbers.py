"""Codes, long tails, rare large targets, bounds, and rows unlike any in training."""

import warnings

import numpy as np
import pandas as pd
import pytest
from toy import featurizer_of

from elliptic_loss import EllipticRegressor, audit, load
from elliptic_loss.data.extremes import explained_outliers, plain_bounds, winsorised
from elliptic_loss.errors import TrainingWarning

FAST = {"method": "erm", "epochs": 40, "folds": 2, "random_state": 0}
ROWS = np.arange(1000)


def normal(columns, rows=1000, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("f")


Z = normal(1, seed=1)["f0"]


@pytest.mark.parametrize(
    ("column", "ordinary"),
    [
        (Z.mask(ROWS % 33 == 0, -9999), ROWS % 33 > 0),
        (Z.mask(ROWS % 3 == 0, -9999).mask(ROWS % 3 == 1, 7777), ROWS % 3 == 2),
        ((Z + 3).round().clip(1, 5).mask(ROWS % 9 == 0, 99), ROWS % 9 > 0),
        (np.exp(2.5 * Z), ROWS >= 0),
        (1000 - np.exp(-2.5 * Z), ROWS >= 0),
        (np.sinh(3 * Z), ROWS >= 0),
        ((pd.Timestamp("2020") + pd.to_timedelta(30 * Z, "D")).mask(ROWS % 20 == 0, "1900"), ROWS % 20 > 0),
    ],
    ids=["a code", "two common codes", "a scale", "skewed", "skewed left", "two tails", "a stand-in date"],
)
def test_a_code_or_a_tail_does_not_flatten_the_other_values(column, ordinary):
    featurizer = featurizer_of(table := pd.DataFrame({"x": column}))
    features = featurizer.transform(featurizer.schema.read(table))[ordinary]
    assert any(f.std() > 0.5 and np.corrcoef(f, Z[ordinary])[0, 1] > 0.93 for f in features.T)


@pytest.mark.parametrize("column", [Z, Z**2, Z.abs().round(), (Z > 2) * 1.0, Z.mask(ROWS == 0, 1e9)])
def test_a_column_that_needs_no_second_view_gets_none(column):
    assert featurizer_of(pd.DataFrame({"x": column})).width == 1


def test_a_wide_table_learns_a_column_with_a_code_and_a_skewed_one(tmp_path):
    x = normal(25, 2000)
    y = 3 * x["f0"] + 3 * x["f1"]
    x["f0"], x["f1"] = x["f0"].mask(x.index < 40, -9999), np.exp(2.5 * x["f1"])
    EllipticRegressor(**FAST).fit(x[:1500], y[:1500]).save(tmp_path / "m")
    assert load(tmp_path / "m").score(x[1500:], y[1500:]) > 0.95


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("large", [ROWS % 125 == 0, ROWS % 250 == 0], ids=["eight", "four"])
@pytest.mark.parametrize("by", ["flag", "number"])
def test_large_targets_stay_if_a_column_explains_them_and_errors_do_not(sign, large, by):
    x = np.c_[normal(10), large if by == "flag" else Z + 9 * large].astype(np.float32)
    y = 100 + 10 * x[:, 0].astype(float) + sign * large * (5000 + 100 * Z.to_numpy())
    y[7] = sign * 7000
    pulled = winsorised(y[:, None])[:, 0]
    kept = explained_outliers(y, pulled, x, ROWS)
    assert np.flatnonzero(kept != y).tolist() == [7]
    assert abs(kept[7]) < 500


def test_a_copied_error_does_not_vouch_for_itself():
    original = np.r_[ROWS, 7, 7, 7]
    x, y = normal(5).to_numpy(np.float32)[original], Z.mask(ROWS == 7, 9000).to_numpy()[original]
    assert explained_outliers(y, winsorised(y[:, None])[:, 0], x, original).max() < 50


def test_explained_large_targets_are_learnt_without_a_warning():
    x = normal(3).assign(corporate=ROWS % 125 == 0)
    with warnings.catch_warnings(action="error", category=TrainingWarning):
        model = EllipticRegressor(**FAST).fit(x, 100 + 10 * x["f0"] + 5000 * x["corporate"])
    assert model.predict(normal(3, 20, seed=2).assign(corporate=True)).mean() > 4000


@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        (np.exp(Z) + 0.01, (0, None)),
        (-np.exp(Z) - 0.01, (None, 0)),
        (np.ceil(np.exp(Z + 2)), (1, None)),
        ((Z + 3).round().clip(1, 5), (1, 5)),
        (1 / (1 + np.exp(-4 * Z)), (0, 1)),
        ((15 * Z + 50).clip(upper=72.5), (None, 72.5)),
        (Z, (None, None)),
        (3 * Z + 20, (None, None)),
        (ROWS // 20 + 30.0, (0, None)),
        (ROWS // 20 + 30.5, (None, None)),
        (np.where(ROWS < 900, 700, 70) + 10 * Z, (0, None)),
        (90 - 0.07 * ROWS + Z, (None, None)),
    ],
)
def test_only_plain_bounds_are_taken(values, bounds):
    assert plain_bounds(np.asarray(values)) == bounds


def test_predictions_keep_to_the_bound_of_each_output(tmp_path):
    x = normal(2)
    y = np.c_[(20 * x["f0"]).round().clip(lower=1), x["f1"]]
    EllipticRegressor(**FAST).fit(x, y).save(tmp_path / "m")
    counts, free = load(tmp_path / "m").predict(3 * x).min(0)
    assert (counts, free < -2) == (1, True)


def mixed(seed):
    table, rng = normal(30, seed=seed), np.random.default_rng(seed)
    table["f1"] = np.exp(table["f1"])
    table["f2"] = table["f2"].mask(ROWS % 20 == 0, -9999)
    table["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(300, size=1000), "D")
    table = table.assign(**{f"c{k}": rng.choice(list("abc"), 1000) for k in range(20)})
    return table.mask(rng.random(table.shape) < 0.02)


@pytest.fixture(scope="module")
def model():
    return EllipticRegressor(**FAST | {"epochs": 2}).fit(mixed(0), Z)


@pytest.mark.parametrize(
    "change",
    [
        {"f0": 1000.0},
        {"f1": 2000.0},
        {"f2": 1000.0},
        {"f0": -1e300},
        {"day": pd.Timestamp("2090")},
        dict.fromkeys(mixed(0), np.nan),
        {f"c{k}": "new" for k in range(20)},
    ],
    ids=["wild", "skewed", "beside a code", "huge", "a date", "blank", "unknown levels"],
)
def test_an_unusual_row_is_far_for_a_model_and_for_an_audit(model, change, tmp_path):
    model.save(tmp_path / "m")
    odd = mixed(1)[:30].assign(**change)
    found = load(tmp_path / "m").fitted_model_.predict(odd)
    assert found.outside.all()
    assert np.median(found.distance) > 2.5
    assert np.isfinite(found.expected_loss).all()
    audited = audit(mixed(0).assign(y=Z, guess=0.1), target="y", predictions="guess", new=odd)
    assert audited.new_rows["outside"].all()


def test_ordinary_gaps_and_tails_are_typical(model):
    found = model.fitted_model_.predict(mixed(1))
    assert np.median(found.distance) == pytest.approx(1, abs=0.1)
    assert found.outside.mean() < 0.03
