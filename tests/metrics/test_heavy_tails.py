"""Coverage where rare rows carry much of the loss. The bare χ² interval must fail the same test."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from elliptic_loss.auditing.regions import find_regions
from elliptic_loss.metrics.intervals import cell_intervals, interval, paired_difference
from elliptic_loss.metrics.means import CellMeans
from elliptic_loss.metrics.outcome import Outcome


def lognormal(rng, rows):
    return rng.lognormal(size=rows)


def scaled_normal(rng, rows):
    return rng.lognormal(size=rows) * rng.normal(size=rows)


heavy = pytest.mark.parametrize("draw", [lognormal, scaled_normal])  # both have an RMSE of e


def missing_by(errors, **fields):
    return Outcome(np.zeros(len(errors)), errors, **fields)


def coverage(find, truth, trials=300):
    rng = np.random.default_rng(0)
    return np.mean([each.low <= truth <= each.high for each in (find(rng) for _ in range(trials))])


@heavy
@pytest.mark.parametrize("rows", [200, 2000])
def test_the_rmse(draw, rows):
    squares = draw(np.random.default_rng(0), 1000 * rows) ** 2
    means = CellMeans.of(squares, np.arange(len(squares)) // rows, None)
    bounds = means.chi_squared_bounds(), means.positive_bounds()
    bare, mended = (np.mean((low <= np.e**2) & (np.e**2 <= high)) for low, high in bounds)
    assert bare < 0.92 <= mended


@pytest.mark.parametrize("rows", [50, 200, 2000])
def test_normal_errors_keep_nearly_the_textbook_width(rows):
    rng = np.random.default_rng(0)
    found = [interval([missing_by(rng.normal(size=rows))], "average") for _ in range(50)]
    textbook = np.ptp(np.sqrt(rows / stats.chi2.isf([0.025, 0.975], rows)))
    assert np.median([each.high - each.low for each in found]) == pytest.approx(textbook, rel=0.1)


@heavy
@pytest.mark.parametrize(
    "find", [lambda rows: interval([rows], "worst"), lambda rows: cell_intervals(rows)[1]]
)
def test_a_cell_and_the_worst_cell(draw, find):
    groups = np.arange(400) % 2

    def found(rng):
        return find(missing_by(draw(rng, 400) * (1 + 2 * groups), groups=groups))

    assert coverage(found, 3 * np.e) >= 0.92


def test_units_that_each_have_their_own_scale():
    units = np.arange(1000) % 100

    def find(rng):
        return interval(
            [missing_by(lognormal(rng, 100)[units] * rng.normal(size=1000), units=units)], "average"
        )

    assert coverage(find, np.e) >= 0.92


@heavy
@pytest.mark.parametrize("sign", [1, -1])
def test_a_difference_from_a_model_with_normal_errors(draw, sign):
    def find(rng):
        pair = [missing_by(draw(rng, 200))], [missing_by(rng.normal(size=200))]
        return paired_difference(*pair[::sign], "average")

    assert coverage(find, sign * (np.e - 1)) >= 0.92


def test_a_difference_between_models_that_share_the_tail():
    def find(rng):
        shared = scaled_normal(rng, 200)
        a, b = ([missing_by(shared + noise * rng.normal(size=200))] for noise in (0.8, 0.2))
        return paired_difference(a, b, "average")

    assert coverage(find, np.hypot(np.e, 0.8) - np.hypot(np.e, 0.2)) >= 0.93


def test_the_log_loss_of_a_model_that_seldom_errs():
    margins = stats.norm(10, 4.5)  # wrong in one row of 76

    def sure(margin):
        return Outcome(np.ones(200), margin > 0, special.expit(np.c_[-margin, margin]), ("no", "yes"))

    def compare(rng):
        margin = rng.normal(10, 4.5, 200)
        return paired_difference([sure(3 * margin)], [sure(margin)], "log-loss")

    bold, calm = (margins.expect(lambda z, k=k: np.logaddexp(0, -k * z)) for k in (3, 1))
    assert coverage(lambda rng: interval([sure(3 * rng.normal(10, 4.5, 200))], "log-loss"), bold) >= 0.92
    assert coverage(compare, bold - calm) >= 0.92


def test_a_region_is_found_and_its_rmse_covered():
    table, rng = pd.DataFrame({"ward": np.arange(1200.0) % 3}), np.random.default_rng(0)
    scale = np.where(table["ward"] == 2, 5, 1)
    found = [find_regions(table, missing_by(scale * scaled_normal(rng, 1200)), 0)[0] for _ in range(100)]
    assert np.mean([bool(each) for each in found]) >= 0.9
    assert np.mean([each[0].low <= 5 * np.e <= each[0].high for each in found if each]) >= 0.92
