import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from msgspec import structs
from served import answers, assert_agrees, expected, fed, opened

from elliptic_loss import EllipticClassifier, EllipticRegressor, load
from elliptic_loss.errors import InputError, MissingExtraError
from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.extrapolation.trend import Trend
from elliptic_loss.forecast.growth import Gate

FAST = {"epochs": 8, "folds": 2, "random_state": 0}
MODELS = Path(__file__).parents[1] / "models"
JOBS = [
    f"{a} {b}"
    for a in ("Senior", "Junior", "Chief", "Café", "Field")
    for b in ("Nurse", "Clerk", "Driver", "Cook")
]


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "dose": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "fee ($)": np.where(rng.random(rows) < 0.2, 19.9, rng.lognormal(3, 2.5, rows)),
            "age": rng.choice([-1, *range(20, 80)], rows),
            "day": pd.Timestamp("2020") + pd.to_timedelta(np.sort(rng.integers(0, 2000, rows)), "h"),
            "town": rng.choice(["Aix", "Bern", "Köln", None, "unknown"], rows),
            "smokes": rng.choice(["yes", "no"], rows),
            "item": rng.choice([f"P{code}" for code in range(30)], rows),
            "batch": rng.choice(np.arange(25) * 1009 + 3, rows),
            "job": rng.choice(JOBS, rows),
            "place": list(rng.normal(size=(rows, 3))),
        }
    )
    y = frame["dose"].fillna(0) + frame["job"].str.len() / 3 + np.arange(rows) / 300 + rng.normal(size=rows)
    return frame, y.to_numpy()


X, Y = table(900)
NEW = table(120, seed=1)[0].assign(
    town=["KÖLN ", "Zürich", None, "N/A", "Unknown", "aix."] * 20,
    smokes=["TRUE", "0", "maybe"] * 40,
    job=["senior  nurses", "Chef Clerk II", "Astronaut", "", "FIELD COOK", "Café-Driver (看護)"] * 20,
)
NEW.loc[::7, ["item", "day", "batch"]] = ["P999", pd.NaT, 5]
NEW.loc[::5, "dose"] *= 20
NEW.loc[60:, "day"] += pd.Timedelta(days=60)
MARKS = {"missing": {"age": -1, "town": "unknown"}}


@pytest.fixture(scope="module")
def regressor():
    return EllipticRegressor(**MARKS, **FAST).fit(X, Y)


@pytest.fixture(scope="module")
def exported(regressor, tmp_path_factory):
    regressor.export(path := tmp_path_factory.mktemp("export") / "model.onnx")
    return path


def check(model, rows, tmp_path, **options):
    model.export(tmp_path / "model.onnx", **options)
    session = opened(tmp_path / "model.onnx")
    for some in rows, rows[:1], rows[3:10]:
        assert_agrees(answers(session, some), expected(model, some, **options))
    return session


def test_every_encoder_of_raw_columns_agrees_on_gaps_and_new_levels(regressor, tmp_path):
    kinds = {type(encoder).__name__ for encoder in regressor.fitted_model_.featurizer.encoders}
    assert kinds == {
        *("Standardised", "DateFeature", "MissingIndicator", "PointMass", "NormalScore"),
        *("OneHot", "LevelStatistics", "NgramScore", "ScaledVector"),
    }
    check(regressor, NEW, tmp_path, coverage=0.8)


def test_the_comparison_fails_for_another_model(regressor, exported):
    with pytest.raises(AssertionError):
        assert_agrees(answers(opened(exported), NEW.assign(job="Senior Cook")), expected(regressor, NEW))


@pytest.mark.parametrize("kind", ["trend", "lines", "gate"])
def test_far_rows_get_their_correction(regressor, tmp_path, kind):
    model = EllipticClassifier(**FAST).fit(X, np.digitize(Y, [4, 6])) if kind == "gate" else regressor
    far = model.fitted_model_.shift_correction
    lines, places = ((0.3,), (0.2,), (-0.1,)), (1, model.fitted_model_.featurizer.width)
    trend = Trend(((far.ranges.time, 1.2), (0, 0.5)), places, lines, lines, 0.4)
    parts = {"trend": trend, "lines": Lines((0, 1, 2), lines, lines), "gate": Gate(1.0, 2.0, 0.5)}
    changes = {"shrinkage": 0.4, kind: parts[kind]}
    far = structs.replace(far, growth=structs.replace(far.growth, weights=(0.01,) * 12), **changes)
    check(type(model)().adopt(replace(model.fitted_model_, shift_correction=far)), NEW, tmp_path)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (np.array(["well", "ill"]), {"threshold": 0.3}),
        (np.array([False, True]), {"objective": "worst", "time": None}),
        (np.array([7, -3, 100]), {"class_weight": "balanced"}),
    ],
)
def test_classes_keep_their_labels_and_their_rule(labels, options, tmp_path):
    columns, y = ["dose", "town"], labels[np.digitize(Y, [5, 6.5][: len(labels) - 1])]
    model = EllipticClassifier(**options, **FAST).fit(X[columns], y)
    about = check(model, NEW[columns], tmp_path).get_modelmeta().custom_metadata_map
    assert json.loads(about["classes"]) == model.classes_.tolist()


def test_several_bounded_outputs_of_an_array(tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 3))
    model = EllipticRegressor(**FAST).fit(x, np.c_[x[:, 0].clip(0), x[:, 1]])
    check(model, pd.DataFrame(3 * x[:50]).add_prefix("x"), tmp_path)


def test_levels_whose_case_matters_stay_apart(tmp_path):
    x = pd.DataFrame({"job": pd.Categorical(np.tile([*JOBS, *map(str.upper, JOBS)], 12))})
    model = EllipticRegressor(**FAST).fit(x, x["job"].astype(str).str.isupper() * 1.0)
    check(model, pd.DataFrame({"job": [*JOBS, " CHIEF COOK", "CAFÉ  COOKS", None]}), tmp_path)


def test_columns_can_be_fed_as_pandas_holds_them(tmp_path):
    days = pd.Series(pd.date_range("2020", periods=4)[np.arange(900) % 4])
    x = pd.DataFrame(
        {"town": np.array(["Aix", "Bern", None] * 300, object), "day": days, "wait": days - days[0]}
    )
    x["town"] = x["town"].astype(object).where(x["town"].notna(), None)
    model = EllipticRegressor(categorical=["day", "wait"], time=None, **FAST).fit(x, Y)
    model.export(tmp_path / "model.onnx", np.float32(0.5))
    feed = {
        "town": x["town"].to_numpy(),
        **{name: x[name].astype(str).to_numpy(object) for name in ("day", "wait")},
    }
    (found,) = opened(tmp_path / "model.onnx").run(["prediction"], feed)
    np.testing.assert_allclose(found, model.predict(x), rtol=1e-4)


def test_marks_for_gaps_hold_in_any_spelling(tmp_path):
    gap, rate = np.arange(900) % 5 == 0, np.arange(900) % 47
    typed = pd.DataFrame(
        {"rate": np.where(gap, -99, rate) / 100, "day": X["day"].mask(gap, pd.Timestamp("1900"))}
    )
    written = typed.assign(rate=[f"{value:.0%}" for value in typed["rate"]])
    model = EllipticRegressor(missing={"rate": "-99%", "day": "1900-01-01"}, **FAST).fit(written, Y)
    assert (model.fitted_model_.read(typed).isna().to_numpy() == gap[:, None]).all()
    check(model, typed, tmp_path)


def test_a_model_of_the_first_release_has_no_interval(tmp_path):
    model = load(MODELS / "format_1" / "regressor.elliptic")
    rows = model.fitted_model_.read(pd.read_csv(MODELS / "format_1" / "rows.csv", keep_default_na=False))
    model.export(tmp_path / "model.onnx")
    found = answers(opened(tmp_path / "model.onnx"), rows)
    np.testing.assert_allclose(found["expected_loss"], model.expected_loss(rows), rtol=1e-3)
    assert "interval" not in found
    with pytest.raises(InputError, match="before intervals"):
        model.export(tmp_path / "model.onnx", coverage=0.9)


@pytest.mark.parametrize(("name", "rows"), [("gated", "gated"), ("skewed", "skewed"), ("later", "days")])
def test_a_model_of_format_2_is_exported_with_its_auxiliary_networks(name, rows, tmp_path):
    model = load(MODELS / "format_2" / f"{name}.elliptic")
    check(model, model.fitted_model_.read(pd.read_csv(MODELS / "format_2" / f"{rows}.csv")), tmp_path)


def test_it_is_valid_and_runs_without_torch_or_this_package(regressor, exported, tmp_path):
    onnx.checker.check_model(exported)
    (tmp_path / "feed").write_bytes(pickle.dumps(fed(opened(exported), NEW)))
    code = (
        "import sys, pickle; sys.modules.update(torch=None, pandas=None, elliptic_loss=None);"
        "import onnxruntime; feed = pickle.load(open(sys.argv[2], 'rb'));"
        "print(onnxruntime.InferenceSession(sys.argv[1]).run(['prediction'], feed)[0].tolist())"
    )
    done = subprocess.run([sys.executable, "-c", code, exported, tmp_path / "feed"], capture_output=True)
    np.testing.assert_allclose(json.loads(done.stdout), regressor.predict(NEW), rtol=1e-3)
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("change", "message"),
    [({"dose": np.inf}, "'dose' holds infinity"), ({"job": "x" * 1001}, "'job' holds a text of over 1,000")],
)
def test_bad_cells_stop_the_run(exported, change, message):
    with pytest.raises(Exception, match=message):
        answers(opened(exported), NEW.assign(**change))


def test_rare_levels_are_not_written_out(tmp_path):
    x = X[["item"]].assign(item=["Xavier Quill", *X["item"][1:]])
    EllipticRegressor(**FAST).fit(x, Y).export(tmp_path / "model.onnx")
    assert b"p29" in (written := (tmp_path / "model.onnx").read_bytes())
    assert b"quill" not in written.lower()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("note", {"text": "note", "text_model": None}, "'note' holds prose"), ("distance", {}, "'distance'")],
)
def test_what_cannot_be_exported_is_named(name, options, message, tmp_path):
    model = EllipticRegressor(**options, **FAST).fit(X[["job"]].set_axis([name], axis=1), Y)
    with pytest.raises(InputError, match=message):
        model.export(tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_the_extra_is_named(regressor, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(MissingExtraError, match=r"\[onnx\]"):
        regressor.export(tmp_path / "model.onnx")


def test_the_command_writes_it_and_replaces_nothing_unasked(elliptic, regressor, tmp_path):
    regressor.save(model := tmp_path / "model.elliptic")
    out = tmp_path / "m.onnx"
    assert "'fee ($)'" in elliptic("export", tmp_path, "--out", out, "--coverage", 0.8)
    assert_agrees(answers(opened(out), NEW), expected(regressor, NEW, 0.8))
    assert "--overwrite" in elliptic("export", model, "--out", out, fails=True)
    assert "the model itself" in elliptic("export", model, "--out", model, "--overwrite", fails=True)
    assert "does not exist" in elliptic("export", model, "--out", tmp_path / "no" / "m.onnx", fails=True)
