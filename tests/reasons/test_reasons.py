import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from toy import QUICK, people, reviews, split

from elliptic_loss import EllipticClassifier, EllipticRegressor, load
from elliptic_loss.errors import InputError
from elliptic_loss.reasons.players import Players
from elliptic_loss.reasons.shapley import background_of, shapley_parts


def additive(rows, seed):
    """A table, and the true part of each of its columns."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["line", "bowl", "wave", "noise"])
    x["town"] = rng.choice(["Oslo", "Lima", "Pune"], rows)
    parts = {"line": 2 * x["line"], "bowl": x["bowl"] ** 2, "wave": np.sin(2 * x["wave"]), "noise": 0}
    return x, pd.DataFrame(parts | {"town": x["town"].map({"Oslo": -1.0, "Lima": 0.0, "Pune": 2.0})})


@pytest.fixture(scope="module")
def model():
    x, parts = additive(2000, 0)
    y = parts.sum(axis=1) + 0.3 * np.random.default_rng(2).normal(size=len(x))
    return EllipticRegressor(**QUICK | {"epochs": 20}).fit(x, y)


def test_the_parts_of_an_additive_function_are_its_own(model):
    x, true = additive(300, 1)
    parts = model.explain(x)
    assert np.corrcoef(parts.to_numpy().ravel(), (true - true.mean()).to_numpy().ravel())[0, 1] > 0.98
    assert parts.drop(columns="noise").corrwith(true.drop(columns="noise")).min() > 0.95
    assert parts["noise"].abs().mean() < 0.03 * parts["line"].abs().mean()
    np.testing.assert_allclose(parts.sum(axis=1) + parts.attrs["baseline"], model.predict(x), atol=1e-5)


def test_reasons_depend_on_no_batch_and_survive_saving(model, tmp_path):
    x = additive(300, 1)[0].assign(line=lambda x: x["line"].where(x.index != 7, 40.0))
    model.save(tmp_path / "m")
    alone = (loaded := load(tmp_path / "m")).explain(x.iloc[[7, 3], ::-1])
    pd.testing.assert_frame_equal(alone, model.explain(x).loc[[7, 3]], atol=1e-4)
    assert alone.loc[7].abs().idxmax() == "line"
    pd.testing.assert_series_equal(loaded.feature_importances_, model.feature_importances_)


def test_importances_are_the_shares_of_the_parts_variances(model):
    variances = additive(100_000, 1)[1].var()
    pd.testing.assert_series_equal(model.feature_importances_, variances / variances.sum(), atol=0.04)
    assert model.feature_importances_["noise"] < 0.002


def test_memorised_noise_has_no_importance_on_held_out_rows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"code": [f"k{k}" for k in rng.integers(150, size=600)], "real": rng.normal(size=600)})
    model = EllipticRegressor(method="erm", categorical="code", **QUICK | {"epochs": 30})
    assert model.fit(x, x["real"] + rng.normal(size=600)).feature_importances_["code"] < 0.05


def test_sampled_orders_give_the_shapley_values_of_pairwise_products():
    x, players = np.random.default_rng(0).normal(size=(5, 3)), Players(np.arange(3), [("a",), ("b",), ("c",)])

    def score(z):
        return z[:, :1] * z[:, 1:2] + 2 * z[:, 1:2] * z[:, 2:]

    first, second = x[:, 0] * x[:, 1] / 2, x[:, 1] * x[:, 2]
    for paths, is_exact in (2, True), (1, False):
        parts = shapley_parts(score, x, np.zeros(5, int), np.zeros((paths, 3)), players)[0]
        assert np.allclose(parts, np.c_[first, first + second, second]) == is_exact


def test_the_background_holds_no_rows_own_value():
    x = np.random.default_rng(0).lognormal(size=(23, 3)).astype(np.float32)
    background = background_of(x, Players(np.array([0, 1, 1]), [("a",), ("b",)]))
    assert len(background) == 4
    assert not np.isin(background, x).any()


def test_classes_are_parted_as_log_odds_by_raw_column():
    texts, praised = reviews(400)
    x = split(people(400), "label")[0].assign(review=texts)
    y = np.where(praised, "glad", np.where(x["score"] > 0, "calm", "cross"))
    model = EllipticClassifier(text_model=None, **QUICK).fit(x, y)
    parts, odds = (
        model.explain(x[:40]),
        pd.DataFrame(logit(model.predict_proba(x[:40])), columns=model.classes_),
    )
    assert list(parts) == list(x)
    assert not parts[["customer_id", "always"]].any(axis=None)
    baselines = pd.Series(model.predict(x[:40])).map(parts.attrs["baseline"])
    np.testing.assert_allclose(parts.sum(axis=1) + baselines, odds.max(axis=1), atol=1e-5)
    glad = model.explain(x[:40], "glad")
    np.testing.assert_allclose(glad.sum(axis=1) + glad.attrs["baseline"], odds["glad"], atol=1e-5)
    assert ((glad["review"] > 0) == praised[:40]).all()
    assert model.feature_importances_.nlargest(2).index.tolist() == ["review", "score"]
    with pytest.raises(InputError, match="output must be one of 'calm'"):
        model.explain(x, "sad")


def test_a_trend_that_goes_on_is_the_part_of_the_date():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"day": pd.date_range("2020", periods=600), "a": rng.normal(size=600)})
    model = EllipticRegressor(**QUICK | {"epochs": 30}).fit(x[:400], 0.1 * np.arange(400) + 3 * x["a"][:400])
    parts = model.explain(x[550:])
    assert parts["day"].min() > 30
    assert (parts["a"] - 3 * x["a"][550:]).abs().mean() < 1
