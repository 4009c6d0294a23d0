"""The tables, labels and indexes that Python's callers pass."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, cross_val_score

from elliptic_loss import EllipticClassifier, EllipticImageModel, EllipticRegressor, limits, load
from elliptic_loss.data.indexes import is_reordered
from elliptic_loss.errors import InputError

FAST = {"method": "erm", "epochs": 30, "folds": 2, "random_state": 0}
ROWS = np.arange(120)
X = pd.DataFrame({"dose": np.sin(ROWS), "ward": np.array(["north", "south", "east"])[ROWS % 3]})
Y = 3 * X["dose"] + ROWS % 3


@pytest.fixture(scope="module")
def regressor():
    return EllipticRegressor(**FAST).fit(X, Y)


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "split_by"])
def test_a_series_in_another_order_is_refused(name):
    arguments = {"y": Y, name: pd.Series(1.0 + ROWS % 4).sample(frac=1, random_state=0)}
    with pytest.raises(InputError, match=rf"{name}\.loc\[X\.index\].*{name}\.to_numpy"):
        EllipticRegressor(**FAST).fit(X, **arguments)


def test_so_it_is_beside_an_array_in_a_dict_in_score_and_for_images(regressor):
    paths = pd.Series([f"{row}.png" for row in ROWS])
    for call in (
        lambda: EllipticRegressor().fit(X.to_numpy(), Y, sample_weight=Y.abs()[::-1]),
        lambda: EllipticRegressor().fit(dict(X), Y[::-1]),
        lambda: regressor.predict({"dose": X["dose"], "ward": X["ward"][::-1]}),
        lambda: regressor.score(X[::-1], Y),
        lambda: EllipticClassifier().score(X, (Y > 0)[::-1]),
        lambda: EllipticImageModel().fit(paths[::-1], Y),
        lambda: EllipticImageModel().fit(paths, Y, validation=(Y > 0)[::-1]),
    ):
        with pytest.raises(InputError, match="same labels in different orders"):
            call()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", None, "c"]),
        pd.Index([1, "b", 2.5]),
        pd.Index([0, 0, 1]),
        pd.CategoricalIndex(["a", "b", "c"]),
        pd.date_range("2020", periods=3, tz="UTC"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    ],
)
def test_any_kind_of_index_is_compared(index):
    assert is_reordered(index, index[::-1])
    assert not is_reordered(index, index.copy())
    assert not is_reordered(index, pd.RangeIndex(3))


@pytest.mark.parametrize(("own", "other"), [(2 * ROWS, ROWS), (ROWS % 7, ROWS % 7), (ROWS % 7, ROWS)])
def test_other_indexes_are_paired_by_position(regressor, own, other):
    model = EllipticRegressor(**FAST).fit(X.set_axis(own), Y.set_axis(other))
    np.testing.assert_array_equal(model.predict(X), regressor.predict(X))


def test_scikit_learns_splitters():
    folds = KFold(2, shuffle=True, random_state=0)
    assert cross_val_score(EllipticRegressor(**FAST), X[::-1], Y[::-1], cv=folds).min() > 0.8


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        lambda table: pl.from_pandas(table).lazy(),
        lambda table: table.to_dict("records"),
        lambda table: table.to_dict("list"),
        lambda table: table.to_dict(),
        lambda table: table.to_records(index=False),
        lambda table: table.astype({"dose": pd.SparseDtype(float, 0.0)}),
    ],
)
def test_every_form_of_table_gives_the_same_model(regressor, form):
    model = EllipticRegressor(**FAST).fit(form(X), pl.Series(Y))
    assert model.feature_names_in_.tolist() == ["dose", "ward"]
    np.testing.assert_array_equal(model.predict(form(X.iloc[:, ::-1])), regressor.predict(X))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"dose": 1.0, "ward": "north"}, "put it in a list"),
        ({"dose": [1.0, 2.0], "ward": ["north"]}, "'ward' has 1 rows, but 'dose' has 2"),
        ([{"dose": 1.0, "ward": "north"}, None], "row 1 is NoneType"),
    ],
)
def test_a_table_that_is_none_is_refused(regressor, table, message):
    with pytest.raises(InputError, match=message):
        regressor.predict(table)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_a_sparse_matrix_is_its_dense_one(form):
    x = np.eye(6)[ROWS % 6]
    thin, dense = (EllipticRegressor(**FAST).fit(each, ROWS % 6).predict(each) for each in (form(x), x))
    np.testing.assert_array_equal(thin, dense)


def test_a_sparse_table_past_the_limit_is_never_made_dense(regressor, monkeypatch):
    with pytest.raises(InputError, match="1,000,000,000,000 cells"):
        regressor.predict(sparse.coo_array((10**6, 10**6)))
    monkeypatch.setattr(limits, "MAX_CELLS", 300)
    with pytest.raises(InputError, match="360 cells"):
        regressor.predict(pd.get_dummies(X["ward"], sparse=True))


@pytest.mark.parametrize(
    ("labels", "form"),
    [
        ([3.5, 4.5], pd.Categorical),
        ([0.1, 0.125], lambda y: pd.Series(pd.Categorical(y, [9.0, 0.125, 0.1]))),
        ([1.0, 2.5], lambda y: pd.DataFrame({"stars": y}, dtype="category")),
        (["high", "low"], lambda y: pl.Series(y, dtype=pl.Enum(["low", "high"]))),
    ],
)
def test_declared_categories_come_back_in_their_own_type(labels, form, tmp_path):
    y = form(np.array(labels)[1 * (X["dose"] > 0)])
    fitted = EllipticClassifier(**FAST).fit(X, y)
    fitted.save(tmp_path / "model")
    for model in fitted, load(tmp_path / "model"):
        assert model.classes_.tolist() == labels
        assert model.predict(X[:2].assign(dose=[-1, 1])).tolist() == labels
        assert model.score(X, y) > 0.9


def test_intervals_are_labels_but_a_file_cannot_hold_them(tmp_path):
    y = pd.cut(X["dose"], [-1, 0, 1])
    model = EllipticClassifier(**FAST).fit(X, y)
    assert model.classes_.tolist() == [pd.Interval(-1, 0), pd.Interval(0, 1)]
    assert model.score(X, y) == np.mean(model.predict(X) == y.to_numpy()) > 0.9
    with pytest.raises(InputError, match=r"Interval cannot be saved.*astype\(str\)"):
        model.save(tmp_path / "model")


def test_an_image_model_takes_declared_floats_for_classes():
    images = np.random.default_rng(0).random((20, 8, 8))
    assert EllipticImageModel(epochs=1).fit(images, pd.Categorical([0.5, 1.5] * 10)).classes_[1] == 1.5


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (ROWS % 2 + 0.5, 'dtype "category"'),
        (pd.Categorical([1, "a"] * 60), "cannot be sorted"),
        (pd.Categorical([0.5, 1.5, None] * 40), "missing"),
    ],
)
def test_unclear_labels_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        EllipticClassifier(**FAST).fit(X, y)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        (["early", "late"], ["--positive", "early"]),
        ([1, 2], ["--positive", "1"]),
        (["apple", "Zebra"], []),
        (["9.5", "10.5", "8"], ["--task", "classification"]),
    ],
)
def test_a_model_from_the_command_has_sorted_classes(elliptic, tmp_path, labels, flags):
    y = np.array(labels)[pd.qcut(X["dose"], len(labels), labels=False)]
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    quick = ["--method", "erm", "--epochs", 30, "--folds", 2]
    elliptic("fit", tmp_path / "t.csv", "--target", "y", *flags, *quick, "--out", tmp_path)
    model = load(tmp_path / "model.elliptic")
    assert model.classes_.tolist() == sorted(labels)
    assert get_scorer("roc_auc" if len(labels) == 2 else "roc_auc_ovr")(model, X, y) > 0.95
    if "--positive" in flags:
        positive = model.set_params(threshold=0.9).predict(X) == labels[0]
        np.testing.assert_array_equal(positive, model.predict_proba(X)[:, 0] >= 0.9)
