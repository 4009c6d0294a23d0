"""The tools that users would pick instead, at their defaults."""

import logging
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from elliptic_loss.bench.datasets import SplitTable
from elliptic_loss.errors import require
from elliptic_loss.features.base import Workspace
from elliptic_loss.features.embedding import embed_texts
from elliptic_loss.io.images.sets import TEST
from elliptic_loss.networks.sentences import DEFAULT_TEXT_MODEL, published_encoder

PEERS = ("hist-gradient-boosting", "catboost", "realmlp", "text-ridge")
_TREES_WITH_TEXT = 300


def make_peer(name: str, classification: bool, seed: int, **catboost: Any) -> Any:
    if name == "constant":
        return DummyClassifier() if classification else DummyRegressor()
    if name == "hist-gradient-boosting":
        boosting = HistGradientBoostingClassifier if classification else HistGradientBoostingRegressor
        return boosting(random_state=seed)
    kind = "Classifier" if classification else "Regressor"
    if name == "catboost":
        model = getattr(require("catboost", "bench"), f"CatBoost{kind}")
        return model(random_seed=seed, verbose=0, allow_writing_files=False, **catboost)
    model = getattr(require("pytabkit", "bench"), f"RealMLP_TD_{kind}")
    for trainer in ("lightning.pytorch", "pytorch_lightning"):
        logging.getLogger(trainer).setLevel(logging.ERROR)
    return model(random_state=seed, n_threads=torch.get_num_threads())


def plain_inputs(x: pd.DataFrame, train: np.ndarray) -> np.ndarray:
    """Mean-filled, standardised and one-hot, by the training rows. A date counts as a number."""
    dates = x.select_dtypes("datetime").columns
    x = pd.get_dummies(x.astype(dict.fromkeys(dates, "int64"))).astype(float)
    x = x.fillna(x[train].mean())
    return ((x - x[train].mean()) / x[train].std().replace(0, 1)).to_numpy(np.float32)


def native_inputs(name: str, data: SplitTable) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the columns as a peer's own manual would have them, and the options that declare them.

    CatBoost takes gaps, categories and text. RealMLP takes categories, so its gaps are filled.
    """
    x, prose = data.x.copy(), list(data.prose)
    for column in x.select_dtypes("datetime"):
        x[column] = (x[column] - pd.Timestamp(0)).dt.total_seconds()
    numbers = list(x.select_dtypes("number"))
    categories = [column for column in x if column not in numbers + prose]
    x[categories + prose] = x[categories + prose].astype(object).fillna("").astype(str).astype(object)
    if name != "catboost":
        x = x.drop(columns=prose).fillna(x.loc[data.split != TEST, numbers].mean())
        return x.astype(dict.fromkeys(categories, "category")), {}
    text = {"text_features": prose, "iterations": _TREES_WITH_TEXT} if prose else {}
    return x, {"cat_features": categories, **text}


def sentence_vectors(texts: pd.Series) -> np.ndarray:
    """Return the default sentence encoder's embeddings, as a fit computes them."""
    codes, distinct = pd.factorize(texts.fillna(""))
    encoder = published_encoder(DEFAULT_TEXT_MODEL)
    return embed_texts(list(distinct), encoder, "", Workspace(training=True))[codes]


def text_ridge(data: SplitTable) -> np.ndarray:
    """Return the test rows' values by a cross-validated ridge on TF-IDF 1-2-grams and sentence embeddings."""
    train, prose = data.split != TEST, data.x[list(data.prose)].fillna("").agg(" ".join, axis=1)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(prose[train])
    x = sparse.hstack([words.transform(prose), sentence_vectors(prose)], "csr")
    search = GridSearchCV(Ridge(), {"alpha": [0.3, 1, 3, 10]}, scoring="neg_mean_squared_error")
    return search.fit(x[train], data.y[train]).predict(x[~train])


def conformal_catboost(data: SplitTable, seed: int, coverage: float) -> np.ndarray:
    """Return the test rows' intervals: CatBoost's own deviations, scaled on a fifth of the training rows."""
    x, options = native_inputs("catboost", data)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(data.split != TEST))
    held, train = np.split(rows, [len(rows) // 5])
    model = make_peer("catboost", False, seed, loss_function="RMSEWithUncertainty", **options)
    mean, variance = model.fit(x.iloc[train], data.y[train]).predict(x).T
    scores = np.abs(data.y[held] - mean[held]) / np.sqrt(variance[held])
    reach = np.quantile(scores, coverage * (1 + 1 / len(held)), method="higher") * np.sqrt(variance)
    return np.c_[mean - reach, mean + reach][data.split == TEST]
