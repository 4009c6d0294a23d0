"""Neither a model file nor a report holds a value that only one row has."""

import numpy as np
import pandas as pd
import pytest
from toy import people

from elliptic_loss import EllipticRegressor
from elliptic_loss.archive import read_archive
from elliptic_loss.privacy import microaggregated


def numbers_in(content):
    if isinstance(content, dict | list):
        for part in content.values() if isinstance(content, dict) else content:
            yield from numbers_in(part)
    elif isinstance(content, float):
        yield content


@pytest.mark.parametrize("rows", [90, 400])
@pytest.mark.parametrize("tail", [0.3, 2.5])
def test_no_number_in_the_file_is_a_rows_own(tmp_path, rows, tail):
    rng = np.random.default_rng(0)
    x, y = pd.DataFrame({"pay": 1e4 * rng.lognormal(0, tail, rows)}), 1e3 * rng.lognormal(size=rows)
    model = EllipticRegressor(method="erm", epochs=1, folds=2, random_state=0).fit(x, y)
    model.save(tmp_path / "m")
    stored = np.array(list(numbers_in(read_archive(tmp_path / "m", "model").description)))
    assert not np.isclose(stored[:, None], np.r_[x["pay"], y], rtol=1e-7, atol=0).any()

    # The network's bins start and end where the features' extremes would be.
    feature = model.fitted_model_.predict(x).features[:, 0]
    _, slope, shift = np.array(model.fitted_model_.network.config.bins).T
    low, high = ((-0.2 - shift) / slope).min(), ((0.2 - shift) / slope).max()
    assert (feature <= low + 1e-4).sum() >= 2
    assert feature.max() > high + 1e-3


def test_microaggregation_keeps_shared_values_and_every_rows_weight():
    values = np.r_[np.zeros(50), np.arange(1.0, 24.0) ** 2.5, 7, 7, 7]
    points, rows = microaggregated(values)
    assert (set(points) & set(values), rows.sum(), rows.min()) == ({0, 7}, len(values), 3)
    assert points @ rows == pytest.approx(values.sum())
    assert microaggregated(np.array([1.0, 2, 3, 4]))[0].size == 0


def test_a_group_of_one_row_is_scored_but_not_named(elliptic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people().to_csv("t.csv", index=False)
    test = people(60, seed=1).assign(guess=0.5)
    test.loc[4, "town"] = "Onlyone"
    test.to_csv("test.csv", index=False)
    common = ["--target", "value", "--group", "town"]
    elliptic("fit", "t.csv", *common, "--test", "test.csv", "--method", "erm", "--epochs", 1, "--out", "fit")
    elliptic("audit", "test.csv", *common, "--prediction", "guess", "--out", "audit")
    for name in ("fit/report.html", "fit/metrics.json", "audit/report.html", "audit/audit.json"):
        text = (tmp_path / name).read_text("utf-8").lower()
        assert "onlyone" not in text
        assert "the group of row 5" in text
