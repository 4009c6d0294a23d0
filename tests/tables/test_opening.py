"""The roles that the command's flags give to columns."""

import numpy as np
import pandas as pd
import pytest

from elliptic_loss.errors import InputError, shell_terms
from elliptic_loss.features.base import Workspace
from elliptic_loss.settings import Settings
from elliptic_loss.workflows.opening import open_experiment
from elliptic_loss.workflows.sources import DataFiles


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 5)).round(2), columns=["a", "b", "c", "b,c", "y"])
    return frame.assign(sex=rng.choice(["f", "m"], 200), grade=rng.integers(3, size=200))


@pytest.fixture
def opened(tmp_path):
    def run(table, test=None, encoding="utf-8", **settings):
        table.to_csv(data := tmp_path / "t.csv", index=False, encoding=encoding)
        if test is not None:
            test.to_csv(test := tmp_path / "test.csv", index=False)
        with shell_terms():
            return open_experiment(DataFiles(data, test, target="y"), Workspace(Settings(**settings)))

    return run


@pytest.mark.parametrize(
    ("flags", "dropped"),
    [(["a,b"], ["a", "b"]), (["A, c,"], ["a", "c"]), (["b,c"], ["b,c"]), (["a,b,c", "c"], ["a", "c", "b,c"])],
)
def test_a_list_names_several_columns_unless_one_is_called_that(opened, table, flags, dropped):
    assert [name for name, kind in opened(table, drop=flags).columns if kind == "dropped"] == dropped


def test_the_other_flags_take_lists_too(opened, table):
    table.loc[0, ["a", "b"]] = -9
    experiment = opened(table, groups=["sex,grade"], numeric=["a,b"], missing={"a,b": ["-9"]})
    assert len(set(experiment.train.groups)) == 6
    assert experiment.data.typed[["a", "b"]].iloc[0].isna().all()
    with pytest.raises(InputError, match="no column 'q'"):
        opened(table, split_by=["a,q"])


def test_a_group_that_is_given_a_kind_stays_a_feature(opened, table):
    experiment = opened(table, groups=["sex", "grade"], categorical=["Sex"], numeric=["grade"])
    assert experiment.columns[-2:] == [("sex", "category and group"), ("grade", "number and group")]
    assert {"sex", "grade"} <= set(experiment.data.typed)
    assert "sex" not in opened(table, groups=["sex"]).data.typed
    assert "sex" not in opened(table, split_by=["sex"], categorical=["sex"]).data.typed


def test_a_test_file_has_the_training_files_groups(opened, table):
    table["site"] = np.where(table["a"] > 0, "A", "a")
    experiment = opened(table, table[table["site"] == "A"], groups=["site"])
    assert (set(experiment.train.groups), set(experiment.test.groups)) == ({"a", "A"}, {"A"})


def test_small_counts_that_become_classes_are_noted(opened, table):
    def is_noted(y, **settings):
        return any("--task regression" in note for note in opened(table.assign(y=y), **settings).notes)

    counts = np.arange(200) % 5
    assert is_noted(counts)
    assert not any([is_noted(counts, task="classification"), is_noted(counts % 2), is_noted(counts / 2)])


def test_notes_on_reading_the_file_are_private(opened, table):
    table.loc[0, "sex"] = "Müller"
    experiment = opened(table, encoding="cp1252")
    assert experiment.private_notes
    assert "ller" not in " ".join(experiment.notes)
