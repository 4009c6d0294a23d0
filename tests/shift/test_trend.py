import numpy as np
import pytest
from msgspec.structs import replace

from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.extrapolation.stretch import Stretch
from elliptic_loss.extrapolation.trend import History, Trend
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.features.scaling import clipped
from elliptic_loss.forecast.growth import Gate

T = np.linspace(-1, 0, 150)
NOISE = np.random.default_rng(0).normal(0, 0.03, len(T))
SEASON = np.sin(6 * np.pi * T + 1)


def stretch_of(series, covariates=()):
    return Stretch.fit(T, (series + NOISE)[:, None], np.reshape(covariates, (-1, len(T))).T)


@pytest.mark.parametrize(
    ("series", "level", "slope", "start"),
    [
        (0 * T, 0, 0, -1),
        (2 * T, 0, 2, -1),
        (2 * T.clip(max=-0.15), -0.3, 0, -0.15),
        (-3 * abs(T + 0.3), -0.9, -3, -0.3),
        (np.where(T < -0.1, 1, -2), -2, 0, -0.1),
        (T + (T > -0.4), 1, 1, -0.4),
    ],
    ids=["level", "goes on", "stops", "turns", "falls", "jumps and goes on"],
)
def test_the_latest_stretch_is_found(series, level, slope, start):
    found = stretch_of(series)
    assert (found.path[-1, 0], found.start()) == pytest.approx((level, start), abs=0.03)
    assert found.slope[0] == pytest.approx(slope, rel=0.05)
    if start > -1:  # One line through all points fails this.
        assert np.polyfit(T, series, 1) != pytest.approx([slope, level], rel=0.05, abs=0.03)


def test_a_season_is_not_taken_for_a_trend():
    found = stretch_of(SEASON / 2 + (T > -0.1), SEASON)
    assert (found.effects[0, 0], found.slope[0], found.path[-1, 0]) == pytest.approx((0.5, 0, 1), abs=0.03)


def test_a_copy_of_the_time_does_not_take_its_place():
    assert stretch_of(2 * T, 5 * T).slope[0] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("points", "size", "lasts"), [(1, 3, False), (3, 0.14, False), (3, 1, True), (20, 0.14, True)]
)
def test_a_change_at_the_end_holds_only_if_it_is_large_or_has_lasted(points, size, lasts):
    found = stretch_of(size * (np.arange(len(T)) >= len(T) - points))
    assert found.path[-1, 0] == pytest.approx(size * lasts, abs=0.04)
    assert (found.usual_point >= len(T) - points) == lasts


@pytest.mark.parametrize("odd", [[-2], [-3, -2], [70, 71, 72, -3, -2, -1]], ids=str)
def test_odd_points_near_the_end_do_not_become_the_level(odd):
    assert stretch_of(np.isin(T, T[odd]) * 2.0).path[-1, 0] == pytest.approx(0, abs=0.04)


def test_an_odd_point_does_not_end_a_stretch():
    assert not stretch_of(T + 2 * (np.arange(len(T)) == 130)).changed


def test_the_last_of_a_few_periods_is_not_brief():
    times = np.arange(8.0)
    found = Stretch.fit(times, np.c_[(times == 7) + NOISE[:8]], np.zeros((8, 0)))
    assert found.path[-1, 0] == pytest.approx(1, abs=0.1)


def test_a_random_walk_stays_where_it_ended_and_seldom_has_a_slope():
    walks = np.random.default_rng(1).normal(0, 0.1, (20, len(T))).cumsum(1)
    found = [stretch_of(walk) for walk in walks]
    assert np.std([each.path[-1, 0] for each in found] - walks[:, -1]) < 0.1
    assert sum(each.slope.any() for each in found) <= 2


def test_a_trend_is_damped_to_its_reach():
    trend, ahead = Trend((), (), ((1.0,),), ((2.0,),), reach=0.4), np.array([0, 0.01, 0.3, 1e6])
    level, rise = trend.added(np.zeros((4, 1)), np.zeros((4, 1)), ahead)
    assert level[:, 0].tolist() == [0, 1, 1, 1]
    assert rise[:, 0] == pytest.approx([0, 0.02, 0.48, 0.8], abs=1e-4)
    assert (trend.goes_on, trend.staying_level().goes_on) == (True, False)


def test_a_held_time_is_no_single_rows():
    features = clipped(3 * T[:, None] + 1.5).astype(np.float32)
    ranges, values = replace(Ranges.fit(features, 1), time=0), (T + NOISE)[:, None]
    history = History(T, features, values, np.ones(len(T)), np.zeros(1), ranges, lambda x: 0.0 * x)
    ((_, held),) = history.trend().held
    assert features[-20, 0] < held < features[-1, 0]
    assert held not in features


def test_a_line_is_continued_but_not_a_curve_that_has_turned_or_levelled_off():
    z = np.random.default_rng(0).uniform(-2, 2, (4_000, 3))
    values = 3 * z[:, :1] + z[:, 1:2].clip(max=0.5) - 2 * abs(z[:, 2:] - 0.8)
    features = clipped(z).astype(np.float32)
    lines = Lines.fit(features, values, np.ones(len(z)), Ranges.fit(features, 3))
    below, above = (np.ravel(each)[np.argsort(lines.places)] for each in (lines.below, lines.above))
    assert above == pytest.approx([3, 0, 0], abs=0.1)
    assert (below > [2.9, 0.5, 1]).all()


def test_a_line_is_straight_through_the_clipping_and_ends_after_twice_the_range():
    ranges = Ranges.fit(clipped(np.linspace(-2, 2, 100_001))[:, None].astype(np.float32), 1)
    ranges.time = 0
    new = clipped(np.array([[0.0], [-4], [8], [500]])).astype(np.float32)
    assert ranges.z_scores(new)[:, 0] == pytest.approx([0, -4, 8, 10], abs=0.15)
    assert ranges.horizon(new)[:3] == pytest.approx([0, 0.5, 1.5], abs=0.03)
    assert ranges.ahead(new)[:3] == pytest.approx([0, 0, 1.5], abs=0.03)


def test_a_gate_must_open_with_distance():
    with pytest.raises(ValueError, match="opens with distance"):
        Gate(2.0, 1.0)
