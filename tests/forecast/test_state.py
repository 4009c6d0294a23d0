"""What a saved forecast holds, and what it must not."""

import numpy as np
import pytest
from safetensors.numpy import load, save

from elliptic_loss.errors import InputError
from elliptic_loss.forecast.loss import LossForecast


def fitted(x, classification=False):
    rng = np.random.default_rng(0)
    p = rng.dirichlet([1, 1, 1], len(x))
    losses = rng.random(len(x)) < 0.1 + 0.8 * (x[:, 0] > 0)
    return LossForecast.fit(x, p, losses, classification=classification).forecast, p


@pytest.fixture(scope="module", params=[False, True], ids=["regression", "classification"])
def example(request):
    x = np.random.default_rng(0).normal(size=(400, 5))
    return x, *fitted(x, request.param)


def test_a_loaded_forecast_answers_as_the_fitted_one(example):
    x, forecast, p = example
    loaded = LossForecast.from_arrays(load(save(forecast.arrays())))
    np.testing.assert_array_equal(loaded.predict(2 * x, p), forecast.predict(2 * x, p))


@pytest.mark.parametrize("copies", [1, 10, 200])
@pytest.mark.parametrize("n", [10, 19, 20, 137])
def test_no_row_is_more_than_a_tenth_of_a_cluster(n, copies):
    # Each row has a column to itself, so a cluster's mean shows the share of every row in it.
    x = np.repeat(np.eye(n), [copies] + [1] * (n - 1), axis=0)
    shares = fitted(x)[0].arrays()["cluster_features"]
    np.testing.assert_allclose(shares.sum(1), 1, rtol=1e-5)
    assert shares.max() < 0.1 + 1e-6


@pytest.mark.parametrize(("n", "copies"), [(1, 1), (2, 1), (9, 1), (1, 10), (9, 30)])
def test_fewer_than_ten_different_rows_leave_no_features_or_predictions(n, copies):
    arrays = fitted(np.repeat(np.random.default_rng(0).normal(size=(n, 4)), copies, axis=0))[0].arrays()
    for name in "cluster_features", "cluster_predictions", "offset", "gain":
        assert not arrays[name].any()


def test_wide_data_give_a_small_state():
    x = np.random.default_rng(0).standard_normal((4_000, 2_000), dtype=np.float32)
    assert len(save(fitted(x)[0].arrays())) < 2_500_000


DAMAGE = {
    "cut short": lambda array: array[:-1],
    "an extra axis": lambda array: array[None],
    "not a number": lambda array: array * np.nan,
    "text": lambda array: np.full(array.shape, "x"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_array_is_refused(example, damage):
    arrays = example[1].arrays()
    for name, array in arrays.items():
        with pytest.raises(ValueError, match=r"not that of|must be|unpack"):
            LossForecast.from_arrays(arrays | {name: DAMAGE[damage](array)})


def test_any_missing_array_is_named(example):
    arrays = example[1].arrays()
    for name in arrays:
        with pytest.raises(KeyError, match=name):
            LossForecast.from_arrays({key: array for key, array in arrays.items() if key != name})


@pytest.mark.parametrize("name", ["typical", "unit", "cluster_values"])
def test_impossible_values_are_refused(example, name):
    arrays = example[1].arrays()
    with pytest.raises(InputError, match=f"{name} is not that of"):
        LossForecast.from_arrays(arrays | {name: -1 - arrays[name]})
