import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy import people

from elliptic_loss import load

FLAGS = shlex.split("--target value --drop label --method erm --epochs 4 --folds 3 --time none")


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Three files that hold one table, each saved in its own way."""
    monkeypatch.chdir(tmp_path)
    table = people().round({"score": 4, "value": 4})
    table[:100].to_csv("North.csv", index=False)
    table.iloc[100:200, ::-1].rename(columns=str.upper).to_csv("South.txt", sep=";", index=False)
    table[200:].to_parquet("East.parquet")
    table.to_csv("whole.csv", index=False)
    return table


FILES = ["North.csv", "South.txt", "East.parquet"]


def test_several_files_give_the_model_of_one(elliptic, table):
    assert "North up to 100, South up to 200, East up to 300" in elliptic("fit", *FILES, *FLAGS, "--out", "a")
    elliptic("fit", "whole.csv", *FLAGS, "--out", "b")
    expected = load("b/model.elliptic").predict(table)
    elliptic("predict", "a", *FILES, "--keep", "score", "--reasons", 2, "--out", "p.parquet")
    answers = pd.read_parquet("p.parquet")
    assert (
        " ".join(answers)
        == "file score prediction reason_1 part_1 reason_2 part_2 expected_loss distance outside"
    )
    np.testing.assert_allclose(answers["prediction"], expected, atol=1e-4)
    np.testing.assert_allclose(answers["score"].astype(float), table["score"])
    assert answers["file"].tolist() == np.repeat(["North", "South", "East"], 100).tolist()
    assert answers["reason_1"].mode()[0] == "score"
    assert (answers["part_1"].abs() >= answers["part_2"].abs()).all()
    assert answers["outside"].mean() < 0.1


@pytest.mark.parametrize("flag", ["--group", "--split-by"])
def test_the_files_name_is_the_group_or_the_unit(elliptic, table, flag):
    elliptic("fit", *FILES, *FLAGS, flag, "file", "--out", "run")
    record = json.loads(Path("run/metrics.json").read_text())
    parts = record["units"] or record["scores"]["erm"]["cells"]
    assert (len(parts), len(record["units"])) == (3, 3 * (flag == "--split-by"))
    assert "file = South" in Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="age"), "more.csv lacks 'age', which North.csv has"),
        (lambda t: t.assign(note="a"), "more.csv has 'note', which North.csv lacks"),
        (lambda t: t.assign(value=t["value"].where(t.index != 2)), "line 4 of more.csv"),
    ],
)
def test_a_file_that_differs_is_named(elliptic, table, change, message):
    change(table).to_csv("more.csv", index=False)
    assert message in elliptic("fit", "North.csv", "more.csv", *FLAGS, "--out", "run", fails=True)


def test_a_file_that_is_given_twice_is_refused(elliptic, table):
    assert "given twice" in elliptic("fit", "North.csv", "./North.csv", *FLAGS, "--out", "run", fails=True)
