import hashlib
import json
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from toy import people, split

from elliptic_loss import EllipticClassifier, load
from elliptic_loss.data.sampling import shuffle_half
from elliptic_loss.workflows.demo import demo

QUICK = ("--epochs", 15, "--folds", 3)
TRAIN, TEST = people().drop(columns="value"), people(100, seed=1).drop(columns="value")


@pytest.fixture(autouse=True)
def _in_a_folder_with_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)


@pytest.fixture
def fit(elliptic):
    return lambda *more, data="train.csv", **options: elliptic(
        "fit", data, "--target", "label", "--out", "out", *QUICK, *more, **options
    )


def metrics(tmp_path):
    return json.loads((tmp_path / "out" / "metrics.json").read_text())


def test_fit_then_predict_in_a_new_process(fit, tmp_path):
    printed = fit("--test", "test.csv", "--group", "sex")
    for part in (
        "id (dropped): 'customer_id'",
        "date: 'joined'",
        "ERM",
        "constant",
        "seen in training",
        "AUROC",
    ):
        assert part in printed
    assert "data:image/svg" in (tmp_path / "out" / "report.html").read_text()

    TEST.drop(columns=["label", "sex"]).iloc[:, ::-1].to_csv("new.tsv", sep="\t", index=False)
    command = [
        sys.executable,
        "-m",
        "elliptic_loss",
        "predict",
        "out",
        "new.tsv",
        "--keep",
        "customer_id",
        "--out",
        "p.csv",
    ]
    subprocess.run(command, capture_output=True, check=True)
    written, record = pd.read_csv("p.csv"), metrics(tmp_path)
    assert list(written) == [
        "customer_id",
        "prediction",
        "proba_no",
        "proba_yes",
        "expected_loss",
        "distance",
        "outside",
    ]
    assert written["customer_id"].tolist() == TEST["customer_id"].tolist()
    assert (written["prediction"] != TEST["label"]).mean() == pytest.approx(
        record["scores"]["elliptic"]["average"]
    )
    assert record["scores"]["elliptic"]["average"] < 0.15 < record["scores"]["constant"]["average"]
    assert record["data"]["sha256"].startswith(
        hashlib.sha256((tmp_path / "train.csv").read_bytes()).hexdigest()
    )
    np.testing.assert_allclose(load("out/model.elliptic").predict_proba(TEST)[:, 1], written["proba_yes"])


def test_predict_says_what_has_shifted(fit, elliptic):
    fit("--method", "erm")
    TRAIN.assign(town="Bern").to_csv("moved.csv", index=False)
    same, moved = (elliptic("predict", "out", f"{name}.csv", "--out", "p.csv") for name in ("train", "moved"))
    assert same.splitlines()[-1].startswith("No shift")
    assert moved.splitlines()[-1].startswith("Shifted from the training data: new categories in 'town' (100%")


def test_another_encoding_than_utf_8_is_reported(fit):
    TRAIN.assign(town=TRAIN["town"].replace("Lima", "Málaga")).to_csv("w.csv", index=False, encoding="cp1252")
    assert "Windows-1252. If 'Málaga'" in fit("--method", "erm", data="w.csv")


def test_every_format_gives_the_same_scores(fit, tmp_path):
    table = TRAIN.round({"score": 4})
    table.to_csv("a.csv", index=False)
    table.to_csv("b.csv", sep=";", decimal=",", encoding="utf-16", date_format="%d.%m.%Y", index=False)
    table.iloc[:, ::-1].to_parquet("c.parquet")
    table.to_excel("d.xlsx", index=False)
    scores = []
    for name in ("a.csv", "b.csv", "c.parquet", "d.xlsx"):
        fit("--overwrite", "--method", "erm", data=name)
        scores.append(metrics(tmp_path)["scores"])
    assert scores[1:] == scores[:1] * 3


def test_without_a_test_file_pure_noise_scores_no_better_than_chance(fit, tmp_path):
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(400, 30))).add_prefix("x").assign(label=rng.integers(2, size=400)).to_csv(
        "n.csv", index=False
    )
    assert re.search("elliptic did not help|elliptic and ERM are identical", fit(data="n.csv"))
    assert metrics(tmp_path)["scores"]["elliptic"]["average"] > 0.45
    assert load("out/model.elliptic").classes_.tolist() == [0, 1]


def test_regression_by_new_units(elliptic, tmp_path):
    people().drop(columns="label").to_csv("v.csv", index=False)
    printed = elliptic(
        "fit", "v.csv", "--target", "VALUE", "--group", "town", "--split-by", "town", "--out", "out", *QUICK
    )
    assert "rows, new)" in printed
    assert "seen in training" not in printed
    assert metrics(tmp_path)["columns"]["town"] == "group"


def test_with_nothing_to_balance_the_rival_is_plain_erm(elliptic, tmp_path):
    people().drop(columns="label").to_csv("v.csv", index=False)
    aim = ("--group", "sex", "--objective", "worst", "--no-train-on-groups")
    elliptic("fit", "v.csv", "--target", "value", *aim, "--out", "out", *QUICK)
    assert list(metrics(tmp_path)["scores"]) == ["elliptic", "ERM", "constant"]


def test_flags_override_the_reading_and_are_saved(fit):
    fit(
        "--categorical",
        "age",
        "--drop",
        "joined",
        "--positive",
        "no",
        "--threshold",
        0.9,
        "--missing",
        "town=Lima",
    )
    model = load("out/model.elliptic")
    assert (model.columns_["age"], model.columns_["joined"]) == ("category", "dropped")
    assert model.classes_.tolist() == ["no", "yes"]
    assert ((model.predict(TEST) == "no") == (model.predict_proba(TEST)[:, 0] >= 0.9)).all()


def test_columns_that_would_mislead_are_named(fit):
    TRAIN.assign(answer=TRAIN["label"].map({"yes": "Y", "no": "N"})).to_csv("leak.csv", index=False)
    printed = fit("--method", "erm", data="leak.csv")
    assert "Note: The target can be read almost exactly from 'answer'" in printed


@pytest.mark.parametrize(
    ("table", "more", "message"),
    [
        (TRAIN.drop(columns="label"), (), "no column 'label'"),
        (TRAIN, ("--group", "gender"), "no column 'gender'"),
        (TRAIN, ("--group", "customer_id"), "--split-by"),
        (TRAIN.assign(label="yes"), (), "only one class"),
        (TRAIN.assign(label=2.5), (), "constant"),
        (TRAIN[:8], (), "at least 20 rows"),
        (TRAIN[:0], (), "no rows"),
        (TRAIN.assign(label=TRAIN["label"].mask(TRAIN.index == 5)), (), "missing"),
        (TRAIN[["customer_id", "label"]], (), "No column is left"),
        (
            TRAIN.assign(label=TRAIN["label"].replace("yes", "sure")),
            ("--test", "test.csv"),
            "never seen in training",
        ),
        (TRAIN, ("--test", "absent.csv"), "absent.csv"),
        (TRAIN, ("--method", "c-mixup"), "does not apply"),
        (TRAIN, ("--method", "mixup", "--sigma", 1), "setting of bridges"),
        (TRAIN, ("--missing", "age"), "COL=VALUE"),
        (TRAIN, ("--size", 32), "--size is for images"),
        (TRAIN, ("--folds", 1), "--folds must be"),
    ],
)
def test_bad_input_gets_one_clear_line(fit, tmp_path, table, more, message):
    table.to_csv("bad.csv", index=False)
    assert message in fit(*more, data="bad.csv", fails=True)
    assert not (tmp_path / "out" / "model.elliptic").exists()


def test_an_empty_file(fit, tmp_path):
    (tmp_path / "empty.csv").touch()
    assert "empty" in fit(data="empty.csv", fails=True).replace("empty.csv", "")


def test_out_is_checked_first_and_nothing_is_overwritten_unasked(fit, elliptic, tmp_path):
    assert "is a file" in elliptic("fit", "absent.csv", "--target", "y", "--out", "train.csv/out", fails=True)
    fit("--method", "erm")
    earlier = (tmp_path / "out" / "model.elliptic").read_bytes()
    for more in ((), ("--resume",)):
        assert "--overwrite" in fit(*more, fails=True)
    assert (tmp_path / "out" / "model.elliptic").read_bytes() == earlier
    assert "the data itself" in elliptic(
        "predict", "out", "test.csv", "--out", "test.csv", "--overwrite", fails=True
    )
    assert "--overwrite" in elliptic("predict", "out", "test.csv", "--out", "train.csv", fails=True)
    for _ in range(2):
        assert "100 rows" in elliptic("predict", "out", "test.csv", "--out", "p.csv")


def test_users_text_stays_text(fit, elliptic, tmp_path):
    labels = {"yes": "=1+1", "no": "<script>[/bold]"}
    TRAIN.assign(label=TRAIN["label"].map(labels)).to_csv("odd.csv", index=False)
    assert "<script>[/bold]" in fit("--method", "erm", data="odd.csv")
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()
    elliptic("predict", "out", "test.csv", "--out", "p.xlsx")
    cells = openpyxl.load_workbook("p.xlsx").active["A"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {(label, "s") for label in labels.values()}


def test_predictions_can_be_audited(fit, elliptic, tmp_path):
    fit("--method", "erm")
    elliptic("predict", "out", "test.csv", "--keep", "label,score", "--keep", "sex", "--out", "p.csv")
    command = (
        "audit",
        "p.csv",
        "--target",
        "label",
        "--prediction",
        "prediction",
        "--group",
        "sex",
        "--new",
        "train.csv",
    )
    assert "constant" in elliptic(*command, "--out", "audit")
    assert len(pd.read_csv("audit/new_rows.csv")) == len(TRAIN)
    assert "--overwrite" in elliptic(*command, "--out", "out", fails=True)


def test_bridges_beat_erm_on_digits_with_half_the_labels_shuffled():
    x, new, y, truth = train_test_split(*load_digits(return_X_y=True), train_size=0.6, random_state=0)
    noisy = shuffle_half(y, np.random.default_rng(0))
    elliptic, erm = (
        1 - EllipticClassifier(method=name, random_state=0).fit(x, noisy).score(new, truth)
        for name in ("elliptic", "erm")
    )
    assert elliptic < min(erm, 0.1)


def test_the_demo_beats_boosted_trees():
    labels, shortcut = (list(act.errors.values()) for act in demo())
    assert labels[3] < min(labels[:3]) / 2
    assert shortcut[1] < shortcut[0] / 2


def test_predict_loads_no_library_that_only_training_needs(tmp_path):
    x, y = split(people(300), "label")
    EllipticClassifier(epochs=2, folds=2).fit(x.assign(code=[f"P{row % 30}" for row in range(300)]), y).save(
        tmp_path / "model"
    )
    x.assign(code="P1").to_csv(tmp_path / "new.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "elliptic_loss", "predict", "model", "new.csv"]
    done = subprocess.run(
        [*command, "--out", "p.csv"], capture_output=True, text=True, check=True, cwd=tmp_path
    )
    imported = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert "torch" in imported
    assert not imported & {
        "sklearn",
        "scipy.stats._stats_py",
        "scipy.optimize._optimize",
        "openpyxl",
        "matplotlib",
    }


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "elliptic_loss", "fit", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pandas", "sklearn"}
