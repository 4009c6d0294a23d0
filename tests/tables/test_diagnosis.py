import numpy as np
import pandas as pd
import pytest

from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.targets import read_target
from elliptic_loss.features.schema import Schema
from elliptic_loss.io.tables.reading import read_table
from elliptic_loss.workflows.diagnosis import diagnose


def notes(frame, y, groups=None, units=None):
    schema, keys = (
        Schema.infer(frame),
        (None if given is None else pd.DataFrame(given) for given in (groups, units)),
    )
    return diagnose(Dataset(frame, read_target(pd.Series(y)), *keys), schema.read(frame), schema)


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=list("abcd"))


def test_strong_but_honest_columns_raise_no_alarm(frame):
    signal = frame.pop("d") / 4 + frame.a
    assert notes(frame, signal) == notes(frame, signal > 0) == notes(frame, signal > 2.3) == []


def test_a_column_that_gives_the_target_away_is_named(frame):
    label = frame.pop("d") > 0
    for name, found in (
        ("a", notes(frame, np.exp(frame.a))),
        ("b", notes(frame, frame.b > 1)),
        ("word", notes(frame.assign(word=label.map({True: "won", False: "lost"})), label)),
        ("paid", notes(frame.assign(paid=frame.c.where(label)), label)),
    ):
        assert len(found) == 1
        assert f"from {name!r}." in found[0]


def test_a_column_that_stands_still_in_one_group_is_named(frame):
    groups, y = np.repeat(list("wxyz"), 100), frame.pop("d")
    frame.loc[groups == "x", "a"] = 0
    frame.loc[groups == "z", "b"] = np.nan
    same, missing = notes(frame.assign(trait=np.repeat([1, 2, 3, 4], 100)), y, groups)
    assert "group 'x' every value of 'a' is the same" in same
    assert "group 'z' every value of 'b' is missing" in missing


def test_a_repeated_id_points_to_split_by(frame):
    y = frame.pop("d")
    frame["patient_id"] = np.arange(400) // 4
    assert "--split-by 'patient_id'" in notes(frame, y)[0]
    assert notes(frame, y, units=frame["patient_id"]) == []


@pytest.mark.parametrize(
    ("file", "target", "group", "shape", "unused", "note"),
    [
        ("adult/adult.test", "column_15", "column_9", (16281, 15), [], None),
        ("airfoil/airfoil_self_noise.dat", "column_6", None, (1503, 6), [], None),
        ("bike/hour.csv", "cnt", None, (17379, 17), ["instant"], "'casual', 'registered'."),
        ("crime/communities.data", "column_128", None, (1994, 128), ["column_4"], None),
        ("no2/NO2.csv", "column_1", None, (500, 8), [], None),
        ("skillcraft/SkillCraft1_Dataset.csv", "APM", "LeagueIndex", (3395, 20), ["GameID"], "'8'"),
        ("wine/winequality-white.csv", "quality", None, (4898, 12), [], None),
    ],
)
def test_public_tables(shared_data, file, target, group, shape, unused, note):
    table = read_table(shared_data / file)
    assert table.shape == shape
    y = table.pop(target)
    assert list(table.columns.drop([column.name for column in Schema.infer(table).used])) == unused
    found = notes(table, y, table[group] if group else None)
    assert [note in sentence for sentence in found] == ([True] if note else [])
