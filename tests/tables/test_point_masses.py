import numpy as np
import pandas as pd
import pytest
from toy import featurizer_of

from elliptic_loss import EllipticClassifier, load
from elliptic_loss.features.point_masses import find_point_masses

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "values",
    [
        RNG.normal(size=20_000),
        RNG.normal(50, 10, 20_000).round(),
        RNG.exponential(10, 20_000).round(1),
        RNG.choice([1.0, 2.0, 5.0, 100.0], 20_000),
        np.full(100, np.nan),
    ],
)
def test_smooth_and_few_valued_columns_have_no_point_masses(values):
    assert find_point_masses(values) == {}


def test_a_sentinel_and_a_round_answer_are_point_masses_but_a_rare_value_is_not():
    hours = np.r_[np.arange(10.0, 80.0).repeat(20), [40.0] * 500, [999.0] * 30, [555.0] * 29, np.inf]
    assert find_point_masses(hours) == {40.0: 520, 999.0: 30}


def test_a_point_mass_is_flagged_in_either_precision():
    table = pd.DataFrame({"fee": np.r_[np.linspace(0, 1, 200), [0.3] * 50]})
    flags = featurizer_of(table).transform(table.astype("float32").astype(float))[:, 1]
    assert (flags > 0).tolist() == [False] * 200 + [True] * 50


def test_labels_that_follow_exact_amounts_are_learnt_and_saved(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    prices, which = np.sort(rng.choice(100_000, 100, replace=False)), rng.integers(100, size=5000)
    x, y = pd.DataFrame({"price": prices[which] / 100}), which % 2

    def fitted():
        return EllipticClassifier(method="erm", epochs=10, folds=2, random_state=0).fit(x[:4500], y[:4500])

    fitted().save(tmp_path / "m")
    assert load(tmp_path / "m").score(x[4500:], y[4500:]) > 0.85
    monkeypatch.setattr("elliptic_loss.features.point_masses.find_point_masses", lambda values: {})
    assert fitted().score(x[4500:], y[4500:]) < 0.7


def test_values_that_are_rounded_more_coarsely_past_a_power_of_ten_are_no_point_masses():
    pressures = np.random.default_rng(0).normal(1012, 7, 8_000)
    assert find_point_masses(np.array([float(f"{value:.5g}") for value in pressures])) == {}
