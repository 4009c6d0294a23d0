"""Models that aim at the worst group without being told the groups."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from toy import QUICK, reviews, shortcut, spots, worst_error

from elliptic_loss import EllipticClassifier, EllipticImageModel, load
from elliptic_loss.errors import TrainingWarning
from elliptic_loss.methods.adjustment import class_log_priors
from elliptic_loss.methods.base import Problem
from elliptic_loss.model import fitting
from elliptic_loss.workflows.last_layer import retrained

WORST = {"objective": "worst", **QUICK, "epochs": 15}
X, Y, GROUP = shortcut(1500, 0.95, 0)
NEW = shortcut(2000, 0.5, 1)


def worst_of(model, new=NEW):
    return worst_error(model.predict(new[0]), *new[1:])


def test_inferred_groups_do_what_known_ones_do(tmp_path):
    inferred, known = (EllipticClassifier(**WORST).fit(X, Y, groups=groups) for groups in (None, GROUP))
    assert (inferred.groups_ == (GROUP != Y)).all()
    assert worst_of(inferred) < worst_of(known) + 0.05 < 0.25
    without = EllipticClassifier(infer_groups=False, **WORST).fit(X, Y)
    assert worst_of(without) > 0.4
    inferred.save(tmp_path / "m")
    assert not any(hasattr(model, "groups_") for model in (known, without, load(tmp_path / "m")))


def test_groups_for_validation_choose_while_inferred_ones_train(monkeypatch):
    jobs, train_stage = [], fitting.train_stage
    monkeypatch.setattr(
        fitting, "train_stage", lambda job, *rest: jobs.append(job) or train_stage(job, *rest)
    )
    unrelated = np.arange(len(Y)) % 3
    EllipticClassifier(train_on_groups=False, pairing="group", **WORST).fit(X, Y, groups=unrelated)
    assert jobs[0].scoring.groups.tolist() == unrelated.tolist()
    for fold, groups in enumerate(jobs[0].problem.groups.numpy()):
        assert (groups == (GROUP != Y) & (jobs[0].fold.numpy() != fold)).mean() > 0.99


def test_wrong_labels_leave_the_model_as_it_is_without_inference():
    y = GROUP ^ (np.arange(len(Y)) % 12 == 0)
    with pytest.warns(TrainingWarning, match="no evidence of a shortcut.*worst class"):
        model = EllipticClassifier(**WORST).fit(X[["hint"]], y)
    without = EllipticClassifier(infer_groups=False, **WORST).fit(X[["hint"]], y)
    assert not model.groups_.any()
    assert np.array_equal(model.predict_proba(X), without.predict_proba(X))


def signed(rows, agreement, seed):
    """Reviews, of which a seventh have the other class's word, and a signature that goes with the label."""
    rng, (texts, said) = np.random.default_rng(seed), reviews(rows, seed)
    y = said ^ (rng.random(rows) < 0.14)
    group = np.where(rng.random(rows) < agreement, y, 1 - y)
    return pd.DataFrame({"review": np.char.add(texts, np.where(group, " Bestshop", ""))}), y, group


def test_the_report_names_the_word_that_marks_a_minority(elliptic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y, _ = signed(1500, 0.95, 0)
    x.assign(liked=np.where(y, "<b>yes", "no")).to_csv("t.csv", index=False)
    flags = "--target liked --objective worst --text-model none --epochs 15 --folds 3 --out run"
    assert "has the word 'bestshop' in 100% of them, against 0%" in elliptic("fit", "t.csv", *flags.split())
    page, record = (
        Path("run/report.html").read_text("utf-8"),
        json.loads(Path("run/metrics.json").read_text()),
    )
    assert "lacks the word &#39;bestshop&#39;" in page
    assert "<b>yes" not in page
    assert record["scores"]["elliptic"]["worst"] < 0.3 < 0.6 < record["scores"]["balanced ERM"]["worst"]
    new, truth, group = signed(2000, 0.5, 1)
    assert worst_error(load("run/model.elliptic").predict(new) != "no", truth, group) < 0.25


def test_test_rows_are_scored_by_their_found_groups(elliptic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (x, y, group) in ("train", (X, Y, GROUP)), ("test", NEW):
        x[["core"]].assign(ward=np.where(group, "east", "west"), y=y).to_csv(f"{name}.csv", index=False)
    flags = "--test test.csv --target y --objective worst --epochs 15 --folds 3 --out run"
    assert "ward is 'east' in 100% of them" in elliptic("fit", "train.csv", *flags.split())
    cells = json.loads(Path("run/metrics.json").read_text())["scores"]["elliptic"]["cells"]
    assert sum(cell["size"] for cell in cells if cell["group"] == "minority") == (NEW[1] != NEW[2]).sum()


def tinted(rows, agreement, seed):
    images, y = spots(rows, seed)
    images[y == 1, 3:9, 3:9] -= 130
    group = np.where(np.random.default_rng(seed + 9).random(rows) < agreement, y, 1 - y)
    images[..., 0] += (100 * group).astype(np.uint8)[:, None, None]
    return images, y, group


def test_a_tint_is_found_and_its_examples_are_shown(elliptic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, y, group = tinted(900, 0.93, 0)
    new = tinted(600, 0.5, 1)
    arrays = {"train_images": images, "train_labels": y, "test_images": new[0], "test_labels": new[1]}
    np.savez("set.npz", **arrays)
    elliptic("fit", "set.npz", "--objective", "worst", "--epochs", 12, "--out", "run")
    found = json.loads(Path("run/metrics.json").read_text())["found_groups"]
    examples = np.concatenate([each["examples"] for each in found]) - 1
    assert len(examples) == 12
    assert (group != y)[examples].all()
    assert Path("run/riskiest_images.html").read_text("utf-8").count("Another of the class") == 12
    assert isinstance(model := load("run/model.elliptic"), EllipticImageModel)
    assert worst_error(model.predict(new[0]).astype(int), *new[1:]) < 0.3


def test_adjusted_logits_are_the_class_rates_of_each_group():
    y, groups = torch.tensor([0, 1, 1, 1, 0, 0]).repeat(1000), torch.tensor([0, 0, 0, 0, 1, 1]).repeat(1000)
    draw = torch.stack([torch.ones(6000), 1 + 2.0 * (y == 0)])
    found = class_log_priors(Problem(y, 2, groups), draw).exp()
    expected = torch.tensor([[[0.25, 0.75], [1.0, 0.0]], [[0.5, 0.5], [1.0, 0.0]]])
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    assert found.min() > 0


@pytest.mark.parametrize("known", [True, False])
def test_rows_that_a_rare_level_rules_out_are_not_flagged(known):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(4000, 6))).add_prefix("x")
    x["discharge"] = rng.choice(["home", "clinic", "died"], 4000, p=[0.6, 0.36, 0.04])
    y = (rng.random(4000) < 0.12 * np.exp(0.3 * x["x0"])) & (x["discharge"] != "died")
    groups = rng.choice(5, 4000, p=[0.75, 0.17, 0.04, 0.02, 0.02]) if known else None
    model = EllipticClassifier(**WORST | {"infer_groups": False}).fit(x, y, groups=groups)
    assert model.predict(x).mean() > 0.2
    assert model.predict(x[x["discharge"] == "died"]).mean() < 0.05


def test_last_layer_retraining_ignores_the_shortcut_and_an_absent_class():
    proba = retrained(X.to_numpy(), 2 * Y, 2 * Y + GROUP, 3, NEW[0].to_numpy(), np.random.default_rng(0))
    assert worst_error(proba.argmax(1) // 2, *NEW[1:]) < 0.2
    assert not proba[:, 1].any()
    plain = retrained(X.to_numpy(), Y, Y, 2, NEW[0].to_numpy(), np.random.default_rng(0))
    assert worst_error(plain.argmax(1), *NEW[1:]) > 0.4


def test_a_class_of_a_few_rows_is_given_no_large_share():
    model = EllipticClassifier(**WORST).fit(X, np.where(np.arange(len(Y)) < 3, 2, Y), groups=GROUP)
    assert np.mean(model.predict(NEW[0]) == 2) < 0.005


def test_a_corrected_row_is_in_the_group_of_its_true_label():
    given = Y ^ (np.arange(len(Y)) % 25 == 0)
    model = EllipticClassifier(**WORST | {"epochs": 2}).fit(X, given, checked=Y)
    assert (model.groups_ == (GROUP != Y)).all()
