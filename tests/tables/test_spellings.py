"""Spellings are one level unless the user or the data tells them apart."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from elliptic_loss.cells.evidence import told_apart
from elliptic_loss.data.keys import key_columns, read_keys
from elliptic_loss.data.targets import read_target
from elliptic_loss.errors import InputError
from elliptic_loss.features.schema import Hints, Schema

ALIKE = [["AA", "Aa", "aa"], ["3.1", "3.10", "3.2"], ["a", "A", "b", "B"], ["AaBb", "AABB", "aabb"]]


def drawn(levels, rows=300):
    """Cells at random, and a quantity that depends on which they are."""
    rng = np.random.default_rng(0)
    codes = rng.integers(len(levels), size=rows)
    return pd.Series(np.array(levels, object)[codes], name="a"), pd.Series(codes + rng.normal(size=rows))


def untidy(cells):
    styles = np.random.default_rng(1).choice([str, str.upper, str.lower, " {}.".format], len(cells))
    return pd.Series([style(cell) for style, cell in zip(styles, cells, strict=True)], name="a")


def infer(cells, y=None, **hints):
    schema = Schema.infer(cells.to_frame("a"), Hints(**hints), target=None if y is None else read_target(y))
    return msgspec.json.decode(msgspec.json.encode(schema), type=Schema)


@pytest.mark.parametrize("levels", [*ALIKE, ["Polish", "polish"], ["01", "1", "x", "y", "z"]], ids=str)
@pytest.mark.parametrize("task", ["values", "classes"])
def test_features_that_the_target_tells_apart(levels, task):
    cells, y = drawn(levels, 900)
    schema = infer(cells, y if task == "values" else y > y.median())
    assert schema.read(cells.to_frame())["a"].tolist() == cells.tolist()
    assert schema.read(cells.to_frame()[:1])["a"].tolist() == cells.tolist()[:1]
    assert not any(level in msgspec.json.encode(schema).decode() for level in levels if len(level) > 1)


@pytest.mark.parametrize("levels", [["Male", "Female"], list("ABC"), ["New York", "McAllen"], list("YN")])
def test_an_untidy_file_gives_the_result_of_the_clean_one(levels):
    clean, y = drawn(levels)
    messy = untidy(clean)
    assert infer(messy, y).read(messy.to_frame()).equals(infer(clean, y).read(clean.to_frame()))
    tables = [pd.DataFrame({"a": cells, "x": y}) for cells in (clean, messy)]
    assert np.array_equal(*(read_target(table["a"], table=table).values for table in tables))
    assert np.array_equal(*(read_keys(key_columns(table, ["a"])) for table in tables))


def test_padded_quantities_stay_numbers_though_the_padding_tells_the_source():
    cells, y = drawn(["3.1", "3.5", "3", "3.10", "3.50", "3.0"])
    assert infer(cells, y).kinds == {"a": "number"}


@pytest.mark.parametrize("levels", [*ALIKE, ["1", "1.0", "01"], ["N/A", "null", "yes"]], ids=str)
def test_what_is_declared_is_never_merged(levels):
    cells, _ = drawn(levels)
    for column, named in (cells.astype("category"), ()), (cells, ("a",)):
        frame = column.to_frame()
        assert infer(column, categorical=named).read(cells.to_frame())["a"].nunique() == len(levels)
        assert set(read_target(column, Hints(categorical=named)).reading.classes) == set(levels)
        assert len(set(read_keys(key_columns(frame, ["a"], named)))) == len(levels)


def test_a_declared_label_may_be_a_mark_but_not_blank():
    assert read_target(pd.Series(["N/A", "ok"], dtype="category")).reading.classes == ("N/A", "ok")
    with pytest.raises(InputError, match="missing"):
        read_target(pd.Series(["N/A", "ok", None], dtype="category"))


@pytest.mark.parametrize("levels", ALIKE, ids=str)
@pytest.mark.parametrize("alone", [False, True])
def test_labels_and_keys_that_are_codes(levels, alone):
    cells, x = drawn(levels)
    table = cells.to_frame() if alone else pd.DataFrame({"a": cells, "x": x.astype(str)})
    target, keys = read_target(cells, task="classification", table=table), key_columns(table, ["a"])
    assert target.labels[target.values].tolist() == read_keys(keys).tolist() == cells.tolist()
    assert target.reading.read(cells[:1]).values[0] == target.values[0]
    assert read_keys(keys.take([0])).tolist() == [cells[0]]


def test_words_stay_one_label_though_their_case_tells_the_source():
    cells, x = drawn(["yes", "no", "YES", "NO"])
    assert len(read_target(cells, table=x.to_frame()).reading.classes) == 2


def test_merged_codes_are_noted():
    cells, x = drawn(["A", "B"])
    assert "categorical=" in read_target(untidy(cells), table=x.to_frame()).notes[0]


@pytest.mark.parametrize("families", [1, 30, 1000])
def test_chance_tells_nothing_apart(families):
    rng = np.random.default_rng(0)
    for _ in range(10):
        family = rng.integers(families, size=5000)
        spelling, y = 2 * family + (rng.random(5000) < 0.3), family + rng.normal(size=5000)
        assert told_apart(family, spelling, [pd.Series(y)]) is False
    assert told_apart(family, spelling, [pd.Series(y + 2 * spelling)])
