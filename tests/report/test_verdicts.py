import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest

from elliptic_loss.report.contents import MethodRuns
from elliptic_loss.report.ranking import ranked_rows
from elliptic_loss.report.verdicts import conclude_fit, verdict
from elliptic_loss.training.trial import Trial


@pytest.mark.parametrize("classes", [("a", "b"), None])
@pytest.mark.parametrize(
    ("noise", "opening"),
    [
        (0.4, "elliptic did better than ERM"),
        (0.8, "elliptic did not help measurably, and showed no clear difference from ERM"),
        (1.5, "elliptic did not help, and did worse than ERM"),
    ],
)
def test_the_verdict_says_whether_the_method_helped(task, classes, noise, opening):
    said = conclude_fit(task(classes).fit(noise)).method[0]
    assert said.startswith(opening)
    assert "95% interval" in said


def test_the_verdict_owns_up_to_no_bridge_and_to_learning_nothing(task):
    made = task()
    said = verdict(made.fit(model=made.constant(), candidates=[Trial({"sigma": 0}, 0.7, weight=1)]))
    assert "no bridge" in said
    assert "not clearly better than a constant" in said


def test_without_a_baseline_nothing_is_said_of_the_method(task):
    found = conclude_fit(task(groups=None).fit(baseline=None, metric="worst"))
    assert "the model is better than a constant" in found.sentences[0]
    assert not found.method


@pytest.mark.parametrize("metric", ["average", "worst", "auroc", "log-loss"])
def test_methods_are_ranked_and_ties_are_named(task, metric):
    report = task().compare(metric=metric)
    report.methods[3] = replace(report.methods[3], outcomes=report.methods[2].outcomes[:2])
    rows = json.loads(json.dumps([asdict(row) for row in ranked_rows(report)], allow_nan=False))
    assert {row["method"] for row in rows[:2]} == {"elliptic", "noisy-mixup"}
    assert (rows[0]["to_best"], rows[0]["to_baseline"]["verdict"], rows[0]["seconds"]) == (None, "better", 2)
    assert [rows[i]["to_best"]["verdict"] for i in (1, 4)] == ["no clear difference", "worse"]
    assert [row["status"] for row in rows[-3:]] == ["reference", "failed", "does not apply"]
    assert f"no clear difference between it and {rows[1]['method']}." in verdict(report)


def test_a_winning_baseline_is_set_against_the_runner_up(task):
    report = task().compare()
    said = verdict(replace(report, methods=[report.methods[0], report.methods[4]]))
    assert said.startswith("No one method is clearly best. erm has")
    assert "not clearly ahead of churn" in said
    assert verdict(replace(report, methods=report.methods[1:3])).startswith("elliptic ranks first")


def test_a_comparison_in_which_everything_failed(task):
    assert (
        verdict(task().compare(methods=[MethodRuns("jtt", problem="No errors.")]))
        == "No method gave a result."
    )


def test_the_terminal_does_not_pay_for_matplotlib():
    script = "import sys, elliptic_loss.report.verdicts; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
