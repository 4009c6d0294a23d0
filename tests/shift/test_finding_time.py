import numpy as np
import pandas as pd
import pytest

from elliptic_loss import EllipticRegressor
from elliptic_loss.errors import InputError
from elliptic_loss.estimators.arguments import as_dataset
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.timeline import periods_of
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.settings import Settings

N = 600
ROWS, RNG = np.arange(N), np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 3)), columns=list("abc"))
Y = (X["a"] + X["b"] + 0.3 * RNG.normal(size=N)).to_numpy()
DAYS, SHUFFLED = pd.date_range("2020", periods=N), RNG.permutation(N)
BIRTHS = pd.Timestamp("1940") + pd.to_timedelta(RNG.integers(25_000, size=N), "D")
WRONG = RNG.random(N) < 0.1


def timeline(x, y=Y, split_by=None, **settings):
    settings = Settings(task="classification" if y.dtype == bool else "regression", **settings)
    return TrainingData(as_dataset(x, y, settings, None, None, split_by), Workspace(settings)).timeline


def found(*arguments, **settings):
    return (line := timeline(*arguments, **settings)) and line.order.name


def by(key, x=X, y=Y):
    order = np.argsort(np.asarray(key), kind="stable")
    return x.iloc[order], y[order]


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"sold": DAYS[SHUFFLED]}, "sold"),
        ({"when": DAYS.strftime("%d.%m.%Y")}, "when"),
        ({"Quarter": DAYS.to_period("Q").astype(str)}, "Quarter"),
        ({"year": 2015 + SHUFFLED % 5}, "year"),
        ({"week_no": ROWS // 7}, "week_no"),
        ({"date": BIRTHS}, "date"),
        ({"born": BIRTHS, "opened": DAYS[SHUFFLED], "seen": DAYS}, "seen"),
        ({"sold": DAYS.where(ROWS % 5 > 0)}, "sold"),
        ({"signup": DAYS[SHUFFLED], "day_index": ROWS // 2}, "day_index"),
        ({"created_at": 1.6e9 + 3600 * ROWS}, "created_at"),
        ({"clock": pd.date_range("2020", periods=N, freq="2min")[SHUFFLED].strftime("%H:%M:%S")}, None),
        ({"date_of_birth": BIRTHS.sort_values()}, None),
        ({"d1": BIRTHS}, None),
        ({"expires": DAYS[SHUFFLED]}, None),
        ({"last_review": DAYS[SHUFFLED].where(ROWS % 4 > 0)}, None),
        ({"year_built": 1900 + SHUFFLED % 100}, None),
        ({"month": SHUFFLED % 12 + 1, "time": RNG.exponential(size=N)}, None),
        ({"hours_per_week": ROWS // 10}, None),
    ],
)
def test_a_column_is_the_time_if_it_dates_the_rows(columns, time):
    assert found(X.assign(**columns)) == time


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.cumsum(), Y),
        (X.cumsum().assign(odometer=abs(Y).cumsum()), Y),
        (X, Y + ROWS / 100),
        (X, Y * np.where(ROWS < N / 2, 1, -1)),
        (X, Y + ROWS / 200 > 2),
        (X.assign(c=X["c"] + ROWS / 200, rare=ROWS > 580), Y),
        (X.assign(c=X["c"] + ROWS / 200, month=np.array(["may", "jun", "jul", "aug"])[ROWS // 150]), Y),
    ],
    ids=["walks", "walks beside a counter", "level", "relation", "class rate", "late flag", "months in turn"],
)
def test_drift_along_the_rows_is_time(x, y):
    assert found(x, y) == "rows"


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, Y),
        by(Y),
        by(-Y),
        by(X["a"]),
        by(X["a"].round(), X.assign(a=X["a"].round())),
        by(X["a"].where(~WRONG), X.assign(a=X["a"].where(~WRONG))),
        by(Y > 0, y=Y > 0),
        by(Y > 0, y=(Y > 0) ^ WRONG),
        by(BIRTHS, X.assign(dob=BIRTHS), Y + BIRTHS.year.to_numpy() / 10),
        (X.assign(site=np.array(list("qzm"))[ROWS // 200]), Y + ROWS // 200),
        (X.assign(site=np.array([3, 1, 2])[ROWS // 200]), Y + 3 * (ROWS // 200)),
        (X.assign(town=[f"t{k}" for k in ROWS // 12]), Y + 3 * X["c"].to_numpy()[ROWS // 12]),
        (
            X.iloc[np.r_[ROWS, np.flatnonzero(Y > 1).repeat(3)]],
            np.r_[Y > 1, np.ones(3 * (Y > 1).sum(), bool)],
        ),
    ],
    ids=[
        "random",
        "target",
        "target falling",
        "feature",
        "feature with ties",
        "feature with gaps",
        "class",
        "class with wrong labels",
        "birth",
        "sites",
        "numbered sites",
        "many towns",
        "oversampled",
    ],
)
def test_rows_that_are_sorted_are_not_in_time(x, y):
    assert found(x, y) is None


def test_chance_alone_is_no_drift():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame(rng.lognormal(size=(rows := rng.integers(40, 300), 20))).add_prefix("v")
        assert found(x, rng.normal(size=rows)) is None


def test_the_setting_overrules_what_is_found():
    x = X.assign(Day=DAYS, id=ROWS + 1)
    assert [found(x, time=time) for time in (None, "NONE", "rows", "a", "day")] == [
        None,
        None,
        "rows",
        "a",
        "Day",
    ]
    assert found(x, time="Day", drop="Day") == "Day"
    assert found(x, drop="Day") is None
    model = EllipticRegressor(time="id", method="erm", epochs=1).fit(x, Y)
    assert (model.time_, model.columns_["id"]) == ("id", "number")


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("dya", "no column 'dya'"),
        ("shop", "does not hold several dates or numbers"),
        ("always", "does not hold several dates or numbers"),
        ("last", "too few rows are later"),
        (ROWS, "takes the name of one column"),
        (True, "takes the name of one column"),
    ],
)
def test_a_time_that_orders_nothing_is_refused(time, message):
    with pytest.raises(InputError, match=message):
        timeline(
            X.assign(day=DAYS, shop=["north", "south"] * 300, always=1, last=1.0 * (ROWS > 597)), time=time
        )


@pytest.mark.parametrize("units", [None, SHUFFLED % 3, SHUFFLED % 50, ROWS // 40])
def test_every_scored_row_is_later_than_all_that_its_networks_knew_and_of_another_unit(units):
    day = pd.Series(DAYS[SHUFFLED // 5]).where(ROWS % 50 > 0)
    line = timeline(X.assign(day=day), split_by=units)
    assert len(line.cuts) == 3
    assert len(set(line.scored)) == len(line.scored) > N / 6
    for cut, rows in zip(line.cuts, line.next_rows, strict=True):
        assert day[cut.known].max() < day[cut.beyond].min()
        assert day[cut.beyond].notna().all()
        assert set(rows) <= set(cut.beyond)
        assert units is None or not set(units[cut.known]) & set(units[cut.beyond])


def test_periods_are_in_order_and_show_no_rows_own_time():
    line = timeline(X.assign(year=2015 + SHUFFLED % 3))
    assert list(periods_of(line.cells, line.order).categories) == ["2015", "2016", "2017"]
    line = timeline(X.assign(day=pd.date_range("2020", periods=N, freq="h")[SHUFFLED]))
    periods = periods_of(line.cells.where(ROWS > 0), line.order)
    assert periods.categories[[0, -1]].tolist() == ["2020-01-01 to 2020-01-05", "(no time)"]
    assert (np.diff(periods.codes[1:][SHUFFLED[1:].argsort()]) >= 0).all()
    line = timeline(X.assign(t=np.r_[np.sort(RNG.random(N - 1)), 1234.5]))
    assert "1234" not in str(periods_of(line.cells, line.order).categories)
