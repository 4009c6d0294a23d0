import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from toy import QUICK, people, shortcut, split, worst_error

from elliptic_loss import EllipticClassifier, EllipticRegressor, load
from elliptic_loss.data.sampling import shuffle_half
from elliptic_loss.errors import InputError, TrainingWarning

TRAIN, NEW = people(), people(200, seed=1)


@pytest.fixture(scope="module")
def classifier():
    return EllipticClassifier(random_state=0, epochs=25).fit(*split(TRAIN, "label"))


@parametrize_with_checks(
    [model(epochs=15, folds=2, random_state=0) for model in (EllipticClassifier, EllipticRegressor)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{form}_data": (
            "Weights set how often a row is drawn. Repeating rows instead changes the folds and the draws."
        )
        for form in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_learns_from_a_raw_table(classifier):
    assert classifier.score(*split(NEW, "label")) > 0.9
    assert classifier.columns_ == {
        "customer_id": "id",
        "score": "number",
        "age": "number",
        "town": "category",
        "joined": "date",
        "always": "constant",
        "sex": "category",
    }


def test_new_categories_gaps_and_column_order_at_predict(classifier):
    x = split(NEW, "label")[0]
    np.testing.assert_array_equal(classifier.predict_proba(x.iloc[:, ::-1]), classifier.predict_proba(x))
    odd = x.assign(town="Atlantis", age=np.nan, joined=pd.NaT, score=x["score"].abs() + 1)
    assert set(classifier.predict(odd)) == {"yes"}
    with pytest.raises(InputError, match="'town'"):
        classifier.predict(x.drop(columns="town"))


def test_a_rows_answers_do_not_depend_on_its_batch(classifier):
    for answer in (classifier.predict_proba, classifier.expected_loss, classifier.distance):
        alone = np.concatenate([answer(NEW[row : row + 1]) for row in range(5)])
        np.testing.assert_allclose(alone, answer(NEW)[:5], rtol=1e-6)


def test_far_rows_are_far(classifier):
    assert np.median(classifier.distance(NEW)) == pytest.approx(1, abs=0.25)
    assert classifier.distance(NEW.assign(score=50.0, age=900.0)).min() > 2


@pytest.mark.parametrize("labels", [(5, 7), ("1", "2"), (False, True)])
def test_predictions_come_back_in_the_users_labels(labels):
    y = np.array(labels)[(TRAIN["score"] > 0).astype(int)]
    model = EllipticClassifier(class_weight={labels[0]: 1.0, labels[1]: 1.1}, **QUICK).fit(
        TRAIN[["score"]], y
    )
    assert model.predict(pd.DataFrame({"score": [-2.0, 2.0]})).tolist() == list(labels)


def test_labels_groups_and_units_are_read_as_the_command_reads_them(elliptic, tmp_path):
    rng = np.random.default_rng(0)
    table = TRAIN[["score"]].assign(
        sex=rng.choice(["F", "f ", "m"], 300), ward=rng.choice([*"abcdefABC"], 300)
    )
    table["label"] = np.where(table["score"] > 0, rng.choice(["yes", "yes", "Yes "], 300), "no")
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = ["--group", "sex", "--split-by", "ward", "--method", "erm", "--epochs", 8, "--folds", 3]
    elliptic("fit", tmp_path / "t.csv", "--target", "label", *flags, "--out", tmp_path)
    model = EllipticClassifier(method="erm", **QUICK)
    model.fit(table[["score"]], table["label"], groups=table["sex"], split_by=table["ward"])
    assert model.classes_.tolist() == ["no", "yes"]
    np.testing.assert_array_equal(
        model.predict_proba(NEW), load(tmp_path / "model.elliptic").predict_proba(NEW)
    )


def test_classes_are_sorted_as_scikit_learn_sorts_them():
    y = np.array(["b", "Z", "10", "9"])[np.digitize(TRAIN["score"], [-0.7, 0, 0.7])]
    model = EllipticClassifier(method="erm", **QUICK | {"epochs": 30}).fit(TRAIN[["score"]], y)
    assert model.classes_.tolist() == ["10", "9", "Z", "b"]
    assert model.predict(pd.DataFrame({"score": [-2, -0.35, 0.35, 2]})).tolist() == ["b", "Z", "10", "9"]


def test_several_outputs_each_in_their_own_units():
    def targets(table):
        return np.c_[table["score"] * 1e6 + 1e9, table["score"] * -1e-3]

    model = EllipticRegressor(**QUICK | {"epochs": 40}).fit(TRAIN[["score"]], targets(TRAIN))
    assert model.score(NEW, targets(NEW)) > 0.95
    assert model.expected_loss(NEW).shape == (len(NEW),)


def test_pipeline_clone_and_pickle():
    x, y = TRAIN[["score", "age"]], TRAIN["value"]
    pipeline = make_pipeline(StandardScaler(), EllipticRegressor(**QUICK)).fit(x, y)
    for twin in (clone(pipeline).fit(x, y), pickle.loads(pickle.dumps(pipeline))):
        np.testing.assert_array_equal(twin.predict(x), pipeline.predict(x))
    reseeded = clone(pipeline).set_params(ellipticregressor__random_state=1).fit(x, y)
    assert not np.allclose(reseeded.predict(x), pipeline.predict(x))


def test_a_bridge_is_chosen_for_noisy_labels_and_none_for_a_clean_function():
    x, y = load_digits(return_X_y=True)
    noisy = EllipticClassifier(folds=3, random_state=0).fit(
        x[:900], shuffle_half(y[:900], np.random.default_rng(0))
    )
    assert noisy.sigma_ >= 1
    assert noisy.score(x[900:], y[900:]) > 0.8
    x = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    clean = EllipticRegressor(folds=3, random_state=0).fit(x, np.sin(6 * x[:, 0]) * x[:, 1])
    assert clean.sigma_ is None
    assert clean.selection_["weight"].tolist() == [1]


def test_zero_drift_is_plain_elliptic():
    x, y = split(TRAIN, "label")
    plain, zero, tilted, girsanov = (
        EllipticClassifier(sigma=0.5, **QUICK, **more).fit(x, y).predict_proba(x)
        for more in (
            {},
            {"method": "elliptic-iw", "drift": 0.0},
            {"drift": 2.0},
            {"drift": 2.0, "weighting": "girsanov"},
        )
    )
    assert np.array_equal(plain, zero)
    assert not np.allclose(plain, tilted)
    assert 0 < np.abs(girsanov - tilted).mean() < 0.2


@pytest.mark.parametrize("options", [{"sigma": 2.0}, {"objective": "worst"}, {"class_weight": "balanced"}])
def test_probabilities_match_the_real_class_rates(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    truth = 1 / (1 + np.exp(3 - 2 * x[:, 0]))
    y = rng.random(3000) < truth
    model = EllipticClassifier(**QUICK | {"epochs": 24}, **options).fit(x, y)
    assert np.abs(model.predict_proba(x)[:, 1] - truth).mean() < 0.03
    assert (model.predict(x)[y].mean() > 0.7) == ("sigma" not in options)


def test_the_worst_objective_gives_up_a_shortcut():
    (x, y, group), new = shortcut(2000, 0.95, seed=0), shortcut(2000, 0.5, seed=1)
    average, worst = (
        worst_error(
            EllipticClassifier(objective=aim, **QUICK).fit(x, y, groups=group).predict(new[0]), *new[1:]
        )
        for aim in ("average", "worst")
    )
    assert worst < 0.2 < 0.35 < average


def test_the_spelling_of_groups_does_not_matter():
    x, y, group = shortcut(300, 0.9, seed=0)
    first, second = (
        EllipticClassifier(**QUICK).fit(x, y, groups=g).predict_proba(x)
        for g in (group, np.array(["a", "b"])[group])
    )
    np.testing.assert_array_equal(first, second)


def test_groups_named_in_the_constructor_survive_a_grid_search():
    (x, y, group), new = shortcut(1500, 0.95, seed=0), shortcut(2000, 0.5, seed=1)
    model = EllipticClassifier(groups="site", objective="worst", **QUICK)
    search = GridSearchCV(model, {"sigma": [0.1, 0.5]}, cv=2, error_score="raise").fit(
        x.assign(site=group), y
    )
    assert search.best_estimator_.columns_["site"] == "dropped"
    assert worst_error(search.predict(new[0]), *new[1:]) < 0.2


def test_rows_of_no_weight_teach_nothing():
    x, y = TRAIN[["score"]], TRAIN["score"].to_numpy(copy=True)
    y[::2] = 1e4
    model = EllipticRegressor(**QUICK | {"epochs": 40}).fit(x, y, sample_weight=np.arange(len(y)) % 2)
    assert model.score(NEW, NEW["score"]) > 0.95
    assert model.expected_loss(NEW).mean() < 0.1


def test_a_threshold_moves_the_decision_only(classifier):
    strict = pickle.loads(pickle.dumps(classifier)).set_params(threshold=0.99)
    proba = strict.predict_proba(NEW)
    np.testing.assert_array_equal(proba, classifier.predict_proba(NEW))
    np.testing.assert_array_equal(strict.predict(NEW) == "yes", proba[:, 1] >= 0.99)
    assert (strict.predict(NEW) != classifier.predict(NEW)).any()


def test_a_class_of_one_row_and_a_constant_target():
    x, y = split(TRAIN, "label")
    model = EllipticClassifier(objective="worst", **QUICK).fit(x, y.mask(y.index == 0, "lonely"))
    assert model.predict_proba(NEW).shape == (len(NEW), 3)
    assert model.score(*split(NEW, "label")) > 0.75
    np.testing.assert_array_equal(EllipticRegressor(**QUICK).fit(x, np.full(len(x), 7.0)).predict(NEW), 7.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": -1}, "sigma must be"),
        ({"method": "elliptical"}, "method must be one of"),
        ({"objective": "best"}, "objective must be"),
        ({"folds": 1}, "folds must be"),
        ({"groups": "nowhere"}, "no column 'nowhere'"),
        ({"pairing": "group"}, "needs groups"),
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"class_weight": {"maybe": 2}}, "'maybe'"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        EllipticClassifier(**options).fit(*split(TRAIN, "label"))


def test_infinities_are_named():
    x, y = split(TRAIN, "value")
    with pytest.raises(InputError, match="score"):
        EllipticRegressor().fit(x.assign(score=x["score"].mask(x.index == 3, np.inf)), y)


def test_counts_as_weights_give_the_counted_rates():
    rates = np.array([0.1, 0.9, 0.2, 0.8, 0.3, 0.7])
    x, y = pd.DataFrame({"kind": list("abcdef") * 2}), np.repeat([0, 1], 6)
    model = EllipticClassifier(method="erm", **QUICK).fit(
        x, y, sample_weight=(200 * np.r_[1 - rates, rates]).round()
    )
    np.testing.assert_allclose(model.predict_proba(x[:6])[:, 1], rates, atol=0.07)


def test_one_outlying_target_does_not_ruin_the_fit():
    x, y = split(TRAIN, "value")
    with pytest.warns(TrainingWarning, match="row 8"):
        model = EllipticRegressor(random_state=0, epochs=25).fit(x, y.mask(y.index == 7, 99_999))
    assert model.score(*split(NEW, "value")) > 0.6


def test_other_libraries_tables_are_read_by_name(classifier):
    np.testing.assert_array_equal(
        classifier.predict(pa.Table.from_pandas(NEW.iloc[:, ::-1])), classifier.predict(NEW)
    )


@pytest.mark.parametrize(("dtype", "kind"), [("boolean", "b"), ("Int64", "i"), ("category", "b")])
def test_nullable_labels_and_nested_column_names(dtype, kind):
    x = TRAIN[["score", "age"]].set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), axis=1)
    y = (TRAIN["score"] > 0).astype(dtype)
    predicted = EllipticClassifier(method="erm", **QUICK).fit(x, y).predict(x)
    assert predicted.dtype.kind == kind
    assert (predicted == y).mean() > 0.9
