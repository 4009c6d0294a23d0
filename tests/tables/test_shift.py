import msgspec
import numpy as np
import pandas as pd
import pytest

from elliptic_loss.features.profile import Profile
from elliptic_loss.features.schema import Schema

TRAIN = pd.DataFrame(
    {
        "pay": np.linspace(1234.56, 98765.43, 100),
        "city": ["Oslo", "Rome"] * 50,
        "job": ["cook"] * 99 + ["astronaut"],
        "day": pd.date_range("2024-01-03", periods=100),
    }
)
SCHEMA = Schema.infer(TRAIN)
STORED = msgspec.json.encode(Profile.of(SCHEMA.read(TRAIN))).decode()


def shift(frame):
    return msgspec.json.decode(STORED, type=Profile).shift(SCHEMA.read(frame))


def test_the_training_rows_have_not_shifted():
    assert shift(TRAIN).startswith("No shift")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pay": np.nan}, "more missing values in 'pay' (100% of rows)"),
        ({"pay": 2e5}, "outside the training range in 'pay'"),
        ({"day": "2025-01-01"}, "outside the training range in 'day'"),
        ({"city": ["Oslo", "Bern"] * 50}, "new categories in 'city' (50% of rows: 'bern')"),
        ({"job": "pilot"}, "new or rare categories in 'job'"),
    ],
)
def test_a_shift_is_named(change, words):
    assert words in shift(TRAIN.assign(**change))


def test_the_profile_holds_no_single_row():
    assert not any(secret in STORED for secret in ("astronaut", "1234", "9876"))


def test_a_damaged_profile_is_refused():
    content = msgspec.json.decode(STORED)
    content["columns"][0]["missing"] = 7.0
    with pytest.raises(msgspec.ValidationError, match="missing"):
        msgspec.convert(content, Profile)


@pytest.mark.parametrize(
    ("new", "detail"),
    [
        (["Bern"], "1% of rows"),
        (["Bern", "Bern", "Cork"], "3% of rows"),
        (["Bern"] * 3, "3% of rows: 'bern'"),
        (["Cork"] + ["Bern"] * 3, "4% of rows: 'bern' and others"),
    ],
)
def test_a_value_of_fewer_than_three_rows_is_not_named(new, detail):
    note = shift(TRAIN.assign(city=new + ["Oslo"] * (100 - len(new))))
    assert note == f"Shifted from the training data: new categories in 'city' ({detail})."
