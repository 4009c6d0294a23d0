"""Whether a report says if the model can be used."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score

from elliptic_loss.metrics.decisions import score_referrals, score_thresholds
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.periods import score_periods
from elliptic_loss.report.contents import FitReport, MethodRuns
from elliptic_loss.report.ranking import ranked_rows
from elliptic_loss.report.verdicts import conclude_compare, conclude_fit


def readmissions(strength):
    """About a ninth are positive, and no row's chance reaches a half."""
    rng = np.random.default_rng(0)
    risk, groups = rng.uniform(-1, 1, 4000), rng.choice(["f", "m"], 4000).astype(object)
    p = expit(-2.2 + strength * risk)
    model = Outcome(rng.random(4000) < p, p > 0.5, np.c_[1 - p, p], ("no", "<30"), groups)
    titles = {"f": "Sex = F", "m": "Sex = M"}
    known = {"scored_rows": "", "which_rows": "4,000 later rows", "group_titles": titles, "expected_loss": p}
    constant = model.constant(model.truth)
    return FitReport(
        target="readmitted", method="elliptic", model=model, baseline=model, constant=constant, **known
    )


def test_with_rare_positives_a_useful_ranking_is_good_news():
    found = conclude_fit(report := readmissions(1.5))
    assert report.scores["elliptic"].average == report.scores["constant"].average
    assert (found.tone, found.sentences[0]) == (
        "better",
        "On 4,000 later rows, the model is better than a constant.",
    )
    assert "finds only 0.0% of all “<30”" in found.weakest[0]
    assert "finds the fewest where Sex = " in found.weakest[1]
    assert found.next_steps[0].startswith("Choose a threshold")
    assert "are identical" in found.method[0]


def test_a_model_that_learnt_nothing_is_not_to_be_relied_on():
    found = conclude_fit(readmissions(0.01))
    assert found.tone == "no clear difference"
    assert found.next_steps[0].startswith("Do not rely on it")


@pytest.mark.parametrize(("well", "label"), [(40, "ill"), (10, "well")])
def test_thresholds_are_for_the_second_class_unless_the_first_is_rare(well, label):
    truth = (np.arange(100) >= well).astype(int)
    outcome = Outcome(truth, truth, classes=("well", "ill"), proba=np.eye(2)[truth])
    assert score_thresholds(outcome)[0].label == label


def test_thresholds_have_scikit_learns_precision_and_recall():
    model = readmissions(1.5).model
    own, *scores = score_thresholds(model)
    assert (own.threshold, own.overall.flagged, own.overall.precision, own.label) == (None, 0, None, "<30")
    assert len(scores) == 6
    for each in scores:
        flagged = model.proba[:, 1] >= each.threshold
        for found, rows in (each.overall, slice(None)), (each.groups["m"], model.groups == "m"):
            expected = [f(model.truth[rows], flagged[rows]) for f in (precision_score, recall_score)]
            assert [found.flagged, found.precision, found.recall] == pytest.approx(
                [flagged[rows].mean(), *expected]
            )


def test_referral_leaves_the_error_of_the_safer_rows_and_gains_nothing_from_their_order():
    spread = np.linspace(1, 0, 100_000)
    outcome = Outcome(spread, 0 * spread)
    for each in score_referrals(outcome, spread):
        assert each.left == pytest.approx((1 - each.share) / 3**0.5, rel=1e-3)
    assert score_referrals(outcome, np.ones(len(spread)))[-1].left == pytest.approx(3**-0.5, rel=0.01)


def test_identical_methods_share_a_rank_and_neither_wins(task):
    report = task().compare()
    erm = report.methods[2].outcomes
    report = replace(report, methods=[MethodRuns("elliptic", erm), MethodRuns("erm", erm), report.methods[1]])
    rows = ranked_rows(report)
    assert [(row.method, row.rank, row.identical_to) for row in rows[:3]] == [
        ("erm", 1, None),
        ("elliptic", 1, "erm"),
        ("mixup", 3, None),
    ]
    found = conclude_compare(report, rows)
    assert found.tone == "no clear difference"
    assert found.sentences[0].startswith("No one method is clearly best")
    assert found.sentences[1].startswith("It is identical to elliptic")


def test_a_gain_on_few_units_is_stated_with_its_doubt():
    units = np.repeat(["a", "b", "c"], 300)
    truth = np.arange(900) % 100 < np.repeat([95, 50, 30], 300)
    model = Outcome(truth, truth ^ (np.arange(900) % 6 == 0), classes=("no", "yes"), units=units)
    scores = score_periods(model, pd.Categorical(units), np.zeros(900))
    known = {"target": "ill", "method": "erm", "baseline": None, "scored_rows": "", "units": scores}
    found = conclude_fit(FitReport(model=model, constant=model.constant(model.truth), **known))
    assert found.tone == "no clear difference"
    assert found.sentences[0].endswith(
        "better than a constant, but 3 units are too few to promise that for another."
    )
    assert "for a new unit" in found.next_steps[0]
