"""Scores and forecasts where the units are few, large and unlike."""

import json

import numpy as np
import pandas as pd
import pytest

from elliptic_loss import EllipticClassifier


def sites(offsets, rows=200):
    rng, site = np.random.default_rng(0), np.arange(len(offsets)).repeat(rows)
    table = pd.DataFrame(rng.normal(size=(len(site), 3))).add_prefix("f").assign(site=site)
    return table.assign(y=2 * table["f0"] + np.array(offsets)[site] + rng.logistic(size=len(site)))


@pytest.mark.parametrize(
    ("offsets", "cuts"), [([-2, 0, 2], [0]), ([-1.5, 1.5], [0]), ([-2, 0, 2], [-1.5, 1.5])]
)
def test_a_useful_model_ranks_well_over_unlike_units(elliptic, tmp_path, offsets, cuts):
    table = sites(offsets)
    table.assign(y=np.digitize(table["y"], cuts)).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--split-by", "site", "--methods", "erm,gbdt", "--seeds", 1, "--metric", "auroc", "--epochs", 20]
    elliptic("compare", tmp_path / "t.csv", "--target", "y", *flags, "--out", tmp_path / "out")
    rows = json.loads((tmp_path / "out/compare.json").read_text())["methods"]
    assert min(row["score"]["estimate"] for row in rows if row["rank"]) > 0.6


def test_at_a_new_unit_the_riskiest_rows_are_the_likeliest_errors():
    table = sites([-2, 0, 2, -2, 0, 2])
    x, y, new = table.drop(columns="y"), table["y"] > 0, table["site"] >= 3
    model = EllipticClassifier(split_by="site", method="erm", epochs=20, random_state=0).fit(x[~new], y[~new])
    wrong, expected = (model.predict(x[new]) != y[new]).to_numpy(), model.expected_loss(x[new])
    assert wrong.mean() < 0.3
    assert expected.mean() == pytest.approx(wrong.mean(), rel=0.4)
    assert wrong[expected < np.median(expected)].mean() < 0.7 * wrong.mean()


def test_the_constant_does_not_know_a_held_out_units_mean(elliptic, tmp_path):
    # A column whose mean differs by site would by chance move the true model's level too.
    table = sites([-5, 5])
    table["f0"] -= table.groupby("site")["f0"].transform("mean")
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = ["--split-by", "site", "--method", "erm", "--epochs", 20]
    elliptic("fit", tmp_path / "t.csv", "--target", "y", *flags, "--out", tmp_path)
    scores = json.loads((tmp_path / "metrics.json").read_text())["scores"]
    other = table.groupby("site")["y"].mean().to_numpy()[1 - table["site"]]
    assert scores["constant"]["average"] == pytest.approx(((table["y"] - other) ** 2).mean() ** 0.5)
    assert scores["erm"]["average"] < scores["constant"]["average"]
