import datetime as dt
import re
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import pytest

from elliptic_loss import limits
from elliptic_loss.cells.names import find_column
from elliptic_loss.errors import InputError, shell_terms
from elliptic_loss.features.schema import Hints, Schema

NAN = float("nan")
ROWS = np.arange(200)
SHUFFLED = np.random.default_rng(0).permutation(200)


def table(cells):
    return pd.DataFrame({"a": cells})


def read(fit, new=None, **hints):
    """Column a as it is read at predict, by a schema that has been through a model file."""
    stored = msgspec.json.encode(Schema.infer(table(fit), Hints(**hints)))
    return msgspec.json.decode(stored, type=Schema).read(table(fit if new is None else new))["a"]


def days(*texts):
    return [pd.Timestamp(text) for text in texts]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", " -2e3 ", "?", "NA", "", "None", "+4"], [1.5, -2000, NAN, NAN, NAN, NAN, 4]),
        (["1,5", "1,234", "2.000,25"], [1.5, 1.234, 2000.25]),
        (["1,234", "1,234,567.5", "12,34,567"], [1234, 1234567.5, 1234567]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1\u202f234,5", "−3", "7 €"], [1234.5, -3, 7]),
        (["$1,200.50", "($3.00)", "-$4"], [1200.5, -3, -4]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        ([1.234, "2.5", None, pd.NA, Decimal(3)], [1.234, 2.5, NAN, NAN, 3]),
        (pd.array([1, None, 3], "Int64"), [1, NAN, 3]),
        (pd.array([1, None, 3], "int8[pyarrow]"), [1, NAN, 3]),
        (pd.arrays.SparseArray([0.0, 2.0]), [0, 2]),
        (pd.to_timedelta(["1min", None, "2s"]), [60, NAN, 2]),
    ],
)
def test_numbers(cells, values):
    assert read(cells).dtype == np.float64
    np.testing.assert_array_equal(read(cells), values)


def test_other_columns_or_the_flag_settle_the_decimal_mark():
    for other, value in (("0,5", 1.234), ("0.5", 1234)):
        frame = pd.DataFrame({"a": ["1,234", "5"], "b": [other, "1"]})
        assert Schema.infer(frame).read(frame)["a"][0] == value
    assert read(["1,234", "5"], decimal=",")[0] == 1.234


@pytest.mark.parametrize(
    ("fit", "new", "expected"),
    [
        (["1,5", "2"], ["1,234"], [1.234]),
        (["1,000.5", "2"], ["1,234"], [1234]),
        (["1.5", "2"], ["1,234", "0,5"], [1.234, 0.5]),
        ([1.5, 2], [True], [1]),
        ([1.5, 2], [None], [NAN]),
        (["13/02/2024", "01/03/2024"], ["01/02/2024"], days("2024-02-01")),
        (["02/13/2024", "01/03/2024"], ["01/02/2024"], days("2024-01-02")),
        (["02/13/2024", "01/03/2024"], ["25.12.2024", "2024-01-02"], days("2024-12-25", "2024-01-02")),
        (days("2024-01-01", "2024-01-02"), [20240305], days("2024-03-05")),
        (["Male", "b"], [" male", "MALE.", "new"], ["male", "male", "new"]),
        (["a", "b"], [1, 1.0, "1", "1.0"], ["1"] * 4),
        ([True, False], ["true", "FALSE"], ["true", "false"]),
        (pd.Categorical([1, 2]), [2.0], ["2"]),
        (["EU", "NA"], ["NA"], ["na"]),
    ],
)
def test_a_column_is_read_at_predict_as_at_fit(fit, new, expected):
    np.testing.assert_array_equal(read(fit, new).tolist(), expected)


@pytest.mark.parametrize(
    ("fit", "new", "message"),
    [
        (["1,234", "5"], None, "row 0: '1,234' .*--decimal"),
        ([f"{n}.500" for n in range(1, 20)] + ["750"], None, "--decimal"),
        (["1.5", "2"], ["1,234"], "--decimal"),
        (["1.5", "2,5", "3.5"], None, "'2,5' .*--decimal"),
        (["1,000.5", "2"], ["1,234", "0,5"], "--decimal"),
        (["1", "2", "lots"], None, "row 2: 'lots' .*--missing.*--numeric.*--categorical"),
        (["1", "2", "3", "4"] + ["unknown"] * 9, None, "'unknown'"),
        (["250.1", "V57", "401"], None, "'V57' .*--categorical"),
        ([f"{n} kg" for n in range(30)], None, "text attached"),
        (["1", "2"], ["two"], "'two' is not a number"),
        (["1", "2"], ["5%"], "% sign"),
        ([1, np.inf], None, "row 1: .*infinity"),
        (["1", "2"], ["-Inf"], "infinity"),
        ([1j, 2], None, "Complex"),
        (["01/02/2024", "03/04/2024"], None, "'01/02/2024' .*--date-order"),
        (["01/01/2023", "01/01/2024"], ["01/02/2024"], "--date-order"),
        (["02/13/2024", "01/03/2024"], ["01/02/2024", "25/12/2024"], "--date-order"),
        (["2024-01-01", "2024-01-02", "soon"], None, "'soon' is not a date"),
        (["2024-01-01", "2024-13-02"], None, "is not a date"),
        (["2024-01-01", "2024-01-02"], [45000], "is not a date"),
    ],
)
def test_what_is_doubtful_is_refused(fit, new, message):
    with shell_terms(), pytest.raises(InputError, match=message):
        read(fit, new)
    with pytest.raises(
        InputError,
        match=re.sub(r"--(\w+)-?(order)?", lambda m: "_".join(filter(None, m.groups())) + "=", message),
    ) as refusal:
        read(fit, new)
    assert " --" not in str(refusal.value)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-25 14:00", "2024/1/2", ""],
        ["25.03.2024 14:00", "2.1.2024", "NA"],
        ["3/25/24 2:00 PM", "1/2/24", "?"],
        ["March 25, 2024 14:00", "2-Jan-24", "-"],
        ["2024-03-25T15:00:00+01:00", "2024-01-02", None],
        [dt.datetime(2024, 3, 25, 14), dt.date(2024, 1, 2), None],
        pd.DatetimeIndex(["2024-03-25 23:00", "2024-01-02 09:00", None], tz="Asia/Tokyo"),
    ],
)
def test_dates(cells):
    assert read(cells).tolist() == days("2024-03-25 14:00", "2024-01-02", "NaT")


def test_times_of_day_are_dates():
    assert read(["9:30", "2:15 pm", dt.time(23, 5)]).dt.hour.tolist() == [9, 14, 23]


def test_none_is_a_category_and_na_is_a_gap_among_words():
    assert read(["None", "Pro", "NA", "", None]).fillna("gap").tolist() == ["none", "pro", *["gap"] * 3]


def test_hints_are_kept_for_predict():
    assert read(["250.1", "V57"], [250.1], categorical=("A",)).tolist() == ["250.1"]
    assert read(["1", "2", "lots"], ["few"], numeric=("a",)).isna().all()
    assert read([1, 2, -999], ["-999.0"], missing=(("a", "-999"),)).isna().all()
    assert read(["1", "2", "inf"], [np.inf], missing=(("a", "inf"),)).isna().all()
    assert read(["01/02/03", "02/02/03"], ["04/05/06"], date_order="ymd").tolist() == days("2004-05-06")


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("code", [f"u{n}x" for n in ROWS], "id"),
        ("note", [f"a remark on row {n}" for n in ROWS], "text"),
        ("Unnamed: 0", SHUFFLED, "id"),
        ("instant", ROWS + 1, "id"),
        ("GameID", SHUFFLED * 3, "id"),
        ("patient_id", ROWS // 4, "id"),
        ("patient_id", [f"{n}.0" for n in SHUFFLED], "id"),
        ("type_id", ROWS % 4, "category"),
        ("paid", SHUFFLED * 3, "number"),
        ("year", ROWS + 1800, "number"),
        ("id", ROWS * 1.0, "number"),
        ("x0", ROWS, "number"),
        (0, ROWS, "number"),
        ("same", ["x"] * 200, "constant"),
        ("empty", [None] * 200, "constant"),
        ("tick", ["x", ""] * 100, "category"),
        ("lists", [[1], {"a": 2}] * 100, "category"),
    ],
)
def test_kinds(name, cells, kind):
    schema = Schema.infer(pd.DataFrame({name: cells, "other": SHUFFLED / 7}))
    assert schema.columns[0].kind == kind


def test_a_counter_is_kept_when_nothing_else_is_there():
    assert read(ROWS).tolist() == ROWS.tolist()


def test_order_case_and_extra_columns_do_not_matter():
    fit = pd.DataFrame({"Body Mass": [1, 2], 7: ["u", "v"], "gone": [1, 2]})
    new = pd.DataFrame({"7": ["v"], "extra": [np.inf], "bodymass": ["3"]}, index=["r"])
    typed = Schema.infer(fit, Hints(drop=("gone",))).read(new)
    assert (list(typed), typed.loc["r"].tolist()) == (["Body Mass", "7"], [3, "v"])


def test_a_missing_column_is_named_and_its_lookalike_does_not_stand_in():
    fit = pd.DataFrame({"x": [1, 2], "X": [3, 4], "age": [5, 6]})
    for name in ("X", "age"):
        with pytest.raises(InputError, match=f"(lacks:|no column) '{name}'"):
            Schema.infer(fit).read(fit.drop(columns=name))


def test_finding_a_column():
    frame = pd.DataFrame(columns=["ab", "AB", "Income"])
    assert (find_column(frame, "AB"), find_column(frame, " income")) == ("AB", "Income")
    with pytest.raises(InputError, match="Did you mean 'Income'"):
        find_column(frame, "incom")
    with pytest.raises(InputError, match="More than one"):
        find_column(frame, "Ab")


def test_too_many_categories_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 2)
    with pytest.raises(InputError, match="3 categories"):
        read(list("xyz"), categorical=("a",))


def test_the_schema_holds_no_cells():
    frame = pd.DataFrame({"a": ["secret", "hidden"], "b": ["4711.5", "2"], "c": ["private"] * 2})
    stored = msgspec.json.encode(Schema.infer(frame)).decode()
    assert not any(cell in stored for cell in ("secret", "hidden", "4711", "private"))


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "other"},
        {"name": 3},
        {"missing": "x"},
        {"notation": {"decimal": ";"}},
        {"notation": []},
        {"z": 1},
    ],
)
def test_a_damaged_schema_is_refused(change):
    content = msgspec.json.decode(msgspec.json.encode(Schema.infer(table([1, 2]))))
    content["columns"][0] |= change
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(content, Schema)
