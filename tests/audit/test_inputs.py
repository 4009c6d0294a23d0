import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from elliptic_loss import audit
from elliptic_loss.errors import InputError, shell_terms
from elliptic_loss.workflows.audit import run_audit

P = np.linspace(0.01, 0.99, 40)
SAID = np.where(P > 0.5, "dog", "cat")
PETS = np.where(np.arange(40) % 10 == 0, SAID[::-1], SAID)  # the model is wrong on one row in ten
THREE = np.array(["ant", "cat", "dog"])[np.arange(40) % 3]


def run(y, columns, **options):
    table = pd.DataFrame({"x": np.sin(np.arange(40)), "y": y} | columns)
    return audit(table, target="y", **{"predictions": list(columns)} | options)


@pytest.mark.parametrize(
    ("y", "columns", "options"),
    [
        (PETS, {"said": np.char.upper(SAID)}, {}),
        (PETS, {"p": P}, {"positive": "dog"}),
        (PETS, {"p": 1 - P}, {"positive": "cat"}),
        (PETS, {"proba_cat": 1 - P}, {}),
        (PETS, {"proba_forest": P}, {"positive": "dog"}),
        (PETS, {"proba_dog": P, "proba_cat": 1 - P}, {}),
        (PETS, {"dog": P, "cat": 1 - P, "said": SAID}, {}),
        (PETS, {"proba_dog": 0.9 * P, "proba_cat": 0.9 - 0.9 * P, "proba_emu": 0.1}, {}),
        (PETS, {"said": np.where(SAID == PETS, SAID, "emu")}, {}),
        (PETS, {"proba_dog": P, "proba_not dog": 1 - P}, {"positive": "dog"}),
        (PETS == "dog", {"p": P}, {}),
        (1 * (PETS == "dog"), {"said": 1.0 * (P > 0.5)}, {}),
        (1 * (PETS == "dog"), {"p": np.where(P > 0.3, np.round(P), P)}, {}),
    ],
)
def test_every_form_of_prediction_gives_the_same_error(y, columns, options):
    assert run(y, columns, **options).scores.average == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("y", "columns", "options", "cause"),
    [
        (PETS, {"p": P}, {}, "Say which with --positive"),
        (PETS, {"proba_0": 1 - P, "proba_1": P}, {"positive": "dog"}, "named for 'dog'"),
        (THREE, {"proba_cat": P}, {"positive": "dog"}, "merges 'ant', 'cat'"),
        (1 + np.arange(40) % 4, {"said": np.arange(40) % 4}, {}, "count the classes from 0"),
        (PETS, {"logit": 10 * P - 5}, {}, "neither labels"),
        (PETS, {"said": ["hund", "katze"] * 20}, {}, "neither labels"),
        (np.arange(40) % 5, {"guess": 4 * P}, {}, "--task regression"),
        (np.arange(40) % 20, {"guess": np.arange(40) % 19}, {}, "labels or quantities"),
        (PETS, {"a": P, "b": 1 - P}, {}, "which class the column 'a'"),
        (THREE, {"proba_cat": P, "proba_dog": 1 - P}, {}, "given for 'ant'"),
        (PETS, {"proba_cat": P, "proba_dog": P}, {}, "add up to 0.02, not 1"),
        (PETS, {"proba_dog": 100 * P}, {}, "from 0 to 1"),
        (P, {"a": P, "b": P}, {}, "one prediction column"),
        (P, {"guess": [*P[:-1], np.nan]}, {}, "row 39: the prediction is missing"),
        (PETS, {"said": [*SAID[:-1], None]}, {}, "row 39: the prediction is missing"),
        (P, {"guess": P}, {"predictions": "gues"}, "Did you mean 'guess'"),
        (P, {}, {"predictions": "y"}, "both the target and"),
        (P, {}, {}, "--prediction"),
        (P, {}, {"model": lambda table: np.zeros(3)}, r"shape \(3,\)"),
        (P, {"guess": P}, {"groups": "x"}, "coarser --group"),
        (P, {"guess": P}, {"new": pd.DataFrame({"z": [1]})}, "In the new rows.*'x'"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_cause(y, columns, options, cause):
    with shell_terms(), pytest.raises(InputError, match=cause):
        run(y, columns, **options)
    with pytest.raises(InputError) as in_python:
        run(y, columns, **options)
    assert "--" not in str(in_python.value)


def test_the_outputs_of_predict_are_no_features_but_a_lone_distance_is():
    written = {"prediction": SAID, "proba_cat": 1 - P, "proba_dog": P, "expected_loss": P, "distance": P}
    found = run(PETS, written, predictions="prediction")
    assert found.report.features.shape[1] == 1
    assert found.scores.auroc > 0.8
    assert (
        dict(run(P, {"guess": P, "distance": P}, predictions="guess").report.columns)["distance"] == "number"
    )


def test_a_table_of_another_library_and_the_settings_that_errors_name():
    table = pa.table({"dose": ["unknown", *map(str, P[1:])], "y": PETS, "said": SAID})
    with pytest.raises(InputError, match="missing="):
        audit(table, target="y", predictions="said")
    found = audit(table, target="y", predictions="said", missing={"dose": "unknown"}, new=table)
    assert (found.scores.average, len(found.new_rows)) == (pytest.approx(0.1), 40)


def test_a_perfect_model_and_no_features(tmp_path):
    audit(pd.DataFrame({"y": P, "guess": P}), target="y", predictions="guess").save(tmp_path)
    saved = json.loads((tmp_path / "audit.json").read_text(encoding="utf-8"))
    assert (saved["scores"]["average"], saved["suspects"], saved["regions"]) == (0, 0, [])


def test_files_in_and_files_out(patients, tmp_path):
    patients.loc[patients["fever"].idxmin(), "state"] = "sick"
    patients["state"] = patients["state"].replace("sick", "=1+1")
    patients.to_csv(tmp_path / "held.csv", sep=";", decimal=",", index=False)
    patients[["weight", "fever"]].head(50).to_csv(tmp_path / "new.csv", index=False)
    out = tmp_path / "out"
    options = {"target": "State", "predictions": ["risk"], "positive": ["=1+1"], "out": out}
    found = run_audit(tmp_path / "held.csv", new=tmp_path / "new.csv", **options)

    direct = audit(patients, target="state", predictions="risk", positive="=1+1")
    assert found.scores.average == direct.scores.average
    worst = pd.read_csv(out / "suspects.csv").iloc[0]
    assert (worst["row"], worst["line"]) == (patients["fever"].idxmin() + 1, patients["fever"].idxmin() + 2)
    assert worst["target"] == "'=1+1"
    assert pd.read_csv(out / "new_rows.csv")["row"].tolist() == list(range(1, 51))
    assert json.loads((out / "audit.json").read_text(encoding="utf-8"))["new"]["rows"] == 50
    assert "The new rows" in (out / "report.html").read_text(encoding="utf-8")

    run_audit(tmp_path / "held.csv", overwrite=True, **options)
    assert sorted(path.name for path in out.iterdir()) == ["audit.json", "report.html", "suspects.csv"]


def test_an_audit_of_columns_loads_neither_torch_nor_matplotlib():
    script = (
        "import sys, pandas as pd; from elliptic_loss import audit; y = [i / 7 for i in range(30)];"
        "audit(pd.DataFrame({'x': y, 'y': y, 'p': y[::-1]}), target='y', predictions='p').summary();"
        "print({'torch', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
