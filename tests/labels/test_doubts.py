import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score
from toy import QUICK, confused, spots

from elliptic_loss import EllipticClassifier, EllipticImageModel, EllipticRegressor, audit, load
from elliptic_loss.errors import InputError
from elliptic_loss.labels.evidence import chance_wrong, true_classes


def test_the_chance_is_bayes_rule_under_the_noise_that_the_surest_rows_show():
    rng, flips = np.random.default_rng(0), np.array([[0.95, 0.05], [0.3, 0.7]])
    clean = expit(6 * rng.normal(size=40_000))[:, None] * [-1, 1] + [1, 0]
    true = (rng.random(40_000) < clean[:, 1]).astype(int)
    given = (rng.random(40_000) < flips[true, 1]).astype(int)
    exact = 1 - (joint := clean * flips[:, given].T)[np.arange(40_000), given] / joint.sum(1)
    assert abs(chance_wrong(true_classes(clean @ flips, given), given) - exact).mean() < 0.04
    assert abs(1 - (clean @ flips)[np.arange(40_000), given] - exact).mean() > 0.1


def test_a_weak_model_does_not_blame_a_rare_class():
    rng = np.random.default_rng(0)
    p = expit(0.5 * rng.normal(size=5000) - 2.5)
    y = (rng.random(5000) < p).astype(int)
    assert chance_wrong(true_classes(np.c_[1 - p, p], y), y)[y == 1].mean() < 0.3


def test_an_audit_finds_flipped_labels_of_a_common_class_that_swamp_a_rare_one():
    rng = np.random.default_rng(0)
    x, flipped = rng.normal(size=3000), rng.random(3000) < 0.1
    table = pd.DataFrame({"x": x, "y": (x > 1.3) ^ flipped, "p": 0.1 + 0.8 * expit(12 * (x - 1.3))})
    found = audit(table, target="y", predictions="p").suspects
    assert flipped[found.index].sum() > 0.7 * flipped.sum()
    assert flipped[found.index].mean() > 0.9
    assert 0.5 < found["chance_wrong"].mean() <= flipped[found.index].mean()


def test_every_training_row_has_its_chance_in_order_and_under_its_index(tmp_path):
    x, true, _ = confused(600)
    given = np.where(wrong := np.arange(600) % 10 == 0, np.roll(true, 1), true)
    model = EllipticClassifier(**QUICK).fit(x.set_axis(x.index + 1000), given)
    issues = model.label_issues_
    assert (list(issues), issues.index[0]) == (["given", "suggested", "chance_wrong"], 1000)
    np.testing.assert_array_equal(issues["given"], given)
    assert average_precision_score(wrong & (given != true), issues["chance_wrong"]) > 0.95
    assert (issues["suggested"] == true).mean() > 0.98
    model.save(tmp_path / "m")
    assert not hasattr(load(tmp_path / "m"), "label_issues_")
    with pytest.raises(InputError, match="holds nothing of its training rows"):
        load(tmp_path / "m").rows_to_check(5)


def test_wrong_values_are_found_with_their_right_ones():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2))
    y = x.sum(1) + rng.normal(0, 0.1, 600)
    y[::40] += 4
    issues = EllipticRegressor(**QUICK | {"epochs": 30}).fit(x, y).label_issues_
    assert set(issues.nlargest(15, "chance_wrong").index) == set(range(0, 600, 40))
    assert issues["chance_wrong"][::40].min() > 0.9
    assert issues["chance_wrong"].median() < 0.01
    assert abs(issues["suggested"] - x.sum(1))[::40].median() < 0.3


def test_images_that_were_never_held_out_are_judged_too():
    images, y = spots(240)
    given = y ^ (wrong := np.arange(240) % 12 == 0)
    issues = EllipticImageModel(epochs=4, method="erm", random_state=0).fit(images, given).label_issues_
    assert average_precision_score(wrong, issues["chance_wrong"]) > 0.9


def test_a_table_of_counts_keeps_its_own_rows():
    X, y = pd.DataFrame({"town": list("aabbc")}), [0, 1, 1, 0, 1]
    model = EllipticClassifier(**QUICK).fit(X, y, sample_weight=[200, 3, 200, 3, 0])
    assert model.label_issues_["given"].tolist() == y
    assert set(model.label_issues_.nlargest(2, "chance_wrong").index) == {1, 3}
    assert sorted(model.rows_to_check(9)) == [0, 1, 2, 3]
