import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from elliptic_loss.errors import InputError
from elliptic_loss.metrics.intervals import interval
from elliptic_loss.metrics.scores import Outcome, score


def classified(classes, rows=300, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=rows)
    votes = rng.integers(1, 5, (rows, classes)) + 2 * np.eye(classes)[truth]  # few values, so many ties
    proba = votes / votes.sum(axis=1, keepdims=True)
    return Outcome(truth, proba.argmax(axis=1), proba, tuple("abcde"[:classes]))


@pytest.mark.parametrize("classes", [2, 4])
def test_scores_agree_with_scikit_learn(classes):
    outcome = classified(classes)
    truth, proba, found = outcome.truth, outcome.proba, score(outcome)
    recall = metrics.recall_score(truth, outcome.prediction, average=None)
    ranked = proba[:, 1] if classes == 2 else proba
    assert found.average == pytest.approx(metrics.zero_one_loss(truth, outcome.prediction))
    assert list(found.recall.values()) == pytest.approx(recall)
    assert found.worst == pytest.approx(1 - recall.min())
    assert found.auroc == pytest.approx(metrics.roc_auc_score(truth, ranked, multi_class="ovr"))
    assert interval([outcome], "auroc").estimate == pytest.approx(found.auroc)
    labels = [np.bincount(truth).argmin()] if classes == 2 else range(classes)
    precisions = [metrics.average_precision_score(truth == k, proba[:, k]) for k in labels]
    assert found.average_precision == pytest.approx(np.mean(precisions))
    assert found.log_loss == pytest.approx(metrics.log_loss(truth, proba))


def test_a_constant_predictor_is_shown_up_on_the_rare_class():
    truth = np.repeat([0, 1], [10, 90])
    found = score(Outcome(truth, np.ones(100), np.tile([0.1, 0.9], (100, 1)), ("fraud", "ok")))
    assert (found.average, found.recall, found.auroc) == (0.1, {"fraud": 0, "ok": 1}, 0.5)
    assert (found.average_precision, found.average_precision_of) == (pytest.approx(0.1), "fraud")


def test_the_constant_answer_comes_from_the_known_targets():
    classes = classified(3, rows=2).constant(np.array([1, 1, 1, 0]))
    assert (classes.prediction.tolist(), classes.proba.tolist()) == ([1, 1], [[0.25, 0.75, 0]] * 2)
    values = Outcome(np.zeros(2), np.zeros(2)).constant(np.array([[1.0], [2.0], [9.0]]))
    assert values.prediction.tolist() == [[4], [4]]


def test_an_error_has_wilsons_interval():
    found = score(Outcome(np.zeros(400), np.arange(400) < 30, classes=("a", "b")))
    wilson = stats.binomtest(30, 400).proportion_ci(method="wilson")
    assert found.average_interval == pytest.approx(tuple(wilson), abs=1e-4)


def test_empty_cells_one_row_cells_and_absent_classes_give_strict_json():
    groups = np.array(["x", "x", "x", "new"])
    outcome = Outcome(
        np.array([0, 0, 1, 1]), np.array([0, 0, 1, 0]), np.eye(3)[[0, 0, 1, 0]], ("a", "b", "c"), groups
    )
    found = json.loads(json.dumps(asdict(score(outcome, {"x"})), allow_nan=False))
    assert [(cell["name"], cell["size"], cell["seen"]) for cell in found["cells"]] == [
        ("b × new", 1, False),
        ("a × x", 2, True),
        ("b × x", 1, True),
    ]
    assert found["recall"] == {"a": 1, "b": 0.5, "c": None}
    assert found["cells"][0]["low"] < 0.25


def test_one_class_has_no_auroc():
    found = score(Outcome(np.zeros(3), np.zeros(3), np.tile([1.0, 0.0], (3, 1)), ("a", "b")))
    assert (found.auroc, found.average_precision, found.log_loss) == (None, None, 0)


def test_regression_scores_groups_and_averages_outputs():
    errors = np.array([[1, 1], [1, 1], [0, 0], [3, 4]])
    found = score(Outcome(np.zeros((4, 2)), errors, groups=np.array(["a", "a", "b", "c"])))
    assert (found.metric, found.worst_name) == ("rmse", "c")
    assert (found.average, found.worst) == pytest.approx(np.sqrt([14.5 / 4, 12.5]))
    assert "NaN" not in json.dumps(asdict(found))


def test_a_flat_target_does_not_broadcast_against_a_column():
    assert Outcome(np.arange(3), np.arange(3)[:, None]).losses.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"truth": [], "prediction": []}, "no rows"),
        ({"truth": [1, 2], "prediction": [1]}, "2 rows"),
        ({"truth": [1], "prediction": [[1, 2]]}, "shape"),
        ({"truth": [0], "prediction": [0], "proba": [[1.0]], "classes": ("a", "b")}, "column per class"),
    ],
)
def test_mismatched_fields_are_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        Outcome(**fields)
