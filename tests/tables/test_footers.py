import numpy as np
import pandas as pd
import pytest

from elliptic_loss.errors import InputError
from elliptic_loss.io.tables.reading import read_table


def sales(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "town": rng.choice(["Aix", "Bern"], rows),
            "units": rng.integers(1, 50, rows).astype(float),
            "price": rng.uniform(10, 9999, rows),
            "change": rng.normal(0, 30, rows),
        }
    )


def read(tmp_path, frame, *last, **options):
    frame = pd.concat([frame, *(pd.DataFrame([row], columns=frame.columns) for row in last)])
    frame.to_csv(tmp_path / "t.csv", index=False, **{"float_format": "%.2f"} | options)
    return read_table(tmp_path / "t.csv")


@pytest.mark.parametrize("rows", [6, 40, 1500])
@pytest.mark.parametrize("word", ["Summe", "Итого", "", "Aix"])
@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"float_format": "{:,.2f}".format}])
def test_totals_are_known_in_any_language_and_notation(tmp_path, rows, word, options):
    frame = sales(rows)
    with pytest.raises(InputError, match=f"Line {rows + 2} .* is a total"):
        read(tmp_path, frame, [word, *frame.iloc[:, 1:].sum()], **options)


@pytest.mark.parametrize("rows", [40, 1500])
def test_other_footers_are_known_by_their_arithmetic(tmp_path, rows):
    frame = sales(rows)
    sums, means = ["", *frame.iloc[:, 1:].sum()], ["Moyenne", *frame.iloc[:, 1:].mean()]
    for footer in [means], [sums, means], [["", None, sums[2], None]], [["", sums[1], *means[2:]]]:
        with pytest.raises(InputError, match=f"Line {rows + 2} .* is a total"):
            read(tmp_path, frame, *footer)


@pytest.mark.parametrize("last", [["Total", 3, 50.5, 1], ["Paris", 90_000, 5e9, 1], ["", 0, 0, 0]])
def test_an_odd_last_row_is_data(tmp_path, last):
    assert len(read(tmp_path, sales(600), last)) == 601


@pytest.mark.parametrize(
    "columns",
    [
        {"name": list("xyz"), "n": [1, 2, 3]},
        {"n": [1, 2, 3], "m": [2, 4, 6]},
        {"a": [0] * 30 + [1, 1, 2], "b": [0] * 33},
        {"run": list("abcde"), "heat": [100, 200, 100, 200, 150], "time": [1, 1, 3, 3, 2]},
        {"day": range(40), "running": np.arange(40).cumsum()},
    ],
)
def test_a_coincidence_is_data(tmp_path, columns):
    assert len(read(tmp_path, frame := pd.DataFrame(columns))) == len(frame)
