"""The loss forecast on data whose true expected loss is known."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import spearmanr

from elliptic_loss.errors import InputError
from elliptic_loss.forecast.loss import LossForecast


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def regression(x, variance, rng, **options):
    losses = variance * rng.normal(size=len(x)) ** 2
    return LossForecast.fit(x, x[:, :1], losses, classification=False, **options).forecast


def probabilities(logits):
    return np.column_stack([expit(-logits), expit(logits)])


@pytest.mark.parametrize("column", [0, 1], ids=["along the prediction", "across it"])
def test_it_finds_where_the_errors_are_large(rng, column):
    x, new = rng.uniform(-2, 2, (2, 2_000, 4))
    loss = regression(x, 50 * np.exp(x[:, column]), rng).predict(new, new[:, :1]).loss
    truth = 50 * np.exp(new[:, column])
    assert spearmanr(loss, truth).statistic > 0.85
    assert loss.mean() == pytest.approx(truth.mean(), rel=0.15)


def test_it_invents_no_pattern_in_even_noise(rng):
    x, new = rng.normal(size=(2, 2_000, 4))
    loss = regression(x, 1.0, rng).predict(new, new[:, :1]).loss
    assert np.quantile(np.abs(loss - 1), 0.95) < 0.25


@pytest.mark.parametrize("d", [2, 20, 200])
def test_a_typical_new_row_is_at_distance_one_and_inside(rng, d):
    x, new = rng.normal(size=(2, 1_000, d))
    forecast = regression(x, 1.0, rng)
    _, distance, outside = forecast.predict(new, new[:, :1])
    assert np.median(distance) == pytest.approx(1, abs=0.2)
    assert outside.mean() < 0.03
    assert forecast.predict(new + 10, new[:, :1]).outside.all()


def test_it_grows_with_distance_only_if_held_out_rows_do(rng):
    x, probes = rng.normal(size=(3_000, 5)), np.outer([1, 6, 20], [0, 1, 0, 0, 0])
    rising = regression(x, (x**2).sum(1) ** 2, rng).predict(probes, probes[:, :1]).loss
    level = regression(x, 1.0, rng).predict(probes, probes[:, :1]).loss
    assert rising[2] > 2 * rising[1] > 8 * rising[0]
    assert level[2] < 2 * level[0]


def test_outside_the_data_it_grows_as_held_out_regions_do(rng):
    # On an even spread of rows, only a whole region is ever far from the rest.
    x, probes = rng.uniform(-1, 1, (3_000, 2)), np.array([[0, 3], [0, 30]])
    forecast = LossForecast.fit(x, np.zeros((3_000, 1)), (x**2).sum(1) ** 4, classification=False).forecast
    near, far = forecast.predict(probes, np.zeros((2, 1))).loss
    assert far > 10 * near


def test_it_resolves_patches_of_a_few_clusters(rng):
    x, new = rng.uniform(0, 6, (2, 2_000, 2))
    noisy, truth = (z.astype(int).sum(1) % 2 == 0 for z in (x, new))
    forecast = LossForecast.fit(x, np.zeros((2_000, 1)), noisy, classification=False).forecast
    loss = forecast.predict(new, np.zeros((2_000, 1))).loss
    assert loss[truth].mean() > 8 * loss[~truth].mean()


def test_natural_clusters_are_kept_whole(rng):
    x = np.repeat(rng.normal(size=(20, 5)), 10, axis=0) + 0.2 * rng.normal(size=(200, 5))
    centres = regression(x, 1.0, rng).arrays()["cluster_features"]
    assert (cdist(x.reshape(20, 10, 5).mean(1), centres).min(1) < 1e-3).mean() > 0.8


def test_with_units_it_speaks_of_new_units(rng):
    sites = rng.normal(size=(80, 6)) * rng.uniform(0.5, 3, (80, 1))
    units = np.repeat(np.arange(80), 30)
    x = sites[units] + 0.1 * rng.normal(size=(len(units), 6))
    variance, seen = (sites**2).sum(1)[units], units < 40
    by_site = regression(x[seen], variance[seen], rng, units=units[seen]).predict(x[~seen], x[~seen, :1])
    by_row = regression(x[seen], variance[seen], rng).predict(x[~seen], x[~seen, :1])
    assert 0.6 < np.median(by_site.distance) < 1.6 < np.median(by_row.distance)
    assert spearmanr(by_site.loss, variance[~seen]).statistic > 0.8


def test_a_calibrated_classifier_keeps_its_own_doubt(rng):
    x, new = rng.normal(size=(2, 3_000, 4))
    p, new_p = probabilities(3 * x[:, 0]), probabilities(3 * new[:, 0])
    forecast = LossForecast.fit(x, p, rng.random(3_000) < p.min(1), classification=True).forecast
    np.testing.assert_array_equal(forecast.predict(new, new_p).loss, 1 - new_p.max(1))
    np.testing.assert_array_equal(forecast.predict(new, new_p, np.zeros(3_000, int)).loss, 1 - new_p[:, 0])


@pytest.mark.parametrize("inverse_temperature", [3, 1e6], ids=["probabilities", "hard labels"])
def test_it_finds_a_classifiers_blind_spot(rng, inverse_temperature):
    x = rng.normal(size=(3_000, 3))
    p = probabilities(inverse_temperature * x[:, 0])
    errors = rng.random(3_000) < np.where(x[:, 1] > 0.8, 0.5, p.min(1))
    forecast = LossForecast.fit(x, p, errors, classification=True).forecast
    new = np.vstack([rng.normal(size=(2_000, 3)), [1, 1e30, 0]])
    loss = forecast.predict(new, probabilities(inverse_temperature * new[:, 0])).loss
    sure = np.abs(new[:, 0]) > 1
    assert loss[sure & (new[:, 1] < 0)].mean() < 0.07
    assert loss[sure & (new[:, 1] > 1.2)].mean() == pytest.approx(0.5, abs=0.15)
    assert 0 <= loss[-1] <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classification", [False, True])
@pytest.mark.parametrize("n", [1, 2, 9, 10, 13, 60])
@pytest.mark.parametrize("case", ["plain", "all rows equal", "no loss", "all wrong", "one unit", "two units"])
def test_small_and_degenerate_data(rng, classification, n, case):
    x = np.zeros((n, 3)) if case == "all rows equal" else rng.normal(size=(n, 3))
    losses = {"no loss": np.zeros(n), "all wrong": np.ones(n)}.get(case, np.arange(n) % 2)
    units = {"one unit": np.full(n, 7), "two units": np.arange(n) == 0}.get(case)
    forecast = LossForecast.fit(
        x, probabilities(x[:, 0]), losses, classification=classification, units=units
    ).forecast
    new = np.vstack([x, np.full((1, 3), 100)])
    loss, distance, outside = LossForecast.from_arrays(forecast.arrays()).predict(
        new, probabilities(new[:, 0])
    )
    assert np.isfinite([loss, distance]).all()
    assert 0 <= loss.min() <= loss.max() <= (1 if classification else np.inf)
    assert outside[-1]
    if not classification:
        assert loss[:-1].mean() == pytest.approx(losses.mean(), rel=0.25)


def test_an_answer_does_not_depend_on_its_batch(rng, monkeypatch):
    x, new = rng.integers(2, size=(600, 12)), rng.integers(2, size=(25, 12))
    forecast = regression(x, 1 + 9 * x[:, 1], rng)
    together = forecast.predict(new, new[:, :1])
    monkeypatch.setattr("elliptic_loss.forecast.clusters._ROWS_IN_CACHE", 1)
    np.testing.assert_array_equal(together, forecast.predict(new, new[:, :1]))
    assert forecast.predict(new[:0], new[:0, :1]).loss.shape == (0,)


def test_the_seed_alone_decides_and_nothing_else_is_touched(rng):
    x, losses = rng.normal(size=(300, 4)).astype(np.float32), rng.exponential(size=300)
    x.flags.writeable = losses.flags.writeable = False
    before = np.random.get_state()  # noqa: NPY002
    first, again, other = (
        LossForecast.fit(x, x[:, :1], losses, classification=False, seed=seed).forecast.arrays()
        for seed in (1, 1, 2)
    )
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["cluster_features"], other["cluster_features"])
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_the_units_of_the_target_do_not_matter(rng):
    x = rng.normal(size=(500, 3))
    losses = np.exp(x[:, 1]) * rng.exponential(size=500)
    small, large = (
        LossForecast.fit(x, y, scale**2 * losses, classification=False).forecast.predict(x, y).loss / scale**2
        for scale, y in [(1e-6, 1e-6 * x[:, :1]), (1e6, 1e6 * x[:, :1] + 1e9)]
    )
    np.testing.assert_allclose(small, large, rtol=1e-3)


def test_large_data_are_sampled(rng, monkeypatch):
    monkeypatch.setattr("elliptic_loss.forecast.loss._MAX_ROWS", 1_000)
    x = rng.normal(size=(20_000, 2))
    x = x[np.argsort(x[:, 1])]
    forecast = regression(x, np.exp(x[:, 1]), rng)
    assert len(forecast.clusters.x) == 100
    assert spearmanr(forecast.predict(x, x[:, :1]).loss, x[:, 1]).statistic > 0.85


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_new_predictions_must_be_finite(bad, rng):
    x = rng.normal(size=(200, 2))
    forecast = regression(x, 1.0, rng)
    predictions = np.r_[[[bad]], x[1:, :1]]
    with pytest.raises(InputError, match="must be finite, found 1 "):
        forecast.predict(x, predictions)
    with pytest.raises(InputError, match="must be finite, found 1 "):
        forecast.knowing_only(x, predictions, np.ones(200), None)
