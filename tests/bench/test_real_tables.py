import numpy as np
import pandas as pd
import pytest

from elliptic_loss.bench.datasets import REAL_TABLES
from elliptic_loss.bench.peers import native_inputs
from elliptic_loss.bench.running import bench
from elliptic_loss.io.images.sets import TEST, TRAIN


@pytest.mark.parametrize("name", REAL_TABLES)
def test_development_sees_no_test_row(shared_data, name):
    table = REAL_TABLES[name](shared_data, 0)
    development = table.development(0)
    assert development.x.index.equals(table.x.index[table.split != TEST])
    assert 0.15 < (development.split == TEST).mean() < 0.55


def test_development_is_shifted_as_the_test_is(shared_data):
    for name, column in ("king_county", "date"), ("gas_turbine_nox", "year"):
        table = REAL_TABLES[name](shared_data, 0).development(0)
        assert table.x[column][table.split == TRAIN].max() <= table.x[column][table.split == TEST].min()
    table = REAL_TABLES["airbnb_nyc"](shared_data, 0).development(0)
    assert table.x.groupby(table.split)["neighbourhood_group"].nunique().tolist() == [1, 1]


def test_peers_get_the_kinds_of_column_that_they_take(shared_data):
    table = REAL_TABLES["airbnb_nyc"](shared_data, 0)
    x, options = native_inputs("catboost", table)
    assert (options["text_features"], options["iterations"]) == (["name"], 300)
    assert options["cat_features"] == ["neighbourhood_group", "neighbourhood", "room_type"]
    assert x["last_review"].isna().equals(table.x["last_review"].isna())
    x, _ = native_inputs("realmlp", table)
    assert ("name" in x, x.isna().any(axis=None), x["room_type"].dtype) == (False, False, "category")


def test_classes_are_judged_by_their_log_loss(tmp_path):
    (tmp_path / "real").mkdir()
    table = pd.DataFrame(
        {"x": 1.0, "class": [0, 0, 0, 1] * 10 + [1] * 40, "split": ["train"] * 40 + ["test"] * 40}
    )
    table.to_parquet(tmp_path / "real" / "electricity.parquet")
    shifted, mixed = (
        float(bench(name, tmp_path, tmp_path / "out", 1, ["constant"], ["electricity"]).table["figure"][0])
        for name in ("shift", "no-shift")
    )
    assert shifted == pytest.approx(np.log(4), abs=1e-3)
    assert mixed < 0.8
