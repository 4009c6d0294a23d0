import numpy as np
import pytest
from scipy.special import expit

from elliptic_loss.extrapolation.experts import Opinions
from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.extrapolation.mixture import KNOWN, Hearing, Mixture
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.features.scaling import clipped
from elliptic_loss.forecast.gate import INSIDE, Gate, Remoteness

N, REACH = 4_000, 2.0
CUT = np.arange(N) % 4 - 1
BEYOND = (CUT != INSIDE)[:, None]
TRUTH, NOISE, OTHER_NOISE, LINE = np.random.default_rng(0).normal(size=(4, N, 1))
FAR = Remoteness(np.where(CUT == INSIDE, 0.9, 9.0), np.zeros(N))


def hearing(near, expert, truth=TRUTH, rows=FAR, trend=0 * LINE, cut=CUT):
    return Hearing(
        Opinions(near, expert[:, None], np.ones((N, 1)), trend, 0 * near), rows, truth, cut, np.ones(N)
    )


def test_independent_errors_are_weighted_by_their_precision():
    # Variances of 1 and 1/4 are best weighted 1/5 and 4/5, where equal weights would be 1/2.
    found = Mixture.fit(hearing(TRUTH + NOISE * np.where(BEYOND, 1, 0.1), TRUTH + OTHER_NOISE / 2), REACH)
    assert found.experts == pytest.approx((0.8,), abs=0.03)


def test_rows_inside_the_data_keep_the_models_own_answer():
    heard = hearing(TRUTH + NOISE * np.where(BEYOND, 1, 0.1), TRUTH + OTHER_NOISE / 2)
    mixed = Mixture.fit(heard, REACH)(heard.opinions, FAR)
    assert ((mixed == heard.opinions.near) == ~BEYOND).all()


def test_no_gate_is_chosen_where_the_experts_know_no_better():
    assert Mixture.fit(hearing(TRUTH + NOISE / 3, TRUTH + NOISE), REACH) == Mixture()


def test_a_gain_within_the_data_does_not_pay_for_a_loss_beyond():
    rows = Remoteness(np.full(N, 9.0), np.zeros(N))
    expert = TRUTH + np.where(BEYOND, 1.1 * NOISE, OTHER_NOISE)
    assert Mixture.fit(hearing(TRUTH + NOISE, expert, rows=rows), REACH).gate is None


def test_no_gate_is_chosen_where_distance_does_not_tell_the_rows_apart():
    rows = Remoteness(np.full(N, 9.0), np.zeros(N))
    heard = hearing(TRUTH + NOISE * np.where(BEYOND, 1, 0.01), TRUTH + OTHER_NOISE / 2, rows=rows)
    assert Mixture.fit(heard, REACH).gate is None


def test_far_rows_that_the_model_knows_hold_the_gate_shut():
    cut = np.where(np.arange(N) % 40 == 1, KNOWN, CUT)
    heard = hearing(TRUTH + NOISE * np.where(cut[:, None] >= 0, 1, 0.01), TRUTH + OTHER_NOISE / 2, cut=cut)
    assert Mixture.fit(heard, REACH).gate is None


def test_one_cut_that_would_lose_outweighs_two_that_gain():
    expert = TRUTH + NOISE * np.where(CUT[:, None] == 2, 2.0, 0.5)
    assert sum(Mixture.fit(hearing(TRUTH + NOISE, expert), REACH).experts) < 0.1


def test_the_shrinking_of_an_expert_is_undone():
    found = Mixture.fit(hearing(TRUTH + NOISE * BEYOND, 0.8 * TRUTH), REACH)
    assert found.gains == pytest.approx((1.25,))


def test_doubt_is_the_share_by_which_far_logits_are_too_large():
    labels = (np.random.default_rng(1).random(N) < expit(4 * TRUTH[:, 0] * np.where(CUT < 0, 1, 0.4))).astype(
        int
    )
    logits = 2 * TRUTH * [-1, 1]
    heard = hearing(logits, logits, labels, trend=0 * logits)
    assert Mixture.fit(heard, REACH).doubt == pytest.approx(0.6, abs=0.07)


@pytest.mark.parametrize("share", [0.0, 0.5, 1.0])
def test_a_trend_goes_on_as_far_as_it_did_in_the_cuts(share):
    near = TRUTH - share * LINE * BEYOND + NOISE / 10
    assert Mixture.fit(hearing(near, near, trend=LINE * BEYOND), REACH).trend == pytest.approx(
        share, abs=0.03
    )


def test_a_line_is_continued_but_not_a_curve_that_has_turned_or_levelled_off():
    z = np.random.default_rng(0).uniform(-2, 2, (N, 3))
    scores = 3 * z[:, :1] + z[:, 1:2].clip(max=0.5) - 2 * abs(z[:, 2:] - 0.8)
    features = clipped(z).astype(np.float32)
    below, above = Lines.fit(scores, features, Ranges.fit(features, 3), np.ones(N), None).slopes[..., 0]
    assert above == pytest.approx([3, 0, 0], abs=0.1)
    assert (below > [2.9, 0.5, 1]).all()


def test_a_path_is_straight_through_the_clipping_and_ends_after_twice_the_range():
    ranges = Ranges.fit(clipped(np.linspace(-2, 2, 100_001))[:, None].astype(np.float32), 1)
    ranges.time = 0
    new = clipped(np.array([[0.0], [-4], [8], [500]])).astype(np.float32)
    assert ranges.path(new)[:, 0] == pytest.approx([0, -2, 6, 8], abs=0.1)
    assert ranges.horizon(new)[:3] == pytest.approx([0, 0.5, 1.5], abs=0.03)


def test_a_gate_must_open_with_distance():
    with pytest.raises(ValueError, match="opens with distance"):
        Gate(2.0, 1.0)
