"""Intervals are tested by simulation, beside wrong ones that must fail the same test."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from elliptic_loss.errors import InputError
from elliptic_loss.metrics.definitions import METRICS
from elliptic_loss.metrics.intervals import Interval, interval, paired_difference
from elliptic_loss.metrics.scores import Outcome

TRIALS = 150


def coverage(find, truth):
    rng = np.random.default_rng(0)
    found = [find(rng) for _ in range(TRIALS)]
    return np.mean([each.low <= truth <= each.high for each in found])


def erring(wrong, **fields):
    return Outcome(np.zeros(len(wrong)), wrong, classes=("a", "b"), **fields)


def missing_by(errors, **fields):
    return Outcome(np.zeros(len(errors)), errors, **fields)


def ranking(rng, rows=200):
    truth = (rng.random(rows) < 0.25).astype(int)
    chance = special.expit(rng.normal(truth))
    return Outcome(truth, chance > 0.5, np.c_[1 - chance, chance], ("a", "b"))


def unpaired(a, b, metric):
    first, second = interval(a, metric), interval(b, metric)
    margin = np.hypot(first.high - first.low, second.high - second.low) / 2
    gap = first.estimate - second.estimate
    return Interval(gap, gap - margin, gap + margin)


@pytest.mark.parametrize(
    ("draw", "metric", "truth"),
    [
        (lambda rng: erring(rng.random(60) < 0.05), "average", 0.05),
        (lambda rng: missing_by(rng.laplace(size=200)), "average", 2**0.5),
        (ranking, "auroc", stats.norm.cdf(0.5**0.5)),
        # Thirty equal groups: the worst of them always looks worse than it is.
        (lambda rng: erring(rng.random(1500) < 0.2, groups=np.arange(1500) % 30), "worst", 0.2),
    ],
)
def test_one_methods_interval_covers_the_truth(draw, metric, truth):
    assert coverage(lambda rng: interval([draw(rng)], metric), truth) >= 0.9


@pytest.mark.parametrize("metric", ["average", "worst"])
@pytest.mark.parametrize(("compare", "is_right"), [(paired_difference, True), (unpaired, False)])
def test_pairing_gives_the_stated_coverage_and_no_more(compare, is_right, metric):
    groups = np.arange(800) % 2

    def find(rng):
        shared = rng.normal(size=800)
        a, b = (
            missing_by((1 + groups) * (shared + noise * rng.normal(size=800)), groups=groups)
            for noise in (0.3, 0.2)
        )
        return compare([a], [b], metric)

    truth = (1.09**0.5 - 1.04**0.5) * (2 if metric == "worst" else 2.5**0.5)
    assert (0.9 <= coverage(find, truth) <= 0.99) == is_right


def test_the_worst_cells_of_two_methods_may_differ():
    groups = np.arange(1000) % 10

    def find(rng):
        luck = rng.random(1000)
        even, uneven = luck < 0.3, luck < np.where(groups == 0, 0.3, 0.1)
        return paired_difference([erring(even, groups=groups)], [erring(uneven, groups=groups)], "worst")

    assert coverage(find, 0) >= 0.92


@pytest.mark.parametrize("knows_units", [True, False])
def test_rows_of_one_unit_are_not_independent(knows_units):
    units = np.arange(600) % 12

    def find(rng):
        a, b = (erring(rng.random(600) < rng.beta(2, 5, 12)[units]) for _ in "ab")
        if knows_units:
            a, b = replace(a, units=units), replace(b, units=units)
        return paired_difference([a], [b], "average")

    assert (coverage(find, 0) >= 0.9) == knows_units


@pytest.mark.parametrize(("seeds", "is_right"), [(4, True), (1, False)])
def test_the_luck_of_a_seed_is_no_difference(seeds, is_right):
    def find(rng):
        luck = rng.random(1000)
        a, b = ([erring(luck < rng.normal(0.3, 0.03)) for _ in range(seeds)] for _ in "ab")
        return paired_difference(a, b, "average")

    assert (coverage(find, 0) >= 0.9) == is_right


@pytest.mark.parametrize("metric", METRICS)
def test_the_verdict_follows_the_metrics_direction(metric):
    good = ranking(np.random.default_rng(0), rows=3000)
    bad = replace(good, prediction=1 - good.prediction, proba=good.proba[:, ::-1])
    pairs = [(good, bad), (bad, good), (good, good)]
    verdicts = [paired_difference([a], [b], metric).verdict for a, b in pairs]
    assert verdicts == ["better", "worse", "no clear difference"]


@pytest.mark.parametrize(("make", "smaller_loss"), [(erring, 0), (missing_by, 0.3)])
def test_one_row_settles_nothing(make, smaller_loss):
    lone = np.arange(100) == 0
    found = paired_difference([make(lone, groups=lone)], [make(lone * smaller_loss, groups=lone)], "worst")
    assert found.estimate == 1 - smaller_loss
    assert np.isfinite([found.low, found.high]).all()
    assert found.verdict == "no clear difference"


def test_five_disagreements_settle_nothing():
    rows = np.arange(1000)
    verdicts = [paired_difference([erring(rows < 0)], [erring(rows < k)], "average").verdict for k in (5, 10)]
    assert verdicts == ["no clear difference", "better"]


def test_a_difference_of_rounding_is_no_difference():
    errors = np.random.default_rng(0).normal(size=500)
    found = paired_difference([missing_by(errors)], [missing_by(errors * (1 + 1e-6))], "average")
    assert (found.high < 0, found.verdict) == (True, "no clear difference")


def test_normal_errors_have_the_textbook_interval_of_a_standard_deviation():
    found = interval([missing_by(stats.norm.ppf((np.arange(2000) + 0.5) / 2000))], "average")
    expected = np.sqrt(2000 / stats.chi2.isf([0.025, 0.975], 2000))
    assert [found.low, found.high] == pytest.approx(expected, abs=1e-3)


def test_the_aurocs_interval_has_delongs_width():
    outcome = ranking(np.random.default_rng(0), rows=2000)
    own, rest = (outcome.proba[outcome.truth == label, 1] for label in (1, 0))
    wins = own[:, None] > rest
    error = np.sqrt(wins.mean(1).var() / len(own) + wins.mean(0).var() / len(rest))
    found = interval([outcome], "auroc")
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.01)


def test_what_cannot_be_compared_is_refused():
    one = missing_by(np.ones(3))
    with pytest.raises(InputError, match="same rows"):
        paired_difference([one], [replace(one, truth=np.ones(3))], "average")
    with pytest.raises(InputError, match="class probabilities"):
        interval([one], "auroc")
    with pytest.raises(InputError, match="one of average, worst"):
        interval([one], "f1")
