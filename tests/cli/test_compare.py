import json

import pytest
from toy import people, shortcut

from elliptic_loss.methods.mixup import Mixup
from elliptic_loss.workflows.compare import ALL_METHODS


@pytest.fixture
def compare(elliptic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y, group = shortcut(300, 0.8, seed=0)
    x.assign(y=y, site=group).to_csv("t.csv", index=False)

    def run(*more, **options):
        printed = elliptic(
            "compare", "t.csv", "--target", "y", "--epochs", 4, "--folds", 2, "--out", "out", *more, **options
        )
        if options:
            return printed
        return printed, {
            row["method"]: row for row in json.loads((tmp_path / "out/compare.json").read_text())["methods"]
        }

    return run


def test_every_method_runs_or_says_why_not(compare, tmp_path):
    printed, rows = compare("--group", "site", "--objective", "worst", "--seeds", 1)
    assert {name for name, row in rows.items() if row["rank"]} == set(ALL_METHODS) - {"c-mixup"}
    assert "c-mixup does not apply: it is for regression" in printed
    assert "no clear difference" in printed
    assert all(
        row["average"]["estimate"] < rows["constant"]["average"]["estimate"]
        for row in rows.values()
        if row["rank"]
    )
    assert "gbdt" in (tmp_path / "out/report.html").read_text()


def test_regression_with_a_test_file(compare):
    for name, seed in (("t.csv", 0), ("test.csv", 1)):
        people(seed=seed).drop(columns="label").rename(columns={"value": "y"}).to_csv(name, index=False)
    _, rows = compare("--methods", "gbdt,c-mixup,jtt", "--seeds", 2, "--test", "test.csv")
    assert [rows[name]["status"] for name in ("gbdt", "c-mixup", "jtt")] == [
        "ranked",
        "ranked",
        "does not apply",
    ]
    assert rows["gbdt"]["average"]["estimate"] < 1
    assert "auroc" in compare("--metric", "auroc", fails=True)


def test_a_failed_method_loses_nothing_and_a_rerun_does_only_the_rest(compare, monkeypatch):
    methods = ("--methods", "erm,mixup,elliptic", "--seeds", 2)
    with monkeypatch.context() as patch:
        patch.setattr(Mixup, "loss", lambda *arguments: 1 / 0)
        printed, first = compare(*methods)
    assert "mixup failed: seed 0: division by zero" in printed
    _, second = compare(*methods)
    assert second["mixup"]["seeds"] == 2
    assert [first[name]["seconds"] for name in ("erm", "elliptic")] == [
        second[name]["seconds"] for name in ("erm", "elliptic")
    ]


def test_it_refuses_to_resume_on_changed_data_or_options(compare, tmp_path):
    methods = ("--methods", "erm", "--seeds", 1)
    _, first = compare(*methods)
    assert "--objective changed" in compare(*methods, "--objective", "worst", fails=True)
    with (tmp_path / "t.csv").open("a") as file:
        file.write("0.5,0.5,1,0\n")
    assert "data changed" in compare(*methods, fails=True)
    assert compare(*methods, "--overwrite")[1]["erm"]["average"] != first["erm"]["average"]


def test_a_threshold_holds_for_the_outside_reference_too(compare):
    _, rows = compare("--methods", "erm,gbdt", "--seeds", 1, "--threshold", 0)
    assert rows["gbdt"]["worst"]["estimate"] == rows["erm"]["worst"]["estimate"] == 1
