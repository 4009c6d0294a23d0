import numpy as np
import pandas as pd
import pytest
from toy import QUICK, features_of, featurizer_of

from elliptic_loss import EllipticRegressor
from elliptic_loss.cells.hints import Hints
from elliptic_loss.data.dataset import Dataset
from elliptic_loss.data.frames import as_frame
from elliptic_loss.data.split import copies_in, deal, joined
from elliptic_loss.data.targets import read_target
from elliptic_loss.errors import InputError
from elliptic_loss.features.base import Workspace
from elliptic_loss.model.fitting import train
from elliptic_loss.model.training_data import TrainingData
from elliptic_loss.settings import Settings

RNG = np.random.default_rng(0)
X, UNITS = RNG.normal(size=(120, 3)), RNG.integers(12, size=120)


def fit_of(x, y, groups=None, units=None, **settings):
    keys = (None if given is None else pd.DataFrame(given) for given in (groups, units))
    dataset, settings = Dataset(as_frame(x), read_target(pd.Series(y)), *keys), Settings(**QUICK | settings)
    return train(TrainingData(dataset, Workspace(settings)), settings)


def folds_per(keys, fit):
    return pd.Series(fit.fold).groupby(keys).nunique()


def test_units_and_copies_stay_within_one_fold():
    assert folds_per(UNITS, fit_of(X, X[:, 0], units=UNITS)).max() == 1
    assert folds_per(UNITS, fit_of(X, X[:, 0], groups=UNITS)).max() == 3
    copies = np.tile(np.arange(20), 8)
    assert folds_per(copies, fit_of(X[copies], X[copies, 0])).max() == 1


def test_copies_of_noise_do_not_look_learnable():
    copies, y = np.tile(np.arange(120), 3), np.random.default_rng(1).integers(2, size=120)
    assert fit_of(X[copies], y[copies], method="erm", epochs=60, folds=5).errors.losses.mean() > 0.35


def test_rows_that_repeat_by_chance_are_not_copies():
    coarse = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 3)))
    assert len(set(copies_in(coarse))) == 400


def test_a_rare_class_is_spread_over_the_folds():
    rare = np.arange(200) % 40 == 7
    assert sorted(deal(np.arange(200), rare, 5, seed=3)[rare]) == [0, 1, 2, 3, 4]


def test_one_unit_and_one_row_groups_are_refused():
    with pytest.raises(InputError, match="one unit"):
        EllipticRegressor().fit(X, X[:, 0], split_by=np.zeros(120))
    with pytest.raises(InputError, match="split_by="):
        EllipticRegressor().fit(X, X[:, 0], groups=np.arange(120))


def test_an_outlier_neither_squashes_its_column_nor_dominates():
    table = pd.DataFrame({"hours": np.r_[X[:, 0], 1e9]})
    features = features_of(table)[:, 0]
    assert features[:-1].std() == pytest.approx(1, abs=0.15)
    assert 3 < features[-1] <= 5


def test_many_categories_get_a_bounded_number_of_features():
    table = pd.DataFrame({"zip": [f"z{row // 3}" for row in range(30_000)]})
    assert featurizer_of(table, Hints(categorical=("zip",))).width == 512


def test_a_common_pattern_is_spread_over_the_folds_but_oversampled_rows_are_not():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    assert len(set(copies_in(pd.DataFrame(np.r_[rows, np.zeros((80, 3))])))) == 380
    assert len(set(copies_in(pd.DataFrame(np.r_[rows, np.tile(rows[:12], (20, 1))])))) == 300


def test_replicates_of_a_few_doses_are_not_copies():
    dose = np.repeat(np.arange(8.0), 4)[:, None]
    assert (
        EllipticRegressor(method="erm", random_state=0)
        .fit(dose, np.sin(dose[:, 0]))
        .score(dose, np.sin(dose[:, 0]))
        > 0.9
    )


def test_copies_merge_units_unless_that_chains_them_all():
    units = np.arange(100) // 2
    assert len(set(joined(units, np.r_[0, 1, 1, 3:100], folds=5))) == 49
    assert len(set(joined(units, (np.arange(100) + 1) // 2, folds=5))) == 50
