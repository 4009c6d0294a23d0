import numpy as np
import pandas as pd
import pytest

from elliptic_loss.data.keys import key_columns, read_keys
from elliptic_loss.data.targets import read_target, refuse_constant
from elliptic_loss.errors import InputError
from elliptic_loss.features.schema import Hints


def y(cells):
    return pd.Series(cells, name="y")


@pytest.mark.parametrize(
    ("cells", "options", "classes", "values"),
    [
        (["yes", "No", "no ", "Yes.", "yes", "No"], {}, ("No", "yes"), [1, 0, 0, 1, 1, 0]),
        (["10", "9", "2"] * 3, {}, ("2", "9", "10"), [2, 1, 0] * 3),
        ([7.0, 5.0], {}, ("5", "7"), [1, 0]),
        ([True, False], {}, ("False", "True"), [1, 0]),
        (["None", "Mild"], {}, ("Mild", "None"), [1, 0]),
        (["NA", "EU"], {}, ("EU", "NA"), [1, 0]),
        ([3, 1, 2], {"task": "classification"}, ("1", "2", "3"), [2, 0, 1]),
        ([3, 1, 2], {"hints": Hints(categorical=("y",))}, ("1", "2", "3"), [2, 0, 1]),
        (["bad", "good"], {"positive": ["BAD"]}, ("good", "bad"), [1, 0]),
        (list("abc"), {"positive": ["a"]}, ("not a", "a"), [1, 0, 0]),
        ([1, 2, 3, 4], {"positive": ["4", "3"]}, ("other", "3 or 4"), [0, 0, 1, 1]),
        ([0, 1], {"task": "regression"}, (), [0, 1]),
        (["1,5", "2"], {}, (), [1.5, 2]),
        (list(range(11)) * 9, {}, (), list(range(11)) * 9),
    ],
)
def test_targets(cells, options, classes, values):
    target = read_target(y(cells), **options)
    assert (target.reading.classes, target.values.tolist()) == (classes, values)
    assert (target.reading.task, target.values.dtype) == (
        ("classification", "int64") if classes else ("regression", float)
    )
    # The rows of a test file are read as the training rows were, whichever of them it has.
    assert target.reading.read(y(cells)[1:]).values.tolist() == values[1:]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([1.5, None, 2], {}, "missing .* 1 of 3 rows, first in row 1"),
        (["a", "?", "b"], {}, "missing"),
        ([0, 1, -9], {"hints": Hints(missing=(("y", "-9"),))}, "missing"),
        (["a", "A."], {}, "only one class"),
        ([2.5, 2.5], {}, "constant"),
        ([1.5, np.inf], {}, "infinity"),
        (["1.5", "2.5", "high"], {}, "'high' is not a number"),
        (["a", "b"], {"task": "regression"}, "'a' is not a number"),
        (range(1001), {"task": "classification"}, "more than 1,000 classes"),
        ([f"u{n}" for n in range(50)], {}, "nearly every row"),
        (["a", "b"], {"positive": ["c"]}, "'c' is not a label"),
        (["a", "b"], {"positive": ["a", "b"]}, "every label"),
    ],
)
def test_an_unusable_target_is_refused(cells, options, message):
    with pytest.raises(InputError, match=message):
        refuse_constant(read_target(y(cells), **options))


def test_a_label_never_seen_in_training_is_named():
    with pytest.raises(InputError, match="row 1: 'c' is a label never seen"):
        read_target(y(["a", "b"])).reading.read(y(["A", "c"]))


def test_keys_agree_between_files():
    typed = pd.DataFrame({"site": [6.0, np.nan], "sex": ["Male", "F"]})
    text = pd.DataFrame({"Sex": [" male", "f"], "site": ["6", "?"]})
    for frame in (typed, text):
        assert read_keys(key_columns(frame, ["site", "sex"])).tolist() == ["6 / male", "(missing) / f"]


def test_long_keys_stay_apart():
    assert len(set(read_keys(pd.DataFrame({"k": [2**60, 2**60 + 1]})))) == 2


@pytest.mark.parametrize("fit", [[0, 1], [0.0, 1.0], [False, True], ["No", "yes"]], ids=str)
@pytest.mark.parametrize("new", [[1, 0], ["1.0", "0"], [True, False], ["TRUE", "false"]], ids=str)
def test_booleans_and_0_1_are_the_same_labels(fit, new):
    assert read_target(y(fit)).reading.read(y(new)).values.tolist() == [1, 0]
    assert read_target(y(fit), positive=[new[1]]).values.tolist() == [1, 0]


def test_1_is_not_guessed_where_the_positive_class_is_no():
    with pytest.raises(InputError, match="never seen"):
        read_target(y([False, True]), positive=["false"]).reading.read(y([1]))


@pytest.mark.parametrize("task", ["auto", "regression"])
@pytest.mark.parametrize("dtype", ["m8[ns]", "m8[s]", object, "duration[s][pyarrow]", str])
def test_a_missing_duration_is_a_missing_target(dtype, task):
    cells = y(pd.to_timedelta(["25h", "90s", None, "1h"])).astype(dtype)
    with pytest.raises(InputError, match=r"missing .* first in row 2"):
        read_target(cells, task=task)
    assert read_target(cells.drop(2), task=task).values.tolist() == [90000, 90, 3600]


def test_few_durations_or_prices_are_no_classes():
    for cells in pd.to_timedelta(["1h", "2h", "3h"] * 5), ["USD 5", "USD 7", "USD 9"] * 5:
        assert read_target(y(cells)).reading.task == "regression"
