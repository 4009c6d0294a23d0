"""One run at a time in a folder, and never the results of two runs side by side."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from elliptic_loss import load
from elliptic_loss.errors import InputError
from elliptic_loss.workflows import fit
from elliptic_loss.workflows.outputs import claimed

QUICK = ("--epochs", 1, "--folds", 2)
COMMANDS = {
    "fit": ("fit", "t.csv", *QUICK),
    "compare": ("compare", "t.csv", "--methods", "erm", "--seeds", 1, *QUICK),
    "audit": ("audit", "t.csv", "--prediction", "guess", "--new", "t.csv"),
}
RESULTS = {
    "fit": {"model.elliptic", "metrics.json", "report.html"},
    "compare": {"compare.json", "report.html"},
    "audit": {"audit.json", "suspects.csv", "new_rows.csv", "report.html"},
}
LABEL_FILES = {"labels.csv", "review.csv"}
OUT = Path("out")


@pytest.fixture(autouse=True)
def _with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(36, 3)), columns=["old", "new", "guess"])
    table.loc[0, "old"] = 50  # a suspect, so that every file of the two audits differs
    table.to_csv("t.csv", index=False)


@pytest.fixture
def run(elliptic):
    return lambda name, target, *more, **options: elliptic(
        *COMMANDS[name], "--target", target, "--out", OUT, *more, **options
    )


def results(name):
    return {(file, (OUT / file).read_bytes()) for file in RESULTS[name] if (OUT / file).exists()}


def full_disk(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    "command", [*((*c, "--target", "new") for c in COMMANDS.values()), ("bench", "moons")]
)
def test_a_folder_in_use_is_refused_by_any_of_its_names(elliptic, tmp_path, command):
    with claimed(OUT):
        for name in (OUT, tmp_path / "out" / ".." / "out"):
            assert "Another run is writing" in elliptic(*command, "--out", name, fails=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_folder_is_held_until_the_last_file_is_in_place(run, monkeypatch, name):
    replace, tried = Path.replace, []

    def replace_and_intrude(source, target):
        replace(source, target)
        with pytest.raises(InputError, match="Another run"), claimed(OUT):
            pass
        tried.append(target)

    monkeypatch.setattr(Path, "replace", replace_and_intrude)
    run(name, "new")
    assert tried[-1] == OUT / "report.html"


def test_a_killed_run_holds_nothing(run):
    program = (
        "import pathlib; from elliptic_loss.workflows.outputs import claimed\n"
        "with claimed(pathlib.Path('out')): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        assert "Another run" in run("fit", "new", "--overwrite", fails=True)
        other.kill()
    (OUT / "unfinished").mkdir()
    (OUT / "unfinished/.0123abcd.elliptic.checkpoint").write_bytes(b"half")
    (OUT / ".0123abcd.staging").mkdir()
    (OUT / ".20240101.notes").write_text("the user's own")
    run("fit", "new", "--resume")
    assert {path.name for path in OUT.iterdir()} == RESULTS["fit"] | LABEL_FILES | {".20240101.notes"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_refused_run_leaves_no_folder(elliptic, tmp_path, name):
    (tmp_path / "mine").mkdir()
    for out in ("mine", "mine/a/b"):
        assert "absent" in elliptic(*COMMANDS[name], "--target", "absent", "--out", out, fails=True)
        assert not any((tmp_path / "mine").iterdir())


@pytest.mark.parametrize("name", COMMANDS)
def test_at_no_moment_are_two_runs_mixed(run, monkeypatch, name):
    run(name, "old")
    old, moments = results(name), []

    def watched(change):
        def changed(*arguments, **options):
            change(*arguments, **options)
            moments.append(results(name))  # what a kill would leave

        return changed

    monkeypatch.setattr(Path, "replace", watched(Path.replace))
    monkeypatch.setattr(Path, "unlink", watched(Path.unlink))
    run(name, "new", "--overwrite")
    new = results(name)
    assert len(new - old) == len(RESULTS[name])
    for found in moments:
        assert found <= old or found <= new
        assert "report.html" not in dict(found) or found in (old, new)
        assert name != "fit" or "model.elliptic" in dict(found)


@pytest.mark.parametrize("step", ["the rival", "fit_report", "write_json", "write_fit_report"])
def test_a_late_failure_keeps_the_model_and_no_old_report(run, monkeypatch, step):
    run("fit", "old")
    with monkeypatch.context() as patch:
        if step == "the rival":
            steps = iter([fit.train, full_disk])
            patch.setattr(fit, "train", lambda *arguments: next(steps)(*arguments))
        else:
            patch.setattr(fit, step, full_disk)
        assert "No space" in run("fit", "new", "--overwrite", fails=True)
    assert dict(results("fit")).keys() == {"model.elliptic"}
    assert not (OUT / "labels.csv").exists()
    assert list(load(OUT / "model.elliptic").feature_names_in_) == ["old", "guess"]
    assert "--resume" in run("fit", "new", fails=True)
    run("fit", "new", "--resume")
    assert json.loads((OUT / "metrics.json").read_text())["target"] == "new"
    assert {path.name for path in OUT.iterdir()} == RESULTS["fit"] | LABEL_FILES


def test_an_old_report_that_cannot_be_removed_does_not_cost_the_model(run, monkeypatch):
    run("fit", "old")
    old, unlink = results("fit"), Path.unlink

    def unlink_unless_open(path, **options):
        if path == OUT / "report.html":
            raise PermissionError("It is open in another program")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unlink_unless_open)
    saved = OUT / "unfinished/model.elliptic"
    assert str(saved) in run("fit", "new", "--overwrite", fails=True)
    assert results("fit") == old
    assert list(load(saved).feature_names_in_) == ["old", "guess"]


def test_an_audit_that_cannot_be_written_leaves_the_earlier_one(run, monkeypatch):
    run("audit", "old")
    old = results("audit")
    monkeypatch.setattr("elliptic_loss.auditing.result.write_table", full_disk)
    assert "No space" in run("audit", "new", "--overwrite", fails=True)
    assert results("audit") == old
    assert len(list(OUT.iterdir())) == len(old)
