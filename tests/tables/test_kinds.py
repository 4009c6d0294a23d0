"""Which kind a column is, and its values, for columns that could pass for another kind."""

import datetime as dt

import msgspec
import numpy as np
import pandas as pd
import pytest

from elliptic_loss.cells import dates
from elliptic_loss.data.targets import read_target
from elliptic_loss.errors import InputError
from elliptic_loss.features.schema import Hints, Schema

ROWS = np.arange(600)
LEVEL = np.random.default_rng(0).integers(60, size=600)
DAYS = pd.date_range("2022-01-13", periods=600)
HOURS = pd.date_range("2024-03-25 09:00", periods=3, freq="h")


def read(fit, new=None, name="a", **hints):
    stored = msgspec.json.encode(Schema.infer(pd.DataFrame({name: fit}), Hints(**hints)))
    frame = pd.DataFrame({name: fit if new is None else new})
    return msgspec.json.decode(stored, type=Schema).read(frame)[name].tolist()


@pytest.fixture(autouse=True)
def in_2026(monkeypatch):
    monkeypatch.setattr(dates, "date", type("Date", (), {"today": lambda: dt.date(2026, 6, 1)}))


KINDS = [
    ("store_id", [f"S{k}" for k in LEVEL], "category"),
    ("ShopID", LEVEL + 100, "category"),
    ("site_id", np.where(LEVEL == 0, np.nan, LEVEL), "category"),
    ("manager_id", pd.Categorical(ROWS // 4), "category"),
    ("town", pd.Categorical([f"t{n}" for n in ROWS * 2 // 3]), "category"),
    ("order_id", pd.Categorical(ROWS), "id"),
    ("order_id", ROWS // 2, "id"),
    ("order_id", np.where(ROWS == 5, np.nan, ROWS * 3), "id"),
    ("patient_id", LEVEL, "id"),
    ("CustomerNo", ROWS // 6 * 17, "id"),
    ("subject_nbr", ROWS * 7, "id"),
    ("child_number", ROWS % 5, "number"),
    ("zip", [f"{2000 + 7 * k:05}" for k in LEVEL], "category"),
    ("PostalCode", 90000 + LEVEL, "category"),
    ("zipcode", [f"9{k:04}" + "-1234" * int(k == 3) for k in LEVEL], "category"),
    ("error_code", 400 + LEVEL % 5, "category"),
    ("county", [f"{1001 + 703 * k:05}" for k in LEVEL], "category"),
    ("barcode", ROWS * 977 + 10**12, "id"),
    ("lines_of_code", LEVEL, "number"),
    ("income_by_zip", LEVEL * 1000, "number"),
    ("zip_population", LEVEL * 1000, "number"),
    ("padded", [f"{k:05}" for k in LEVEL], "number"),
    ("salary", [f"{500 * k + 3000:05}" for k in LEVEL], "number"),
    ("pipe_ID", LEVEL / 4, "number"),
    ("day", ROWS + 1, "number"),
    ("WeekNumber", ROWS, "number"),
    ("t", ROWS.astype(str), "number"),
    ("No", ROWS + 1, "id"),
    ("record", ROWS, "id"),
    ("revenue", 19_000_000 + 3331 * ROWS, "number"),
    ("price", 200_001 + 7 * ROWS, "number"),
    ("score", [f"{k % 4}:{k % 3}" for k in ROWS], "category"),
    ("screen", ["16:10", "32:10", "4:3"] * 200, "category"),
    ("term", ["3m", "6m", "12m"] * 200, "category"),
    ("course", ["CAD101", "BIO101", "ART102"] * 200, "category"),
]


@pytest.mark.parametrize(("name", "cells", "kind"), KINDS, ids=[f"{n}-{kind}" for n, _, kind in KINDS])
def test_kinds(name, cells, kind):
    assert Schema.infer(pd.DataFrame({name: cells, "other": LEVEL / 7})).kinds[name] == kind


def test_a_zip_code_that_lost_its_zero_is_the_same():
    assert read(["02139", "10001"] * 3, [2139.0], name="zip") == read(["02139", "10001"] * 3, name="zip")[:1]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (DAYS.strftime("%Y%m%d"), "2022-01-13"),
        (DAYS.strftime("%Y%m%d").astype(int), "2022-01-13"),
        ([*DAYS.strftime("%Y%m%d").astype(float), np.nan], "2022-01-13"),
        (DAYS.strftime("%Y%m%d143005").astype(int), "2022-01-13 14:30:05"),
        (DAYS.strftime("%Y%m%dT1430"), "2022-01-13 14:30"),
        (DAYS.strftime("%d%m%Y"), "2022-01-13"),
        (DAYS.strftime("%m%d%Y").astype(int), "2022-01-13"),
        (DAYS.strftime("%Y%m").astype(int), "2022-01-01"),
        (DAYS.strftime("%m/%Y"), "2022-01-01"),
        (DAYS.to_period("Y"), "2022-01-01"),
        (DAYS.to_period("M"), "2022-01-01"),
        (DAYS.to_period("W"), "2022-01-10"),
        (pd.period_range("1870-04", periods=9, freq="Q"), "1870-04-01"),
        (["2024-Q3", "2024q4"], "2024-07-01"),
        (["Q4 2023", "Q1 2024"], "2023-10-01"),
        (["2025-W01", "2025-W02"], "2024-12-30"),
    ],
)
def test_dates_in_digits_and_periods(cells, first):
    as_text = pd.Series(cells).astype(str)[:1]
    assert read(cells)[0] == read(cells, cells[:1])[0] == read(cells, as_text)[0] == pd.Timestamp(first)


def test_a_code_for_no_date_does_not_make_dates_a_quantity():
    cells = [*DAYS.strftime("%Y%m%d").astype(int), 99999999]
    with pytest.raises(InputError, match=r"'99999999' is not a date.*missing="):
        read(cells)
    assert read(cells, missing=(("a", "99999999"),))[::600] == [DAYS[0], pd.NaT]


@pytest.mark.parametrize(
    ("name", "fit", "years", "new", "year"),
    [
        ("a", ["3/25/55", "1/2/70", "1/2/01"], [1955, 1970, 2001], "3/5/48", 1948),
        ("a", ["3/25/55", "1/2/58"], [1955, 1958], "3/5/68", 1968),
        ("a", ["25-Mar-41", "2-Jan-88"], [1941, 1988], "5-Mar-60", 1960),
        ("a", ["3/25/55", "1/2/75", "1/2/24"], [1955, 1975, 2024], "3/5/27", 2027),
        ("a", ["3/25/24", "1/2/31"], [2024, 2031], "3/5/40", 2040),
        ("a", ["3/25/1935", "1/2/1990"], [1935, 1990], "3/5/55", 1955),
        ("dob", ["25.03.28", "01.02.35"], [1928, 1935], "05.03.27", 1927),
        ("maturity", ["3/25/30", "1/2/56"], [2030, 2056], "3/5/60", 2060),
    ],
)
def test_two_digit_years(name, fit, years, new, year):
    assert [moment.year for moment in read(fit, name=name)] == years
    assert read(fit, [new], name)[0].year == read(fit, [new, *fit], name)[0].year == year


@pytest.mark.parametrize(
    "zoned",
    [
        HOURS.tz_localize("Asia/Tokyo"),
        HOURS.tz_localize("UTC").to_series().astype("timestamp[us, tz=UTC][pyarrow]").array,
        HOURS.strftime("%Y-%m-%dT%H:%M:%SZ"),
        HOURS.strftime("%d.%m.%Y %H:%M -0500"),
    ],
)
@pytest.mark.parametrize("naive", [HOURS, HOURS.astype(str)])
def test_times_that_gain_or_lose_a_zone_are_refused(zoned, naive):
    with pytest.raises(InputError, match="has no time zone, but the training"):
        read(zoned, naive)
    with pytest.raises(InputError, match="has a time zone, but the training"):
        read(naive, zoned)
    assert read(zoned, ["2024-03-25 10:00+01:00"]) == [HOURS[0]]
    assert read(zoned, pd.to_datetime([None])) == [pd.NaT]


def test_times_with_and_without_a_zone_do_not_share_a_column():
    with pytest.raises(InputError, match=r"row 1: .*no time zone"):
        read(["2024-03-25 10:00+01:00", "2024-03-25 11:00"])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["USD 8000", "USD 1,200.50", "usd -3", "-USD 4"], [8000, 1200.5, -3, -4]),
        (["8.000,50 EUR", "12EUR", "7"], [8000.5, 12, 7]),
        (["R$ 5,25", "R$ 1.000,00"], [5.25, 1000]),
        (["1 200 kr", "35 kr."], [1200, 35]),
        (["25:10:00", "1:00:30.5", "-0:01:00", "0"], [90600, 3630.5, -60, 0]),
        (["1 days 02:00:00", "2 days, 0:00:01", "-1 days +23:00:00"], [93600, 172801, -3600]),
        (["59:10", "1:02:03"], [3550, 3723]),
        (["1:23.456", "1:24.5"], [83.456, 84.5]),
        (["PT1H30M", "P1DT2S"], [5400, 86402]),
        (["1h 30m", "45 min", "2 hours"], [5400, 2700, 7200]),
    ],
)
def test_amounts_and_durations(cells, values):
    assert read(cells) == pytest.approx(values)
    assert [read(cells, [cell])[0] for cell in cells] == pytest.approx(values)
    assert read_target(pd.Series(cells), task="regression").values == pytest.approx(values)


def test_durations_are_the_same_typed_and_written():
    typed, written = pd.to_timedelta(["25h", "90s"]), ["25:00:00", "0:01:30"]
    assert read(typed, written) == read(written, typed) == [90000, 90]


@pytest.mark.parametrize(
    ("fit", "new", "message"),
    [
        (["USD 5", "USD 6", "EUR 7"], None, "'EUR 7' is not in USD"),
        (["USD 5", "USD 6"], ["EUR 7"], "'EUR 7' is not in USD"),
        (["25:10:00", "26:00:00", "5"], None, "'5' is not written as"),
        (["25:10:00", "26:00:00"], ["25:10"], "'25:10' is not written as"),
        (["25:10", "26:00"], ["25:10:00"], "not written as"),
        (["25:10", "26:00"], pd.to_timedelta(["25h"]), "not written as"),
        ([0, 1, 2], ["yes"], "not a number"),
    ],
)
def test_another_unit_is_refused(fit, new, message):
    with pytest.raises(InputError, match=message):
        read(fit, new)


TRUTHS = [
    [False, True],
    [0, 1],
    [0.0, 1.0],
    ["0", "1"],
    ["FALSE", "TRUE"],
    ["no", "Yes"],
    ["N", "Y"],
    pd.array([False, True], "boolean"),
    pd.Categorical([0, 1]),
]


@pytest.mark.parametrize("fit", TRUTHS, ids=str)
def test_every_way_to_say_no_and_yes_agrees(fit):
    for new in TRUTHS:
        assert read(fit, new) == read(fit)
        assert read(fit, new[1:]) == read(fit)[1:]


def test_truths_among_other_levels():
    assert read(["no", "yes", "unknown"], [True, 0]) == ["yes", "no"]
    assert read([True, 0, "1", "no", 1]) == ["true", "false", "true", "false", "true"]
    assert read(["f", "m"], [0, "n"]) == ["0", "n"]
