import gzip
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from elliptic_loss import limits
from elliptic_loss.cells.numbers import Notation, read_numbers
from elliptic_loss.errors import InputError
from elliptic_loss.io.tables import layout
from elliptic_loss.io.tables.layout import Layout
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.io.tables.streaming import stream_table
from elliptic_loss.model.file import load_model
from elliptic_loss.workflows.predict import predict

ROWS = 120


def table():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=ROWS), "D")
    columns = {"x": rng.integers(2000, size=ROWS), "day": days, "town": rng.choice(["Aix", "Bern"], ROWS)}
    return pd.DataFrame(columns).assign(y=lambda t: np.where(t.x > 1000, "high", "low"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from elliptic_loss import EllipticClassifier

    path, frame = tmp_path_factory.mktemp("model") / "m.elliptic", table()
    EllipticClassifier(method="erm", epochs=3, folds=2).fit(frame.drop(columns="y"), frame.y).save(path)
    return path


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    """Predict in chunks of `rows`."""

    def run(data, out="p.csv", rows=25, keep=()):
        monkeypatch.setattr(layout, "_MOST_ROWS", rows)
        return predict(model, [tmp_path / data], tmp_path / out, keep=keep, layout=Layout(), notation={})

    return run


def with_cells(path, name, usual, odd, at):
    frame = table().astype(str).assign(other="1")
    frame[name] = usual
    frame.loc[at, name] = odd
    frame.assign(x="1,500" if name == "other" else frame.x).to_csv(path, index=False)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.jsonl", "t.parquet", "t.feather"])
def test_a_table_past_the_limits_gets_the_same_answers_in_chunks(run, tmp_path, monkeypatch, name):
    frame, path = table(), tmp_path / name
    frame.loc[[3, 50, 110], "town"], frame.loc[100:, "x"] = "Cork", 9000
    frame.to_csv(tmp_path / "whole.csv", index=False)
    if name.endswith("jsonl"):
        frame.astype({"day": str}).to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{name.split('.')[1]}")(path)
    whole = run("whole.csv", "whole.tsv", 1000, ["y"])
    monkeypatch.setattr(limits, "MAX_ROWS", ROWS - 1)
    chunked = run(name, "p.tsv", keep=["y"])
    assert (chunked.rows, chunked.outside, chunked.notes) == (whole.rows, whole.outside, whole.notes)
    assert chunked.outlook.score() == pytest.approx(whole.outlook.score(), rel=1e-9)
    assert (whole.rows, "'cork'" in whole.notes[-1]) == (ROWS, True)
    pd.testing.assert_frame_equal(*(pd.read_table(tmp_path / f"{n}.tsv") for n in ("p", "whole")), rtol=1e-9)


@pytest.mark.parametrize("at", [0, 70, ROWS - 1])
@pytest.mark.parametrize(
    ("name", "usual", "odd"),
    [
        ("x", "1,500", "2,5"),
        ("x", "1,500", "2.5"),
        ("x", "1.500", "2,5"),
        ("other", "7", "2,5"),
        ("day", "03/04/2024", "25/04/2024"),
        ("day", "03/04/2024 10:30", "04/25/2024 11:00"),
    ],
)
def test_one_far_row_settles_the_notation_of_all(run, model, tmp_path, name, usual, odd, at):
    with_cells(tmp_path / "t.csv", name, usual, odd, at)
    expected = load_model(model).predict(read_table(tmp_path / "t.csv"))
    run("t.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv").proba_low, expected.outputs[:, 1], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "usual", "odd", "at"),
    [
        ("x", "1,500", "7", 110),
        ("x", "1.5", "2,5", 110),
        ("x", "1.5", "oops", 110),
        ("x", "15", "15%", 110),
        ("x", "15", [f"1.{n}" for n in range(100, 112)], range(0, ROWS, 10)),
        ("day", "25/04/2024", "04/25/2024", 110),
        ("day", "04/04/2024", "03/04/2024", 110),
    ],
)
def test_a_refusal_is_that_of_the_whole_table_and_leaves_the_output(
    run, model, tmp_path, name, usual, odd, at
):
    table().to_csv(tmp_path / "good.csv", index=False)
    run("good.csv")
    earlier = (tmp_path / "p.csv").read_bytes()
    with_cells(tmp_path / "t.csv", name, usual, odd, at)
    with pytest.raises(InputError) as whole:
        load_model(model).read(read_table(tmp_path / "t.csv"))
    with pytest.raises(InputError, match=re.escape(str(whole.value).split(":")[0])):
        run("t.csv")
    assert (tmp_path / "p.csv").read_bytes() == earlier
    assert len(list(tmp_path.iterdir())) == 3


def test_totals_and_a_cut_file_are_refused_before_anything_is_written(run, tmp_path):
    text = table().to_csv(index=False)
    (tmp_path / "t.csv").write_text(f"{text}{table().x.sum()},,,\n")
    (tmp_path / "t.gz").write_bytes(gzip.compress(text.encode())[:-20])
    for name, message in ("t.csv", f"Line {ROWS + 2} .* total"), ("t.gz", "damaged"):
        with pytest.raises(InputError, match=message):
            run(name)
    assert len(list(tmp_path.iterdir())) == 2


def test_kept_columns_have_one_type_in_all_chunks(run, tmp_path):
    late = {
        "key": pa.array([1] * 100 + [None, 2**63 + 1] * 10, pa.uint64()),
        "flag": [None] * 100 + [True] * 20,
        "cost": [Decimal("1.5")] * 100 + [Decimal("12345.25")] * 20,
        "tags": [[]] * 100 + [["a"]] * 20,
        "note": [None] * 100 + ["b"] * 20,
        "level": pa.array(["u"] * 100 + ["v"] * 20).dictionary_encode(),
        "at": pd.to_datetime(["2024-01-01 00:00"] * 100 + ["2024-01-01 10:30"] * 20),
    }
    source = pa.table({**table().to_dict("list"), **late})
    pq.write_table(source, tmp_path / "t.parquet", row_group_size=50)
    run("t.parquet", "p.parquet", keep=list(late))
    written = pq.read_table(tmp_path / "p.parquet", columns=list(late))
    assert written.to_pydict() == source.select(list(late)).to_pydict()
    run("t.parquet", keep=["at"])
    assert pd.to_datetime(pd.read_csv(tmp_path / "p.csv")["at"]).tolist() == list(late["at"])


@pytest.mark.parametrize("out", ["p.csv", "p.tsv", "p.parquet", "p.xlsx"])
def test_only_predictions_are_replaced_unasked(run, tmp_path, out):
    table().to_csv(tmp_path / "t.csv", index=False)
    run("t.csv", out)
    run("t.csv", out, keep=["x"])
    assert read_table(tmp_path / out)["x"].tolist() == table().x.astype(str).tolist()
    (tmp_path / out).write_text("mine\n")
    with pytest.raises(InputError, match="--overwrite"):
        run("t.csv", out)


@pytest.mark.parametrize(("usual", "odd"), [("EUR 1.{}", "EUR 1.250.000"), ("1,{} EUR", "1,250,000 EUR")])
def test_one_far_amount_of_money_settles_the_others(tmp_path, monkeypatch, usual, odd):
    cells = [*map(usual.format, range(100, 200)), odd]
    pd.DataFrame({"x": cells, "n": 1}).to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(layout, "_MOST_ROWS", 25)
    chunks = stream_table(tmp_path / "t.csv", Layout(), ["x"], [], []).chunks()
    read = [read_numbers(frame.x, fitted=Notation(currency="EUR"))[own] for frame, own in chunks]
    assert np.concatenate(read).tolist() == [*range(1100, 1200), 1_250_000]


def test_a_far_run_of_digits_that_proves_an_order_goes_with_every_chunk(tmp_path, monkeypatch):
    days = [f"0101{year}" for year in range(1950, 2020)] + ["25032024"]
    pd.DataFrame({"day": days, "n": 1}).to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(layout, "_MOST_ROWS", 25)
    first, _ = next(stream_table(tmp_path / "t.csv", Layout(), ["day"], ["day"], []).chunks())
    assert "25032024" in set(first.day)
