import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from toy import QUICK, confused, spots

from elliptic_loss import EllipticClassifier, EllipticImageModel, EllipticRegressor
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.data.targets import read_target
from elliptic_loss.errors import InputError
from elliptic_loss.features.base import Workspace
from elliptic_loss.model.fitting import train
from elliptic_loss.model.relabelling import Relabelling
from elliptic_loss.model.supervision import Supervision
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.settings import Settings

X, TRUE, GIVEN = confused(900)
NEW, WANTED, _ = confused(1000, seed=1)
SETTINGS = QUICK | {"epochs": 15}


def only(rows, truth):
    return pd.Series(truth).where(np.isin(np.arange(len(truth)), rows))


@pytest.fixture(scope="module")
def first():
    return EllipticClassifier(**SETTINGS).fit(X, GIVEN)


def test_sixty_checked_rows_undo_what_a_crowd_gets_wrong(first):
    asked = first.rows_to_check(60)
    model = EllipticClassifier(**SETTINGS).fit(X, GIVEN, checked=only(asked, TRUE).str.upper())
    assert first.score(NEW, WANTED) < 0.75
    assert model.score(NEW, WANTED) > 0.95
    # The given labels would disagree with this model in a quarter of the rows.
    assert model.expected_loss(NEW).mean() < 0.12
    assert model.predict_set(NEW)[np.arange(1000), model.classes_.searchsorted(WANTED)].mean() > 0.9
    assert model.fitted_model_.conformal.rows == pytest.approx(60)
    issues = model.label_issues_
    assert issues["chance_wrong"].mean() == pytest.approx((GIVEN != TRUE).mean(), abs=0.05)
    np.testing.assert_array_equal(issues["chance_wrong"][asked], (GIVEN != TRUE)[asked])
    np.testing.assert_array_equal(issues["given"], GIVEN)
    assert not set(asked) & set(model.rows_to_check(900))


def test_the_rows_to_check_stand_for_all_rows_better_than_random_ones(first):
    def gap(rows):
        cells = pd.Series(np.char.add(TRUE, GIVEN))
        return cells.value_counts(True).sub(cells[rows].value_counts(True), fill_value=0).abs().sum()

    at_random = [gap(np.random.default_rng(seed).permutation(900)[:60]) for seed in range(20)]
    assert gap(first.rows_to_check(60)) < np.mean(at_random) / 2
    assert gap(first.label_issues_.nlargest(60, "chance_wrong").index) > max(at_random)


@pytest.mark.parametrize("checked", [only(range(100), GIVEN), [None] * 900])
def test_checks_that_find_nothing_change_nothing(first, checked):
    model = EllipticClassifier(**SETTINGS).fit(X, GIVEN, checked=checked)
    np.testing.assert_array_equal(model.predict_proba(NEW), first.predict_proba(NEW))


def test_checking_only_the_likeliest_errors_does_no_harm():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2))
    true = (x.sum(1) > 0).astype(int)
    given = (true ^ (rng.random(2000) < 0.1))[:1000]
    model = EllipticClassifier(**SETTINGS).fit(x[:1000], given)
    before, top = model.score(x[1000:], true[1000:]), model.label_issues_.nlargest(60, "chance_wrong").index
    model.fit(x[:1000], given, checked=only(top, true[:1000]))
    assert model.score(x[1000:], true[1000:]) > before - 0.01
    assert model.label_issues_["chance_wrong"].mean() < 0.15


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_scale_that_reads_high_in_one_ward_is_corrected(outputs):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"dose": rng.normal(size=1200), "ward": rng.choice(["north", "south"], 1200)})
    true = pd.DataFrame({k: x["dose"] + rng.normal(0, 0.2, 1200) for k in range(outputs)}).squeeze()
    given = true.add(2.0 * (x["ward"] == "north"), axis=0)[:800]
    model = EllipticRegressor(**SETTINGS).fit(x[:800], given)
    assert model.score(x[800:], true[800:]) < 0
    model.fit(x[:800], given, checked=true.iloc[model.rows_to_check(50)].reindex(given.index))
    assert model.score(x[800:], true[800:]) > 0.9
    assert model.expected_loss(x[800:]).mean() < 0.2
    assert roc_auc_score(x["ward"][:800] == "north", model.label_issues_["chance_wrong"]) > 0.99


def test_true_values_may_lie_beyond_all_the_given_ones():
    x = np.random.default_rng(0).random((400, 1))
    model = EllipticRegressor(**SETTINGS).fit(x, x[:, 0], checked=only(range(40), x[:, 0] + 1.5))
    assert model.score(x, x[:, 0] + 1.5) > 0.9
    assert model.expected_loss(x).mean() < 0.02
    np.testing.assert_allclose(model.label_issues_["suggested"], x[:, 0] + 1.5, atol=0.1)


def test_images_are_trained_again_on_corrected_labels():
    images, y = spots(300)
    given = np.where((y == 1) & (np.arange(300) % 4 > 0), 0, y)
    model = EllipticImageModel(epochs=6, method="erm", random_state=0).fit(images[:240], given[:240])
    assert (model.predict(images[240:]) == y[240:]).mean() < 0.8
    model.fit(images[:240], given[:240], checked=only(model.rows_to_check(40), y[:240]))
    assert (model.predict(images[240:]) == y[240:]).mean() > 0.9


def test_a_folds_targets_know_none_of_its_labels():
    known = np.arange(900) % 3 != np.arange(3)[:, None]
    y, true = (np.unique(labels, return_inverse=True)[1] for labels in (GIVEN, TRUE))
    opinions = [Prediction(true, 0.1 + 0.7 * np.eye(3)[true])] * 3

    def targets(shift):
        checked = only(range(120), (true + shift) % 3).to_numpy()[:, None]
        dataset = Dataset(X, read_target(pd.Series((y + shift) % 3)), checked=checked)
        return Relabelling(dataset, Supervision(dataset, Settings()), X.to_numpy(), 0).targets(
            opinions, known
        )

    before, after = targets(0), targets(~known[0])
    assert torch.equal(before[0], after[0])
    assert (before[1] - after[1])[known[0] & known[1]].abs().max() > 0.1


def test_true_labels_that_are_noise_are_not_scored_as_learnt():
    rng = np.random.default_rng(0)
    x, (given, true) = (
        pd.DataFrame(rng.normal(size=(600, 100))).add_prefix("v"),
        rng.integers(2, size=(2, 600)),
    )
    dataset = Dataset(x, read_target(pd.Series(given)), checked=only(range(500), true).to_numpy()[:, None])
    fit = train(TrainingData(dataset, Workspace()), Settings(method="erm", **QUICK))
    assert roc_auc_score(true[:500], fit.held_out(False).proba[:500, 1]) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("checked", "message"),
    [
        (np.arange(900) < 20, "and not a mask"),
        (["cat"] * 5, r"shape of y, \(900,\)"),
        ([None] * 7 + ["fox"] + [None] * 892, "row 7: 'fox' is a label never seen"),
        (only(range(9), TRUE)[::-1], "in different orders"),
    ],
)
def test_unusable_checks_are_refused(checked, message):
    with pytest.raises(InputError, match=message):
        EllipticClassifier().fit(X, GIVEN, checked=checked)
