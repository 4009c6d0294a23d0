import numpy as np
import pytest

from elliptic_loss.data.prediction import Prediction
from elliptic_loss.forecast.conformal import Conformal, far_tails
from elliptic_loss.forecast.growth import INSIDE, Growth, Remoteness, Signs
from elliptic_loss.forecast.outlook import Outlook, Scatter

N, REACH, RNG = 12_000, 2.0, np.random.default_rng(0)
CUT, ONES = np.arange(N) % 4 - 1, np.ones(N)
BEYOND, CHI2, SPREAD = CUT != INSIDE, RNG.normal(size=N) ** 2, RNG.uniform(0.02, 0.6, N)


def signs(distance=1.0, horizon=0.0, disagreement=0.0, expected=1.0):
    expected, *rows, disagreement = np.broadcast_arrays(
        *np.atleast_1d(expected, distance, horizon, disagreement)
    )
    return Signs(expected, Remoteness(*rows), disagreement)


def growth(variance, undated=False, **known):
    return Growth.fit(signs(expected=ONES, **known), variance * CHI2, CUT, REACH, 0, undated)


def test_a_wrong_trend_is_foreseen_as_the_square_of_the_horizon():
    found = growth(1 + 100 * (SPREAD * BEYOND) ** 2, horizon=SPREAD * BEYOND)
    assert found.expected(signs(horizon=[0, 0.3, 0.6])) == pytest.approx([1, 10, 37], rel=0.2)


def test_the_loss_grows_with_distance_and_with_disagreement():
    distance = np.where(BEYOND, 5.0, 1.0)
    found = growth(1 + 20 * SPREAD * BEYOND, distance=distance, disagreement=SPREAD)
    asked = signs(distance=[1, 5, 5], disagreement=[0.5, 0.1, 0.5])
    assert found.expected(asked) == pytest.approx([1, 3, 11], rel=0.2)


def test_nothing_is_added_where_the_cuts_lost_nothing():
    found = growth(ONES, distance=1 + 8 * SPREAD * BEYOND, horizon=SPREAD * BEYOND)
    assert found.expected(signs(distance=4, horizon=0.5)) == pytest.approx(1, abs=0.05)


def test_where_nothing_tells_later_rows_from_others_all_are_warned():
    variance = np.where(BEYOND, 10, 1)
    assert growth(variance, undated=True).expected(signs()) == pytest.approx(8, rel=0.05)
    assert growth(variance).expected(signs()) == 1


def test_a_far_classifier_is_expected_to_err_more_but_no_more_than_a_guess():
    found = Growth.fit(signs(expected=0.1 * ONES), 1.0 * (RNG.random(N) < 0.1), CUT, REACH, 4, False)
    near, far, farthest = found.expected(signs(distance=[1, 20, 1e30], expected=0.1))
    assert near == 0.1 < far < farthest == 0.75


def test_rows_past_all_the_cuts_are_untested():
    found = growth(ONES, distance=np.where(BEYOND, 5.0, 1.0), horizon=SPREAD * BEYOND)
    asked = signs(distance=[1, 5, 9, 1], horizon=[0, 0.5, 0, 2])
    assert found.added_to(Prediction(np.zeros((4, 1))), asked).untested.tolist() == [False, False, True, True]


def test_far_intervals_widen_on_both_sides_though_every_cut_missed_on_one():
    blank = Prediction(np.zeros((N, 1)), expected_loss=ONES)
    near = Conformal.fit(blank, errors := RNG.normal(size=N))
    both = Conformal(near.rows, near.tails, far_tails(blank, errors + 3, ONES, CUT))
    asked = Prediction(np.zeros((2, 1)), expected_loss=np.ones(2), far=np.array([0.0, 1.0]))
    # Half of the scores are 3 too high, so their 95% quantile is 3 + the normal's 90% one.
    np.testing.assert_allclose(both.covering(asked, 0.9)[:, 0], [[-1.64, 1.64], [-4.28, 4.28]], atol=0.1)


def test_an_untested_row_keeps_every_class_that_is_likelier_than_what_may_be_missed():
    def rows(chance, **more):
        return Prediction(np.zeros(len(chance), int), np.c_[1 - chance, chance], chance, **more)

    sure = Conformal.fit(rows(0.02 * ONES), (RNG.random(N) < 0.02).astype(int))
    asked = rows(np.array([0.2, 0.2, 0.05]), far=np.ones(3), untested=np.array([False, True, True]))
    assert sure.covering(asked, 0.9)[:, 1].tolist() == [False, True, False]


@pytest.mark.parametrize("rows", [1, 10, 1_000])
@pytest.mark.parametrize("classes", [False, True])
def test_a_batchs_score_lies_in_its_interval(rows, classes):
    def draw(expected):
        return (
            1.0 * (RNG.random(len(expected)) < expected)
            if classes
            else expected * RNG.normal(size=len(expected)) ** 2
        )

    scatter, held = Scatter.fit(draw(SPREAD), SPREAD, CUT, classes), []
    for _ in range(200):
        expected = RNG.choice(SPREAD, rows)
        asked = Prediction(expected, expected_loss=expected, outside=np.zeros(rows, bool))
        score = Outlook(scatter, 0.0, classes).add(asked).score()
        held.append(score.low <= draw(expected).mean() ** (1 if classes else 0.5) <= score.high)
    assert np.mean(held) > 0.92
    assert rows < 1_000 or score.high < 1.6 * score.low


def test_far_rows_widen_a_batchs_interval():
    def score(far):
        asked = Prediction(ONES, expected_loss=ONES, outside=~BEYOND, far=far * ONES)
        return Outlook(Scatter(2.0, 0.1), 2.0, False).add(asked).score()

    assert (score(0).high, score(1).high) == pytest.approx((np.exp(0.05), np.exp(1)), rel=0.01)
