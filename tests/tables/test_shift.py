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
