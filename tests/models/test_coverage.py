import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from elliptic_loss import EllipticClassifier, EllipticRegressor, load
from elliptic_loss.errors import InputError

QUICK = {"method": "erm", "epochs": 10, "folds": 3, "random_state": 0}


def table(rows, seed):
    """Errors are lopsided, and four times as large where x is above 0."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    value = x + np.where(x > 0, 1, 0.25) * (rng.exponential(size=rows) - 1)
    grade = np.array(["low", "mid", "high"])[np.digitize(value, [-0.4, 0.4])]
    return pd.DataFrame({"x": x, "side": np.where(x > 0, "right", "left"), "value": value, "grade": grade})


TRAIN, NEW = table(1500, 0), table(4000, 1)


def test_intervals_cover_and_follow_the_errors(tmp_path):
    model = EllipticRegressor(**QUICK).fit(TRAIN[["x"]], TRAIN.value)
    lower, upper = model.predict_interval(NEW).T
    assert 0.88 < NEW.value.between(lower, upper).mean() < 0.93
    assert np.mean((upper - lower)[NEW.x > 0]) > 2.5 * np.mean((upper - lower)[NEW.x < 0])
    assert np.mean(upper - model.predict(NEW)) > 1.5 * np.mean(model.predict(NEW) - lower)
    model.save(tmp_path / "m.elliptic")
    again = load(tmp_path / "m.elliptic").predict_interval(NEW[:3])
    np.testing.assert_allclose(again, np.c_[lower, upper][:3], rtol=1e-5)
    assert not hasattr(model, "predict_set")


def test_each_output_has_its_own_ends_within_its_bound():
    def targets(rows):
        return np.c_[rows.value * 1e-15, rows.value.clip(0)]

    models = (EllipticRegressor(**QUICK | {"random_state": seed}) for seed in range(3))
    ends = np.array([each.fit(TRAIN[["x"]], targets(TRAIN)).predict_interval(NEW, 0.8) for each in models])
    held = (ends[..., 0] <= targets(NEW)) & (targets(NEW) <= ends[..., 1])
    assert (ends.shape, ends[:, :, 1].min()) == ((3, 4000, 2, 2), 0)
    assert held[..., 0].mean() == pytest.approx(0.8, abs=0.03)
    assert held[..., 1].mean() > 0.77


def test_sets_cover_and_hold_the_prediction():
    model = EllipticClassifier(**QUICK).fit(TRAIN[["x"]], TRAIN.grade)
    sets = model.predict_set(NEW)
    assert 0.88 < sets[NEW.grade.to_numpy()[:, None] == model.classes_].mean() < 0.93
    assert sets[model.predict(NEW)[:, None] == model.classes_].all()
    assert not hasattr(model, "predict_interval")


@pytest.mark.parametrize(("target", "other"), [("value", "grade"), ("grade", "value")])
def test_the_command_agrees_with_python_and_reports_by_group(elliptic, tmp_path, monkeypatch, target, other):
    monkeypatch.chdir(tmp_path)
    TRAIN.drop(columns=other).to_csv("t.csv", index=False)
    flags = ["--group", "side", "--method", "erm", "--epochs", "10", "--folds", "3", "--out", "run"]
    elliptic("fit", "t.csv", "--target", target, *flags)
    elliptic("predict", "run", "t.csv", "--coverage", 0.8, "--out", "p.csv")
    model, written = load("run/model.elliptic"), pd.read_csv("p.csv")
    if target == "value":
        np.testing.assert_allclose(written[["lower", "upper"]], model.predict_interval(TRAIN, 0.8), atol=1e-6)
    else:
        assert (written[[f"in_set_{c}" for c in model.classes_]] == model.predict_set(TRAIN, 0.8)).all(
            axis=None
        )
    reached = json.loads(Path("run/metrics.json").read_text())["coverage"]
    assert reached["overall"]["share"] == pytest.approx(0.9, abs=0.025)
    size = {group["name"]: group["size"] for group in reached["groups"]}
    assert size["right"] > size["left"]
    assert "Held the truth" in Path("run/report.html").read_text("utf-8")
    refusal = elliptic("predict", "run", "t.csv", "--coverage", 0.9999, "--out", "q.csv", fails=True)
    assert f"at least {19_999 if target == 'value' else 9_999:,} held-out rows" in refusal
    assert not Path("q.csv").exists()


def test_a_model_from_before_intervals_says_to_fit_again():
    model = load(Path(__file__).parent / "format_1" / "regressor.elliptic")
    with pytest.raises(InputError, match="Fit it again"):
        model.predict_interval(pd.read_csv(Path(__file__).parent / "format_1" / "rows.csv"))
