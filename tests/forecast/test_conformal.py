import numpy as np
import pytest
from scipy import stats

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.errors import InputError
from elliptic_loss.forecast.conformal import Conformal, Tail


def values(rows, expected=1.0):
    return Prediction(np.zeros((rows, 1)), expected_loss=np.broadcast_to(expected, rows))


def classes(proba, wrong=None):
    proba = np.asarray(proba, float)
    return Prediction(proba.argmax(1), proba, 1 - proba.max(1) if wrong is None else np.asarray(wrong))


@pytest.mark.parametrize("errors", [stats.norm(), stats.expon(-1)])
def test_the_ends_are_the_quantiles_of_the_scaled_errors(errors):
    spread = np.resize([1.0, 30.0], 8000)
    truth = spread * errors.ppf((np.arange(8000) + 0.5) / 8000)
    ends = Conformal.fit(values(8000, spread**2), truth).covering(values(1, 4.0), 0.9)
    np.testing.assert_allclose(ends[0, 0], 2 * errors.ppf([0.05, 0.95]), rtol=0.02)


def test_few_rows_take_the_rank_that_covers_a_new_one():
    """A new row passes the k-th of 19 with a chance of 1 − k/20. The plain quantile would be the 18th."""
    tail = Tail.fit(np.arange(1.0, 20), np.ones(19), None)
    assert (tail.at(0.95), tail.at(0.9), tail.at(0.94)) == (19, 18, 19)


def test_a_weight_counts_as_so_many_rows():
    scores = np.linspace(0, 1, 4000)
    assert Tail.fit(scores, np.where(scores > 0.5, 9.0, 1.0), None).at(0.55) == pytest.approx(0.75, abs=0.01)


def test_units_of_one_row_are_as_no_units():
    scores = np.random.default_rng(0).normal(size=50)
    alone, plain = (Tail.fit(scores, np.ones(50), units) for units in (np.arange(50), None))
    np.testing.assert_allclose(alone.levels, plain.levels)


def test_a_new_unit_is_covered_where_pooled_rows_would_fall_short():
    rng, units, reached = np.random.default_rng(0), np.arange(8).repeat(100), []
    for _ in range(300):
        truth = rng.normal(size=8)[units] + rng.normal(size=800)
        ends = (Conformal.fit(values(800), truth, units=u).covering(values(1), 0.9) for u in (units, None))
        reached.append([np.diff(stats.norm.cdf(each[0, 0], scale=2**0.5))[0] for each in ends])
    by_unit, pooled = np.mean(reached, axis=0)
    assert pooled < 0.885 < by_unit < 0.92


def test_sets_hold_the_likeliest_classes_and_grow_with_the_forecast():
    rng = np.random.default_rng(0)
    proba = rng.dirichlet(np.ones(5) / 2, 12_000)
    truth = (proba.cumsum(1) < rng.random((12_000, 1))).sum(1)
    conformal = Conformal.fit(classes(proba[:6000]), truth[:6000])
    sets = conformal.covering(classes(proba[6000:]), 0.9)
    assert sets[np.arange(6000), truth[6000:]].mean() == pytest.approx(0.9, abs=0.015)
    assert (np.where(sets, proba[6000:], 1).min(1) > np.where(sets, 0, proba[6000:]).max(1)).all()
    sure = [[0.96, 0.01, 0.01, 0.01, 0.01]] * 2
    assert conformal.covering(classes(sure, [0.04, 0.7]), 0.9).sum(1).tolist() == [1, 5]


def test_a_coverage_past_the_rows_is_refused_with_the_number_needed():
    intervals, sets = (
        Conformal.fit(values(19), np.arange(19)),
        Conformal.fit(classes([[1, 0]] * 19), [0] * 19),
    )
    intervals.check(0.9)
    sets.check(0.95)
    for conformal, needed in (intervals, 199), (sets, 99):
        with pytest.raises(InputError, match=f"at least {needed} held-out rows, but .* on 19"):
            conformal.check(0.99)


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.5, "0.9", float("nan")])
def test_a_coverage_is_a_share(coverage):
    with pytest.raises(InputError, match="coverage"):
        Conformal.fit(values(99), np.arange(99)).check(coverage)


def test_no_rows_own_error_is_kept():
    truth = np.random.default_rng(0).normal(size=99)
    assert not np.isin(truth, Conformal.fit(values(99), truth).tails[1].scores).any()
