"""Files that earlier releases wrote, with the answers that they gave. None is ever written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from toy import people, split

from elliptic_loss import load
from elliptic_loss.features.scaling import Scaling
from elliptic_loss.networks import bodies
from elliptic_loss.training import loop

FOLDER = Path(__file__).parent
FORMAT_1 = FOLDER / "format_1"


def listed(name):
    stored = {
        folder.name: json.loads((folder / name).read_text()) for folder in sorted(FOLDER.glob("format_*"))
    }
    return {f"{folder}/{key}": value for folder, entries in stored.items() for key, value in entries.items()}


ANSWERS, RUNS = listed("answers.json"), listed("runs.json")


@pytest.fixture
def steps(tmp_path, monkeypatch):
    """Set the stage as it was when the runs were stopped, and note each step that is then taken."""
    timm, taken, advance = pytest.importorskip("timm"), [], loop.Trainer.advance
    create_model = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **more: create_model(name, **more))
    monkeypatch.setattr(bodies, "_WIDTHS", (4, 4, 4, 4))
    monkeypatch.setattr(loop, "mixed_precision", lambda device: torch.autocast("cpu", enabled=False))
    monkeypatch.setattr(loop.Trainer, "advance", lambda self: (taken.append(self.step), advance(self)))
    for name in ("orders.csv", "spots.npz", "training.csv"):
        shutil.copy(FORMAT_1 / name, tmp_path)
    # No default of today's may matter to a run that has begun.
    monkeypatch.setattr(Scaling, "fit", lambda values: Scaling(0.0, 7.0))
    monkeypatch.setattr("elliptic_loss.features.category._MOST_INDICATORS", 2)
    monkeypatch.setattr("elliptic_loss.features.number._identifies_rows", lambda name, values: False)
    monkeypatch.chdir(tmp_path)
    return taken


def command_of(name):
    shutil.copytree(FOLDER / name, "out")
    resume = [] if name.endswith("comparison") else ["--resume"]
    return [*RUNS[name]["command"].split(), "--device", "cpu", "--out", "out", *resume]


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_gives_its_answers_and_can_be_saved_again(name, tmp_path, monkeypatch):
    if name.endswith(("frozen", "photos")):
        pytest.importorskip("timm")
    if name.endswith("prose"):
        pytest.importorskip("sentence_transformers")
    # The rows name their images from their own folder.
    monkeypatch.chdir((FOLDER / name).parent)
    if name.endswith(("images", "frozen")):
        rows = np.load(FORMAT_1 / "images.npy")
    elif (FOLDER / f"{name}.csv").exists():
        rows = pd.read_csv(FOLDER / f"{name}.csv")
    elif name.endswith("later"):
        rows = pd.read_csv(FOLDER / "format_2" / "days.csv")
    elif name.endswith(("positive", "values")):
        rows = pd.read_csv(FORMAT_1 / "orders.csv", dtype=str)[:12]
    else:
        rows = pd.read_csv(FORMAT_1 / "rows.csv", keep_default_na=False)
    load(FOLDER / f"{name}.elliptic").save(tmp_path / "again")
    for model in load(FOLDER / f"{name}.elliptic"), load(tmp_path / "again"):
        for method, expected in ANSWERS[name].items():
            found = getattr(model, method)(rows)
            if method == "predict_proba" and name.endswith("positive"):
                found = pd.DataFrame(found, columns=model.classes_)[["not early", "early"]]  # as stored
                assert model.classes_.tolist() == ["early", "not early"]
            found = np.ravel(found).tolist()
            assert found == (expected if isinstance(expected[0], str) else pytest.approx(expected, rel=1e-3))


@pytest.mark.parametrize("name", [name for name in RUNS if "losses" in RUNS[name]])
def test_an_interrupted_fit_ends_as_its_own_release_would_have_ended_it(elliptic, steps, name):
    elliptic(*command_of(name))
    assert steps[0] == RUNS[name]["step"]
    assert load("out/model.elliptic").selection_["loss"].tolist() == pytest.approx(
        RUNS[name]["losses"], rel=0.01
    )


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("values", "--folds 2", "--folds 3"), ("values", "--epochs 30", ""), ("fine-tuned", "--epochs 10", "")],
)
def test_format_1_does_not_resume_with_other_folds_or_epochs(elliptic, steps, name, old, new):
    command = " ".join(command_of(f"format_1/{name}")).replace(old, new).split()
    assert f"{old.split()[0]} changed" in elliptic(*command, fails=True)


def test_the_first_checkpoint_resumes(elliptic, steps):
    Path("unfinished").mkdir()
    shutil.copy(FORMAT_1 / "elliptic.checkpoint", "unfinished")
    elliptic(
        "fit", "training.csv", "--target", "label", "--folds", 2, "--epochs", 80, "--out", ".", "--resume"
    )
    assert steps[0] == 100
    assert load("model.elliptic").score(*split(people(50, seed=1), "label")) > 0.85


@pytest.mark.parametrize("name", [name for name in RUNS if name.endswith("worst")])
def test_an_interrupted_fit_refuses_other_settings_or_data(elliptic, steps, name):
    command = command_of(name)
    for flag, value in ("--seed", 1), ("--epochs", 31), ("--sigma", 0.5), ("--objective", "average"):
        assert f"{flag} changed" in elliptic(*command, flag, value, fails=True)
    assert " changed" in elliptic(*command, "--positive", "late", fails=True)
    table = pd.read_csv("orders.csv", dtype=str)
    for changed in table.assign(score=table["score"].mask(table.index == 9, "0.123")), table[:-1]:
        changed.to_csv("orders.csv", index=False)
        assert "the data changed" in elliptic(*command, fails=True)
    assert steps == []


@pytest.mark.parametrize("name", [name for name in RUNS if "errors" in RUNS[name]])
def test_an_interrupted_comparison_keeps_its_finished_runs(elliptic, steps, name):
    command = command_of(name)
    for flag, value in (
        ("--drop", "fee"),
        ("--positive", "late"),
        ("--epochs", 9),
    ):
        assert f": {flag} changed" in elliptic(*command, flag, value, fails=True)
    elliptic(*command)
    assert steps == list(range(RUNS[name]["step"], steps[-1] + 1))
    rows = json.loads(Path("out/compare.json").read_text())["methods"]
    assert {row["method"]: row["average"]["estimate"] for row in rows} == pytest.approx(
        RUNS[name]["errors"], abs=0.02
    )
