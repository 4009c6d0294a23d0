import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from elliptic_loss import EllipticClassifier, EllipticRegressor, audit, load
from elliptic_loss.training.loop import Trainer

N, KNOWN = 600, 400
ROWS = np.arange(N)
A, B, NOISE = np.random.default_rng(0).normal(size=(3, N))
DATED = pd.DataFrame({"day": pd.date_range("2020", periods=N), "a": A})
TREND = 0.1 * ROWS + A + NOISE
FAST = {"epochs": 60, "folds": 3, "random_state": 0}
FLAGS = ("--epochs", 20, "--folds", 2)


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x) - y) ** 2))


@pytest.fixture(scope="module")
def trending():
    return EllipticRegressor(**FAST).fit(DATED[:KNOWN], TREND[:KNOWN])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_trend_goes_on_and_its_error_is_foreseen(trending):
    later, truth = DATED[KNOWN:], TREND[KNOWN:]
    assert trending.time_ == "day"
    assert (error := rmse(trending, later, truth)) < 2  # The last level would miss by 11.
    assert 0.5 < np.sqrt(trending.expected_loss(later).mean()) / error < 2
    lower, upper = trending.predict_interval(later).T
    assert np.mean((lower < truth) & (truth < upper)) > 0.8


def test_rows_within_the_period_lose_nothing_to_the_correction(trending):
    first_stage = EllipticRegressor().adopt(replace(trending.fitted_model_, shift_correction=None))
    rows, truth = DATED[:KNOWN].assign(a=B[:KNOWN]), (TREND - A + B - NOISE + NOISE[::-1])[:KNOWN]
    assert rmse(trending, rows, truth) < 1.01 * rmse(first_stage, rows, truth)
    assert trending.expected_loss(rows).mean() == pytest.approx(
        first_stage.expected_loss(rows).mean(), rel=0.1
    )


def test_a_far_rows_answer_depends_neither_on_its_batch_nor_on_being_saved(trending, tmp_path):
    trending.save(tmp_path / "model")
    loaded, rows = load(tmp_path / "model"), DATED[300::25].assign(a=np.linspace(-9, 9, 12))
    assert loaded.time_ == "day"
    for answer in ("predict", "expected_loss", "predict_interval"):
        alone = np.concatenate([getattr(loaded, answer)(rows.iloc[[row]]) for row in range(len(rows))])
        np.testing.assert_allclose(alone, getattr(trending, answer)(rows), rtol=1e-9)


def test_a_mistyped_year_does_not_send_the_trend_to_any_height(trending):
    typos = pd.DataFrame({"day": pd.to_datetime(["2202-01-01", "1920-01-01", None]), "a": 0.0})
    assert (abs(trending.predict(typos) - 20) < 110).all()


DAYS = pd.date_range("2021", periods=1_100)
DAY, WEEK = np.arange(1_100), np.where(DAYS.day_of_week < 5, 1, 0.5)
YEAR, JITTER = np.cos(2 * np.pi * DAY / 365.25), np.random.default_rng(1).normal(0, 4, 1_100)


@pytest.mark.parametrize(
    ("signal", "most"),
    [
        (0.3 * DAY.clip(max=840), 6),  # Going on would miss by 35.
        (400 * WEEK * np.where(DAY < 810, 1, 0.2), 8),
        ((400 + 60 * YEAR) * np.where(DAY < 810, 1, 0.3), 8),
        (0.1 * DAY + 40 * YEAR, 8),
    ],
    ids=["stops", "falls", "falls beside a season", "grows beside a season"],
)
def test_later_rows_follow_the_latest_stretch(signal, most):
    x, y = pd.DataFrame({"date": DAYS, "month": DAYS.month}), signal + JITTER
    model = EllipticRegressor(random_state=0).fit(x[:900], y[:900])
    assert rmse(model, x[900:], y[900:]) < most


@pytest.mark.parametrize("years", [4, 8, 15])
def test_a_jump_in_the_last_of_a_few_years_holds(years):
    year = ROWS * (years + 1) // N
    x, y, known = (
        pd.DataFrame({"year": 2000 + year, "a": A}),
        30 * (year >= years - 1) + A + NOISE,
        year < years,
    )
    assert rmse(EllipticRegressor(**FAST).fit(x[known], y[known]), x[~known], y[~known]) < 3


def test_a_version_does_not_take_a_jump_with_it():
    version = (ROWS // 100).clip(max=4)
    x, y = DATED.assign(version=np.array(list("abcde"))[version]), 20 * version.clip(max=3) + A + NOISE
    assert (
        rmse(EllipticRegressor(**FAST).fit(x[:KNOWN], y[:KNOWN]), x[KNOWN:], y[KNOWN:]) < 6
    )  # From 60 to 0.


@pytest.mark.parametrize("seed", range(3))
def test_a_trend_does_not_depend_on_another_outputs_unit(seed):
    y = np.c_[TREND, 1e4 * np.random.default_rng(seed).normal(size=N)]
    found = EllipticRegressor(**FAST).fit(DATED[:KNOWN], y[:KNOWN]).predict(DATED[KNOWN:])
    assert abs(found[:, 0] - TREND[KNOWN:]).mean() < 3


def test_a_trend_that_no_backtest_has_seen_is_not_followed():
    y = 0.5 * (ROWS - 340).clip(0) + NOISE
    model = EllipticRegressor(**FAST).fit(DATED[:KNOWN], y[:KNOWN])
    assert model.predict(DATED[KNOWN + 10 :].assign(a=0.0)) == pytest.approx(30, abs=3)


def test_rows_that_are_declared_later_get_the_latest_level():
    y = A + 10 * (ROWS > 340) + NOISE / 3
    model = EllipticRegressor(time="rows", **FAST).fit(DATED[["a"]][:KNOWN], y[:KNOWN])
    assert rmse(model, DATED[["a"]][KNOWN:], y[KNOWN:]) < 2  # The mean of all rows misses by 8.


def test_yesterdays_value_counts_beyond_its_range():
    y = (0.3 + B).cumsum()
    x = DATED.assign(yesterday=np.r_[0, y[:-1]])
    assert rmse(EllipticRegressor(**FAST).fit(x[:KNOWN], y[:KNOWN]), x[KNOWN:], y[KNOWN:]) < 2


def test_a_falling_count_stays_above_zero():
    y = np.round(500 - ROWS + 10 * NOISE)[:KNOWN]
    model = EllipticRegressor(**FAST).fit(DATED[:KNOWN], y)
    assert model.predict(DATED[KNOWN:]).min() == model.predict_interval(DATED[KNOWN:]).min() == 0


@pytest.mark.parametrize("fades", [False, True])
def test_later_probabilities_shrink_only_if_backtests_were_too_sure(fades):
    rng, t = np.random.default_rng(0), np.linspace(0, 1.3, 3_000)
    x, angle = pd.DataFrame(rng.normal(size=(len(t), 2)), columns=["a", "b"]), 2.5 * t * fades
    y = rng.random(len(t)) < expit(4 * (x["a"] * np.cos(angle) + x["b"] * np.sin(angle)))
    model = EllipticClassifier(time="rows", epochs=20, random_state=0).fit(x[t < 1], y[t < 1])
    plain = EllipticClassifier().adopt(replace(model.fitted_model_, shift_correction=None))
    ours, uncorrected = (log_loss(y[t >= 1], each.predict_proba(x[t >= 1])) for each in (model, plain))
    assert ours < 0.8 * uncorrected if fades else ours < 1.01 * uncorrected


def test_intervals_widen_where_held_out_regions_were_missed():
    x = pd.DataFrame({"dose": np.random.default_rng(1).uniform(0, 10, N), "a": A})
    y, far = np.sin(x["dose"]) + NOISE / 20, x["dose"] > 8
    model = EllipticRegressor(random_state=0).fit(x[~far], y[~far])
    plain = EllipticRegressor().adopt(replace(model.fitted_model_, shift_correction=None))
    ours, uncorrected = (y[far].between(*each.predict_interval(x[far]).T).mean() for each in (model, plain))
    assert model.time_ is None
    assert ours > 2 * uncorrected


def test_a_number_goes_on_beyond_its_range():
    x = pd.DataFrame({"dose": np.random.default_rng(1).uniform(0, 10, N), "a": A})
    model = EllipticRegressor(method="erm", **FAST).fit(x, 2 * x["dose"] + NOISE / 2)
    assert model.time_ is None
    assert (
        rmse(model, x.assign(dose=x["dose"] + 10), 2 * x["dose"] + 20) < 3
    )  # The edge's value misses by 11.


def test_a_level_that_wanders_is_expected_to_have_moved():
    y = A + 0.3 * B.cumsum()
    model = EllipticRegressor(method="erm", **FAST).fit(DATED[:KNOWN], y[:KNOWN])
    assert model.expected_loss(DATED[KNOWN:]).mean() > 5 * model.expected_loss(DATED[:KNOWN]).mean()


def test_no_backtest_draws_a_row_after_its_split(monkeypatch):
    latest, begin = [], Trainer.__init__

    def watched(self, job, network, state):
        latest.append([int(draw.nonzero().max()) for draw in state["draw"]])
        begin(self, job, network, state)

    monkeypatch.setattr(Trainer, "__init__", watched)
    EllipticRegressor(epochs=1, random_state=0).fit(DATED, TREND)
    (_, backtests), ends = latest, np.array([240, 360, 480])
    assert ((ends - 5 < backtests) & (backtests < ends)).all()


@pytest.mark.parametrize("seed", range(3))
def test_random_walks_do_not_look_learnt(elliptic, folder, seed):
    walks = np.random.default_rng(seed).normal(size=(N, 5)).cumsum(0)
    pd.DataFrame(walks, columns=list("abcdy")).to_csv("t.csv", index=False)
    command = ("fit", "t.csv", "--target", "y", "--method", "erm", *FLAGS)
    printed = elliptic(*command, "--out", "later")
    assert "their order is taken as time" in printed
    assert "is better than a constant" not in printed
    assert seed or "is better than a constant" in elliptic(*command, "--out", "random", "--time", "none")


def test_fit_reports_by_period_and_predict_foresees_the_batch(elliptic, folder):
    table = DATED.assign(y=TREND, shop=ROWS % 2)
    table[:KNOWN].to_csv("t.csv", index=False)
    printed = elliptic("fit", "t.csv", "--target", "y", "--group", "shop", *FLAGS, "--out", "run")
    assert "Column 'day' is taken as the time" in printed
    assert "Scores are on 240 later rows" in printed
    assert "the trend in time goes on" in printed
    record = json.loads((folder / "run" / "metrics.json").read_text())
    assert record["split"]["time"] == "day"
    assert [period["rows"] for period in record["periods"]] == [40] * 6
    assert [each["name"] for each in record["coverage"]["periods"]] == [p["name"] for p in record["periods"]]
    assert "By period" in (folder / "run" / "report.html").read_text("utf-8")

    table[KNOWN:].to_csv("next.csv", index=False)
    table.assign(day=table["day"] + pd.Timedelta(days=3_000)).to_csv("far.csv", index=False)
    soon, far = (elliptic("predict", "run", name, "--out", "p.csv") for name in ("next.csv", "far.csv"))
    assert "On 200 new rows, expect an RMSE of" in soon
    assert "95% interval" in soon
    assert "beyond all that validation saw" not in soon
    assert "100.0% of them lie beyond all that validation saw" in far


def test_a_test_file_is_scored_by_its_own_periods(elliptic, folder):
    table = DATED.assign(y=TREND)
    table[:KNOWN].to_csv("t.csv", index=False)
    table[KNOWN:].to_csv("test.csv", index=False)
    printed = elliptic(
        "fit", "t.csv", "--target", "y", "--test", "test.csv", "--method", "erm", *FLAGS, "--out", "run"
    )
    assert "2021-02-06 to 2021-03" in printed


def test_compare_scores_every_method_on_the_same_later_rows(elliptic, folder):
    DATED.assign(y=TREND).to_csv("t.csv", index=False)
    command = (
        "compare",
        "t.csv",
        "--target",
        "y",
        "--methods",
        "c-mixup,gbdt",
        "--seeds",
        1,
        *FLAGS,
        "--out",
        "c",
    )
    assert "Scores are on 360 later rows" in elliptic(*command, "--time", "day")
    record = json.loads((folder / "c" / "compare.json").read_text())
    # Trees cannot follow a trend.
    assert (record["time"], record["methods"][0]["method"]) == ("day", "c-mixup")
    assert "--time changed" in elliptic(*command, "--time", "rows", fails=True)


def test_a_comparison_from_before_the_setting_goes_on_with_random_folds(elliptic, folder):
    DATED.assign(y=TREND).to_csv("t.csv", index=False)
    command = ("compare", "t.csv", "--target", "y", "--methods", "gbdt", "--out", "c")
    elliptic(*command, "--seeds", 1, "--time", "none")
    setup = json.loads((path := folder / "c" / "runs" / "setup.json").read_text())
    del setup["settings"]["time"]
    path.write_text(json.dumps(setup))
    for seeds in (1, 2):
        assert "Scores are on all 600 rows" in elliptic(*command, "--seeds", seeds)


def test_the_target_is_not_the_time(elliptic, folder):
    DATED.assign(y=TREND).to_csv("t.csv", index=False)
    assert "cannot also be given to" in elliptic(
        "fit", "t.csv", "--target", "y", "--time", "Y", "--out", "o", fails=True
    )


@pytest.mark.parametrize(("columns", "time"), [(["day", "a"], "auto"), (["a"], "rows")])
def test_an_audit_foresees_that_a_model_ages(columns, time):
    table = DATED[columns].assign(y=5 * A + NOISE * (1 + ROWS / 100), guess=5 * A)
    true = np.sqrt(np.mean((table["y"] - table["guess"])[KNOWN:] ** 2))
    aware, blind = (
        audit(table[:KNOWN], target="y", predictions="guess", new=table[KNOWN:], time=each).report
        for each in (time, None)
    )
    assert aware.new.low < true < aware.new.high
    assert abs(aware.new.expected - true) < abs(blind.new.expected - true)
    assert aware.periods[-1].value > 2 * aware.periods[0].value
    assert not blind.periods


def test_an_audit_of_rows_sorted_by_their_error_finds_no_time():
    table = pd.DataFrame({"a": A, "y": A + NOISE * np.exp(A), "guess": A})
    for key in (table["guess"], abs(table["y"] - table["guess"])):
        assert not audit(table.iloc[key.argsort()], target="y", predictions="guess").report.periods


@pytest.mark.parametrize(("count", "date"), [(1, "2099-01-01"), (4, "2099-01-01"), (30, "1900-01-01")])
def test_stray_dates_do_not_stop_the_trend(count, date):
    x = DATED[:KNOWN].copy()
    x.loc[(stray := np.arange(count) * 13), "day"] = pd.Timestamp(date)
    model = EllipticRegressor(method="erm", **FAST).fit(x, TREND[:KNOWN])
    assert rmse(model, DATED[KNOWN:], TREND[KNOWN:]) < 3
    assert count < 3 or 0 < model.predict(x.iloc[stray]).mean() < 40


def test_rows_of_no_weight_do_not_lengthen_the_period():
    model = EllipticRegressor(method="erm", **FAST).fit(DATED, TREND * (ROWS < KNOWN), 1.0 * (ROWS < KNOWN))
    assert rmse(model, DATED[KNOWN:], TREND[KNOWN:]) < 3


def test_a_group_keeps_its_own_trend():
    flat = ROWS % 8 == 0
    x, y = DATED.assign(shop=np.where(flat, "old", "new")), np.where(flat, 20 + A + NOISE, TREND)
    model, later = EllipticRegressor(method="erm", **FAST).fit(x[:KNOWN], y[:KNOWN]), ROWS >= KNOWN
    assert max(rmse(model, x[rows], y[rows]) for rows in (later & flat, later & ~flat)) < 3


def test_rows_with_no_date_are_taken_as_the_next_and_as_untested(trending):
    found = trending.fitted_model_.predict(DATED[:5].assign(day=pd.NaT, a=0.0))
    assert found.untested.all()
    assert found.values == pytest.approx(40, abs=2)


def test_no_rows_get_no_answers(trending):
    assert trending.predict_interval(DATED[:0]).shape == (0, 2)
